"""Visits with no key. visitor.py says what a visit is.

The server may drop any of them, to make room for another stranger.
"""

import contextlib
import select
import socket

import grpc
from grpc import StatusCode
from grpc_health.v1 import health_pb2, health_pb2_grpc

from tests.e2e.harness.caps import MIB
from tests.e2e.harness.process import PATIENCE_SECONDS
from tests.stress.cap import DESCRIPTORS
from tests.stress.visitor import CUT_OFF, LEFT, REFUSED


def _connect(stack, visitor, count):
    """To one of the two ports, with no handshake."""
    address = visitor.rng.choice([visitor.server.address, visitor.client.http_address])
    host, _, port = address.rpartition(":")
    return [
        stack.enter_context(socket.create_connection((host, int(port)), PATIENCE_SECONDS))
        for _ in range(count)
    ]


def socket_flood(visitor):
    for _ in range(4):
        with contextlib.ExitStack() as stack:
            _connect(stack, visitor, 300)
    return LEFT


def silent_sockets(visitor):
    """More than the scheduler has descriptors for, so it must close some."""
    with contextlib.ExitStack() as stack:
        ended = select.poll()
        for silent in _connect(stack, visitor, DESCRIPTORS + 200):
            ended.register(silent, select.POLLRDHUP)
        assert ended.poll(1000 * PATIENCE_SECONDS), "none was closed"
        visitor.hold()
    return CUT_OFF


def huge_message(visitor):
    with visitor.client.open_channel() as channel:
        generate = channel.unary_unary("/quire.v1.Inference/Generate")
        call = generate.future(bytes(64 * MIB), timeout=PATIENCE_SECONDS)
        if call.code() == StatusCode.UNAVAILABLE:
            return CUT_OFF
        assert call.code() == StatusCode.UNAUTHENTICATED, call.details()
    return REFUSED


def unfinished_bodies(visitor):
    request = visitor.client.encode("POST", "/v1/completions", bytes(MIB), content_length=16 * MIB)
    with contextlib.ExitStack() as stack:
        try:
            for _ in range(20):
                assert stack.enter_context(visitor.client.connect(request)).read().status == 401
        except OSError:
            return CUT_OFF
        visitor.hold()
    return REFUSED


def health_watches(visitor):
    with contextlib.ExitStack() as stack:
        channels = [stack.enter_context(visitor.client.open_channel()) for _ in range(10)]
        watches = [
            health_pb2_grpc.HealthStub(channel).Watch(
                health_pb2.HealthCheckRequest(), timeout=PATIENCE_SECONDS
            )
            for _ in range(100)
            for channel in channels
        ]
        try:
            next(watches[0])
        except grpc.RpcError:
            ends = (StatusCode.UNAVAILABLE, StatusCode.RESOURCE_EXHAUSTED)
            assert watches[0].code() in ends, watches[0].details()
            return CUT_OFF
        visitor.hold()
    return LEFT
