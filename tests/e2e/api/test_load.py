"""More work than the pool, the queue or a thread a stream could take."""

import contextlib

import grpc
import pytest

from tests.e2e.harness import api
from tests.e2e.harness.process import status_number
from tests.e2e.harness.server import open_channel
from tests.support.tiny_checkpoints import random_tokens


@pytest.fixture(scope="module")
def small_pool(programs, models):
    """A server whose pool holds 128 tokens."""
    with programs.serve(models["llama"], "--block-size", 16, "--num-blocks", 8) as server:
        yield server


def test_a_prompt_larger_than_the_pool_is_refused_at_once(small_pool):
    with small_pool.paused():
        call = small_pool.submit(api.greedy(random_tokens("large", 200), 1))
        assert call.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert "KV pool of 128 tokens" in call.details()


def test_output_is_capped_at_the_pool(small_pool):
    (choice,) = small_pool.generate(api.greedy(random_tokens("most", 100), None)).choices
    assert (len(choice.token_ids), choice.finish_reason) == (28, api.LENGTH)


def test_output_is_capped_at_the_context(programs, models):
    with programs.serve(models["gpt2"], "--max-model-len", 50) as server:
        assert server.status().max_model_len == 50
        (choice,) = server.generate(api.greedy(random_tokens("most", 45), 2**31 - 1)).choices
    assert (len(choice.token_ids), choice.finish_reason) == (5, api.LENGTH)


def test_four_requests_that_each_need_the_pool_all_finish(small_pool):
    requests = [api.seeded(random_tokens(f"rival {seed}", 40), 80, seed) for seed in (0, 42, 1, 2)]
    alone = [small_pool.generate(request) for request in requests]
    with small_pool.paused():
        streams = [small_pool.enqueue(request, small_pool.stream) for request in requests]
    assert [api.join(stream) for stream in streams] == alone
    assert all(len(answer.choices[0].token_ids) == 80 for answer in alone)
    assert small_pool.wait_until_idle().totals.preemptions > 0


def test_a_full_queue_refuses_at_once_and_stays_healthy(programs, models):
    request = api.greedy([5], 4)
    with programs.serve(models["llama"], "--max-seqs", 2, "--max-waiting", 3) as server:
        with server.paused():
            accepted = [server.enqueue(request) for _ in range(5)]
            assert server.submit(request).code() == grpc.StatusCode.RESOURCE_EXHAUSTED
            assert server.healthy()
        assert [api.answer(call.result()) for call in accepted] == [server.generate(request)] * 5
        # No retry could help this one.
        assert server.submit(api.greedy([5], 4, n=6)).code() == grpc.StatusCode.INVALID_ARGUMENT


def test_2000_open_streams_take_no_thread_each(server):
    request = api.greedy([5], 2)
    alone = server.generate(request)
    (scheduler,) = server.process.members("quire-scheduler")
    threads_before = status_number(scheduler, "Threads")
    with contextlib.ExitStack() as stack:
        channels = [stack.enter_context(open_channel(server.address)) for _ in range(20)]
        clients = [server.over(channel) for channel in channels]
        with server.paused():
            streams = [client.stream(request) for client in clients for _ in range(100)]
            server.wait_for(
                lambda now: now.running_sequences + now.waiting_sequences == 2000, "all"
            )
            assert status_number(scheduler, "Threads") < threads_before + 20
        assert all(api.join(stream) == alone for stream in streams)
