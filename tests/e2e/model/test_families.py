"""What sets Gemma 2, Phi-3 and DeepSeek-V2 apart. test_parity.py compares their answers."""

import numpy as np
import pytest

from tests.e2e.harness import api
from tests.e2e.harness.parity import prompt_errors
from tests.e2e.model.test_fp8 import FP8, distance, scores
from tests.support import expectations
from tests.support.tiny_checkpoints import CHECKPOINTS


def rope_with(name, **fields):
    return {"rope_scaling": CHECKPOINTS[name].config["rope_scaling"] | fields}


DROPPED = {
    "attention-cap": ("gemma2", {"attn_logit_softcapping": None}),
    "output-cap": ("gemma2", {"final_logit_softcapping": None}),
    "alternation": ("gemma2", {"layer_types": ["sliding_attention"] * 4}),
    "window": ("phi3", {"sliding_window": None}),
    "long-factors": ("phi3", rope_with("phi3", long_factor=[1] * 24)),
    "mscale": ("deepseek-v2", rope_with("deepseek-v2", mscale_all_dim=0)),
}


@pytest.mark.parametrize("feature", DROPPED)
def test_without_a_feature_even_the_16_bit_measure_fails(programs, models, tmp_path, feature):
    """On as few tokens as CUDA is given."""
    name, config = DROPPED[feature]
    expected = expectations.load(name)
    with programs.serve(models.variant(name, tmp_path, **config), "--dtype", "f32") as server:
        errors = prompt_errors(server, expected.cases[-1], length=110)
    assert np.abs(errors).max() > 2 * expected.bf16_max_error


@pytest.mark.parametrize(("kv_dtype", "element_bytes"), [("auto", 2), ("fp8", 1)])
def test_a_latent_cache_holds_one_row_and_rotary_key_a_token_on_each_rank(
    programs, models, kv_dtype, element_bytes
):
    name = "deepseek-v2-large"
    block_bytes = CHECKPOINTS[name].config["num_hidden_layers"] * 16 * (512 + 64) * element_bytes
    flags = ("--tp", 2, "--block-size", 16, "--kv-dtype", kv_dtype, "--kv-memory", 40 * block_bytes)
    with programs.serve(models[name], *flags) as server:
        status = server.status()
    assert [rank.kv_bytes_per_block for rank in status.ranks] == [block_bytes] * 2
    assert status.kv_blocks.total == 40


def test_a_latent_cache_in_fp8_changes_the_answers_little(programs, models):
    case = expectations.load("deepseek-v2").cases[-1]
    request = api.greedy(case.prompt[:200], 1, prompt_logprobs=0)
    rounded = scores(programs, models["deepseek-v2"], *FP8, request=request)
    assert distance(rounded, np.array(case.logprobs[:199])) < 0.1 * np.std(case.logprobs)
