"""A constraint holds, to the bit, when its sequence loses its slot or its rank."""

import hashlib
import os
import re
import signal

import pytest

from tests.e2e.harness import api


def pattern_of(count):
    """A matcher that lost its place in it would soon show."""
    return f"([a-z]{{3,8}}=[0-9]{{2}}€;){{{count}}}"


def counted(count, seed):
    request = api.seeded([20, 21, seed], 20 * count, seed=seed, n=2)
    return api.with_fields(request, structured_output={"regex": pattern_of(count)})


def assert_valid(answer, count):
    assert [bool(re.fullmatch(pattern_of(count), c.text)) for c in answer.choices] == [True] * 2


@pytest.mark.parametrize("cache", [(), ("--no-prefix-cache",)], ids=["cache", "no-cache"])
def test_after_preemption(programs, models, cache):
    requests = [counted(12, seed) for seed in range(3)]
    # Six sequences of over 120 tokens.
    flags = ("--block-size", 8, "--num-blocks", 50, "--max-batch-tokens", 16, *cache)
    with programs.serve(models["llama"], *flags) as server:
        together = server.generate_together(requests)
        assert server.status().totals.preemptions > 0
        for request, answer in zip(requests, together, strict=True):
            assert_valid(answer, 12)
            assert server.generate(request) == answer


@pytest.mark.parametrize(("ranks", "victim"), [(1, 0), (3, 0), (3, 2)])
def test_after_a_killed_rank(programs, endless_model, ranks, victim):
    # No pattern ends this one, so the kill cannot come too late.
    endless = api.with_fields(
        api.seeded([20, 21], None, seed=3), structured_output={"regex": "([a-z]{3}=[0-9]€;)+"}
    )
    with programs.serve(endless_model, "--tp", ranks, "--threads", 1) as server:
        stream = server.stream(endless)
        pieces = [next(stream) for _ in range(5)]
        (pid,) = server.process.workers(victim)
        os.kill(pid, signal.SIGKILL)
        recovered = server.wait_for(lambda status: status.totals.recoveries, "the recovery")
        count = sum(len(choice.token_ids) for piece in pieces for choice in piece.choices)
        while count < recovered.totals.generated_tokens + 30:
            pieces.append(next(stream))
            count += sum(len(choice.token_ids) for choice in pieces[-1].choices)
        stream.cancel()

        (choice,) = api.join(pieces).choices
        assert re.fullmatch("([a-z]{3}=[0-9]€;)+[^;]{0,6}", choice.text)
        endless.sampling.max_tokens = count
        (undisturbed,) = server.generate(endless).choices
        assert choice.logprobs == undisturbed.logprobs
        assert_valid(server.generate(counted(3, seed=1)), 3)


def test_a_grammar_that_is_slow_to_compile(server):
    """Steps do not wait that long, so the sequence gives up its slot. Next time it is cached."""
    texts = [hashlib.sha256(b"%d" % index).hexdigest()[:24] for index in range(5000)]
    slow = api.with_fields(
        api.seeded([20, 21], 40, seed=1, n=2), structured_output={"choice": {"texts": texts}}
    )
    free = api.seeded([20, 21], 300, seed=1)
    together = server.generate_together([free, slow])
    assert [choice.text in texts for choice in together[1].choices] == [True] * 2
    assert together == [server.generate(free), server.generate(slow)]
