"""Under LongRoPE each token is what one pass of transformers over the tokens before it gives."""

import os
import signal

import pytest

from tests.e2e.harness import api
from tests.e2e.harness.metrics import Scrape
from tests.e2e.harness.parity import (
    assert_errors_within_twice_bf16,
    assert_f32_parity,
    decode_errors,
)
from tests.e2e.harness.process import frozen
from tests.support import expectations
from tests.support.expectations import F32_TOLERANCE
from tests.support.rope_variants import LONG_ROPES, ORIGINAL, SPELLINGS, write_variant
from tests.support.tiny_checkpoints import folder_digest

F32 = ("--dtype", "f32")
PHI3 = "longrope-phi3"
CASES = expectations.load(PHI3).cases
REQUESTS = [api.greedy(case.prompt, len(case.output)) for case in CASES]


@pytest.fixture(scope="module")
def phi3(tmp_path_factory):
    return write_variant(PHI3, tmp_path_factory.mktemp("phi3"))


def assert_answers(response, case):
    for choice in response.choices:
        assert list(choice.token_ids) == case.output
        assert [each.logprob for each in choice.logprobs] == pytest.approx(
            case.logprobs[-len(case.output) :], abs=F32_TOLERANCE
        )


@pytest.mark.parametrize("name", LONG_ROPES | SPELLINGS)
def test_prompts_and_outputs_of_every_length_in_one_batch(programs, tmp_path, name):
    model, expected = write_variant(name, tmp_path), expectations.load(name)
    assert folder_digest(model) == expected.digest
    with programs.serve(model, *F32) as server:
        assert_f32_parity(server, expected.cases)


def test_default_flags(programs, phi3):
    with programs.serve(phi3) as server:
        assert_errors_within_twice_bf16(decode_errors(server, CASES), expectations.load(PHI3))


@pytest.mark.parametrize(
    "flags",
    [
        ("--tp", 3, "--max-batch-tokens", 7, "--block-size", 5),
        ("--no-prefix-cache", "--max-seqs", 2),
    ],
    ids=["ranks-and-chunks", "no-cache"],
)
def test_scheduling_changes_no_answer(programs, phi3, flags):
    with programs.serve(phi3, *F32, *flags) as server:
        assert_f32_parity(server, CASES)


@pytest.mark.parametrize("context", [ORIGINAL, ORIGINAL + 1, ORIGINAL + 2])
def test_the_context_changes_no_answer(programs, phi3, context):
    case = CASES[1]
    with programs.serve(phi3, *F32, "--max-model-len", context) as server:
        (choice,) = server.generate(api.greedy(case.prompt, None)).choices
    count = context - len(case.prompt)
    assert list(choice.token_ids) == case.output[:count]
    assert [each.logprob for each in choice.logprobs] == pytest.approx(
        case.logprobs[len(case.prompt) - 1 :][:count], abs=F32_TOLERANCE
    )


def test_each_set_of_factors_has_its_own_prefix_cache(programs, phi3):
    short, _, _, at_the_edge, past_it, long = CASES
    with programs.serve(phi3, *F32, "--block-size", 4) as server:

        def cached_tokens(case):
            request = api.greedy(case.prompt, len(case.output), n=3)
            response = server.submit(api.with_fields(request, session_id="turns")).result()
            assert_answers(response, case)
            return response.usage.cached_tokens

        # Each prompt begins with the shorter ones.
        assert cached_tokens(long) == 0
        assert cached_tokens(short) == 0
        assert cached_tokens(at_the_edge) == len(short.prompt) // 4 * 4
        assert cached_tokens(past_it) == ORIGINAL
        assert cached_tokens(at_the_edge) == ORIGINAL - 4


def test_a_sequence_that_crosses_is_recomputed_once(programs, phi3):
    with programs.serve(phi3, "--no-prefix-cache") as server:
        server.generate_together(REQUESTS)
        server.wait_until_idle()
        crossing = [c for c in CASES if len(c.prompt) <= ORIGINAL < len(c.prompt + c.output) - 1]
        assert len(crossing) == 3
        recomputed = Scrape(server.http_address)("quire_recomputed_tokens_total")
        assert recomputed == len(crossing) * ORIGINAL


def test_no_bit_changes_with_a_crowd_preemption_or_recovery(programs, phi3):
    requests = [api.seeded(case.prompt, 60, seed=i, n=2) for i, case in enumerate(CASES)]
    with programs.serve(phi3, "--tp", 2, "--no-prefix-cache") as server:
        alone = [server.generate(request) for request in requests]

    tight = ("--block-size", 4, "--num-blocks", 44, "--max-batch-tokens", 11)
    with programs.serve(phi3, "--tp", 2, *tight) as server:
        assert server.generate_together(requests) == alone
        assert server.status().totals.preemptions > 0

        # The scheduler holds them all when the rank is lost.
        (rank,) = server.process.workers(0)
        with frozen(rank):
            calls = [server.enqueue(request) for request in requests]
            os.kill(server.process.workers(1)[0], signal.SIGKILL)
        assert [api.answer(call.result()) for call in calls] == alone
        assert server.status().totals.recoveries == 1
