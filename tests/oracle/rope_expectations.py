"""Makes tests/data/models/ for tests.support.rope_variants. Run it in the root of the checkout:

    python -m tests.oracle.rope_expectations

Each output token comes from a whole pass over the tokens before it, with no KV cache: under
LongRoPE a cache would keep keys of the short factors beyond the original context.
"""

import itertools
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers import AutoModelForCausalLM

from tests.oracle.expert_faults import has_routing_near_tie
from tests.oracle.model_expectations import (
    OUTPUT_LENGTH,
    TOP_LOGPROBS,
    distributions,
    forced_logprobs,
    has_near_tie,
    rounded,
)
from tests.support import expectations, rope_variants, tiny_checkpoints
from tests.support.expectations import Case, Expectations
from tests.support.rope_variants import ORIGINAL

# Wholly short, three that cross at different tokens, and two that are wholly long.
LONG_ROPE_LENGTHS = [5, 20, ORIGINAL - 1, ORIGINAL, ORIGINAL + 1, 70]


def next_logprobs(model: Any, tokens: list[int]) -> torch.Tensor:
    return distributions(model, tokens)[-1]


def whole_pass_logprobs(model: Any, prompt: list[int], output: list[int]) -> torch.Tensor:
    """The prompt's come from the pass that gives the first output token."""
    later = [next_logprobs(model, prompt + output[:i])[output[i]] for i in range(1, len(output))]
    return torch.cat([forced_logprobs(model, prompt + output[:1]), torch.stack(later)])


def make_case(model: Any, prompt: list[int]) -> Case:
    output: list[int] = []
    tops = []
    for _ in range(OUTPUT_LENGTH):
        top = next_logprobs(model, prompt + output).topk(TOP_LOGPROBS)
        output.append(int(top.indices[0]))
        tops.append(rounded(top.values))
    return Case(prompt, output, rounded(whole_pass_logprobs(model, prompt, output)), tops)


def is_clear(model: Any, case: Case) -> bool:
    return not has_near_tie(case) and not has_routing_near_tie(model, case.prompt + case.output)


def nested_cases(model: Any, lengths: list[int]) -> list[Case]:
    """Each prompt begins with the one before, so a prefix cache could mix up their KV."""
    for attempt in itertools.count():
        tokens = tiny_checkpoints.random_tokens(f"rope, attempt {attempt}", max(lengths))
        made = (make_case(model, tokens[:length]) for length in lengths)
        cases = list(itertools.takewhile(lambda case: is_clear(model, case), made))
        if len(cases) == len(lengths):
            break
    return cases


def make_expectations(name: str, folder: Path) -> Expectations:
    rope_variants.write_variant(name, folder)
    exact, narrow = (
        AutoModelForCausalLM.from_pretrained(folder, dtype=dtype).eval()
        for dtype in (torch.float32, torch.bfloat16)
    )
    cases = nested_cases(exact, LONG_ROPE_LENGTHS if name in rope_variants.LONG_ROPES else [70])
    error = torch.cat(
        [
            whole_pass_logprobs(narrow, case.prompt, case.output) - torch.tensor(case.logprobs)
            for case in cases
        ]
    )
    return Expectations(
        made_with=f"transformers {transformers.__version__}, torch {torch.__version__}",
        cases=cases,
        bf16_max_error=round(float(error.abs().max()), 5),
        bf16_rms_error=round(float(error.square().mean().sqrt()), 5),
        digest=tiny_checkpoints.folder_digest(folder),
    )


def main() -> None:
    transformers.logging.disable_progress_bar()
    torch.set_grad_enabled(False)
    for name in rope_variants.LONG_ROPES | rope_variants.SPELLINGS:
        with tempfile.TemporaryDirectory() as folder:
            made = make_expectations(name, Path(folder))
        expectations.save(name, made)
        print(f"{name}: bf16 error {made.bf16_max_error} at most, {made.bf16_rms_error} rms")


if __name__ == "__main__":
    main()
