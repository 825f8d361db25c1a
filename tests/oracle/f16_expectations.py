"""Makes tests/data/models/*.f16.json with transformers. Run it in the root of the checkout:

    python -m tests.oracle.f16_expectations [CHECKPOINT...]

One other expert moves a logprob as far in f16 as in bf16, so tokens are drawn again until no choice
is near a tie. What is left is f16's own rounding, which is far less than a wrong KV page's effect.
"""

import argparse
import copy
import dataclasses
import itertools
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers import DynamicCache

from tests.oracle.expert_faults import routing_near_ties
from tests.oracle.model_expectations import (
    OUTPUT_LENGTH,
    TOP_LOGPROBS,
    distributions,
    forced_logprobs,
    load_model,
    make_case,
)
from tests.support import expectations, tiny_checkpoints
from tests.support.expectations import F16_CHECKPOINTS, Case, F16Case, F16Expectations
from tests.support.tiny_checkpoints import random_tokens

# CUDA's attention takes keys in tiles of up to 64, and decodes split them at 512. The windows of
# the longer case's output lie across that split.
PROMPT_LENGTHS = (130, 530)
# The smallest KV block that CUDA is tested with. A larger page matters more.
PAGE = 8
# Several times the error of a router's input in f16.
ROUTER_NOISE = 8e-3
ROUTER_NOISE_DRAWS = 16
# The prompt's last tokens, which are drawn again until the output is clear too.
ENDING = 2


class Reader:
    """The model part way through a text. Its cache keeps what has left a window too."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self.cache = DynamicCache()

    def read(self, tokens: list[int]) -> Any:
        """The likeliest logprobs after each token, and their ids."""
        logits = self._model(torch.tensor([tokens]), cache=self.cache).logits[0]
        return logits.log_softmax(-1).topk(TOP_LOGPROBS)

    def rewind(self, length: int) -> None:
        self.cache.crop(length - self.cache.get_seq_length())


def clear_prompt(model: Any, length: int, spare: Iterator[int], ties: set[int]) -> list[int]:
    """`ties` is what routing_near_ties fills."""
    reader, prompt, done = Reader(model), list(itertools.islice(spare, length)), 0
    while done < length:
        ties.clear()
        reader.read(prompt[done:])
        for row in ties:
            prompt[done + row] = next(spare)
        done += min(ties, default=length - done)
        reader.rewind(done)
    return prompt


def has_clear_output(reader: Reader, tokens: list[int], least_lead: float, ties: set[int]) -> bool:
    ties.clear()
    for _ in range(OUTPUT_LENGTH):
        logprobs, ids = reader.read(tokens)
        if ties or logprobs[-1, 0] - logprobs[-1, 1] < least_lead:
            return False
        tokens = [int(ids[-1, 0])]
    return True


def clear_case(model: Any, half: Any, length: int) -> Case:
    """`half` is the model in f16."""
    spare = (token for n in itertools.count() for token in random_tokens(f"f16 {length} {n}", 64))
    with routing_near_ties(model, ROUTER_NOISE, ROUTER_NOISE_DRAWS) as ties:
        start = clear_prompt(model, length - ENDING, spare, ties)
        error = (forced_logprobs(half, start) - forced_logprobs(model, start)).abs().max()
        reader = Reader(model)
        reader.read(start)
        while True:
            ending = list(itertools.islice(spare, ENDING))
            if has_clear_output(reader, ending, 2 * float(error), ties):
                break
            reader.rewind(len(start))
    return make_case(model, start + ending)


def f16_errors(half: Any, case: Case) -> torch.Tensor:
    tokens = case.prompt + case.output
    top = distributions(half, tokens[:-1])[-OUTPUT_LENGTH:].topk(TOP_LOGPROBS).values
    forced = forced_logprobs(half, tokens) - torch.tensor(case.logprobs)
    return torch.cat([forced, (top - torch.tensor(case.top_logprobs)).flatten()])


def wrong_page_effect(model: Any, case: Case) -> float:
    """The prompt is read rightly, and only the decode steps meet the page: the mildest case."""
    right, other = Reader(model), Reader(model)
    right.read(case.prompt)
    other.read(random_tokens("another prompt", len(case.prompt)))
    expected = torch.tensor(case.top_logprobs[1:])
    sound = copy.deepcopy(right.cache)
    unmoved = right.read(case.output[:-1]).values
    torch.testing.assert_close(unmoved, expected, rtol=0, atol=expectations.F32_TOLERANCE)

    effects = []
    for end in range(PAGE, len(case.prompt) + 1, PAGE):
        right.cache, page = copy.deepcopy(sound), slice(end - PAGE, end)
        for layer, wrong in zip(right.cache.layers, other.cache.layers, strict=True):
            layer.keys[..., page, :] = wrong.keys[..., page, :]
            layer.values[..., page, :] = wrong.values[..., page, :]
        moved = right.read(case.output[:-1]).values
        if not torch.equal(moved, unmoved):  # Or else the page has left every window.
            effects.append(float((moved - expected).abs().max()))
    return min(effects)


def f16_case(model: Any, half: Any, length: int) -> F16Case:
    case = clear_case(model, half, length)
    errors = f16_errors(half, case)
    return F16Case(
        **dataclasses.asdict(case),
        f16_max_error=round(float(errors.abs().max()), 5),
        f16_rms_error=round(float(errors.square().mean().sqrt()), 5),
        wrong_page_effect=round(wrong_page_effect(model, case), 3),
    )


def f16_expectations(name: str, folder: Path) -> F16Expectations:
    tiny_checkpoints.write_checkpoint(name, folder)
    model, half = load_model(folder), load_model(folder, torch.float16)
    return F16Expectations(
        made_with=f"transformers {transformers.__version__}, torch {torch.__version__}",
        digest=tiny_checkpoints.folder_digest(folder),
        cases=[f16_case(model, half, length) for length in PROMPT_LENGTHS],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Makes the expected outputs of models in f16.")
    parser.add_argument(
        "checkpoints", nargs="*", default=F16_CHECKPOINTS, help=", ".join(F16_CHECKPOINTS)
    )
    transformers.logging.disable_progress_bar()
    torch.set_grad_enabled(False)
    for name in parser.parse_args().checkpoints:
        with tempfile.TemporaryDirectory() as folder:
            made = f16_expectations(name, Path(folder))
        expectations.save(name, made)
        for case in made.cases:
            print(
                f"{name}, {len(case.prompt)} tokens: f16 error {case.f16_max_error} at most, "
                f"{case.f16_rms_error} rms; a wrong page's effect {case.wrong_page_effect}"
            )


if __name__ == "__main__":
    main()
