"""A refusal gives its field and reason as data. Over gRPC, Google's own libraries decode them."""

import json

import pytest
from google.rpc import error_details_pb2
from grpc_status import rpc_status

from tests.e2e.harness import api, http
from tests.e2e.harness.metrics import Scrape
from tests.e2e.harness.process import wait_until
from tests.e2e.harness.server import open_channel
from tests.support.tiny_checkpoints import VOCAB_SIZE

CONTEXT = 256
TEXT, CHAT = "/v1/completions", "/v1/chat/completions"
HELLO = {"role": "user", "content": "hi"}


@pytest.fixture(scope="module")
def small_server(programs, models, tmp_path_factory):
    """Has a chat template, a short context, and room for two sequences."""
    model = models.variant(
        "llama", tmp_path_factory.mktemp("small"), max_position_embeddings=CONTEXT
    )
    (model / "chat_template.jinja").write_text("{% for m in messages %}{{ m.content }}{% endfor %}")
    with programs.serve(model, "--max-seqs", 1, "--max-waiting", 1) as server:
        yield server


def details_of(call):
    """The code, field and reason of a failed call."""
    status = rpc_status.from_call(call)  # This checks the code and message against the call's.
    field = reason = None
    for detail in status.details if status else []:
        info, bad_request = error_details_pb2.ErrorInfo(), error_details_pb2.BadRequest()
        if detail.Unpack(info):
            assert info.domain == "quire"
            reason = info.reason
        else:
            assert detail.Unpack(bad_request)
            (violation,) = bad_request.field_violations
            assert violation.description == call.details()
            field = violation.field
    return call.code().name, field, reason


def param_and_code(server, path, body, status=400):
    error = http.ask(server.http_address, "POST", path, body).error(status)
    return error["param"], error["code"]


def chat(**fields):
    return api.pb.GenerateRequest(chat={"messages": [HELLO]} | fields)


def shaped(**rule):
    return api.pb.GenerateRequest(prompt="hi", structured_output=rule)


