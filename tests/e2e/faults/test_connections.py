"""No number of sockets, on any port, keeps a key holder, a probe or a worker out."""

import contextlib
import re
import signal
import socket
import ssl
import struct
from pathlib import Path

import grpc
import pytest

from tests.e2e.harness import api
from tests.e2e.harness.caps import MIB, capped, is_sanitized
from tests.e2e.harness.certificates import make_identity
from tests.e2e.harness.http import Connection, encode
from tests.e2e.harness.process import PATIENCE_SECONDS, wait_until
from tests.e2e.harness.server import open_channel

LIGHT, HEAVY = "light-key", "heavy-key"
SHORT = {"prompt": [5, 6], "max_tokens": 4, "ignore_eos": True}
HTTP2_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + b"\0\0\0\4\0\0\0\0\0"
OPENINGS = {"http": b"POST /v1/completions HT", "grpc": HTTP2_PREFACE, "workers": HTTP2_PREFACE}


class Keyed:
    """A capped server with two keys. Each of its methods makes a new connection."""

    def __init__(self, caps, identity):
        self.caps, self.process = caps, caps.server.process
        self.ports = {
            "http": self.process.wait_for_log(r"HTTP clients on (\S+)")[1],
            "grpc": caps.server.address,
            "workers": caps.worker_address,
        }
        self.tls = identity and ssl.create_default_context(cafile=identity.cert)
        self.credentials = identity and grpc.ssl_channel_credentials(identity.cert.read_bytes())

    def connect(self, first_bytes=b""):
        return Connection(self.ports["http"], first_bytes, self.tls)

    def get(self, path):
        with self.connect() as connection:
            return connection.ask("GET", path)

    def wait_for_ready(self, status=200):
        wait_until(lambda: self.get("/ready").status == status, f"/ready to give {status}")

    def evicted(self):
        text = self.get("/metrics").body.decode()
        return sum(
            map(float, re.findall(r"^quire_client_connections_evicted_total\S* (\S+)", text, re.M))
        )

    def check_that_it_serves(self):
        assert self.get("/health").status == 200
        with self.connect(completion(LIGHT)) as connection:
            assert connection.read().json["usage"]["completion_tokens"] == 4
        with open_channel(self.ports["grpc"], self.credentials) as channel:
            reply = api.services.InferenceStub(channel).Generate(
                api.greedy([5], 4),
                metadata=[("authorization", f"Bearer {LIGHT}")],
                timeout=PATIENCE_SECONDS,
            )
        assert reply.usage.completion_tokens == 4


@pytest.fixture
def start(programs, endless_model, tmp_path):
    @contextlib.contextmanager
    def start(*flags, tls=False, **caps):
        keys = tmp_path / "keys"
        keys.write_text(f"{LIGHT}\n{HEAVY}\n")
        flags = ("--api-key-file", keys, *flags)
        identity = make_identity(tmp_path, "server") if tls else None
        if identity:
            flags += ("--tls-cert", identity.cert, "--tls-key", identity.key)
        with capped(programs, endless_model, *flags, wait_until_ready=False, **caps) as server:
            keyed = Keyed(server, identity)
            keyed.wait_for_ready()
            yield keyed

    return start


def completion(key, body=SHORT, **headers):
    return encode("POST", "/v1/completions", body, authorization=f"Bearer {key}", **headers)


@contextlib.contextmanager
def sockets(address, count, first_bytes=b""):
    host, _, port = address.rpartition(":")
    with contextlib.ExitStack() as stack:
        opened = []
        for _ in range(count):
            opened.append(socket.create_connection((host.strip("[]"), int(port)), PATIENCE_SECONDS))
            stack.enter_context(opened[-1])
            with contextlib.suppress(ConnectionError):  # The server may turn it away.
                opened[-1].sendall(first_bytes)
        yield opened


def wait_until_closed(connection):
    with contextlib.suppress(ConnectionError):
        for _ in range(1000):
            if not connection.recv(MIB):
                return
        pytest.fail("the server goes on talking")


@pytest.mark.parametrize("port", OPENINGS)
def test_more_sockets_than_descriptors(programs, endless_model, start, port):
    with start(descriptors=256) as server:
        address = server.ports[port]
        with sockets(address, 300, OPENINGS[port]):
            pass
        server.check_that_it_serves()
        with sockets(address, 150), sockets(address, 150, OPENINGS[port]):
            server.check_that_it_serves()
            server.caps.worker.signal(signal.SIGKILL)
            server.caps.worker.wait(-signal.SIGKILL)
            server.wait_for_ready(503)
            dial = ("--scheduler", server.ports["workers"], "--threads", 1)
            with programs.start("quire-worker", endless_model, *dial):
                server.wait_for_ready()
                server.check_that_it_serves()
        assert "cannot accept" not in server.process.stderr


