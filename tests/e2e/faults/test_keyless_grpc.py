"""What a gRPC client can make the scheduler hold, with no key and with one."""

import contextlib
import resource
import socket
import struct

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from tests.e2e.harness import api
from tests.e2e.harness.caps import MIB, capped, is_sanitized
from tests.e2e.harness.process import PATIENCE_SECONDS, status_number, wait_until
from tests.e2e.harness.server import open_channel

KEY = [("authorization", "Bearer right")]
LIGHT = api.greedy([10, 11, 12], 2)
CHECK = "/grpc.health.v1.Health/Check"
GENERATE = "/quire.v1.Inference/Generate"


@pytest.fixture
def locked(programs, models):
    with capped(programs, models["llama"], "--api-key", "right", wait_until_ready=False) as running:
        server = running.server
        wait_until(server.healthy, "the worker to join")
        assert_is_served(server)
        yield running


def assert_is_served(server):
    """Over a new connection, which is the harder case."""
    with open_channel(server.address) as channel:
        client = server.over(channel)
        assert client.healthy("quire.v1.Inference")
        reply = client.stub.Generate(LIGHT, metadata=KEY, timeout=PATIENCE_SECONDS)
        assert reply.usage.completion_tokens == 2


@contextlib.contextmanager
def growing_by_less_than(limit, programs, running):
    before = running.resident_bytes()
    peak_before = running.peak_bytes()
    yield
    # A sanitizer holds freed memory back.
    if not is_sanitized(programs.folder):
        assert running.peak_bytes() <= max(peak_before, before + limit)


@pytest.mark.release_only
@pytest.mark.parametrize(
    ("method", "metadata", "code"),
    [
        (GENERATE, [], "UNAUTHENTICATED"),
        (CHECK, [], "RESOURCE_EXHAUSTED"),
        ("/no.Such/Method", [], "UNIMPLEMENTED"),
        (GENERATE, KEY, "RESOURCE_EXHAUSTED"),
    ],
)
def test_a_600_mib_message_is_refused_unread(programs, locked, method, metadata, code):
    server = locked.server
    with growing_by_less_than(16 * MIB, programs, locked):
        call = server.channel.unary_unary(method).future(bytes(600 * MIB), metadata=metadata)
        assert_is_served(server)
        assert call.code().name == code
    assert server.healthy()


@pytest.mark.release_only
def test_20000_health_watches_hold_little_and_stop_nobody(programs, locked):
    def outcome(watch):
        try:
            return health_pb2.HealthCheckResponse.ServingStatus.Name(next(watch).status)
        except grpc.RpcError as refusal:
            return refusal.code().name

    server = locked.server
    with growing_by_less_than(32 * MIB, programs, locked), contextlib.ExitStack() as channels:
        watches = []
        for _ in range(10):
            stub = health_pb2_grpc.HealthStub(channels.enter_context(open_channel(server.address)))
            watches += [stub.Watch(health_pb2.HealthCheckRequest()) for _ in range(2000)]
        assert set(map(outcome, watches)) == {"SERVING", "RESOURCE_EXHAUSTED"}
        assert_is_served(server)
        newcomer = health_pb2_grpc.HealthStub(server.channel).Watch(health_pb2.HealthCheckRequest())
        assert outcome(newcomer) == "SERVING"


def frame(kind, flags, stream, payload=b""):
    return struct.pack(">I", len(payload))[1:] + struct.pack(">BBI", kind, flags, stream) + payload


def test_refusals_that_nobody_reads_do_not_pile_up(programs, locked):
    # Four bytes of HPACK: POST, http, the path / and an authority that the first call defines.
    opening = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(4, 0, 0)
    opening += frame(1, 4, 1, b"\x83\x86\x84\x41\x01x")
    calls = b"".join(frame(1, 4, n, b"\x83\x86\x84\xbe") for n in range(3, 1_000_000, 2))
    host, port = locked.server.address.rsplit(":", 1)
    with (
        growing_by_less_than(16 * MIB, programs, locked),
        socket.create_connection((host, int(port)), timeout=1) as peer,
    ):
        with contextlib.suppress(TimeoutError, ConnectionError):
            peer.sendall(opening + calls)
        assert_is_served(locked.server)


@pytest.mark.release_only
def test_unfinished_headers_stay_within_the_budget(programs, models):
    # In HPACK: a name of 40,000 bytes, and most of a value of 65,000. Each is in Huffman's code,
    # where zeros spell a longer text.
    block = b"\x00\xff\xc1\xb7\x02" + bytes(40_000) + b"\xff\xe9\xfa\x03" + bytes(64_000)
    opening = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(4, 0, 0)
    for at in range(0, len(block), 2**14):
        opening += frame(9 if at else 1, 0, 1, block[at : at + 2**14])
    with capped(programs, models["llama"], "--client-memory", "128MiB") as running:
        host, port = running.server.address.rsplit(":", 1)
        with growing_by_less_than(64 * MIB, programs, running), contextlib.ExitStack() as peers:
            for _ in range(600):
                peer = socket.create_connection((host, int(port)), PATIENCE_SECONDS)
                with contextlib.suppress(ConnectionError):
                    peers.enter_context(peer).sendall(opening)
            assert_is_served(running.server)


@pytest.mark.parametrize("compression", [grpc.Compression.Gzip, grpc.Compression.Deflate])
def test_a_message_is_inflated_only_up_to_its_limit(programs, locked, compression):
    def code_of(method, size, metadata):
        send = locked.server.channel.unary_unary(method)
        return send.future(bytes(size), metadata=metadata, compression=compression).code().name

    with growing_by_less_than(64 * MIB, programs, locked):
        assert code_of(CHECK, 200_000, []) == "RESOURCE_EXHAUSTED"
        assert code_of(GENERATE, 100 * MIB, KEY) == "RESOURCE_EXHAUSTED"


@pytest.mark.parametrize(
    "body",
    [
        lambda: b"\x1a\x80\x80\x80\x07" + b"\x0a\x00" * (7 * MIB),
        lambda: b"\x78\x00" * (7 * MIB),
        lambda: api.pb.GenerateRequest(
            chat={"tools": ["[" + "[]," * (5 * MIB) + "[]]"]}
        ).SerializeToString(),
    ],
    ids=["empty chat messages", "unknown fields", "a tool's JSON"],
)
def test_a_message_that_would_swell_is_refused_unparsed(programs, locked, body):
    with growing_by_less_than(96 * MIB, programs, locked):
        call = locked.server.channel.unary_unary(GENERATE).future(body(), metadata=KEY)
        assert call.code() == grpc.StatusCode.INVALID_ARGUMENT
        assert "--client-memory" in call.details()
    assert_is_served(locked.server)


@pytest.mark.release_only
def test_a_length_that_overruns_its_message_reserves_nothing(programs, models):
    method = "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo"
    with capped(programs, models["llama"]) as running:
        pid = running.server.process.pid
        room = status_number(pid, "VmData") * 1024 + 32 * MIB
        resource.prlimit(pid, resource.RLIMIT_DATA, (room, room))
        # A message of 60 MB with a string of 49 MB, of which a hundred bytes follow.
        message = b"\x2a\x80\x8e\xce\x1c\x0a\xc0\xdc\xae\x17" + bytes(100)
        call = running.server.channel.unary_unary(method).future(message, PATIENCE_SECONDS)
        assert call.code() == grpc.StatusCode.INVALID_ARGUMENT
