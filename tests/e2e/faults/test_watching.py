"""Every part is watched, and neither the log's reader nor /tmp can stop a server."""

import contextlib
import ctypes
import errno
import fcntl
import os
import re
import select
import shutil
import signal
import socket
import stat
import time
from pathlib import Path

import grpc
import pytest

from tests.e2e.harness import api, http
from tests.e2e.harness.caps import capped, is_sanitized
from tests.e2e.harness.command_line import (
    at_terminal,
    greedy_flags,
    json_lines,
    rows_of,
    template_flags,
)
from tests.e2e.harness.metrics import Scrape
from tests.e2e.harness.process import frozen, wait_until

REQUEST = api.greedy([5], 10)
ENDLESS = api.greedy([5], None)
# The shortest silence limit. A supervisor waits half as long again.
IMPATIENT = ("--step-timeout", 2)
LONGER_THAN_ANY_TIMEOUT_SECONDS = 5
DROPPED = "quire_log_lines_dropped_total"


def serve(programs, model, *flags, wrapper=(), **options):
    """`quire serve`, with a cap on the memory of each of its processes."""
    cap = () if is_sanitized(programs.folder) else ("prlimit", f"--data={2**30}")
    flags = ("--threads", 1, "--num-blocks", 512, *flags)
    return programs.serve(model, *flags, wrapper=(*cap, *wrapper), **options)


def health(server):
    return http.ask(server.http_address, "GET", "/health")


def scheduler_of(process):
    (pid,) = process.members("quire-scheduler")
    return pid


def wait_for_recovery(server):
    server.wait_for(lambda now: now.ready and now.totals.recoveries, "the group to form again")


@contextlib.contextmanager
def unread_stderr(folder):
    """The read end of a small pipe, and a wrapper that makes the pipe a program's stderr."""
    os.mkfifo(folder / "stderr")
    reader = os.open(folder / "stderr", os.O_RDONLY | os.O_NONBLOCK)
    try:
        fcntl.fcntl(reader, fcntl.F_SETPIPE_SZ, 4096)
        yield reader, ["sh", "-c", 'exec "$@" 2>"$0"', folder / "stderr"]
    finally:
        os.close(reader)


def fill(folder):
    writer = os.open(folder / "stderr", os.O_WRONLY | os.O_NONBLOCK)
    with contextlib.suppress(BlockingIOError):
        for _ in range(2**20):
            os.write(writer, b"\n")
    os.close(writer)


def test_a_stderr_that_nobody_reads_stops_no_request_recovery_or_exit(programs, models, tmp_path):
    with unread_stderr(tmp_path) as (_, wrapper):
        fill(tmp_path)
        with serve(programs, models["llama"], "--tp", 2, wrapper=wrapper) as server:
            undisturbed = server.generate(REQUEST)
            os.kill(server.process.workers(1)[0], signal.SIGKILL)
            wait_for_recovery(server)
            assert server.generate(REQUEST).choices == undisturbed.choices
            os.kill(scheduler_of(server.process), signal.SIGKILL)
            server.process.wait(exit_code=1)


@pytest.mark.release_only
def test_log_lines_that_do_not_fit_are_dropped_and_counted(programs, models, tmp_path):
    batch, sent, log = 500, 0, bytearray()
    refused = http.encode("POST", "/v1/completions", b"{", x_request_id="x" * 120)
    with (
        unread_stderr(tmp_path) as (reader, wrapper),
        serve(programs, models["llama"], wrapper=wrapper) as server,
        http.Connection(server.http_address) as connection,
    ):
        while not Scrape(server.http_address)(DROPPED):
            assert sent < 100_000
            for _ in range(batch):
                connection.send(refused)
                assert connection.read().status == 400
            sent += batch

        def report():
            while select.select([reader], [], [], 0.05)[0]:
                log.extend(os.read(reader, 1 << 16))
            return re.search(rb"warning scheduler: .* dropped_lines=(\d+)\n", log)

        dropped = int(wait_until(report, "the line that counts the lost ones")[1])
        assert Scrape(server.http_address)(DROPPED) == dropped
        assert log.count(b"request_id=xxx") + dropped == sent


@pytest.mark.parametrize("collective", ["shm", "gloo"])
def test_a_rank_is_replaced_after_tmp_is_cleaned(programs, models, tmp_path_factory, collective):
    folder = tmp_path_factory.mktemp("t")
    flags = ("--tp", 2, "--collective", collective)
    with serve(programs, models["llama"], *flags, env={"TMPDIR": str(folder)}) as server:
        undisturbed = server.generate(REQUEST)
        assert not list(folder.iterdir())
        shutil.rmtree(folder)
        os.kill(server.process.workers(1)[0], signal.SIGKILL)
        wait_for_recovery(server)
        assert server.generate(REQUEST).choices == undisturbed.choices


