"""Makes tests/data/models/ with transformers. Run it in the root of the checkout:

    python -m tests.oracle.model_expectations [MODEL...]

For a tiny checkpoint it also proves that the expected values would catch a fault: it plants
each one in transformers' own model, and fails unless a logprob moves far past the tolerance.
"""

import argparse
import copy
import dataclasses
import functools
import itertools
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from tests.oracle.expert_faults import faulty_mixtures, has_routing_near_tie
from tests.support import expectations, tiny_checkpoints
from tests.support.expectations import F32_TOLERANCE, Case, Expectations

OUTPUT_LENGTH = 24
TOP_LOGPROBS = 3
PAGE = 32
# Below this lead over the runner-up, rounding could change a greedy token.
LEAST_GREEDY_LEAD = 1e-3
LEAST_FAULT_EFFECT = 10 * F32_TOLERANCE


def harbour_log(days: int) -> str:
    """A long text whose end can only be continued by looking far back."""
    ships = ["Marigold", "Petrel", "Saint Olga", "Heron", "Northern Star", "Ada", "Kestrel"]
    cargoes = ["salt", "timber", "wool", "lamp oil", "oranges"]
    lines = [
        f"Day {day}: the {ships[day * 3 % 7]} unloaded {day * 37 % 90 + 5} tons of "
        f"{cargoes[day % 5]}."
        for day in range(1, days + 1)
    ]
    opening = "The harbour master, Ingrid Valdemarsen, kept this log."
    return "\n".join([opening, *lines, "The log was signed by the harbour master,"])


TEXT_PROMPTS = [
    "The three largest cities in Japan are",
    "def median(values):\n    ordered = sorted(values)\n",
    "Žofie wrote “až zítra” 🙂 and then 東京, the name of",
    harbour_log(32),
]


def load_model(source: str | Path, dtype: torch.dtype = torch.float32, **changes: Any) -> Any:
    config = AutoConfig.from_pretrained(source)
    config.get_text_config().update(changes)
    model, report = AutoModelForCausalLM.from_pretrained(
        source, config=config, dtype=dtype, output_loading_info=True
    )
    missing = [key for key in report["missing_keys"] if not re.search("vision|projector", key)]
    if missing or report["mismatched_keys"]:
        raise ValueError(f"{source} did not load whole: {report}")
    return model.eval()


def distributions(model: Any, tokens: list[int]) -> torch.Tensor:
    """Row i holds the logprobs of the token after tokens[i]."""
    return model(torch.tensor([tokens])).logits[0].float().log_softmax(-1)


def forced_logprobs(model: Any, tokens: list[int]) -> torch.Tensor:
    return distributions(model, tokens[:-1]).gather(1, torch.tensor(tokens[1:])[:, None])[:, 0]


def greedy_output(model: Any, prompt: list[int]) -> list[int]:
    model.generation_config = transformers.GenerationConfig()  # No end-of-sequence token.
    tokens = model.generate(torch.tensor([prompt]), max_new_tokens=OUTPUT_LENGTH, do_sample=False)
    return list(tokens[0, len(prompt) :].tolist())


def rounded(values: torch.Tensor) -> list[float]:
    return [round(value, 5) for value in values.tolist()]


def make_case(model: Any, prompt: list[int]) -> Case:
    output = greedy_output(model, prompt)
    tokens = prompt + output
    top = distributions(model, tokens[:-1])[-OUTPUT_LENGTH:].topk(TOP_LOGPROBS).values
    return Case(prompt, output, rounded(forced_logprobs(model, tokens)), list(map(rounded, top)))


def has_near_tie(case: Case) -> bool:
    chosen = zip(case.logprobs[-OUTPUT_LENGTH:], case.top_logprobs, strict=True)
    return any(logprob - top[1] < LEAST_GREEDY_LEAD for logprob, top in chosen)


def random_case(model: Any, length: int) -> Case:
    seeds = (f"prompt {length}, attempt {attempt}" for attempt in itertools.count())
    cases = (make_case(model, tiny_checkpoints.random_tokens(seed, length)) for seed in seeds)
    clear = (case for case in cases if not has_near_tie(case))
    return next(
        case for case in clear if not has_routing_near_tie(model, case.prompt + case.output)
    )


def errors(model: Any, case: Case) -> torch.Tensor:
    return (forced_logprobs(model, case.prompt + case.output) - torch.tensor(case.logprobs)).abs()


def with_bf16_error(source: str | Path, cases: list[Case]) -> Expectations:
    model = load_model(source, torch.bfloat16)
    error = torch.cat([errors(model, case) for case in cases])
    return Expectations(
        made_with=f"transformers {transformers.__version__}, torch {torch.__version__}",
        cases=cases,
        bf16_max_error=round(float(error.max()), 5),
        bf16_rms_error=round(float(error.square().mean().sqrt()), 5),
    )


