"""The scheduler and the workers started one by one, as they are on several hosts."""

import contextlib
import signal

import grpc
import pytest

from tests.e2e.harness import api
from tests.e2e.harness.hosts import bridged_hosts
from tests.e2e.harness.parity import assert_f32_parity
from tests.e2e.harness.process import wait_until
from tests.support import expectations
from tests.support.tiny_checkpoints import random_tokens

REQUEST = api.seeded(random_tokens("apart", 300), 20, seed=4)


def stop(server, workers):
    """Workers leave with a scheduler that is told to stop."""
    server.process.signal(signal.SIGTERM)
    for process in [server.process, *workers]:
        process.wait()


def test_three_ranks_use_gloo_from_separate_network_namespaces(programs, models):
    model, f32 = models["llama"], ("--dtype", "f32")
    with programs.serve(model, "--tp", 3, *f32) as server:
        over_shared_memory = server.generate(REQUEST)

    with bridged_hosts(3) as network, contextlib.ExitStack() as stack:
        scheduler = programs.scheduler(model, "--tp", 3, worker_listen=f"{network.own_address}:0")
        server, address = stack.enter_context(scheduler)
        workers = [
            stack.enter_context(
                programs.start(
                    "quire-worker",
                    model,
                    "--scheduler",
                    address,
                    "--rank",
                    rank,
                    *f32,
                    wrapper=host,
                )
            )
            for rank, host in enumerate(network.hosts)
        ]
        assert server.wait_until_ready().collective == "gloo"
        assert_f32_parity(server, expectations.load("llama").cases)
        calls = [server.submit(REQUEST) for _ in range(3)]
        assert [api.answer(call.result()) for call in calls] == [over_shared_memory] * 3
        stop(server, workers)


def test_gloo_on_one_host(programs, models):
    with programs.serve(
        models["gpt2"], "--tp", 3, "--collective", "gloo", "--dtype", "f32"
    ) as server:
        assert server.status().collective == "gloo"
        assert_f32_parity(server, expectations.load("gpt2").cases)


def test_quire_workers_runs_a_range_of_ranks(programs, models):
    model = models["qwen3"]
    with programs.scheduler(model, "--tp", 3) as (server, address):

        def workers(ranks):
            flags = ("--scheduler", address, "--ranks", ranks, "--dtype", "f32")
            return programs.start("quire", "workers", model, *flags)

        with workers("0-1") as first_two:
            server.wait_for(lambda now: sum(rank.connected for rank in now.ranks) == 2, "two ranks")
            server.process.wait_for_log(r"rank [01] joined; waiting for rank 2\n")
            assert not server.healthy()
            assert server.submit(REQUEST).code() == grpc.StatusCode.UNAVAILABLE
            with workers("2-2") as last:
                server.wait_until_ready()
                assert_f32_parity(server, expectations.load("qwen3").cases[:2])
                assert len(first_two.members("quire-worker")) == 2
                stop(server, [first_two, last])


def test_a_worker_that_does_not_belong_is_turned_away(programs, models):
    with programs.scheduler(models["llama"]) as (server, address):
        for name, rank, cause in [("gpt2", 0, "another model"), ("llama", 1, "--rank 1")]:
            flags = ("--scheduler", address, "--rank", rank)
            with programs.start("quire-worker", models[name], *flags) as worker:
                worker.wait(exit_code=1)
                assert cause in worker.stderr
        assert not server.status().ready


@pytest.mark.needs_instructions("avx2")
@pytest.mark.parametrize(("name", "serves"), [("llama", True), ("mixtral", False)])
def test_ranks_that_choose_experts_must_round_alike(programs, models, name, serves):
    with programs.scheduler(models[name], "--tp", 2) as (server, address):

        def worker(rank, simd):
            flags = ("--scheduler", address, "--rank", rank, "--simd", simd)
            return programs.start("quire-worker", models[name], *flags)

        with worker(0, "avx2") as first, worker(1, "portable") as second:
            if serves:
                server.wait_until_ready()
                stop(server, [first, second])
            else:
                for process in (first, second, server.process):
                    process.wait(exit_code=1)
                assert "cpu with --simd portable" in second.stderr


def test_a_worker_waits_for_its_scheduler_and_outlives_a_killed_one(programs, models, tmp_path):
    model, socket = models["llama"], f"unix:{tmp_path / 's'}"
    with programs.start("quire-worker", model, "--scheduler", socket) as worker:
        with programs.scheduler(model, worker_listen=socket) as (server, _):
            server.wait_until_ready()
            first = server.generate(REQUEST)
            server.process.signal(signal.SIGKILL)
            server.process.wait(exit_code=-signal.SIGKILL)
        with programs.scheduler(model, worker_listen=socket) as (server, _):
            server.wait_until_ready()
            assert server.generate(REQUEST) == first
            stop(server, [worker])


def test_a_killed_rank_is_noticed_and_its_replacement_goes_on(programs, endless_model):
    with programs.scheduler(endless_model, "--tp", 2) as (server, address):

        def worker(rank):
            flags = ("--scheduler", address, "--rank", rank, "--threads", 1)
            return programs.start("quire-worker", endless_model, *flags)

        with worker(0) as survivor:
            with worker(1) as victim:
                server.wait_until_ready()
                alone = server.generate(REQUEST)
                stream = server.stream(api.greedy([5], None))
                next(stream)
                victim.signal(signal.SIGKILL)
                victim.wait(exit_code=-signal.SIGKILL)
            status = server.wait_for(lambda now: not now.ready, "the loss to be noticed")
            assert not status.ranks[1].connected
            wait_until(lambda: not server.healthy(), "the health check to fail")
            stream.cancel()
            with worker(1) as replacement:
                server.wait_until_ready()
                assert server.generate(REQUEST) == alone
                stop(server, [survivor, replacement])
