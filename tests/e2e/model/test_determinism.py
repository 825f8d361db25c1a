"""A request's tokens and logprobs do not change by one bit with what else the server does."""

import re
from dataclasses import dataclass
from typing import Any

import pytest

from tests.e2e.harness import api
from tests.e2e.harness.server import Server
from tests.support.expectations import TEST_MODEL
from tests.support.tiny_checkpoints import random_tokens

OUTPUT_LENGTH = 120
# Both are past three attention splits of 256 tokens. The second's penalties tell the prompt from
# the output, so they show whether that boundary survives.
PROBES = [
    api.greedy(random_tokens("greedy probe", 829), OUTPUT_LENGTH, logprobs=3, prompt_logprobs=1),
    api.seeded(
        random_tokens("seeded probe", 811),
        OUTPUT_LENGTH,
        seed=42,
        top_p=0.95,
        repetition_penalty=1.3,
        presence_penalty=0.7,
        frequency_penalty=0.4,
    ),
]
# Admits both probes, and is full when they are about half way through their output.
TIGHT_POOL_TOKENS = 1776


def crowd(count):
    """Requests that join and leave at different steps, some after the probes have finished."""
    return [
        api.seeded(random_tokens(f"crowd {index}", 1 + index * 7 % 40), 2 + index * 5, seed=index)
        for index in range(count)
    ]


@dataclass(frozen=True)
class Baseline:
    """A server with default settings, and its answer to each probe alone."""

    model_and_ranks: tuple[Any, ...]
    window_blocks: int  # Of 16 tokens, that both probes hold in window groups.
    server: Server
    answers: list[Any]


def answers_alone(server):
    assert all(re.search(r"kv b?f16", rank.device) for rank in server.status().ranks)
    return [server.generate(probe) for probe in PROBES]


def tight_pool(block_size, window_blocks=0):
    blocks = TIGHT_POOL_TOKENS // block_size + window_blocks
    return ("--block-size", block_size, "--num-blocks", blocks)


@pytest.fixture(
    scope="module",
    params=[
        pytest.param(("llama", 1, 0), id="bf16", marks=pytest.mark.release_only),
        pytest.param(("llama", 3, 0), id="bf16-3-ranks", marks=pytest.mark.release_only),
        pytest.param(("qwen2", 1, 30), id="f16-window"),
    ],
)
def baseline(request, programs, models):
    name, ranks, window_blocks = request.param
    model_and_ranks = (models[name], "--tp", ranks)
    with programs.serve(*model_and_ranks, "--threads", 1) as server:
        yield Baseline(model_and_ranks, window_blocks, server, answers_alone(server))


@pytest.mark.parametrize("probe", range(len(PROBES)))
def test_among_31_others(baseline, probe):
    others = crowd(31)
    before = baseline.server.status().totals
    uncached = api.with_fields(PROBES[probe], cache_salt="among others")
    answers = baseline.server.generate_together([*others[:15], uncached, *others[15:]])
    after = baseline.server.status().totals

    assert answers[15] == baseline.answers[probe]
    assert after.generated_tokens - before.generated_tokens > 10 * (after.steps - before.steps)


@pytest.mark.release_only
@pytest.mark.parametrize(
    "setting",
    [
        ("--max-batch-tokens", 7),
        ("--max-batch-tokens", 2048),
        ("--block-size", 1),
        ("--block-size", 24),
        ("--block-size", 768),
        ("--threads", 3),
    ],
    ids=lambda setting: f"{setting[0][2:]}-{setting[1]}",
)
def test_under_another_setting(programs, baseline, setting):
    with programs.serve(*baseline.model_and_ranks, *setting) as server:
        assert server.generate_together(PROBES) == baseline.answers


def test_after_a_cache_hit(baseline):
    response = baseline.server.submit(PROBES[1]).result()
    assert response.usage.cached_tokens == 800
    assert api.answer(response) == baseline.answers[1]


@pytest.mark.parametrize("cache", [(), ("--no-prefix-cache",)], ids=["cache", "no-cache"])
def test_after_preemption(programs, baseline, cache):
    # A small budget, since admission reserves a step's worth of blocks in each window group.
    flags = (*tight_pool(16, baseline.window_blocks), "--max-batch-tokens", 16, *cache)
    with programs.serve(*baseline.model_and_ranks, *flags) as server:
        # The younger request is the victim, so each probe takes a turn at that.
        assert server.generate_together(PROBES) == baseline.answers
        preemptions = server.status().totals.preemptions
        assert preemptions > 0
        uncached = [api.with_fields(probe, cache_salt="again") for probe in PROBES[::-1]]
        assert server.generate_together(uncached) == baseline.answers[::-1]
        assert server.wait_until_idle().totals.preemptions > preemptions


def test_prefill_scores_tokens_as_decoding_did(baseline):
    (choice,) = baseline.answers[0].choices
    tokens = [*PROBES[0].tokens.ids, *choice.token_ids]
    scored = baseline.server.generate(api.greedy(tokens, 1, prompt_logprobs=3))
    assert scored.prompt_logprobs[-OUTPUT_LENGTH:] == list(choice.logprobs)


@pytest.mark.parametrize(
    ("name", "ranks"),
    [
        ("gemma2", 1),
        ("phi3", 2),
        ("mixtral", 2),
        ("qwen3-moe", 1),
        ("deepseek-v2", 1),
        ("deepseek-v2-large", 2),
    ],
)
def test_other_families_with_everything_changed(programs, models, name, ranks):
    probe = api.greedy(random_tokens("family probe", 530), 20, logprobs=3, prompt_logprobs=0)
    with programs.serve(models[name], "--tp", ranks, "--threads", 1) as server:
        alone = server.generate(probe)
    (choice,) = alone.choices
    settings = ("--threads", 3, "--max-batch-tokens", 37, "--block-size", 24)
    with programs.serve(models[name], "--tp", ranks, *settings) as server:
        assert server.generate_together([*crowd(6), probe])[-1] == alone

        hit = server.submit(api.greedy(list(probe.tokens.ids), 20, logprobs=3)).result()
        assert hit.usage.cached_tokens > 0
        assert hit.choices[0].logprobs == choice.logprobs

        tokens = [*probe.tokens.ids, *choice.token_ids]
        scored = server.generate(api.greedy(tokens, 1, prompt_logprobs=3))
        assert scored.prompt_logprobs[-20:] == list(choice.logprobs)


@pytest.mark.release_only
def test_real_model_on_3_ranks_with_everything_changed(programs):
    with programs.serve(TEST_MODEL, "--tp", 3, "--threads", 1) as server:
        alone = answers_alone(server)
    settings = ("--threads", 2, "--max-batch-tokens", 100, *tight_pool(24))
    with programs.serve(TEST_MODEL, "--tp", 3, *settings) as server:
        assert server.generate_together([*PROBES, *crowd(8)])[:2] == alone
        assert server.status().totals.preemptions > 0
