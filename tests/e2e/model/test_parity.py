"""Answers equal those of transformers."""

import pytest

from tests.e2e.harness.models import model_params
from tests.e2e.harness.parity import assert_f32_parity, assert_within_twice_bf16_error
from tests.support import expectations
from tests.support.expectations import REAL_MODELS
from tests.support.tiny_checkpoints import CHECKPOINTS, FAMILIES, folder_digest

EVERY_FAMILY = model_params(*FAMILIES, *REAL_MODELS)


@pytest.mark.parametrize("name", CHECKPOINTS)
def test_generated_checkpoint_is_the_one_that_transformers_saw(models, name):
    assert folder_digest(models[name]) == expectations.load(name).digest


@pytest.mark.release_only
@pytest.mark.parametrize("ranks", [1, 2, 3])
@pytest.mark.parametrize("name", EVERY_FAMILY)
def test_f32(programs, models, name, ranks):
    with programs.serve(models[name], "--dtype", "f32", "--tp", ranks) as server:
        status = server.status()
        assert len(status.ranks) == ranks
        assert status.collective == ("none" if ranks == 1 else "shm")
        assert_f32_parity(server, expectations.load(name).cases)


@pytest.mark.parametrize(
    ("name", "ranks"),
    [("heads-28-4", 1), ("heads-28-4", 8), ("heads-8-2", 4), ("heads-12-2", 1), ("heads-16-1", 1)],
)
def test_awkward_head_counts(programs, models, name, ranks):
    expected = expectations.load(name)
    with programs.serve(models[name], "--dtype", "f32", "--tp", ranks) as server:
        assert_f32_parity(server, expected.cases)
    with programs.serve(models[name], "--tp", ranks) as server:
        assert_within_twice_bf16_error(server, expected)


@pytest.mark.parametrize(
    ("name", "ranks"),
    [
        ("gemma3-5-to-1", 1),
        ("gemma3-multimodal", 2),
        ("phi3-short", 2),
        ("qwen3-moe-fused", 2),
        ("deepseek-v2-large", 1),
        ("deepseek-v2-large", 2),
    ],
)
def test_variants(programs, models, name, ranks):
    with programs.serve(models[name], "--dtype", "f32", "--tp", ranks) as server:
        assert_f32_parity(server, expectations.load(name).cases)


@pytest.mark.parametrize("name", EVERY_FAMILY)
def test_default_types(programs, models, name):
    with programs.serve(models[name]) as server:
        assert_within_twice_bf16_error(server, expectations.load(name))


@pytest.mark.release_only
@pytest.mark.needs_instructions("avx512f")
@pytest.mark.parametrize("name", EVERY_FAMILY)
def test_default_types_with_avx2_alone(programs, models, name):
    """Without AVX-512, the default is this already."""
    with programs.serve(models[name], "--simd", "avx2") as server:
        assert "avx2" in server.status().ranks[0].device
        assert_within_twice_bf16_error(server, expectations.load(name))


@pytest.mark.parametrize("dtype", ["bf16", "f16"])
def test_16_bit_types_on_an_f32_checkpoint(programs, models, dtype):
    with programs.serve(models["qwen3"], "--dtype", dtype, "--kv-dtype", dtype) as server:
        assert_within_twice_bf16_error(server, expectations.load("qwen3"))


def test_ranks_hold_only_their_share_of_the_weights(programs, models):
    def weight_bytes(ranks):
        with programs.serve(models["qwen3"], "--tp", ranks) as server:
            return [rank.weight_bytes for rank in server.status().ranks]

    (whole,) = weight_bytes(1)
    assert all(0.25 * whole < share < 0.45 * whole for share in weight_bytes(3))
