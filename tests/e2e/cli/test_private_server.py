"""The server that a client command starts for itself: only its owner reaches it."""

import contextlib
import shutil
import signal
import socket
import stat
import tempfile
from pathlib import Path

import grpc
import pytest

from tests.e2e.harness import api
from tests.e2e.harness.command_line import at_terminal, greedy_flags, template_flags
from tests.e2e.harness.process import wait_until
from tests.e2e.harness.server import open_channel

ENDLESSLY = ("--max-tokens", 100_000, "--ignore-eos")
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


@contextlib.contextmanager
def generating(programs, model, *flags):
    with programs.start("quire", "generate", "A", "--model", model, *ENDLESSLY, *flags) as run:
        wait_until(lambda: run.stdout, "the answer to begin")
        yield run
        run.signal(signal.SIGINT)
        run.wait(128 + signal.SIGINT)


@pytest.mark.parametrize("ranks", [(), ("--tp", 2), ("--tp", 2, "--collective", "gloo")], ids=str)
def test_it_listens_only_in_a_folder_of_its_owners(programs, endless_model, ranks):
    with generating(programs, endless_model, *ranks) as run:
        assert tcp_ports(run) == set()
        paths = [Path(row[7]) for row in sockets_of(run, "unix") if row[3] == UNIX_LISTEN]
        assert sorted(path.name for path in paths) == ["clients", "workers"]
        for path in paths:
            assert stat.S_IMODE(path.parent.stat().st_mode) == 0o700
    assert not paths[0].parent.exists()


def test_ports_that_were_asked_for_need_a_key_that_no_command_line_shows(programs, endless_model):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with generating(programs, endless_model, "--grpc-port", port) as run:
        with open_channel(f"127.0.0.1:{port}") as channel:
            call = api.services.InferenceStub(channel).Generate.future(api.greedy("A", 1))
            assert call.code() == grpc.StatusCode.UNAUTHENTICATED
        for pid in run.members():
            assert "--api-key" not in Path(f"/proc/{pid}/cmdline").read_text()


def test_a_chat_goes_on_after_its_sockets_are_cleaned_away(programs, models, tmp_path, monkeypatch):
    flags = ("--model", models["llama"], *template_flags(tmp_path), *greedy_flags(3))
    # Short, since the path of a socket is; and with a space, which addresses must bear.
    with tempfile.TemporaryDirectory(prefix="a b", dir="/tmp") as folder:
        monkeypatch.setenv("TMPDIR", folder)
        with at_terminal(programs, "chat", *flags) as terminal:
            terminal.prompt()
            (sockets,) = Path(folder).glob("quire-socket-*")
            shutil.rmtree(sockets)
            terminal.type("Hello\n")
            assert "error" not in terminal.prompt()
            terminal.type("/stats\n")
            terminal.expect(", 3 out")
            terminal.prompt()
            terminal.type("/exit\n")
            terminal.wait()