def test_serve_replaces_a_frozen_scheduler_on_the_same_ports(programs, endless_model):
    with serve(programs, endless_model, "--tp", 2, *IMPATIENT) as server:
        undisturbed, address = server.generate(REQUEST), server.http_address
        workers = server.process.members("quire-worker")
        stream = server.stream(ENDLESS)
        next(stream)
        os.kill(scheduler_of(server.process), signal.SIGSTOP)
        server.process.wait_for_log("quire-scheduler is frozen or unhealthy; killing it")
        assert api.read_to_failure(stream) == grpc.StatusCode.UNAVAILABLE
        assert server.wait_until_ready().http_address == address
        assert server.generate(REQUEST).choices == undisturbed.choices
        assert server.process.members("quire-worker") == workers


def test_a_restart_never_changes_the_model(programs, models, tmp_path):
    model = models.variant("llama", tmp_path)
    with serve(programs, model, *IMPATIENT) as server:
        (model / "generation_config.json").unlink(missing_ok=True)
        (model / "generation_config.json").write_text('{"temperature": 0.25}')
        os.kill(scheduler_of(server.process), signal.SIGSTOP)
        server.process.wait(exit_code=1)
        assert "have changed since the server started" in server.process.stderr


def test_a_chat_goes_on_after_its_private_scheduler_froze(programs, models, tmp_path):
    flags = ("--model", models["llama"], *template_flags(tmp_path), *greedy_flags(3), *IMPATIENT)
    with at_terminal(programs, "chat", *flags, "--log-level", "info") as terminal:
        terminal.prompt()
        name = re.search(r"clients on unix-abstract:(\S+)", terminal.text)[1]
        os.kill(scheduler_of(terminal.process), signal.SIGSTOP)
        terminal.expect("starting quire-scheduler again")
        with socket.socket(socket.AF_UNIX) as squatter, pytest.raises(OSError, match="in use"):
            squatter.bind("\0" + name)
        terminal.expect("epoch 1:")

        def answered():
            terminal.type("Hello\n")
            return "error" not in terminal.prompt()

        wait_until(answered, "an answer")
        terminal.type("/exit\n")
        terminal.wait()


@pytest.mark.parametrize("whom", ["supervisor", "everyone"])
def test_a_server_that_is_stopped_and_continued_loses_no_process(programs, models, whom):
    with serve(programs, models["llama"], "--tp", 2, *IMPATIENT) as server:
        undisturbed, members = server.generate(REQUEST), server.process.members()
        with contextlib.ExitStack() as stack:
            for pid in set(members) - {server.process.pid} if whom == "everyone" else ():
                stack.enter_context(frozen(pid))
            # Ctrl-Z reaches only the supervisor. It goes on first, before any new heartbeat.
            stack.enter_context(frozen(server.process.pid))
            time.sleep(LONGER_THAN_ANY_TIMEOUT_SECONDS)
        for _ in range(20):
            assert health(server).status == 200
            time.sleep(0.05)
        assert server.generate(REQUEST).choices == undisturbed.choices
        assert server.process.members() == members
        assert not re.search("frozen|unhealthy", server.process.stderr)


def threads_named(pid, name):
    tasks = Path(f"/proc/{pid}/task").iterdir()
    found = [int(task.name) for task in tasks if (task / "comm").read_text().strip() == name]
    assert found
    return found


@contextlib.contextmanager
def thread_hung(tid):
    """Holds one thread, while the others run on."""
    seize, interrupt, detach, any_child = 0x4206, 0x4207, 17, 0x40000000
    ptrace = ctypes.CDLL(None).ptrace
    if ptrace(seize, tid, None, None) != 0:
        pytest.skip("no privilege for ptrace")
    ptrace(interrupt, tid, None, None)
    os.waitpid(tid, any_child)
    try:
        yield
    finally:
        # If the thread was killed, its process cannot end until its tracer has waited for it.
        if ptrace(detach, tid, None, None) != 0:
            os.waitpid(tid, any_child)


@pytest.mark.release_only
@pytest.mark.parametrize("name", ["main", "engine", "tasks", "worker-port", "clients"])
def test_a_hung_thread_fails_health_until_it_runs_again(programs, models, name):
    with capped(programs, models["llama"], *IMPATIENT) as cap:
        server, pid = cap.server, cap.server.process.pid
        assert health(server).status == 200
        with thread_hung(pid if name == "main" else threads_named(pid, name)[-1]):
            server.process.wait_for_log(f'unhealthy: the thread "{name}" is frozen')
            # A probe that lands on a hung loop gets no answer, which fails it too.
            if name != "clients":
                assert name in health(server).error(503)["message"]
        wait_until(lambda: health(server).status == 200, "/health to pass again")


