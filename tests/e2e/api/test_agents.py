"""Structured output, tool choice, reasoning and the model's names, over gRPC."""

import json
import re

import grpc
import jsonschema
import pytest

from tests.e2e.harness import api, reciter
from tests.e2e.harness.reciter import GRAMMAR, GRAMMAR_AS_REGEX, SCHEMA, SCRIPTS, THOUGHT, TOOLS
from tests.support import tiny_tokenizer


@pytest.fixture(scope="module")
def server(programs, tmp_path_factory):
    with reciter.serve(programs, tmp_path_factory.mktemp("reciter")) as server:
        yield server


@pytest.fixture
def ask(server):
    """The reply, once a stream has added up to the same."""

    def reply(script, tools=(), chat=None, structured_output=None, **sampling):
        messages = [{"role": "user", "content": reciter.cue(server, script, tools)}]
        request = api.pb.GenerateRequest(
            chat={"messages": messages, "tools": map(json.dumps, tools)} | (chat or {}),
            sampling={"temperature": 0, "max_tokens": 1200} | sampling,
            structured_output=structured_output,
        )
        whole, joined = server.generate(request), api.join(server.stream(request))
        for call in (*whole.choices[0].tool_calls, *joined.choices[0].tool_calls):
            assert call.id
            call.ClearField("id")
        assert joined == whole
        return whole

    return reply


def test_each_kind_of_structured_output(ask):
    def text(**rule):
        (choice,) = ask("prose", structured_output=rule).choices
        assert choice.finish_reason == api.pb.FINISH_REASON_STOP
        return choice.text

    jsonschema.validate(json.loads(text(json_schema=json.dumps(SCHEMA))), SCHEMA)
    assert re.fullmatch(r"\d{3}", text(regex=r"\d{3}"))
    assert text(choice={"texts": ["No.", "Well?"]}) == "Well?"
    assert re.fullmatch(GRAMMAR_AS_REGEX, text(grammar=GRAMMAR))


def test_allowed_token_ids(ask):
    allowed = [tiny_tokenizer.id_of(piece) for piece in (b"x", b"yz")]
    reply = ask("prose", allowed_token_ids=allowed, temperature=100, seed=1, max_tokens=40)
    assert set(reply.choices[0].token_ids) == set(allowed)


def test_tool_choice_and_parallel_calls(ask):
    def called(script, **chat):
        return [call.name for call in ask(script, TOOLS, chat).choices[0].tool_calls]

    assert called("two calls") == ["weather", "clock"]
    assert called("two calls", parallel_tool_calls=False) == ["weather"]
    assert called("prose", tool_choice={"names": ["clock"]}) == []
    choice = {"mode": "MODE_REQUIRED", "names": ["clock"]}
    assert called("prose", tool_choice=choice, parallel_tool_calls=False) == ["clock"]
    hidden = {"tools": map(json.dumps, TOOLS), "tool_choice": {"mode": "MODE_NONE"}}
    assert ask("two calls", chat=hidden).choices[0].text == SCRIPTS["two calls"]


def test_reasoning_is_counted_and_can_be_cut_short(ask):
    reply = ask("thought")
    assert (reply.choices[0].reasoning_content, reply.choices[0].text) == (THOUGHT, "Yes.")
    assert len(THOUGHT) <= reply.usage.reasoning_tokens <= len(f"<think>{THOUGHT}</think>")
    for budget in (0, 6):
        assert (
            ask("thought", thinking_budget=budget).choices[0].reasoning_content == THOUGHT[:budget]
        )


def test_reasoning_effort_reaches_the_template(server):
    chat = {"messages": [{"role": "user", "content": "hi"}], "reasoning_effort": "low"}
    tokens = server.stub.Tokenize(api.pb.TokenizeRequest(chat=chat)).token_ids
    assert tiny_tokenizer.decode(tokens) == "[effort]low[user]hi[assistant]"


def test_stop_reason(ask):
    comma = tiny_tokenizer.id_of(b",")
    assert ask("prose").choices[0].WhichOneof("stop_reason") is None
    assert ask("prose", stop=["?", "it"]).choices[0].stop_string == "it"
    assert ask("prose", stop_token_ids=[comma]).choices[0].stop_token_id == comma


def test_a_request_may_name_its_model(server):
    status = server.status()
    assert (status.model, status.model_names) == ("large", reciter.NAMES)
    calls = [
        (server.stub.Generate, api.request("hi", max_tokens=1)),
        (server.stub.Tokenize, api.pb.TokenizeRequest(prompt="hi")),
        (server.stub.Detokenize, api.pb.DetokenizeRequest(token_ids=[9])),
    ]
    for method, request in calls:
        for name, code in (("small", grpc.StatusCode.OK), ("other", grpc.StatusCode.NOT_FOUND)):
            request.model = name
            assert method.future(request).code() == code
