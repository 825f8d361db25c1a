"""What agents ask of chat and text completions, through OpenAI's SDK."""

import json
import re
from typing import Literal

import jsonschema
import openai
import pydantic
import pytest
from openai.lib.streaming.chat import ChatCompletionStreamState
from openai.types.chat import ChatCompletion

from tests.e2e.harness import http, reciter
from tests.e2e.harness.reciter import GRAMMAR, GRAMMAR_AS_REGEX, PROSE, SCHEMA, THOUGHT, TOOLS
from tests.support import tiny_tokenizer

TEXT, CHAT = "/v1/completions", "/v1/chat/completions"
HELLO = [{"role": "user", "content": "hi"}]
WEATHER, CLOCK = ("weather", {"city": "Oslo"}), ("clock", {"utc": True})
ONLY_CLOCK = {"type": "function", "function": {"name": "clock"}}


class Place(pydantic.BaseModel):
    city: Literal["Oslo", "Brno"]
    coastal: bool | None


class Trip(pydantic.BaseModel):
    stops: list[Place] = pydantic.Field(min_length=1, max_length=2)
    days: int = pydantic.Field(ge=1, le=30)


@pytest.fixture(scope="module")
def server(programs, tmp_path_factory):
    with reciter.serve(programs, tmp_path_factory.mktemp("reciter")) as server:
        yield server


@pytest.fixture(scope="module")
def client(server):
    with http.sdk(server.http_address) as client:
        yield client


@pytest.fixture
def cued(server):
    def request(script, **fields):
        content = reciter.cue(server, script, fields.get("tools", ()))
        messages = [{"role": "user", "content": content}]
        return {
            "model": "large",
            "messages": messages,
            "temperature": 0,
            "max_tokens": 1200,
        } | fields

    return request


@pytest.fixture
def ask(client, cued):
    """The completion, once the SDK has validated it and has joined a stream to the same."""

    def completion(script, tools=(), **extra):
        request = cued(script, **({"tools": tools} if tools else {}), extra_body=extra)
        raw = client.chat.completions.with_raw_response.create(**request)
        whole = ChatCompletion.model_validate_json(raw.text, strict=True)
        state = ChatCompletionStreamState()
        options = {"stream": True, "stream_options": {"include_usage": True}}
        for chunk in client.chat.completions.create(**options, **request):
            state.handle_chunk(chunk)
        assert summary(state.current_completion_snapshot) == summary(whole)
        return whole

    return completion


def calls_of(completion):
    calls = completion.choices[0].message.tool_calls or []
    return [(call.function.name, json.loads(call.function.arguments)) for call in calls]


def summary(completion):
    message = completion.choices[0].message
    return (
        [getattr(message, name, None) or None for name in ("reasoning", "content")],
        calls_of(completion),
        completion.choices[0].finish_reason,
        completion.usage.completion_tokens_details.reasoning_tokens,
    )


def post(server, path, **fields):
    body = {"prompt": "hi"} if path == TEXT else {"messages": HELLO}
    return http.ask(server.http_address, "POST", path, body | {"max_tokens": 1200} | fields)


def test_the_sdk_parses_a_pydantic_model(client, cued):
    request = cued("prose", response_format=Trip)
    parsed = client.chat.completions.parse(**request).choices[0].message.parsed
    assert isinstance(parsed, Trip)
    with client.chat.completions.stream(**request) as stream:
        assert [event.parsed for event in stream if event.type == "content.done"] == [parsed]


def test_the_sdk_parses_a_strict_tools_arguments(client, cued):
    request = cued("prose", tools=[openai.pydantic_function_tool(Place)], tool_choice="required")
    request["parallel_tool_calls"] = False
    (call,) = client.chat.completions.parse(**request).choices[0].message.tool_calls
    assert isinstance(call.function.parsed_arguments, Place)
    with client.chat.completions.stream(**request) as stream:
        (streamed,) = stream.get_final_completion().choices[0].message.tool_calls
    assert streamed.function.parsed_arguments == call.function.parsed_arguments


def fits_schema(text):
    return jsonschema.Draft202012Validator(SCHEMA).is_valid(json.loads(text))


def matches(pattern):
    return re.compile(pattern).fullmatch


