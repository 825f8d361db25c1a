"""The server is a good guest: of its host's cores, memory, ports and environment."""

import contextlib
import os
import re
import socket
import time

import grpc
import pytest

from tests.e2e.harness import api
from tests.e2e.harness.hosts import private_shm
from tests.e2e.harness.process import cpu_seconds, status_number
from tests.e2e.harness.server import open_channel
from tests.support.expectations import TEST_MODEL
from tests.support.tiny_checkpoints import random_tokens

REQUEST = api.greedy(random_tokens("host", 100), 10)


def test_an_idle_server_uses_no_cpu(programs, models):
    with programs.serve(models["llama"], "--tp", 2, "--threads", 2) as server:
        server.generate(REQUEST)
        time.sleep(0.5)  # Threads spin for a moment before they sleep.
        processes = server.process.members()
        assert len(processes) == 4
        before = sum(map(cpu_seconds, processes))
        time.sleep(2)
        assert sum(map(cpu_seconds, processes)) - before < 0.05


@pytest.mark.parametrize(("cores", "ranks"), [(1, 1), (2, 2)])
def test_threads_follow_cpu_affinity_across_ranks(programs, models, cores, ranks):
    allowed = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))
    with programs.serve(
        models["llama"], "--tp", ranks, wrapper=["taskset", "-c", allowed]
    ) as server:
        assert all(re.search(r"\b1 thread", rank.device) for rank in server.status().ranks)


@pytest.mark.release_only
def test_resident_memory_is_little_more_than_the_weights(programs):
    weight_bytes = 134_515_008 * 2  # The test model's parameters, in bf16.
    with programs.serve(TEST_MODEL) as server:
        server.generate(api.greedy(random_tokens("memory", 1000), 24))
        status = server.status()
        kv_bytes = 1024 / status.kv_blocks.block_size * status.ranks[0].kv_bytes_per_block
        resident = sum(status_number(pid, "VmRSS") * 1024 for pid in server.process.members())
    assert 0.75 * weight_bytes < resident <= 1.15 * weight_bytes + kv_bytes + 150e6


def test_a_port_that_another_server_has_is_an_error(programs, models, server):
    port = server.address.rpartition(":")[2]
    assert server.address in programs.refusal(models["llama"], "--grpc-port", port)


def test_a_port_is_not_shared_even_if_its_owner_offers(programs, models):
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as owner:
        port = owner.getsockname()[1]
        assert f":{port}" in programs.refusal(models["llama"], "--grpc-port", port)


def test_connections_may_outnumber_the_soft_limit_on_open_files(programs, models):
    wrapper = ["sh", "-c", 'ulimit -Sn 64 && exec "$@"', "sh"]
    with programs.serve(models["llama"], wrapper=wrapper) as server, contextlib.ExitStack() as held:
        for _ in range(100):
            client = server.over(held.enter_context(open_channel(server.address)))
            assert client.healthy()


@pytest.mark.parametrize("flags", [(), ("--max-connections", 1000)], ids=str)
def test_the_hard_limit_on_open_files_is_news_only_to_those_who_asked_for_more(
    programs, models, flags
):
    wrapper = ["sh", "-c", 'ulimit -n 400 && exec "$@"', "sh"]
    with programs.serve(models["llama"], *flags, wrapper=wrapper) as server:
        assert ("lowers --max-connections to 265" in server.process.stderr) == bool(flags)


def test_variables_that_kubernetes_injects_are_harmless(programs, models):
    service = "tcp://quire.invalid:50051"
    env = dict.fromkeys(["QUIRE_PORT", "QUIRE_GRPC_PORT", "QUIRE_SCHEDULER_PORT"], service)
    with programs.serve(models["llama"], env=env) as server:
        assert server.address.startswith("127.0.0.1:")
        assert server.generate(REQUEST).usage.completion_tokens == 10


@pytest.mark.parametrize(("size", "collective"), [("64m", "shm"), ("64k", "gloo")])
def test_a_small_dev_shm_works(programs, models, size, collective):
    with programs.serve(models["llama"], "--tp", 3, wrapper=private_shm(size)) as server:
        assert server.status().collective == collective
        assert server.generate(REQUEST).usage.completion_tokens == 10


def test_too_small_a_dev_shm_fails_at_start_up_if_it_is_required(programs, models):
    flags = ("--tp", 2, "--collective", "shm")
    assert "/dev/shm" in programs.refusal(models["llama"], *flags, wrapper=private_shm("64k"))


def test_a_long_quiet_call_survives_its_clients_pings(server):
    """A gRPC server with default settings hangs up on these pings within five seconds."""
    pings = {"keepalive_time_ms": 500, "http2.max_pings_without_data": 0}
    with open_channel(server.address, **pings) as channel:
        call = server.over(channel).submit(api.greedy([5], None), timeout=7)
        assert call.code() == grpc.StatusCode.DEADLINE_EXCEEDED
