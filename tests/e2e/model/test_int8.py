"""--quantize int8: a byte a weight, nearly the same answers, and the same bits in any batch."""

import pytest

from tests.e2e.harness import api
from tests.e2e.harness.scoring import distance, perplexity, prompt_scores
from tests.support.expectations import TEST_MODEL
from tests.support.tiny_checkpoints import random_tokens

INT8 = ("--quantize", "int8")
PROBE = api.greedy(random_tokens("int8 probe", 90), 12, logprobs=2, prompt_logprobs=0)


def test_weights_take_about_half_the_bytes(programs, models):
    def rank(*flags):
        with programs.serve(models["qwen2"], *flags) as server:
            return server.status().ranks[0]

    wide, narrow = rank(), rank(*INT8)
    assert "int8" not in wide.device
    assert "quantize int8" in narrow.device
    assert 0.5 < narrow.weight_bytes / wide.weight_bytes < 0.6


# Between them: bf16, f16 and transposed f32 weights, experts, and latent attention.
@pytest.mark.parametrize(
    ("name", "ranks"),
    [("llama", 1), ("llama", 2), ("qwen2", 1), ("gpt2", 2), ("deepseek-v2-large", 2)],
)
def test_logprobs_stay_near_the_unquantised_ones(programs, models, name, ranks):
    exact = prompt_scores(programs, models[name], PROBE, "--dtype", "f32")
    got = prompt_scores(programs, models[name], PROBE, *INT8, "--dtype", "f32", "--tp", ranks)
    assert 1e-3 < distance(got, exact) < 0.05 * exact.std()


@pytest.mark.release_only
def test_perplexity_rises_by_under_one_percent(programs, record_property):
    wide, narrow = perplexity(programs, TEST_MODEL), perplexity(programs, TEST_MODEL, *INT8)
    record_property("perplexities", (wide, narrow))
    assert narrow != wide
    assert narrow < 1.01 * wide


@pytest.mark.parametrize(("name", "ranks"), [("llama", 1), ("llama", 2), ("deepseek-v2", 1)])
def test_batch_chunks_and_threads_change_no_bit(programs, models, name, ranks):
    model = (models[name], *INT8, "--tp", ranks)
    with programs.serve(*model, "--threads", 1) as server:
        alone = api.answer(server.generate(PROBE))
    crowd = [api.seeded(random_tokens(f"crowd {i}", 3 + 5 * i), 4 + i, seed=i) for i in range(11)]
    with programs.serve(
        *model, "--threads", 3, "--max-batch-tokens", 29, "--max-seqs", 12
    ) as server:
        assert api.answer(server.generate_together([*crowd, PROBE])[-1]) == alone


def test_cuda_refuses_it_by_name(programs, models):
    message = programs.refusal(models["llama"], *INT8, "--device", "cuda")
    assert "--quantize int8 is for the CPU" in message


def test_another_format_is_refused(programs, models):
    message = programs.refusal(models["llama"], "--quantize", "int4", exit_code=2)
    assert "--quantize must be one of none|int8" in message


def test_ranks_must_agree_on_it(programs, models):
    model = models["llama"]
    with programs.scheduler(model, "--tp", 2) as (server, address):
        flags = (model, "--scheduler", address, "--rank")
        with (
            programs.start("quire-worker", *flags, 0) as plain,
            programs.start("quire-worker", *flags, 1, *INT8) as quantized,
        ):
            for process in (plain, quantized, server.process):
                process.wait(exit_code=1)
                assert "ranks disagree" in process.stderr
                assert "quantize int8" in process.stderr
