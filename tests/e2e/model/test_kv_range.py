"""Keys and values beyond the range of f16 or FP8."""

import grpc
import pytest

from tests.e2e.harness import api
from tests.e2e.harness.metrics import Scrape
from tests.e2e.harness.parity import assert_within_twice_bf16_error
from tests.e2e.harness.process import wait_until
from tests.e2e.harness.weights import scale_tensors
from tests.support import expectations
from tests.support.tiny_checkpoints import random_tokens

PROMPT = random_tokens("range", 40)
WARNING = "saturated the KV cache"

# Powers of two that cancel, so transformers' answers are those of the unchanged checkpoint.
LARGE_VALUES = {"v_proj": 20, "o_proj": -20}
SMALL_VALUES = {"v_proj": -30, "o_proj": 30}
SAME_MODELS = {
    "f32-large-values": ("qwen3", LARGE_VALUES),
    "f32-small-values": ("qwen3", SMALL_VALUES),
    "f32-large-keys": ("qwen3", {"k_norm": 20, "q_norm": -20}),
    "f32-small-keys": ("qwen3", {"k_norm": -30, "q_norm": 30}),
    "bf16-large": ("llama", LARGE_VALUES | {"k_proj": 20, "q_proj": -20}),
    "bf16-small": ("llama", SMALL_VALUES | {"k_proj": -30, "q_proj": 30}),
    "bf16-large-activations": ("llama", {"up_proj": 20, "down_proj": -20}),
}
SIMD = ["auto", pytest.param("avx2", marks=pytest.mark.needs_instructions("avx2"))]


def saturated(server):
    return Scrape(server.http_address)("quire_kv_saturated_values_total")


def failure(server):
    call = server.submit(api.greedy(PROMPT, 2))
    assert call.code() == grpc.StatusCode.INTERNAL
    return call.details()


def with_huge_last_values(models, folder):
    """The tiny Llama, in whose last layer every element of 2 values of 64 is out of range."""
    return scale_tensors(models.variant("llama", folder), {r"\.1\.self_attn\.v_proj": 50})


def assert_counts_each_element(server):
    """For that model with an FP8 cache. The last output token is never computed."""
    assert saturated(server) == 0
    server.generate(api.greedy(PROMPT, 5))
    expected = (len(PROMPT) + 4) * 2 * 64
    # Only rank 0's count is sure to come before the answer.
    wait_until(lambda: saturated(server) >= expected, "every rank's count")
    assert saturated(server) == expected


def with_a_few_huge_keys(models, folder):
    """Gemma 2, whose soft cap would make a finite score of an infinite key."""
    return scale_tensors(models.variant("gemma2", folder), {r"\.3\.self_attn\.k_proj": 13.6})


@pytest.mark.parametrize("simd", SIMD)
@pytest.mark.parametrize("change", SAME_MODELS)
def test_default_types_have_the_checkpoints_range(programs, models, tmp_path, change, simd):
    name, exponents = SAME_MODELS[change]
    model = scale_tensors(models.variant(name, tmp_path), exponents)
    with programs.serve(model, "--simd", simd) as server:
        assert_within_twice_bf16_error(server, expectations.load(name))
        assert WARNING not in server.process.stderr


@pytest.mark.parametrize("simd", SIMD)
@pytest.mark.parametrize("module", ["k_proj.weight", "v_proj.weight"])
def test_an_overflow_of_f16_names_the_flag_that_mends_it(programs, models, tmp_path, module, simd):
    """transformers overflows too, in this checkpoint's own type."""
    model = scale_tensors(models.variant("qwen2", tmp_path), {module: 16})
    with programs.serve(model, "--simd", simd) as server:
        assert "with --kv-dtype bf16" in failure(server)
        assert saturated(server) > 0
        server.process.wait_for_log(f"{WARNING}.*--kv-dtype")
    with programs.serve(model, "--simd", simd, "--kv-dtype", "bf16") as server:
        server.generate(api.greedy(PROMPT, 2))
        assert saturated(server) == 0


@pytest.mark.parametrize("simd", [*SIMD, "portable"])
def test_a_soft_cap_hides_no_overflow(programs, models, tmp_path, simd):
    model = with_a_few_huge_keys(models, tmp_path)
    with programs.serve(model, "--simd", simd, "--kv-dtype", "f16") as server:
        assert "--kv-dtype f16" in failure(server)


def test_an_overflow_of_activations_names_their_flag(programs, models, tmp_path):
    model = scale_tensors(models.variant("llama", tmp_path), {"up_proj": 20})
    with programs.serve(model, "--dtype", "f16") as server:
        assert "with --dtype bf16" in failure(server)
        assert "--kv-dtype" in failure(server)


@pytest.mark.parametrize("ranks", [1, 2])
def test_fp8_saturation_is_counted_and_logged_once(programs, models, tmp_path, ranks):
    model = with_huge_last_values(models, tmp_path)
    with programs.serve(model, "--kv-dtype", "fp8", "--tp", ranks) as server:
        assert_counts_each_element(server)
        server.process.wait_for_log(f"{WARNING}.*--kv-dtype")
        assert server.process.stderr.count(WARNING) == 1


def test_a_latent_cache_counts_too(programs, models, tmp_path):
    model = models.variant("deepseek-v2", tmp_path)
    scale_tensors(model, {r"\.1\.self_attn\.kv_a_layernorm": 50})
    with programs.serve(model, "--kv-dtype", "fp8") as server:
        server.generate(api.greedy(PROMPT, 1))
        assert saturated(server) == len(PROMPT) * 80  # The size of its latent row.


def test_values_in_range_are_neither_counted_nor_logged(programs, models):
    with programs.serve(models["llama"], "--kv-dtype", "fp8") as server:
        server.generate(api.greedy(PROMPT, 5))
        assert saturated(server) == 0
        assert WARNING not in server.process.stderr
