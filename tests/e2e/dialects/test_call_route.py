"""The CallRoute RPC. tests/e2e/cli/test_batch_dialect.py compares its replies with HTTP's."""

import json
import signal

import grpc
import pytest

from tests.e2e.harness import api
from tests.e2e.harness.process import PATIENCE_SECONDS, wait_until

ENDLESS = {"prompt": "A", "max_tokens": -1, "ignore_eos": True}


def call(server, body, name="a", timeout=PATIENCE_SECONDS, route="/v1/completions", **fields):
    request = api.pb.CallRouteRequest(route=route, body=json.dumps(body), **fields)
    return server.stub.CallRoute.future(request, timeout, [("x-request-id", name)])


def endings_of(server, name, count):
    def lines():
        return [
            line for line in server.process.stderr.splitlines() if f"request_id={name} " in line
        ]

    wait_until(lambda: len(lines()) >= count, "the request's lines in the log")
    assert len(lines()) == count
    return lines()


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
    assert "status=INVALID_ARGUMENT" in endings_of(server, "bad-body", 1)[0]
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


# A large body is read on another thread.
@pytest.mark.parametrize("padding", [0, 100_000])
def test_a_deadline_stops_every_prompt_and_is_logged_as_one(server, padding):
    body = ENDLESS | {"prompt": ["A", "B"], "user": "x" * padding}
    timeout = 0.25
    # A slow server may not have the request in time, or may start its own timer too late to
    # recognise the client's, so try again.
    while True:
        timeout *= 2
        assert timeout < PATIENCE_SECONDS
        before, name = server.status().totals.cancelled_sequences, f"late-{padding}-{timeout}"
        assert call(server, body, name, timeout).code() == grpc.StatusCode.DEADLINE_EXCEEDED
        if server.wait_until_idle().totals.cancelled_sequences < before + 2:
            continue
        if all("status=DEADLINE_EXCEEDED" in line for line in endings_of(server, name, 2)):
            break


def test_a_drain_lets_an_open_call_finish_and_refuses_new_ones(programs, endless_model):
    body = ENDLESS | {"max_tokens": 100}
    with programs.serve(endless_model) as server:
        with server.paused():
            open_call = server.enqueue(body, lambda request: call(server, request))
            server.process.signal(signal.SIGTERM)
            wait_until(lambda: not server.healthy(), "the drain")
            assert call(server, body).result().http_status == 503
        assert open_call.result().usage.completion_tokens == 100
        server.process.wait()


def test_a_server_that_stops_answers_an_open_call_with_503(programs, endless_model):
    with programs.serve(endless_model) as server:
        # Logprobs send the reply by way of another thread, which must still be running.
        open_calls = [call(server, ENDLESS), call(server, ENDLESS | {"logprobs": 0})]
        server.wait_for(lambda status: status.running_sequences == 2, "both calls")
        server.process.signal(signal.SIGINT)
        assert [one.result().http_status for one in open_calls] == [503, 503]
        server.process.wait()
