"""Visits over HTTP. visitor.py says what a visit is."""

import time

from tests.e2e.harness import api
from tests.e2e.harness.process import PATIENCE_SECONDS, wait_until
from tests.stress.visitor import CUT_OFF, LEFT, REFUSED, RIGHT, STALL_SECONDS

_REASONS = {"stop": api.STOP, "length": api.LENGTH}
_COMPLETIONS = "/v1/completions"
_BAD_REQUESTS = [
    (
        400,
        lambda encode: encode(
            "POST", _COMPLETIONS, {"prompt": "hi", "temperature": -1, "stream": True}
        ),
    ),
    (400, lambda encode: encode("POST", _COMPLETIONS, {"prompt": ["hi", "x " * 5000]})),
    (400, lambda encode: encode("POST", _COMPLETIONS, {"prompt": "hi", "suffix": "!"})),
    (400, lambda encode: encode("POST", _COMPLETIONS, b'{"prompt": "hi", ')),
    (400, lambda encode: encode("POST", _COMPLETIONS, b"[" * 100_000)),
    (400, lambda encode: encode("POST", "/v1/chat/completions", {"messages": [{"content": 5}]})),
    (400, lambda _: b"NOT HTTP\r\n\r\n"),
    (404, lambda encode: encode("POST", _COMPLETIONS, {"prompt": "hi", "model": "another"})),
    (405, lambda encode: encode("GET", _COMPLETIONS)),
    (413, lambda encode: encode("POST", _COMPLETIONS, content_length=2**30, expect="100-continue")),
]


def _join(chunks):
    """What a reply, or a stream's events, hold of an answer over gRPC."""
    pieces = []
    for chunk in chunks:
        assert "error" not in chunk, chunk
        piece = api.pb.GenerateResponse()
        for choice in chunk["choices"]:
            message = choice.get("message") or choice.get("delta") or {}
            scores = choice["logprobs"] or {}
            values = scores.get("token_logprobs") or [
                token["logprob"] for token in scores.get("content", [])
            ]
            piece.choices.add(
                index=choice["index"],
                text=choice.get("text") or message.get("content"),
                token_ids=choice["token_ids"],
                logprobs=[{"logprob": value} for value in values],
                finish_reason=_REASONS.get(choice["finish_reason"]),
            )
        if usage := chunk.get("usage"):
            piece.usage.prompt_tokens = usage["prompt_tokens"]
            piece.usage.completion_tokens = usage["completion_tokens"]
        pieces.append(piece)
    return api.join(pieces)


def _essence(answer):
    return answer.usage, [
        (choice.text, choice.token_ids, choice.finish_reason, [p.logprob for p in choice.logprobs])
        for choice in answer.choices
    ]


def _send(visitor, connection, case, streamed, **fields):
    body = case.body(streamed, **(visitor.fields() | fields))
    connection.send(visitor.client.encode("POST", case.path, body))


def _outcome(connection, case, streamed):
    response = connection.read()
    assert response.status == 200, response.body
    answer = _join(response.events if streamed else [response.json])
    assert _essence(answer) == _essence(case.expected), f"a wrong answer to {case.body(streamed)}"
    return RIGHT


def _ask(visitor, streamed, pause=0):
    case = visitor.case()
    with visitor.client.connect() as connection:
        _send(visitor, connection, case, streamed)
        time.sleep(pause)
        return _outcome(connection, case, streamed)


def unstreamed(visitor):
    return _ask(visitor, streamed=False)


def streamed(visitor):
    return _ask(visitor, streamed=True)


def slow_reader(visitor):
    return _ask(visitor, streamed=True, pause=visitor.rng.uniform(0, 2))


def session(visitor):
    """All on one connection."""
    name = visitor.new_name()
    with visitor.client.connect() as connection:
        for case in visitor.conversation():
            streamed = visitor.coin()
            _send(visitor, connection, case, streamed, session_id=name)
            _outcome(connection, case, streamed)
        # It may have expired.
        connection.send(visitor.client.encode("DELETE", f"/v1/sessions/{name}"))
        release = connection.read()
        assert release.status in (200, 404), release.body
    return RIGHT


def closed_connection(visitor):
    """With or without a reset, and sometimes in the middle of the request."""
    case = visitor.novel_case()
    request = visitor.client.encode(
        "POST", case.path, case.body(visitor.coin(), **visitor.fields())
    )
    if visitor.rng.random() < 0.2:
        request = request[: visitor.rng.randrange(len(request))]
    with visitor.client.connect(request) as connection:
        if visitor.coin():
            connection.reset_on_exit()
        visitor.dawdle()
    return LEFT


def bad_request(visitor):
    status, make = visitor.rng.choice(_BAD_REQUESTS)
    with visitor.client.connect(make(visitor.client.encode)) as connection:
        response = connection.read()
    assert response.error(status)["message"]
    return REFUSED


def stalled_reader(visitor):
    with visitor.client.connect() as connection:
        _send(visitor, connection, visitor.bulky_case(choices=4), streamed=True, echo=True)
        assert connection.read_head().status == 200
        connection.wait_for_input()
        time.sleep(STALL_SECONDS)

        # Reading would end the stall, which starts late if the other choices had to queue.
        def is_closed():
            try:
                connection.send(b"\r\n")
            except OSError:
                return True
            return False

        wait_until(is_closed, "the stalled reader to be cut off", 5 * PATIENCE_SECONDS)
    return CUT_OFF
