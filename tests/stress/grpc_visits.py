"""Visits over gRPC. visitor.py says what a visit is."""

import contextlib
import time

import grpc
from grpc import StatusCode

from tests.e2e.harness import api
from tests.e2e.harness.process import PATIENCE_SECONDS
from tests.stress.visitor import CUT_OFF, LEFT, REFUSED, RIGHT, STALL_SECONDS
from tests.support.tiny_checkpoints import VOCAB_SIZE

# Options of a channel whose own buffer does not grow to hide a stall.
SMALL_WINDOW = {"http2.bdp_probe": 0, "http2.lookahead_bytes": 1024}

_BAD_REQUESTS = {
    "top_p": api.request("hi", top_p=1.5),
    "logit_bias": api.request("hi", logit_bias={VOCAB_SIZE: 1}),
    str(VOCAB_SIZE): api.request([5, VOCAB_SIZE]),
    "no room": api.request("x " * 5000),
    "n is": api.request("hi", n=2000),
    "prompt": api.pb.GenerateRequest(),
}


def _start(visitor, server, case, streamed, timeout=PATIENCE_SECONDS, **fields):
    request = case.message(**(visitor.fields() | fields))
    return (server.stream if streamed else server.submit)(request, timeout)


def _outcome(call, case, streamed, allowed=None):
    """Reads a call to its end. `allowed` maps further status codes to outcomes."""
    try:
        answer = api.join(call) if streamed else api.answer(call.result())
    except grpc.RpcError:
        assert call.code() in (allowed or {}), f"{call.code()}: {call.details()}"
        return allowed[call.code()]
    if case.expected is None:
        return LEFT
    assert answer == case.expected, f"a wrong answer to {case.message()}"
    return RIGHT


def _ask(visitor, case, streamed, **fields):
    return _outcome(_start(visitor, visitor.server, case, streamed, **fields), case, streamed)


def unstreamed(visitor):
    return _ask(visitor, visitor.case(), streamed=False)


def streamed(visitor):
    return _ask(visitor, visitor.case(), streamed=True)


def crowd(visitor):
    return _ask(visitor, visitor.catalogue.crowd, visitor.coin())


def session(visitor):
    name = visitor.new_name()
    for case in visitor.conversation():
        _ask(visitor, case, visitor.coin(), session_id=name)
    request = api.pb.ReleaseSessionRequest(session_id=name)
    release = visitor.server.stub.ReleaseSession.future(request, timeout=PATIENCE_SECONDS)
    # It may have expired.
    assert release.code() in (StatusCode.OK, StatusCode.NOT_FOUND), release.details()
    return RIGHT


def cancelled(visitor):
    call = _start(visitor, visitor.server, visitor.novel_case(), visitor.coin())
    visitor.dawdle()
    call.cancel()
    assert call.code() in (StatusCode.CANCELLED, StatusCode.OK), call.details()
    return LEFT


def deadline(visitor):
    case, streamed = visitor.case(), visitor.coin()
    call = _start(visitor, visitor.server, case, streamed, timeout=visitor.moment())
    # The server may be the first to see the deadline pass, and then it cancels the call.
    late = dict.fromkeys([StatusCode.DEADLINE_EXCEEDED, StatusCode.CANCELLED], LEFT)
    return _outcome(call, case, streamed, late)


def closed_connection(visitor):
    with visitor.client.open_channel() as channel:
        server = visitor.server.over(channel)
        calls = [_start(visitor, server, visitor.novel_case(), visitor.coin()) for _ in range(2)]
        visitor.dawdle()
    for call in calls:
        assert call.code() in (StatusCode.CANCELLED, StatusCode.OK), call.details()
    return LEFT


def bad_request(visitor):
    named, request = visitor.rng.choice(list(_BAD_REQUESTS.items()))
    start = visitor.rng.choice([visitor.server.submit, visitor.server.stream])
    call = start(request, PATIENCE_SECONDS)
    assert call.code() == StatusCode.INVALID_ARGUMENT, call.details()
    assert named in call.details(), call.details()
    return REFUSED


@contextlib.contextmanager
def _unread_stream(visitor, case):
    """A stream whose first piece has been made."""
    with visitor.client.open_channel(**SMALL_WINDOW) as channel:
        timeout = PATIENCE_SECONDS + STALL_SECONDS
        call = _start(visitor, visitor.server.over(channel), case, True, timeout)
        call.initial_metadata()
        yield call


def slow_reader(visitor):
    case = visitor.case()
    with _unread_stream(visitor, case) as call:
        time.sleep(visitor.rng.uniform(0, 2))
        return _outcome(call, case, streamed=True)


def stalled_reader(visitor):
    case = visitor.bulky_case(choices=1)
    with _unread_stream(visitor, case) as call:
        time.sleep(STALL_SECONDS)
        outcome = _outcome(call, case, True, {StatusCode.CANCELLED: CUT_OFF})
    assert outcome != LEFT, "it was not cut off"
    return outcome
