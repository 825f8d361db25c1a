"""A gRPC answer that has been written arrives, however late the link delivers it."""

import contextlib
import signal
import socket
import threading
import time

import pytest

from tests.e2e.harness import api
from tests.e2e.harness.process import PATIENCE_SECONDS
from tests.e2e.harness.server import open_channel

pytestmark = pytest.mark.release_only

# With logprobs, more than the link takes, and less than the server's kernel does.
TOKENS = 200
# Longer than the fixed times for which a connection retires, lingers or shuts down.
DELAY_SECONDS = 7


class Link:
    """Carries one connection. The server's bytes pass only while `flowing` is set."""

    def __init__(self, address):
        self.flowing = threading.Event()
        self.flowing.set()
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.listener.settimeout(PATIENCE_SECONDS)
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        host, _, port = address.rpartition(":")
        self.far = socket.socket()
        self.far.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        self.far.connect((host, int(port)))
        threading.Thread(target=self.run, daemon=True).start()

    def run(self):
        with self.far, self.listener, self.listener.accept()[0] as near:
            upward = threading.Thread(target=self.carry, args=(near, self.far), daemon=True)
            upward.start()
            self.carry(self.far, near)
            upward.join()

    def carry(self, source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(4096):
                if source is self.far:
                    self.flowing.wait(PATIENCE_SECONDS)
                sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_WR)


@contextlib.contextmanager
def answer_on_its_way(server):
    link = Link(server.address)
    request = api.greedy([5], TOKENS)
    request.sampling.logprobs = 20
    with open_channel(link.address) as channel:
        client = server.over(channel)
        with server.paused():
            call = server.enqueue(request, client.submit)
            link.flowing.clear()
        server.wait_until_idle()
        yield
        time.sleep(DELAY_SECONDS)
        # Clients send such frames as they read. This one is a WINDOW_UPDATE.
        link.far.sendall(b"\0\0\4\x08\0\0\0\0\0\0\0\0\1")
        link.flowing.set()
        assert call.result().usage.completion_tokens == TOKENS


def test_an_old_connection_delivers_its_last_answer(programs, endless_model):
    with (
        programs.serve(endless_model, "--max-connection-age", 2) as server,
        answer_on_its_way(server),
    ):
        pass


def test_a_drain_delivers_the_last_answer(programs, endless_model):
    with programs.serve(endless_model) as server:
        with answer_on_its_way(server):
            server.process.signal(signal.SIGTERM)
        server.process.wait()