SHAPES = [
    ({"response_format": {"type": "json_schema", "json_schema": {"schema": SCHEMA}}}, fits_schema),
    ({"response_format": {"type": "json_schema", "schema": SCHEMA}}, fits_schema),
    ({"response_format": {"type": "json_object", "schema": SCHEMA}}, fits_schema),
    ({"response_format": {"type": "json_object"}, "json_schema": SCHEMA}, fits_schema),
    ({"response_format": {"type": "text"}, "guided_json": SCHEMA}, fits_schema),
    ({"structured_outputs": {"json": SCHEMA, "disable_any_whitespace": False}}, fits_schema),
    ({"structured_outputs": {"json": json.dumps(SCHEMA)}, "guided_json": SCHEMA}, fits_schema),
    ({"structured_outputs": {"regex": r"\d{3}", "json": None}}, matches(r"\d{3}")),
    ({"guided_regex": r"\d{3}"}, matches(r"\d{3}")),
    ({"regex": r"\d{3}"}, matches(r"\d{3}")),
    ({"structured_outputs": {"choice": ["a.c", '"ž"']}}, matches(r'a\.c|"ž"')),
    ({"guided_choice": ["a.c"]}, matches(r"a\.c")),
    ({"structured_outputs": {"grammar": GRAMMAR}}, matches(GRAMMAR_AS_REGEX)),
    ({"guided_grammar": GRAMMAR}, matches(GRAMMAR_AS_REGEX)),
]


@pytest.mark.parametrize(("fields", "is_valid"), SHAPES)
def test_each_servers_way_to_constrain_an_answer(server, ask, fields, is_valid):
    assert is_valid(ask("prose", **fields).choices[0].message.content)
    response = post(server, TEXT, prompt=["a", "bc"], n=2, seed=1, **fields)
    assert "x-ignored-fields" not in response.headers
    choices = response.json["choices"]
    assert [choice["finish_reason"] for choice in choices] == ["stop"] * 4
    assert all(is_valid(choice["text"]) for choice in choices)


@pytest.mark.parametrize(
    "fields",
    [{"response_format": {"type": "json_object"}}, {"structured_outputs": {"json_object": True}}],
)
def test_any_json_object(ask, fields):
    assert json.loads(ask("json", **fields).choices[0].message.content) == {"a": [1, "b"]}


def test_allowed_token_ids(server):
    allowed = [tiny_tokenizer.id_of(piece) for piece in (b"x", b"yz")]
    fields = {"allowed_token_ids": allowed, "temperature": 100, "seed": 1, "max_tokens": 40}
    for path in (TEXT, CHAT):
        (choice,) = post(server, path, return_token_ids=True, **fields).json["choices"]
        assert set(choice["token_ids"]) == set(allowed)


