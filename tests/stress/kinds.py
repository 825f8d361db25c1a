"""The kinds of visit, and the two crowds that make them."""

from dataclasses import dataclass
from typing import Any

from tests.stress import grpc_visits, heavy_visits, http_visits, stranger_visits
from tests.stress.visitor import (
    ANSWERED,
    CUT_OFF,
    LEFT,
    OVERLOADED,
    REFUSED,
    RIGHT,
    SERVED,
    STALL_SECONDS,
)


@dataclass(frozen=True)
class Kind:
    name: str
    visit: Any
    weight: float
    aim: str  # The outcome that it is there for.
    seconds: float = 0  # About how long it takes, if that is long.
    has_key: bool = True


@dataclass(frozen=True)
class Mix:
    name: str
    kinds: list[Kind]
    most_at_once: int  # A slow machine gets a lower rate, not an ever longer queue.
    largest_burst: int


# All of these together stay well within one tenant's share, so none may be refused for load.
ORDINARY = Mix(
    "ordinary",
    [
        Kind("gRPC, unstreamed", grpc_visits.unstreamed, 12, RIGHT),
        Kind("gRPC, streamed", grpc_visits.streamed, 12, RIGHT),
        Kind("gRPC, more than the pool", grpc_visits.crowd, 0.3, RIGHT),
        Kind("gRPC, session", grpc_visits.session, 4, RIGHT),
        Kind("gRPC, slow reader", grpc_visits.slow_reader, 2, RIGHT),
        Kind("gRPC, cancelled", grpc_visits.cancelled, 7, LEFT),
        Kind("gRPC, deadline", grpc_visits.deadline, 5, LEFT),
        Kind("gRPC, closed connection", grpc_visits.closed_connection, 3, LEFT),
        Kind("gRPC, bad request", grpc_visits.bad_request, 5, REFUSED),
        Kind("gRPC, stalled reader", grpc_visits.stalled_reader, 0.3, CUT_OFF, STALL_SECONDS),
        Kind("HTTP, unstreamed", http_visits.unstreamed, 12, RIGHT),
        Kind("HTTP, streamed", http_visits.streamed, 12, RIGHT),
        Kind("HTTP, session", http_visits.session, 4, RIGHT),
        Kind("HTTP, slow reader", http_visits.slow_reader, 2, RIGHT),
        Kind("HTTP, closed connection", http_visits.closed_connection, 12, LEFT),
        Kind("HTTP, bad request", http_visits.bad_request, 7, REFUSED),
        Kind("HTTP, stalled reader", http_visits.stalled_reader, 0.3, CUT_OFF, STALL_SECONDS),
    ],
    most_at_once=100,
    largest_burst=70,
)

ABUSIVE = Mix(
    "abusive",
    [
        Kind("A reply that can never fit", heavy_visits.impossible_reply, 1, REFUSED),
        Kind("A huge reply", heavy_visits.huge_reply, 1, SERVED),
        Kind("Huge replies, unread", heavy_visits.unread_replies, 1, LEFT),
        Kind("HTTP streams, unread", heavy_visits.unread_http_streams, 1, LEFT),
        Kind("gRPC streams, unread", heavy_visits.unread_grpc_streams, 1, LEFT),
        Kind("Twice n=128", heavy_visits.many_choices, 1, RIGHT),
        Kind("A full queue", heavy_visits.full_queue, 1, OVERLOADED),
        Kind("Idle pins, then the longest prompt", heavy_visits.idle_pins, 1, SERVED),
        Kind("Hoarded connections", heavy_visits.hoarded_connections, 0.3, LEFT, 10),
        Kind("/tokenize, disconnected", heavy_visits.abandoned_tokenizing, 1, LEFT),
        Kind("HTTP, a 16 MiB prompt", heavy_visits.endless_http_prompt, 1, REFUSED),
        Kind("gRPC, a 16 MiB prompt", heavy_visits.endless_grpc_prompt, 1, REFUSED),
        Kind("16 MiB of JSON", heavy_visits.huge_json, 1, ANSWERED),
        Kind("No key, a 64 MiB message", stranger_visits.huge_message, 1, REFUSED, has_key=False),
        Kind("No key, bodies", stranger_visits.unfinished_bodies, 1, REFUSED, has_key=False),
        Kind("No key, health watches", stranger_visits.health_watches, 1, LEFT, has_key=False),
        Kind("No key, a socket flood", stranger_visits.socket_flood, 1, LEFT, has_key=False),
        Kind("No key, silent sockets", stranger_visits.silent_sockets, 1, CUT_OFF, has_key=False),
    ],
    most_at_once=4,
    largest_burst=4,
)