@pytest.mark.parametrize("tls", [False, True], ids=["plain", "tls"])
@pytest.mark.parametrize("port", ["http", "grpc"])
def test_silent_sockets_give_way_to_a_key(start, port, tls):
    with start(descriptors=256, tls=tls) as server, server.connect(completion(LIGHT)) as known:
        assert known.read().status == 200
        with sockets(server.ports[port], 195) as silent:
            server.check_that_it_serves()
            wait_until_closed(silent[0])
            assert server.evicted() > 0  # They did not merely time out.
            known.send(completion(LIGHT))
            assert known.read().status == 200


def test_a_tenant_that_fills_the_server_gives_way_to_another(start):
    endless = SHORT | {"max_tokens": 10**5, "stream": True}
    with start("--max-connections", 8) as server, contextlib.ExitStack() as stack:
        for _ in range(8):
            stream = stack.enter_context(server.connect(completion(HEAVY, endless)))
            assert stream.read_head().status == 200
        with server.connect(completion(HEAVY)) as ninth:
            assert "--max-connections" in ninth.read().error(503)["message"]
        server.check_that_it_serves()


def test_a_burst_of_more_clients_than_descriptors_is_served_in_turn(start):
    request = encode("GET", "/v1/models", authorization=f"Bearer {LIGHT}", connection="close")
    with start(descriptors=256) as server:
        statuses = []
        with sockets(server.ports["http"], 600, request) as burst:
            for connection in burst:
                with connection, connection.makefile("rb") as reply:
                    statuses.append(int(reply.readline().split()[1]))
        # Nobody is dropped without a word.
        assert {200} <= set(statuses) <= {200, 503}


@pytest.mark.release_only
@pytest.mark.parametrize("key", [HEAVY, "wrong"])
def test_slow_large_bodies_stay_within_the_budget(start, key):
    # Together they are larger than the cap.
    all_but_a_byte = completion(key, b" " * (8 * MIB))[:-1]
    with start("--client-memory", "128MiB") as server:
        before = server.caps.peak_bytes()
        with sockets(server.ports["http"], 100, all_but_a_byte) as slow:
            server.check_that_it_serves()
            status = slow[-1].recv(12)
        assert status == (b"HTTP/1.1 429" if key == HEAVY else b"HTTP/1.1 401")
        assert server.caps.peak_bytes() - before < (160 if key == HEAVY else 16) * MIB


@pytest.mark.release_only
@pytest.mark.parametrize("tls", [False, True], ids=["head", "handshake"])
def test_the_unfinished_openings_of_strangers_stay_within_the_budget(start, tls):
    # OpenSSL makes room for all of a ClientHello once its length is known.
    vast_hello = b"\x16\x03\x01\x00\x04" + b"\x01" + (128_000).to_bytes(3, "big")
    opening = vast_hello if tls else b"GET /health HTTP/1.1\r\nCookie: " + b"x" * 60_000
    with start("--client-memory", "128MiB", tls=tls) as server:
        before = server.caps.peak_bytes()
        with sockets(server.ports["http"], 800, opening):
            server.check_that_it_serves()
        assert server.caps.peak_bytes() - before < 32 * MIB


def test_the_workers_port_cuts_off_a_stranger_that_sends_much(programs, start):
    # gRPC would queue an answer to each of these pings.
    pings = (b"\0\0\x08\x06\0\0\0\0\0" + struct.pack("q", 1)) * 2**16
    with start() as server, sockets(server.ports["workers"], 1, HTTP2_PREFACE) as (stranger,):
        before = server.caps.peak_bytes()
        # A sender whose window is shut may not learn of the cut for minutes, but a reader does.
        stranger.settimeout(5)
        with pytest.raises((ConnectionError, TimeoutError)):
            stranger.sendall(pings * 100)
        stranger.settimeout(PATIENCE_SECONDS)
        with contextlib.suppress(ConnectionError):
            while stranger.recv(2**16):
                pass
        server.check_that_it_serves()
        assert is_sanitized(programs.folder) or server.caps.peak_bytes() - before < 32 * MIB


def has_ipv6():
    table = Path("/proc/net/if_inet6")
    return table.exists() and "0" * 31 + "1" in table.read_text()


@pytest.mark.parametrize(
    ("listen", "dial"),
    [("127.0.0.1", "127.0.0.1"), ("[::ffff:127.0.0.1]", "127.0.0.1"), ("[::1]", "[::1]")],
)
def test_a_worker_that_has_joined_is_no_stranger(programs, endless_model, listen, dial):
    if "::" in listen and not has_ipv6():
        pytest.skip("no IPv6")
    few = ["prlimit", "--nofile=256"]
    with programs.scheduler(endless_model, worker_listen=f"{listen}:0", wrapper=few) as started:
        server, address = started
        address = address.replace(listen, dial)
        with programs.start("quire-worker", endless_model, "--scheduler", address):
            server.wait_until_ready()
            with sockets(address, 16, HTTP2_PREFACE) as strangers:
                wait_until_closed(strangers[0])
                assert server.generate(api.greedy([5], 4)).usage.completion_tokens == 4
                assert server.status().totals.recoveries == 0