@pytest.mark.parametrize(
    ("fields", "start"),
    [
        ({"guided_regex": "a", "regex": "b"}, "guided_regex differs from regex"),
        ({"json_schema": SCHEMA, "regex": "a"}, "regex differs from json_schema"),
        ({"json_schema": SCHEMA, "guided_json": {"type": "null"}}, "guided_json differs"),
        ({"structured_outputs": {"json": {}, "regex": "a"}}, "structured_outputs.regex differs"),
        ({"structured_outputs": {"regexp": "a"}}, "structured_outputs needs"),
        ({"structured_outputs": {"json": "{"}}, "structured_outputs.json"),
        ({"structured_outputs": {"regex": "("}}, "structured_outputs.regex"),
        ({"structured_outputs": {"choice": []}}, "structured_outputs.choice"),
        ({"structured_outputs": {"whitespace_pattern": " "}}, "structured_outputs.whitespace_"),
        ({"response_format": {"type": "regex"}}, "response_format.type"),
        ({"response_format": {"type": "json_schema"}}, "response_format.json_schema.schema is"),
        ({"guided_grammar": "start: missing"}, "guided_grammar"),
        ({"guided_choice": ["a", 1]}, "guided_choice[1]"),
        ({"json_schema": 7}, "json_schema must be"),
        ({"allowed_token_ids": []}, "allowed_token_ids"),
        ({"allowed_token_ids": [10**6]}, "allowed_token_ids"),
        ({"thinking_token_budget": -2}, "thinking_token_budget"),
        ({"reasoning_budget_message": "Go.", "reasoning_budget": 1}, "reasoning_budget_message"),
        ({"reasoning_effort": "vast"}, "reasoning_effort"),
        ({"tool_choice": "required"}, "tool_choice"),
        ({"tool_choice": "any", "tools": TOOLS}, "tool_choice must be"),
        ({"tool_choice": ONLY_CLOCK, "tools": TOOLS[:1]}, "tool_choice"),
        ({"tool_choice": {"type": "custom"}, "tools": TOOLS}, "tool_choice.type"),
        ({"tool_choice": {"type": "allowed_tools"}, "tools": TOOLS}, "tool_choice.tools"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_the_field_as_the_client_wrote_it(server, fields, start):
    error = post(server, CHAT, stream=True, **fields).error(400)
    assert error["message"].startswith(start)
    assert error["param"] == re.match(r"\w+", start)[0]


def allowing(mode, *tools):
    return {"type": "allowed_tools", "allowed_tools": {"mode": mode, "tools": list(tools)}}


def test_tool_choice_and_parallel_calls(ask):
    assert calls_of(ask("two calls", TOOLS)) == [WEATHER, CLOCK]
    assert calls_of(ask("two calls", TOOLS, tool_choice="required")) == [WEATHER, CLOCK]
    assert calls_of(ask("two calls", TOOLS, parallel_tool_calls=False)) == [WEATHER]
    assert [name for name, _ in calls_of(ask("two calls", TOOLS, tool_choice=ONLY_CLOCK))] == [
        "clock"
    ]
    free = ask("prose", TOOLS, tool_choice=allowing("auto", ONLY_CLOCK))
    assert (free.choices[0].message.content, calls_of(free)) == (PROSE, [])
    choice = allowing("required", ONLY_CLOCK)
    forced = ask("prose", TOOLS, tool_choice=choice, parallel_tool_calls=False)
    assert [name for name, _ in calls_of(forced)] == ["clock"]
    assert forced.choices[0].finish_reason == "tool_calls"


def test_reasoning_has_both_names_and_is_counted(ask):
    completion = ask("thought")
    message = completion.choices[0].message
    assert (message.reasoning, message.reasoning_content) == (THOUGHT, THOUGHT)
    counted = completion.usage.completion_tokens_details.reasoning_tokens
    assert len(THOUGHT) <= counted <= len(f"<think>{THOUGHT}</think>")
    assert ask("json").usage.completion_tokens_details.reasoning_tokens == 0

    hidden = ask("thought", include_reasoning=False)
    assert summary(hidden) == ([None, "Yes."], [], "stop", counted)
    assert "reasoning_content" not in hidden.choices[0].message.to_dict()


def test_a_constraint_starts_when_the_thinking_ends(ask):
    message = ask("thought", guided_choice=["No!"]).choices[0].message
    assert (message.reasoning, message.content) == (THOUGHT, "No!")


@pytest.mark.parametrize(
    "name",
    [
        "thinking_budget",
        "thinking_token_budget",
        "thinking_budget_tokens",
        "reasoning_budget_tokens",
    ],
)
def test_a_thinking_budget(ask, name):
    assert ask("thought", **{name: 6}).choices[0].message.reasoning == THOUGHT[:6]
    assert ask("thought", **{name: -1}).choices[0].message.reasoning == THOUGHT


@pytest.mark.parametrize(
    ("fields", "end"),
    [
        ({"reasoning_effort": "high"}, "[effort]high[user]hi[assistant]"),
        ({"reasoning_effort": "none"}, "[assistant]<think></think>"),
        ({"tools": TOOLS, "tool_choice": ONLY_CLOCK, "parallel_tool_calls": False}, "[assistant]"),
        ({"tools": TOOLS, "tool_choice": "none", "parse_tool_calls": False}, "[assistant]"),
    ],
)
def test_tokenize_gives_the_prompt_of_a_chat(server, fields, end):
    prompt = post(server, CHAT, max_tokens=1, return_token_ids=True, **fields).json
    assert tiny_tokenizer.decode(prompt["prompt_token_ids"]).endswith(end)
    tokenized = http.ask(server.http_address, "POST", "/tokenize", {"messages": HELLO} | fields)
    assert tokenized.json["tokens"] == prompt["prompt_token_ids"]
    assert "x-ignored-fields" not in tokenized.headers


def test_stop_reason(client, cued):
    comma = tiny_tokenizer.id_of(b",")
    cases = [({}, None), ({"stop": ["?", "it"]}, "it"), ({"stop_token_ids": [comma]}, comma)]
    for fields, expected in cases:
        request = cued("prose", extra_body=fields)
        *_, last = client.chat.completions.create(stream=True, **request)
        for reply in (client.chat.completions.create(**request), last):
            assert reply.choices[0].stop_reason == expected
    assert (
        client.completions.create(model="large", prompt="a", stop=".").choices[0].stop_reason == "."
    )


def test_a_reply_carries_the_name_that_was_asked_for(server, client):
    assert [model.id for model in client.models.list()] == reciter.NAMES
    for name in reciter.NAMES:
        assert client.models.retrieve(name).id == name
        assert post(server, CHAT, model=name, max_tokens=1).json["model"] == name
        assert post(server, TEXT, model=name, max_tokens=1, stream=True).events[0]["model"] == name
    assert post(server, TEXT, max_tokens=1).json["model"] == "large"
    assert "'large', 'small'" in post(server, TEXT, model="other").error(404)["message"]
    assert 'model_name="large"' in http.ask(server.http_address, "GET", "/metrics").body.decode()