@pytest.mark.parametrize(
    ("bad", "field"),
    [
        (api.request("hi", top_p=2), "sampling.top_p"),
        (api.request("hi", n=3), "sampling.n"),
        (api.request("hi", stop=[""]), "sampling.stop"),
        (api.request([VOCAB_SIZE]), "prompt"),
        (api.pb.GenerateRequest(prompt="hi", cache_salt="x" * 1025), "cache_salt"),
        (chat(messages=[HELLO, {"role": "é" * 99, "content": "hi"}]), "chat.messages[1].role"),
        (chat(tools=['{"type": "custom"}']), "chat.tools[0].type"),
        (chat(chat_template_kwargs="{"), "chat.chat_template_kwargs"),
        (chat(tool_choice={"mode": 9}), "chat.tool_choice.mode"),
        (chat(tool_choice={"mode": "MODE_REQUIRED"}), "chat.tool_choice"),
        (chat(reasoning_effort="vast"), "chat.reasoning_effort"),
        (api.request("hi", allowed_token_ids=[VOCAB_SIZE]), "sampling.allowed_token_ids"),
        (api.request("hi", thinking_budget=-1), "sampling.thinking_budget"),
        (shaped(), "structured_output"),
        (shaped(json_schema="{"), "structured_output.json_schema"),
        (shaped(regex="("), "structured_output.regex"),
        (api.pb.GenerateRequest(), None),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_grpc_gives_the_path_of_a_bad_field(small_server, bad, field):
    for call in (small_server.submit(bad), small_server.stream(bad)):
        assert details_of(call) == ("INVALID_ARGUMENT", field, None)


@pytest.mark.parametrize(
    ("path", "body", "param"),
    [
        (TEXT, {"prompt": "hi", "top_p": 2}, "top_p"),
        (TEXT, {"prompt": "hi", "n_cmpl": 3}, "n_cmpl"),
        (TEXT, {"prompt": "hi", "logit_bias": {"5": "high"}}, "logit_bias"),
        (TEXT, {"prompt": [VOCAB_SIZE]}, "prompt"),
        (TEXT, {"prompt": [[5], [VOCAB_SIZE]]}, "prompt"),
        (TEXT, [], None),
        (CHAT, {"messages": [HELLO, {"role": "nobody"}]}, "messages"),
        ("/detokenize", {"tokens": [VOCAB_SIZE]}, "tokens"),
    ],
)
def test_http_gives_the_name_that_the_client_wrote(small_server, path, body, param):
    assert param_and_code(small_server, path, body) == (param, None)


def test_a_field_is_named_whatever_the_code(small_server):
    urgent = small_server.submit(api.pb.GenerateRequest(prompt="hi", priority=1))
    assert details_of(urgent) == ("FAILED_PRECONDITION", "priority", None)
    release = small_server.stub.ReleaseSession.future(api.pb.ReleaseSessionRequest(session_id="s"))
    assert details_of(release) == ("NOT_FOUND", "session_id", None)


def test_a_prompt_that_is_too_long_has_one_reason_on_both_protocols(small_server):
    prompt = [5] * CONTEXT
    call = small_server.submit(api.request(prompt))
    assert details_of(call) == ("INVALID_ARGUMENT", None, "CONTEXT_LENGTH_EXCEEDED")
    for given in (prompt, [[5], prompt]):
        refusal = param_and_code(small_server, TEXT, {"prompt": given})
        assert refusal == (None, "context_length_exceeded")
    small_server.wait_until_idle()


def test_an_overload_has_a_reason_and_an_oversized_message_has_none(small_server):
    request = api.greedy([5], 4)
    with open_channel(small_server.address) as channel:
        with small_server.paused():
            # Neither of two clients has more than a third would.
            clients = (small_server, small_server.over(channel))
            accepted = [client.enqueue(request) for client in clients]
            refusal = details_of(small_server.submit(request))
            assert refusal == ("RESOURCE_EXHAUSTED", None, "RATE_LIMIT_EXCEEDED")
            refusal = param_and_code(small_server, TEXT, {"prompt": "hi"}, 429)
            assert refusal == (None, "rate_limit_exceeded")
        assert all(call.result().choices for call in accepted)
    oversized = small_server.submit(api.request("x" * 2**24))
    assert details_of(oversized) == ("RESOURCE_EXHAUSTED", None, None)
    with http.Connection(small_server.http_address) as connection:
        response = connection.ask("POST", TEXT, content_length=2**24 + 1)
    assert response.error(413)["code"] is None
    assert "retry-after" not in response.headers


def test_a_missing_key_has_a_reason(programs, models):
    with programs.serve(models["llama"], "--api-key", "right") as server:
        call = server.submit(api.request("hi"))
        assert details_of(call) == ("UNAUTHENTICATED", None, "INVALID_API_KEY")


def test_an_expired_deadline_is_not_logged_or_counted_as_a_cancellation(programs, endless_model):
    endless = api.greedy([5], None)
    with programs.serve(endless_model, "--log-format", "json") as server:

        def endings():
            lines = server.process.stderr.split("\n")[:-1]
            records = [json.loads(line) for line in lines if "request ended" in line]
            return [(record["reason"], record["status"]) for record in records]

        def expire_a_call():
            server.submit(endless, timeout=1.001).code()
            return ("deadline_exceeded", "DEADLINE_EXCEEDED") in endings()

        stream = server.stream(endless, timeout=3600)
        next(stream)
        stream.cancel()
        assert wait_until(endings, "a line") == [("cancelled", "CANCELLED")]
        # A busy server may start its own timer too late to recognise the client's, so try again.
        wait_until(expire_a_call, "a deadline in the log")
        assert Scrape(server.http_address)("quire_requests_total", reason="deadline_exceeded")
