"""The prefix cache may change speed, never results. Each answer is held to a server without one."""

import pytest

from tests.e2e.harness import api
from tests.support.tiny_checkpoints import random_tokens

B = 16


@pytest.fixture(scope="module", params=[("llama", 1), ("gemma3", 2), ("mistral", 1)], ids=str)
def servers(request, programs, models):
    """Full attention, mixed layers, and windows alone. The windows are 40 and 48 tokens."""
    name, ranks = request.param
    flags = (models[name], "--tp", ranks, "--threads", 1, "--block-size", B)
    with (
        programs.serve(*flags, "--max-batch-tokens", 64) as caching,
        programs.serve(*flags, "--no-prefix-cache") as plain,
    ):
        yield caching, plain


@pytest.fixture
def reused(servers):
    """Checks a request's answer, and gives how many of its tokens came from the cache."""
    caching, plain = servers

    def check(request):
        response = caching.submit(request).result()
        cached_tokens = response.usage.cached_tokens
        assert api.answer(response) == plain.generate(request)
        return cached_tokens

    return check


@pytest.mark.parametrize(("length", "hit"), [(B - 1, 0), (B, 0), (B + 1, B), (2 * B, B)])
def test_a_repeat_reuses_full_blocks(reused, length, hit):
    request = api.greedy(random_tokens(f"repeat {length}", length), 4)
    assert [reused(request), reused(request)] == [0, hit]


def test_penalties_count_a_cached_prompt(reused):
    request = api.seeded(random_tokens("penalty", 12 * B + 3), 20, 1, repetition_penalty=1.8)
    assert [reused(request), reused(request)] == [0, 12 * B]


def test_a_branch_behind_the_window(reused):
    trunk = random_tokens("trunk", 9 * B)
    reused(api.greedy(trunk, 4))
    assert reused(api.greedy([*trunk[: 4 * B], *random_tokens("branch", B)], 4)) == 4 * B


def test_a_sequel_reuses_the_answer(servers, reused):
    prompt = random_tokens("sequel", B + 3)
    (choice,) = servers[0].generate(api.greedy(prompt, 5 * B)).choices
    assert reused(api.greedy([*prompt, *choice.token_ids, 5], 4)) == 6 * B


def test_different_salts_share_nothing(reused):
    request = api.greedy(random_tokens("salt", 2 * B + 1), 2)
    salted = [api.with_fields(request, cache_salt=salt) for salt in ("", "a", "b")]
    assert [reused(each) for each in salted * 2] == [0] * 3 + [2 * B] * 3


def test_prompt_logprobs_are_complete_after_a_hit(reused):
    prompt = random_tokens("scored", 3 * B + 1)
    reused(api.greedy(prompt, 2))
    assert reused(api.seeded(prompt, 2, 1, prompt_logprobs=2, n=2)) == 0


def test_requests_and_choices_that_arrive_together_compute_a_prefix_once(servers):
    caching, plain = servers
    prefix = random_tokens("together", 10 * B)
    requests = [api.seeded([*prefix, 5 + index], 3, index, n=2) for index in range(3)]
    before = caching.status().totals.cached_tokens
    assert caching.generate_together(requests) == [plain.generate(each) for each in requests]
    assert caching.status().totals.cached_tokens - before == 2 * len(prefix)


def test_a_prompt_cancelled_mid_prefill_and_sent_again(servers, reused):
    caching, _ = servers
    request = api.greedy(random_tokens("cancelled", 20 * B), 4)
    with caching.paused():
        caching.enqueue(request).cancel()
        caching.wait_until_idle()
    assert 0 < reused(request) <= 2 * 64


def test_window_layers_hold_only_their_window(programs, models):
    # Five of its six layers have a window of 64. With full attention, 512 tokens take 192 blocks.
    flags = ("--block-size", B, "--num-blocks", 32 + 5 * 5)
    request = api.greedy(random_tokens("long", 448), 64)
    with programs.serve(models["gemma3-5-to-1"], *flags) as server:
        in_a_small_pool = server.generate(request)
        assert server.wait_until_idle().totals.evicted_blocks > 0
    assert in_a_small_pool.usage.completion_tokens == 64
    with programs.serve(models["gemma3-5-to-1"]) as server:
        assert server.generate(request) == in_a_small_pool