def break_listener(pid, address):
    """Shuts down the socket on which another process listens at `address`."""
    pidfd_getfd = 438
    port = int(address.rpartition(":")[2])
    with contextlib.ExitStack() as stack:
        process = os.pidfd_open(pid)
        stack.callback(os.close, process)
        for link in Path(f"/proc/{pid}/fd").iterdir():
            copy = ctypes.CDLL(None, use_errno=True).syscall(
                pidfd_getfd, process, int(link.name), 0
            )
            if copy < 0 and ctypes.get_errno() != errno.EBADF:
                pytest.skip("no privilege to copy a descriptor")
            if copy < 0:
                continue
            stack.callback(os.close, copy)
            if stat.S_ISSOCK(os.fstat(copy).st_mode):
                with socket.socket(fileno=os.dup(copy)) as found:
                    listens = found.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN)
                    if listens and found.getsockname()[1] == port:
                        found.shutdown(socket.SHUT_RD)


def test_a_broken_listening_socket_fails_health(programs, models):
    with programs.scheduler(models["llama"]) as (server, _):
        assert health(server).status == 200
        break_listener(server.process.pid, server.address)
        wait_until(lambda: health(server).status != 200, "/health to fail")
        assert "the gRPC port" in health(server).error(503)["message"]


def test_serve_replaces_a_scheduler_that_has_one_hung_thread(programs, models):
    with serve(programs, models["llama"], *IMPATIENT) as server:
        undisturbed = server.generate(REQUEST)
        with thread_hung(threads_named(scheduler_of(server.process), "engine")[0]):
            server.process.wait_for_log('(?s)"engine" is frozen.*killing it')
        server.process.wait_for_log("starting quire-scheduler again")
        server.wait_until_ready()
        assert server.generate(REQUEST).choices == undisturbed.choices


@pytest.mark.release_only
def test_health_holds_under_load_without_a_worker_and_in_a_drain(programs, endless_model):
    with capped(programs, endless_model, *IMPATIENT) as cap:
        server = cap.server

        def stays_healthy(meanwhile=lambda: time.sleep(0.05)):
            deadline = time.monotonic() + LONGER_THAN_ANY_TIMEOUT_SECONDS
            while time.monotonic() < deadline:
                meanwhile()
                assert health(server).status == 200

        def tokenize():
            body = {"prompt": "Lorem ipsum. " * 50_000}
            assert http.ask(server.http_address, "POST", "/tokenize", body).status == 200

        calls = [server.submit(ENDLESS) for _ in range(4)]
        stays_healthy(tokenize)
        cap.worker.signal(signal.SIGKILL)
        cap.worker.wait(exit_code=-signal.SIGKILL)
        server.process.signal(signal.SIGTERM)
        stays_healthy()
        assert not any(call.done() for call in calls)
        assert "unhealthy" not in server.process.stderr


@pytest.mark.release_only
def test_clients_and_workers_give_up_on_a_frozen_server_but_not_a_slow_one(
    programs, endless_model, tmp_path
):
    source, out = tmp_path / "in", tmp_path / "out.jsonl"
    source.write_text(
        json_lines({"prompt": "A", "max_tokens": 1}, {"prompt": "B", "max_tokens": 100_000})
    )
    with capped(programs, endless_model) as dead, capped(programs, endless_model) as slow:
        # It has no worker, so it sends nothing but answers to pings.
        slow.worker.signal(signal.SIGKILL)
        slow.worker.wait(exit_code=-signal.SIGKILL)
        flags = ("--raw", "--ignore-eos", "--server")
        with programs.start("quire", "generate", "A", *flags, slow.server.address) as patient:
            wait_until(slow.server.unfinished, "the patient client's request")
            with programs.start("quire", "batch", source, out, *flags, dead.server.address) as job:
                wait_until(lambda: out.exists() and out.read_text(), "the first row")
                with frozen(dead.server.process.pid):
                    job.wait(exit_code=1)
                    dead.worker.wait_for_log("the epoch has ended")
                assert "has stopped answering" in job.stderr
                assert len(rows_of(out)) == 1
            patient.require_running()
            patient.signal(signal.SIGINT)
            patient.wait(128 + signal.SIGINT)
        wait_for_recovery(dead.server)


@pytest.mark.release_only
def test_bench_over_http_gives_up_on_a_frozen_server_but_not_a_slow_one(programs, endless_model):
    def bench(server):
        load = ("--output-tokens", 100_000, "--concurrency", 1, "--requests", 9, "--no-warm-up")
        url = f"http://{server.http_address}"
        return programs.start("quire", "bench", "--url", url, "--vocab-size", 100, *load)

    with capped(programs, endless_model) as dead, capped(programs, endless_model) as slow:
        slow.worker.signal(signal.SIGKILL)
        slow.worker.wait(exit_code=-signal.SIGKILL)
        with bench(slow.server) as patient:
            wait_until(slow.server.unfinished, "the patient client's request")
            with bench(dead.server) as run:
                wait_until(dead.server.unfinished, "the first request")
                with frozen(dead.server.process.pid):
                    run.wait(exit_code=1)
                assert "has stopped answering" in run.stderr
            patient.require_running()
            patient.signal(signal.SIGINT)
            patient.wait(-signal.SIGINT)
        dead.server.wait_until_ready()
