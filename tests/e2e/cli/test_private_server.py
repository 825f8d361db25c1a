"""The server that a client command starts for itself: only its owner reaches it."""

import contextlib
import os
import signal
import socket
from pathlib import Path

import grpc
import pytest

from tests.e2e.harness import api
from tests.e2e.harness.process import PATIENCE_SECONDS, wait_until
from tests.e2e.harness.server import open_channel

ENDLESSLY = ("--max-tokens", 100_000, "--ignore-eos")
NOBODY = 65534
TCP_LISTEN = "0A"
UNIX_LISTEN = "00010000"


def sockets_of(process, table):
    """The rows of /proc/net/TABLE that belong to the process or its descendants."""
    owned = set()
    for pid in process.members():
        for link in Path(f"/proc/{pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                owned.add(str(link.readlink()))
    path = Path("/proc/net", table)
    rows = [line.split() for line in path.read_text().splitlines()[1:]] if path.exists() else []
    return [row for row in rows if f"socket:[{row[6 if table == 'unix' else 9]}]" in owned]


def tcp_ports(process):
    rows = sockets_of(process, "tcp") + sockets_of(process, "tcp6")
    return {int(row[1].partition(":")[2], 16) for row in rows if row[3] == TCP_LISTEN}


def unix_listeners(process):
    """Their names. An abstract one begins with @."""
    return [row[7] for row in sockets_of(process, "unix") if row[3] == UNIX_LISTEN]


@contextlib.contextmanager
def generating(programs, model, *flags):
    with programs.start("quire", "generate", "A", "--model", model, *ENDLESSLY, *flags) as run:
        wait_until(lambda: run.stdout, "the answer to begin")
        yield run
        run.signal(signal.SIGINT)
        run.wait(128 + signal.SIGINT)


@pytest.mark.parametrize("ranks", [(), ("--tp", 2), ("--tp", 2, "--collective", "gloo")], ids=str)
def test_it_listens_on_no_port_and_no_file(programs, endless_model, ranks):
    with generating(programs, endless_model, *ranks) as run:
        assert tcp_ports(run) == set()
        assert [name[0] for name in unix_listeners(run)] == ["@", "@"]


def test_its_sockets_need_secrets_and_hang_up_on_other_users(programs, endless_model):
    with generating(programs, endless_model) as run:
        names = [name[1:] for name in unix_listeners(run)]
        codes = {}
        for name in names:
            with open_channel(f"unix-abstract:{name}") as channel:
                stub = api.services.InferenceStub(channel)
                codes[stub.Generate.future(api.greedy("A", 1)).code()] = f"unix-abstract:{name}"
        assert set(codes) == {grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.UNIMPLEMENTED}
        dial = ("--scheduler", codes[grpc.StatusCode.UNIMPLEMENTED])
        with programs.start("quire-worker", endless_model, *dial) as worker:
            worker.wait(exit_code=1)
            assert "the wrong secret" in worker.stderr

        if os.geteuid() != 0:
            pytest.skip("no privilege to act as another user")
        for name in names:
            with socket.socket(socket.AF_UNIX) as stranger:
                stranger.settimeout(PATIENCE_SECONDS)
                os.seteuid(NOBODY)
                try:
                    stranger.connect("\0" + name)
                finally:
                    os.seteuid(0)
                # A peer that is let in gets HTTP/2's settings.
                assert stranger.recv(1) == b""


def test_ports_that_were_asked_for_need_a_key_that_no_command_line_shows(programs, endless_model):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with generating(programs, endless_model, "--grpc-port", port) as run:
        with open_channel(f"127.0.0.1:{port}") as channel:
            call = api.services.InferenceStub(channel).Generate.future(api.greedy("A", 1))
            assert call.code() == grpc.StatusCode.UNAUTHENTICATED
        for pid in run.members():
            assert "--api-key" not in Path(f"/proc/{pid}/cmdline").read_text()
