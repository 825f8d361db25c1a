"""The CallRoute RPC. tests/e2e/cli/test_batch_dialect.py compares its replies with HTTP's."""

import json

import grpc
import pytest

from tests.e2e.harness import api
from tests.e2e.harness.process import PATIENCE_SECONDS, wait_until

ENDLESS = {"prompt": "A", "max_tokens": -1, "ignore_eos": True}


def call(server, body, name="a", timeout=PATIENCE_SECONDS, route="/v1/completions", **fields):
    request = api.pb.CallRouteRequest(route=route, body=json.dumps(body), **fields)
    return server.stub.CallRoute.future(request, timeout, [("x-request-id", name)])


def ending_of(server, name):
    def lines():
        return [
            line for line in server.process.stderr.splitlines() if f"request_id={name} " in line
        ]

    wait_until(lines, "the request's line in the log")
    (line,) = lines()
    return line


def test_the_reply_describes_itself_as_data(server):
    body = {"prompt": [[9], [10, 11]], "ignore_eos": True, "größe": 1}
    reply = call(server, body, defaults='{"n_predict": 3, "odd": 1}').result()
    assert (reply.request_id, reply.http_status, reply.code) == ("a", 200, 0)
    assert json.loads(reply.body)["id"] == "cmpl-a"
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (3, 6)
    assert (list(reply.ignored_fields), reply.cut_short) == (["größe", "odd"], False)


def test_a_bad_body_is_a_reply_and_is_logged_as_a_refusal(server):
    reply = call(server, {"prompt": 7}, "bad-body").result()
    assert (reply.http_status, reply.code) == (400, grpc.StatusCode.INVALID_ARGUMENT.value[0])
    assert json.loads(reply.body)["error"]["param"] == "prompt"
    assert "status=INVALID_ARGUMENT" in ending_of(server, "bad-body")
    for defaults in ("[]", "{", '{"grammar": "root"}'):
        reply = call(server, {"prompt": "A"}, defaults=defaults).result()
        assert json.loads(reply.body)["error"]["message"].startswith("defaults")


@pytest.mark.parametrize("own", ["max_tokens", "max_completion_tokens", "n_predict"])
@pytest.mark.parametrize("default", ["max_tokens", "max_completion_tokens", "n_predict"])
def test_the_bodys_length_beats_a_default_under_any_name(server, own, default):
    body = {"prompt": "A", "ignore_eos": True, own: 2}
    reply = call(server, body, defaults=json.dumps({default: 5})).result()
    assert reply.usage.completion_tokens == 2


def test_a_default_can_lift_a_texts_limit_of_16_tokens(programs, models):
    with programs.serve(models["llama"], "--max-model-len", 32) as server:
        body = {"prompt": [5, 6], "ignore_eos": True}
        reply = call(server, body, defaults='{"max_tokens": -1}').result()
        assert reply.usage.completion_tokens == 30


@pytest.mark.parametrize("route", ["", "/v1/nothing", "/v1/models", "/v1/sessions/a", "/metrics"])
def test_only_routes_that_take_post_are_served(server, route):
    refused = call(server, {}, route=route)
    assert refused.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert refused.details().startswith("route ")


def test_the_fingerprint_must_be_this_servers(server):
    body = {"prompt": "A", "max_tokens": 1}
    assert call(server, body, fingerprint=server.status().fingerprint).result().http_status == 200
    assert call(server, body, fingerprint="other").code() == grpc.StatusCode.UNAVAILABLE


def test_cancelling_stops_every_prompt(server):
    open_call = call(server, ENDLESS | {"prompt": ["A", "B"]})
    server.wait_for(lambda status: status.running_sequences == 2, "both prompts")
    open_call.cancel()
    server.wait_until_idle()


def test_a_deadline_stops_the_request_and_is_logged_as_one(server):
    # On a slow machine, a deadline may pass before the server has the request.
    before, timeout = server.status().totals.cancelled_sequences, 0.25
    while server.wait_until_idle().totals.cancelled_sequences == before:
        timeout *= 2
        assert timeout < PATIENCE_SECONDS
        late = call(server, ENDLESS, f"late-{timeout}", timeout)
        assert late.code() == grpc.StatusCode.DEADLINE_EXCEEDED
    assert "status=DEADLINE_EXCEEDED" in ending_of(server, f"late-{timeout}")
