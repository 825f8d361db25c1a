"""Visits of the one tenant that asks for too much. visitor.py says what a visit is.

Any of them may find the tenant's share taken by its other visits.
"""

import contextlib
import functools

from grpc import StatusCode

from tests.e2e.harness import api
from tests.e2e.harness.caps import MIB
from tests.e2e.harness.process import PATIENCE_SECONDS
from tests.stress.cases import Case, random_ids
from tests.stress.grpc_visits import SMALL_WINDOW
from tests.stress.visitor import ANSWERED, LEFT, OVERLOADED, REFUSED, RIGHT, SERVED

_COMPLETIONS = "/v1/completions"
_LARGEST_BODY = 16 * MIB - 1024
_VERBOSE = {"logprobs": 20, "ignore_eos": True}


def _outcome(response, *allowed):
    outcome = {200: SERVED, 400: REFUSED, 413: REFUSED, 429: OVERLOADED}.get(response.status)
    assert outcome in (*allowed, OVERLOADED), f"{response.status}: {response.body[:300]}"
    return outcome


def _grpc_outcome(call, *allowed):
    outcome = {
        StatusCode.OK: SERVED,
        StatusCode.INVALID_ARGUMENT: REFUSED,
        StatusCode.RESOURCE_EXHAUSTED: OVERLOADED,
    }.get(call.code())
    assert outcome in (*allowed, OVERLOADED), f"{call.code()}: {call.details()}"
    return outcome


def _send_all(stack, visitor, path, bodies):
    """Each on a connection of its own, which `stack` closes."""
    client = visitor.client
    return [stack.enter_context(client.connect(client.encode("POST", path, b))) for b in bodies]


def _echo(visitor, choices):
    """A few steps make its reply, which has a third of a megabyte for each choice."""
    return _VERBOSE | {
        "prompt": random_ids(visitor.rng, 500),
        "echo": True,
        "max_tokens": 1,
        "n": choices,
    }


def impossible_reply(visitor):
    """A few bytes that ask for a gigabyte of logprobs."""
    body = _VERBOSE | {"prompt": [[5]] * 7, "n": 128, "max_tokens": 900}
    return _outcome(visitor.client.ask("POST", _COMPLETIONS, body), REFUSED)


def huge_reply(visitor):
    response = visitor.client.ask("POST", _COMPLETIONS, _echo(visitor, 64))
    outcome = _outcome(response, SERVED)
    # Parsing it would hold up the other visits.
    assert outcome != SERVED or response.body.count(b'"top_logprobs"') == 64
    return outcome


def unread_replies(visitor):
    with contextlib.ExitStack() as stack:
        bodies = [_echo(visitor, 64) | {"stream": visitor.coin()}] * 8
        connections = _send_all(stack, visitor, _COMPLETIONS, bodies)
        outcomes = {_outcome(connection.read_head(), SERVED) for connection in connections}
        visitor.hold()
    return LEFT if SERVED in outcomes else OVERLOADED


def unread_http_streams(visitor):
    body = _VERBOSE | {"prompt": [5], "n": 16, "max_tokens": 256, "stream": True}
    with contextlib.ExitStack() as stack:
        connections = _send_all(stack, visitor, _COMPLETIONS, [body] * 15)
        outcomes = {_outcome(connection.read_head(), SERVED) for connection in connections}
        visitor.hold()
    return LEFT if SERVED in outcomes else OVERLOADED


def unread_grpc_streams(visitor):
    request = api.request([5], n=16, max_tokens=256, **_VERBOSE)
    with visitor.client.open_channel(**SMALL_WINDOW) as channel:
        server = visitor.server.over(channel)
        calls = [server.stream(request, PATIENCE_SECONDS) for _ in range(15)]
        calls[0].initial_metadata()
        visitor.hold()
        # On a slow machine, the earliest may have been cut off by now.
        ended = [call for call in calls if call.done() and call.code() != StatusCode.CANCELLED]
        refusals = [_grpc_outcome(call) for call in ended]
    return LEFT if len(refusals) < len(calls) else OVERLOADED


def many_choices(visitor):
    case = visitor.catalogue.wide
    calls = [visitor.server.submit(case.message(), PATIENCE_SECONDS) for _ in range(2)]
    answers = [api.answer(call.result()) for call in calls if _grpc_outcome(call, SERVED) == SERVED]
    assert all(answer == case.expected for answer in answers), "a wrong answer with n=128"
    return RIGHT if answers else OVERLOADED


def full_queue(visitor):
    """Asks until it is refused, and keeps its places."""
    body = {"prompt": [5], "n": 128, "max_tokens": 500, "ignore_eos": True, "stream": True}
    with contextlib.ExitStack() as stack:
        for _ in range(20):
            (connection,) = _send_all(stack, visitor, _COMPLETIONS, [body])
            if _outcome(connection.read_head(), SERVED) == OVERLOADED:
                visitor.hold()
                return OVERLOADED
    raise AssertionError("the queue has no end")


def idle_pins(visitor):
    """Sessions pin all that they may, and then a prompt needs the whole pool."""

    def ask(length, **fields):
        case = Case(random_ids(visitor.rng, length), None, {"max_tokens": 1})
        call = visitor.server.submit(case.message(**fields), PATIENCE_SECONDS)
        return _grpc_outcome(call, SERVED)

    for _ in range(4):
        ask(100, session_id=visitor.new_name())
    return ask(visitor.server.status().max_length - 1)


def hoarded_connections(visitor):
    """More than the scheduler has descriptors for, each with a key, and then idle."""
    client, request = visitor.client, visitor.client.encode("GET", "/v1/models")
    with contextlib.ExitStack() as stack:
        for _ in range(1100):
            response = stack.enter_context(client.connect(request)).read()
            assert response.status in (200, 503), response.body
            if response.status == 503:
                break
        visitor.hold()
    return LEFT


@functools.cache
def _words(size):
    return "a cat " * (size // 6)


def abandoned_tokenizing(visitor):
    request = visitor.client.encode("POST", "/tokenize", {"prompt": _words(MIB // 4)})
    for _ in range(100):
        with visitor.client.connect(request):
            pass
    return LEFT


def endless_http_prompt(visitor):
    body = b'{"prompt": "%b"}' % _words(_LARGEST_BODY).encode()
    return _outcome(visitor.client.ask("POST", _COMPLETIONS, body), REFUSED)


def endless_grpc_prompt(visitor):
    call = visitor.server.submit(api.request(_words(_LARGEST_BODY)), PATIENCE_SECONDS)
    return _grpc_outcome(call, REFUSED)


def huge_json(visitor):
    """Its values are tiny as text, and large as a tree."""
    value = visitor.rng.choice([b"0,", b"[],", b"{},", b'{"a":""},'])
    body = b'{"prompt": [5], "max_tokens": 1, "x": [%b0]}' % (value * (_LARGEST_BODY // len(value)))
    outcome = _outcome(visitor.client.ask("POST", _COMPLETIONS, body), SERVED, REFUSED)
    return OVERLOADED if outcome == OVERLOADED else ANSWERED
