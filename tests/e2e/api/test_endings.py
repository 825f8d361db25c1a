"""However a request ends, its blocks come back and it is counted once."""

import contextlib

import grpc
import pytest

from tests.e2e.harness import api
from tests.e2e.harness.metrics import Scrape
from tests.e2e.harness.process import wait_until
from tests.e2e.harness.server import Server, open_channel
from tests.support.tiny_checkpoints import random_tokens

MAX_STEPS_IN_FLIGHT = 2
ENDLESS = api.greedy(random_tokens("endless", 10), None)
SHORT = api.seeded(random_tokens("short", 30), 20, seed=1)

streamed_or_not = pytest.mark.parametrize("start", [Server.stream, Server.submit])


def wait_for_decoding(server, before):
    server.wait_for(lambda now: now.totals.generated_tokens > before.generated_tokens, "a token")


def assert_ends_as_cancelled(server, before, count=1):
    after = server.wait_until_idle().totals
    assert after.cancelled_sequences == before.cancelled_sequences + count
    assert after.finished_sequences == before.finished_sequences
    return after


@streamed_or_not
def test_cancel_while_decoding(server, start):
    before = server.status().totals
    call = start(server, ENDLESS)
    wait_for_decoding(server, before)
    call.cancel()
    assert_ends_as_cancelled(server, before)


def test_cancel_in_the_middle_of_a_prefill(server):
    before = server.status().totals
    call = server.submit(api.greedy(random_tokens("long", 60_000), 1))
    began = server.wait_for(lambda now: now.running_sequences, "the prefill to begin").totals
    # An idle server may still await the last steps of an earlier test's cancelled request.
    passed = began.steps + MAX_STEPS_IN_FLIGHT
    server.wait_for(lambda now: now.totals.steps > passed, "a chunk to be computed")
    assert server.status().kv_blocks.active > 0
    call.cancel()
    assert assert_ends_as_cancelled(server, before).generated_tokens == before.generated_tokens


def test_cancel_while_queued(programs, endless_model):
    with programs.serve(endless_model, "--max-seqs", 1) as server:
        before = server.status().totals
        running = server.submit(ENDLESS)
        wait_for_decoding(server, before)
        queued = server.submit(SHORT)
        server.wait_for(lambda now: now.waiting_sequences == 1, "the request to queue")
        queued.cancel()
        status = server.wait_for(lambda now: now.waiting_sequences == 0, "the queue to empty")
        assert status.running_sequences == 1
        running.cancel()
        assert_ends_as_cancelled(server, before, count=2)


def test_cancel_while_preempted(programs, endless_model):
    """The victim cannot come back until the survivor has made 3,000 tokens and filled the pool."""
    with programs.serve(endless_model, "--block-size", 32, "--num-blocks", 100) as server:
        before = server.status().totals
        with server.paused():
            survivor = server.enqueue(ENDLESS)
            victim = server.enqueue(api.greedy(random_tokens("victim", 3050), None))
        server.wait_for(lambda now: now.totals.preemptions > 0, "a preemption")
        with server.paused():
            assert server.status().waiting_sequences == 1
            victim.cancel()
            server.wait_for(lambda now: now.waiting_sequences == 0, "the queue to empty")
            survivor.cancel()
        assert_ends_as_cancelled(server, before, count=2)


@streamed_or_not
def test_a_closed_connection_stops_generation(server, start):
    before = server.status().totals
    with open_channel(server.address) as channel:
        call = start(server.over(channel), ENDLESS)
        wait_for_decoding(server, before)
        assert not call.done()
    assert_ends_as_cancelled(server, before)


@streamed_or_not
def test_a_deadline_stops_generation(server, start):
    before = server.status().totals
    with server.paused():
        call = server.enqueue(ENDLESS, lambda request: start(server, request, timeout=2))
        assert call.code() == grpc.StatusCode.DEADLINE_EXCEEDED
    assert_ends_as_cancelled(server, before)


def test_five_finished_and_five_cancelled_count_as_ten(server):
    alone = server.generate(SHORT)
    before = server.status().totals
    with server.paused():
        endless = [server.enqueue(ENDLESS) for _ in range(5)]
    assert server.generate_together([SHORT] * 5) == [alone] * 5
    for call in endless:
        call.cancel()
    after = server.wait_until_idle().totals
    assert after.finished_sequences - before.finished_sequences == 5
    assert after.cancelled_sequences - before.cancelled_sequences == 5
    assert after.failed_sequences == before.failed_sequences


@contextlib.contextmanager
def stalled_stream(server):
    """A stream that nobody reads, once it has been paused for that, or already cut off."""
    before = server.status().totals
    # Without this option, the client's own buffer would grow and hide the stall.
    with open_channel(server.address, **{"http2.bdp_probe": 0}) as channel:
        request = api.seeded([5], 100, seed=1, n=64, logprobs=20)
        stream = server.over(channel).stream(request, timeout=None)
        wait_for_decoding(server, before)
        wait_until(
            lambda: Scrape(server.http_address)("quire_requests_paused") or not server.unfinished(),
            "the stream to back up",
        )
        yield stream


def test_a_stalled_reader_holds_nobody_up(programs, endless_model):
    with programs.serve(endless_model, "--stall-timeout", 10_000) as server:
        alone = server.generate(SHORT)
        with stalled_stream(server) as stream:
            assert api.join(server.stream(SHORT)) == alone
            assert not stream.done()
            assert api.join(stream).usage.completion_tokens == 64 * 100


def test_a_stalled_reader_is_cut_off(programs, endless_model):
    with (
        programs.serve(endless_model, "--stall-timeout", 0.5) as server,
        stalled_stream(server) as stream,
    ):
        # Short of the default, which would end it too.
        wait_until(lambda: "cut off a gRPC client" in server.process.stderr, "it", seconds=50)
        assert api.read_to_failure(stream) == grpc.StatusCode.CANCELLED
