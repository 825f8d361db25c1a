"""SIGTERM drains. However a service ends, it leaves no process: `Process.wait` checks that."""

import os
import re
import signal
import time

import grpc
import pytest

from tests.e2e.harness import api
from tests.e2e.harness.process import frozen, wait_until

ENDLESS = api.greedy([5], None)
FINITE = api.seeded([5], 100, seed=1)
UNAVAILABLE = grpc.StatusCode.UNAVAILABLE
# Signals closer than a second are taken for one.
PAST_THE_ECHO_SECONDS = 1.2


def signal_every_process(process, number):
    """As systemd does."""
    for pid in process.members():
        os.kill(pid, number)


SENDERS = {
    "process": lambda process, number: process.signal(number),
    "group": lambda process, number: os.killpg(process.pid, number),
    "everyone": signal_every_process,
}


def endless_stream(server):
    stream = server.stream(ENDLESS)
    next(stream)
    return stream


def wait_until_draining(server):
    wait_until(lambda: not server.healthy(), "the server to stop being ready")


@pytest.mark.parametrize("whom", SENDERS)
def test_sigterm_lets_a_stream_finish_and_refuses_new_ones(programs, endless_model, whom):
    with programs.serve(endless_model, "--tp", 2) as server:
        undisturbed = server.generate(FINITE)
        with server.paused():
            stream = server.enqueue(FINITE, server.stream)
            SENDERS[whom](server.process, signal.SIGTERM)
            wait_until_draining(server)
            assert server.submit(FINITE).code() == UNAVAILABLE
        assert api.join(stream).choices == undisturbed.choices
        server.process.wait()


def test_a_rank_that_is_lost_during_a_drain_is_still_replaced(programs, endless_model):
    with programs.serve(endless_model, "--tp", 2) as server:
        undisturbed = server.generate(FINITE)
        (victim,) = server.process.workers(1)
        with frozen(victim):
            stream = server.enqueue(FINITE, server.stream)
            server.process.signal(signal.SIGTERM)
            wait_until_draining(server)
            os.kill(victim, signal.SIGKILL)
        assert api.join(stream).choices == undisturbed.choices
        server.process.wait()


@pytest.mark.parametrize("ending", ["SIGINT", "second SIGTERM", "timeout"])
def test_a_drain_can_be_cut_short(programs, endless_model, ending):
    timeout = 0.2 if ending == "timeout" else 10_000
    with programs.serve(endless_model, "--tp", 2, "--drain-timeout", timeout) as server:
        stream = endless_stream(server)
        os.killpg(server.process.pid, signal.SIGINT if ending == "SIGINT" else signal.SIGTERM)
        if ending == "second SIGTERM":
            wait_until_draining(server)
            time.sleep(PAST_THE_ECHO_SECONDS)
            server.process.signal(signal.SIGTERM)
        assert api.read_to_failure(stream) == UNAVAILABLE
        server.process.wait()


def start_workers(programs, model, address):
    return programs.start("quire", "workers", model, "--scheduler", address, "--ranks", "0-1")


def test_in_a_rollout_workers_serve_until_the_scheduler_has_drained(programs, endless_model):
    with (
        programs.scheduler(endless_model, "--tp", 2) as (server, address),
        start_workers(programs, endless_model, address) as workers,
    ):
        server.wait_until_ready()
        undisturbed = server.generate(FINITE)
        with frozen(workers.workers(1)[0]):
            stream = server.enqueue(FINITE, server.stream)
            workers.signal(signal.SIGTERM)
            server.process.signal(signal.SIGTERM)
            server.process.wait_for_log("rank 0 was told to stop")
        assert api.join(stream).choices == undisturbed.choices
        workers.wait()
        server.process.wait()


def test_workers_alone_are_released_when_no_request_runs(programs, endless_model):
    flags = ("--tp", 2, "--drain-timeout", 10_000)
    with programs.scheduler(endless_model, *flags) as (server, address):
        with start_workers(programs, endless_model, address) as workers:
            server.wait_until_ready()
            stream = endless_stream(server)
            workers.signal(signal.SIGTERM)
            for rank in (0, 1):
                server.process.wait_for_log(f"rank {rank} was told to stop")
            undisturbed = server.generate(FINITE)
            stream.cancel()
            workers.wait()
        call = server.submit(FINITE)
        with start_workers(programs, endless_model, address):
            assert call.result().choices == undisturbed.choices


@pytest.mark.parametrize("second", [signal.SIGTERM, signal.SIGINT], ids=lambda number: number.name)
@pytest.mark.parametrize("command", [("quire-worker",), ("quire", "workers", "--ranks=0")], ids=len)
def test_a_second_signal_ends_a_workers_wait(programs, endless_model, command, second):
    with (
        programs.scheduler(endless_model, "--drain-timeout", 10_000) as (server, address),
        programs.start(*command, endless_model, "--scheduler", address) as worker,
    ):
        server.wait_until_ready()
        stream = endless_stream(server)
        worker.signal(signal.SIGTERM)
        server.process.wait_for_log("told to stop")
        time.sleep(PAST_THE_ECHO_SECONDS * (second == signal.SIGTERM))
        worker.signal(second)
        worker.wait()
        stream.cancel()


def test_a_worker_with_no_scheduler_stops_at_once(programs, models, tmp_path):
    nobody = f"unix:{tmp_path / 's'}"
    flags = ("--scheduler", nobody, "--health-port", 0)
    with programs.start("quire-worker", models["llama"], *flags) as worker:
        worker.wait_for_log("answering probes")
        worker.signal(signal.SIGTERM)
        worker.wait()


def test_no_child_outlives_a_killed_server(programs, models):
    with programs.serve(models["llama"], "--tp", 2) as server:
        server.process.signal(signal.SIGKILL)
        server.process.wait(exit_code=-signal.SIGKILL)


def test_a_killed_scheduler_ends_the_server(programs, endless_model):
    with programs.serve(endless_model, "--tp", 2) as server:
        stream = endless_stream(server)
        os.kill(server.process.members("quire-scheduler")[0], signal.SIGKILL)
        assert api.read_to_failure(stream) == UNAVAILABLE
        server.process.wait(exit_code=1)
        assert re.search("quire-scheduler.* killed", server.process.stderr)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM], ids=lambda number: number.name)
def test_a_rank_that_ends_while_idle_is_replaced(programs, models, number):
    with programs.serve(models["llama"], "--tp", 2) as server:
        undisturbed = server.generate(FINITE)
        os.kill(server.process.workers(0)[0], number)
        server.wait_for(lambda now: now.ready and now.totals.recoveries, "the group to form again")
        assert server.generate(FINITE).choices == undisturbed.choices


@pytest.mark.parametrize(
    ("target", "number", "exit_code"),
    [("quire", signal.SIGTERM, 0), ("quire-worker", signal.SIGKILL, 1)],
    ids=["stopped", "rank-killed"],
)
def test_an_end_during_start_up(programs, models, tmp_path, target, number, exit_code):
    # Nobody writes to this pipe, so the scheduler never gets past reading its key.
    os.mkfifo(tmp_path / "key")
    flags = ("--tp", 2, "--grpc-port", 0, "--http-port", 0, "--api-key-file", tmp_path / "key")
    with programs.start("quire", "serve", models["llama"], *flags) as process:
        wait_until(lambda: len(process.members("quire-worker")) == 2, "the workers to start")
        os.kill(process.pid if target == "quire" else process.members(target)[0], number)
        process.wait(exit_code)
        assert ("killed by signal 9" in process.stderr) == (number == signal.SIGKILL)
