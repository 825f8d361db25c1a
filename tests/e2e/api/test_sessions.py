"""A session keeps its KV from eviction, until it is released or expires."""

import grpc
import pytest

from tests.e2e.harness import api
from tests.support.tiny_checkpoints import random_tokens

POOL = ("--block-size", 16, "--num-blocks", 16)
REQUEST = api.greedy(random_tokens("session", 65), 2)


def reused(server):
    return server.submit(REQUEST).result().usage.cached_tokens


def churn(server, name):
    for index in range(4):
        server.generate(api.greedy(random_tokens(f"{name} {index}", 100), 2))


def release(server, session_id):
    server.stub.ReleaseSession(api.pb.ReleaseSessionRequest(session_id=session_id))


def test_pins_survive_pressure_until_release(programs, models):
    with programs.serve(models["llama"], *POOL) as server:
        server.generate(api.with_fields(REQUEST, session_id="a"))
        churn(server, "first")
        status = server.wait_until_idle()
        assert (status.sessions, status.kv_blocks.pinned) == (1, 4)
        assert status.totals.evicted_blocks > 0
        assert reused(server) == 64

        release(server, "a")
        assert server.status().kv_blocks.pinned == 0
        churn(server, "second")
        assert reused(server) == 0
        with pytest.raises(grpc.RpcError) as failure:
            release(server, "a")
        assert failure.value.code() == grpc.StatusCode.NOT_FOUND


def test_an_idle_server_lets_a_session_expire(programs, models):
    with programs.serve(models["llama"], *POOL, "--session-ttl", 0.2) as server:
        server.generate(api.with_fields(REQUEST, session_id="a"))
        status = server.wait_for(lambda now: now.sessions == 0, "the session to expire")
        assert (status.kv_blocks.pinned, status.kv_blocks.cached) == (0, 4)


def test_pins_keep_to_their_quota_and_starve_nobody(programs, models):
    with programs.serve(models["llama"], *POOL) as server:
        for name in "abc":
            request = api.greedy(random_tokens(name, 65), 2)
            server.generate(api.with_fields(request, session_id=name))
        assert server.status().kv_blocks.pinned == 8
        whole_pool = server.generate(api.greedy(random_tokens("whole pool", 250), None))
        assert whole_pool.usage.completion_tokens == 6