def broken_ropes(rope: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    if rope["rope_type"] != "default":
        kept = {key: rope[key] for key in ("rope_theta", "partial_rotary_factor") if key in rope}
        yield "no RoPE scaling", kept | {"rope_type": "default"}
    if rope["rope_type"] == "yarn":
        yield "no YaRN attention factor", rope | {"attention_factor": 1.0}
    if rope["rope_type"] == "longrope":
        yield "no LongRoPE attention factor", rope | {"attention_factor": 1.0}
        swapped = {"short_factor": rope["long_factor"], "long_factor": rope["short_factor"]}
        yield "the other LongRoPE factors", rope | swapped
    for key in ("beta_fast", "beta_slow", "mscale_all_dim"):
        if key in rope:
            yield f"no {key}", rope | {key: None}


def without_norms(folder: Path, *norms: str) -> Iterator[tuple[str, Any]]:
    """Leaves out each of those that the model has."""
    for norm in norms:
        model = load_model(folder)
        owners = [each for each in model.get_decoder().modules() if getattr(each, norm, None)]
        for owner in owners:
            setattr(owner, norm, torch.nn.Identity())
        if owners:
            yield f"no {norm}", model


def gemma_config_faults(config: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    ropes = config.rope_parameters
    if config.model_type == "gemma2":
        ropes = {}  # It has one, like most families.
        for cap in ("attn_logit_softcapping", "final_logit_softcapping"):
            yield f"no {cap}", {cap: None}
    for kind, other in itertools.permutations(ropes, 2):
        yield f"RoPE of {other} in {kind}", {"rope_parameters": ropes | {kind: ropes[other]}}
        for fault, rope in broken_ropes(ropes[kind]):
            yield f"{fault} in {kind}", {"rope_parameters": ropes | {kind: rope}}
    yield "pattern off by one", {"layer_types": config.layer_types[1:] + config.layer_types[:1]}
    yield "SiLU", {"hidden_activation": "silu"}
    if config.query_pre_attn_scalar != config.head_dim:
        yield "scaled by head size", {"query_pre_attn_scalar": config.head_dim}


def faulty_gemmas(folder: Path) -> Iterator[tuple[str, Any]]:
    config = AutoConfig.from_pretrained(folder).get_text_config()
    for fault, changes in gemma_config_faults(config):
        yield fault, load_model(folder, **copy.deepcopy(changes))
    model = load_model(folder)
    model.get_input_embeddings().embed_scale.fill_(1)
    yield "no embedding scale", model
    yield from without_norms(
        folder, "q_norm", "k_norm", "post_attention_layernorm", "post_feedforward_layernorm"
    )
    model = load_model(folder)
    for name, parameter in model.get_decoder().named_parameters():
        if name.endswith("norm.weight"):
            parameter -= 1
    yield "norms without the 1", model


def faulty_phis(folder: Path) -> Iterator[tuple[str, Any]]:
    model = load_model(folder)
    for layer in model.model.layers:
        weight = layer.mlp.gate_up_proj.weight
        weight.copy_(weight.roll(len(weight) // 2, 0))
    yield "gate and up swapped", model
    rope = model.config.rope_parameters
    if rope["partial_rotary_factor"] < 1:
        more = [1.0] * (model.model.layers[0].self_attn.head_dim // 2 - len(rope["long_factor"]))
        whole = {key: rope[key] + more for key in ("short_factor", "long_factor")}
        whole["partial_rotary_factor"] = 1.0
        yield (
            "whole heads rotated",
            load_model(folder, partial_rotary_factor=1.0, rope_parameters=rope | whole),
        )


def pair_halves(attention: Any) -> None:
    """Makes the rotation pair element i with i + size / 2, as other families do."""
    size = attention.qk_rope_head_dim
    order = torch.arange(size).view(2, -1).T.flatten()
    query = attention.q_proj or attention.q_b_proj
    for weight, heads in (
        (query.weight, attention.num_heads),
        (attention.kv_a_proj_with_mqa.weight, 1),
    ):
        rotary = weight.view(heads, -1, weight.shape[1])[:, -size:]
        rotary.copy_(rotary[:, order])


def faulty_deepseeks(folder: Path) -> Iterator[tuple[str, Any]]:
    yield from without_norms(folder, "kv_a_layernorm", "q_a_layernorm")
    config = AutoConfig.from_pretrained(folder)
    faults = {
        "half-split rotary pairs": pair_halves,
        "rms_norm_eps in the latent norm": lambda attention: setattr(
            attention.kv_a_layernorm, "variance_epsilon", config.rms_norm_eps
        ),
    }
    if "mscale_all_dim" in config.rope_parameters:
        faults["no mscale in the scores"] = lambda attention: setattr(
            attention, "scaling", attention.qk_head_dim**-0.5
        )
    for fault, plant in faults.items():
        model = load_model(folder)
        for layer in model.model.layers:
            plant(layer.self_attn)
        yield fault, model
    model = load_model(folder)
    for name, parameter in model.named_parameters():
        if "shared_experts.down_proj" in name:
            parameter.zero_()
    yield "no shared experts", model
    if config.topk_method != "greedy":
        yield "no limit on groups", load_model(folder, topk_method="greedy")
    yield "no routed_scaling_factor", load_model(folder, routed_scaling_factor=1.0)


FAMILY_FAULTS = {
    "deepseek_v2": faulty_deepseeks,
    "gemma2": faulty_gemmas,
    "gemma3_text": faulty_gemmas,
    "phi3": faulty_phis,
}


def faulty_models(folder: Path, config: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """The model with each of its optional features broken in turn."""
    config = config.get("text_config", config)
    if config["model_type"] in FAMILY_FAULTS:
        yield from FAMILY_FAULTS[config["model_type"]](folder)
    if "rope_scaling" in config and config["model_type"] != "gemma3_text":
        for fault, rope in broken_ropes(AutoConfig.from_pretrained(folder).rope_parameters):
            yield fault, load_model(folder, rope_parameters=rope)
    if config.get("use_sliding_window", "sliding_window" in config):
        yield "no window", load_model(folder, sliding_window=tiny_checkpoints.MAX_POSITIONS)
        yield "window one too wide", load_model(folder, sliding_window=config["sliding_window"] + 1)
    yield from faulty_mixtures(functools.partial(load_model, folder))
    names = [name for name, _ in load_model(folder).get_decoder().named_parameters()]
    for kind in sorted({name.split(".")[-2] for name in names if name.endswith(".bias")}):
        model = load_model(folder)
        for name, parameter in model.named_parameters():
            if name.endswith(f".{kind}.bias"):
                parameter.zero_()
        yield f"no {kind} bias", model
    if config["model_type"] == "qwen3":
        yield from without_norms(folder, "q_norm", "k_norm")


def wrong_page_effect(model: Any, case: Case) -> float:
    """How far the output's logprobs move when the least important page holds other tokens."""
    effects = []
    # The output cannot see the pages that have left every layer's window.
    all_slide = model.config.model_type in ("mistral", "mixtral", "phi3", "qwen3_moe")
    reach = (all_slide and model.config.sliding_window) or len(case.prompt)
    for start in range((len(case.prompt) - reach) // PAGE * PAGE, len(case.prompt) - PAGE, PAGE):
        prompt = list(case.prompt)
        prompt[start : start + PAGE] = tiny_checkpoints.random_tokens(f"page {start}", PAGE)
        moved = errors(model, dataclasses.replace(case, prompt=prompt))
        effects.append(float(moved[-len(case.output) :].max()))
    return min(effects)


def tiny_expectations(name: str, folder: Path) -> Expectations:
    tiny_checkpoints.write_checkpoint(name, folder)
    model = load_model(folder)
    checkpoint = tiny_checkpoints.CHECKPOINTS[name]
    lengths = [1, 31, 1230] if name in tiny_checkpoints.FAMILIES else [5, 290]
    cases = [random_case(model, length) for length in checkpoint.prompt_lengths or lengths]

    effects = {"wrong page": wrong_page_effect(model, cases[-1])}
    for fault, faulty in faulty_models(folder, checkpoint.config):
        effects[fault] = float(errors(faulty, cases[-1]).max())
    if min(effects.values()) < LEAST_FAULT_EFFECT:
        raise ValueError(f"{name} is too blunt to catch every fault: {effects}")
    return dataclasses.replace(
        with_bf16_error(folder, cases),
        digest=tiny_checkpoints.folder_digest(folder),
        fault_effects={fault: round(effect, 3) for fault, effect in effects.items()},
    )


def real_expectations(model_id: str) -> Expectations:
    tokenizer = AutoTokenizer.from_pretrained(model_id)
    model = load_model(model_id)
    cases = []
    for text in TEXT_PROMPTS:
        case = make_case(model, tokenizer.encode(text))
        if has_near_tie(case):
            raise ValueError(f"{model_id} has no clear greedy answer to {text!r}")
        output_text = tokenizer.decode(
            case.output, skip_special_tokens=True, clean_up_tokenization_spaces=False
        )
        cases.append(dataclasses.replace(case, prompt_text=text, output_text=output_text))
    return with_bf16_error(model_id, cases)


def main() -> None:
    every_model = [*tiny_checkpoints.CHECKPOINTS, *expectations.REAL_MODELS]
    parser = argparse.ArgumentParser(description="Makes the expected outputs of models.")
    parser.add_argument("models", nargs="*", default=every_model, help=", ".join(every_model))
    transformers.logging.disable_progress_bar()
    torch.set_grad_enabled(False)
    for name in parser.parse_args().models:
        if name in tiny_checkpoints.CHECKPOINTS:
            with tempfile.TemporaryDirectory() as folder:
                made = tiny_expectations(name, Path(folder))
        else:
            made = real_expectations(name)
        expectations.save(name, made)
        print(f"{name}: bf16 error {made.bf16_max_error} at most, {made.bf16_rms_error} rms")
        for fault, effect in made.fault_effects.items():
            print(f"  {fault} moves a logprob by {effect}")


if __name__ == "__main__":
    main()
