"""/v1/responses through OpenAI's SDK, on a model that recites scripts."""

import json
import re
import uuid
from dataclasses import dataclass
from typing import Literal

import openai
import pydantic
import pytest
from openai.types.responses import Response, ResponseStreamEvent

from tests.e2e.harness import api, http
from tests.e2e.harness.server import Server
from tests.support import scripted_model
from tests.support.scripted_model import END, FAULT, spell

MODEL = "some/name"
BLOCK = 4
TEMPLATE = """\
{% for tool in tools or [] %}Call in <tool_call></tool_call>: {{ tool | tojson }}
{% endfor %}{% for message in messages %}[{{ message.role }}{{ message.tool_call_id }}]
{%- if message.reasoning_content %}<think>{{ message.reasoning_content }}</think>{% endif %}
{{- message.content or "" }}
{%- for call in message.tool_calls or [] %}<tool_call>{{ call.function | tojson }}</tool_call>
{%- endfor %}{% endfor %}{{ reasoning_effort }}{{ aside }}
{%- if add_generation_prompt %}[assistant]{% endif %}"""

CITY = {"type": "object", "properties": {"city": {"type": "string"}}}
WEATHER = {"type": "function", "name": "weather", "parameters": CITY}
ZONE = {
    "type": "object",
    "properties": {"zone": {"enum": ["UTC"]}},
    "required": ["zone"],
    "additionalProperties": False,
}
CLOCK = {"type": "function", "name": "clock", "parameters": ZONE, "strict": True}
PATCH = {"type": "custom", "name": "patch"}
MAPS = {"type": "namespace", "name": "maps", "description": "Places.", "tools": [WEATHER]}
OSLO, BRNO = {"city": "Oslo"}, {"city": 'Brno "ž"'}
DIFF = '- "a"\n+ ž'


def hermes(arguments, name="weather"):
    call = json.dumps({"name": name, "arguments": arguments}, ensure_ascii=False)
    return f"<tool_call>\n{call}\n</tool_call>"


SCRIPTS = {
    "plain": [*spell("Hi ž🙂\u2028!"), END],
    "thought": [*spell("<think>\nHm, ž.\n</think>\n\nYes."), END],
    "typed": [*spell('<think>So.</think>{"zone": "UTC"}'), END],
    "all": [*spell(f"<think>So.</think>Wait.\n{hermes(OSLO)}\n{hermes(BRNO)}"), END],
    "late text": [*spell(f"One.\n{hermes(OSLO)}\nTwo."), END],
    "clock": [*spell(hermes({"zone": "UTC"}, "clock")), END],
    "custom": [*spell(hermes({"input": DIFF}, "patch")), END],
    "namespace": [*spell(hermes(OSLO, "maps__weather")), END],
    "later": [*spell("Sunny."), END],
    # This comes last, since no longer prompt gets an answer.
    "fault": [*spell("Well, as I was saying"), FAULT],
}
STARTS = {name: 600 + 250 * index for index, name in enumerate(SCRIPTS)}

# Where a grammar forbids its script, the model might open a thought and never close it.
OFF_SCRIPT = {"temperature": 0, "extra_body": {"thinking_budget": 3}}
# The fields of a request that responses.input_tokens.count takes.
COUNTED = {"model", "input", "instructions", "reasoning", "text", "tool_choice", "tools"}

EVENT = pydantic.TypeAdapter(ResponseStreamEvent)
EVENT_ORDER = re.compile(
    r"created in_progress( output_item.added("
    r" (\w+_part).added( (\w+).delta)+ \5.done \3.done|( (\w+).delta)+ \7.done"
    r") output_item.done)* (completed|incomplete)"
)
# OpenAI sends these too, though the SDK's types leave them out.
UNLISTED = {"store", "status", "name", "bytes", "error"}


def assert_known_fields(value):
    """The SDK keeps a misspelt field, and takes the optional one for absent."""
    if isinstance(value, pydantic.BaseModel):
        assert set(value.model_extra) <= UNLISTED
        value = [field for _, field in value]
    for part in value if isinstance(value, list) else ():
        assert_known_fields(part)


def text_of(item):
    if item.type == "function_call":
        return item.arguments
    if item.type == "custom_tool_call":
        return item.input
    return "".join(part.text for part in item.content or item.summary)


def summary(response):
    def gist(item):
        if item.type == "function_call" and item.status == "completed":
            return item.name, json.loads(item.arguments)
        return item.type, text_of(item)

    return [gist(item) for item in response.output]


def without_ids(response):
    return [item.model_dump(exclude={"id", "call_id"}) for item in response.output]


@dataclass(frozen=True)
class Reciter:
    server: Server
    client: openai.OpenAI

    def post(self, body, path="/v1/responses"):
        return http.ask(self.server.http_address, "POST", path, body)

    def cue(self, script, history=(), **fields):
        """A request whose prompt is just as long as the script needs."""

        def request(dots):
            items = [{"role": "user", "content": "?" + "." * dots}, *history]
            return {"model": MODEL, "input": items, "max_output_tokens": 240, **fields}

        counted = {key: value for key, value in request(0).items() if key in COUNTED}
        shortest = self.client.responses.input_tokens.count(**counted).input_tokens
        assert shortest <= STARTS[script]
        return request(STARTS[script] - shortest)

    def events(self, request):
        with self.client.responses.with_streaming_response.create(stream=True, **request) as raw:
            *texts, nothing = raw.read().decode().split("\n\n")
        assert nothing == ""
        events = []
        for text in texts:
            if text.startswith(":"):
                continue
            name, data = text.splitlines()
            events.append(EVENT.validate_json(data.removeprefix("data: "), strict=True))
            assert name == f"event: {events[-1].type}"
        assert [event.sequence_number for event in events] == list(range(len(events)))
        assert_known_fields(events)
        return events

    def ask(self, script, **fields):
        """The response, once the SDK has validated it and a stream has built the same."""
        request = self.cue(script, **fields)
        raw = self.client.responses.with_raw_response.create(**request)
        whole = Response.model_validate_json(raw.text, strict=True)
        assert_known_fields(whole)

        events = self.events(request)
        assert EVENT_ORDER.fullmatch(" ".join(e.type.removeprefix("response.") for e in events))
        last = events[-1].response
        assert (last.status, without_ids(last)) == (whole.status, without_ids(whole))
        assert last.usage.output_tokens == whole.usage.output_tokens
        assert len({item.id for item in last.output + whole.output}) == 2 * len(whole.output)
        for index, item in enumerate(last.output):
            added, *inner, done = [e for e in events if getattr(e, "output_index", -1) == index]
            assert (added.item.status, done.item) == ("in_progress", item)
            assert {added.item.id} == {event.item_id for event in inner} == {item.id}
            assert "".join(getattr(event, "delta", "") for event in inner) == text_of(item)
        return whole

    def assert_same_prompt(self, request, **chat):
        """Only the very same tokens find the chat's blocks in the prefix cache."""
        common = {"model": MODEL, "max_tokens": 1, "cache_salt": str(uuid.uuid4())}
        size = self.post(common | chat, "/v1/chat/completions").json["usage"]["prompt_tokens"]
        reply = self.post(common | request)
        assert reply.status == 200, reply.body
        usage = reply.json["usage"]
        assert usage["input_tokens"] == size
        assert usage["input_tokens_details"]["cached_tokens"] == (size - 1) // BLOCK * BLOCK


@pytest.fixture(scope="module")
def reciter(programs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("responses")
    scripted_model.write_checkpoint(folder, {STARTS[name]: SCRIPTS[name] for name in SCRIPTS})
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    with (
        programs.serve(folder, "--served-model-name", MODEL, "--block-size", BLOCK) as server,
        http.sdk(server.http_address) as client,
    ):
        yield Reciter(server, client)


def test_a_plain_answer(reciter):
    settings = {"instructions": "Be\u2028brief.", "metadata": {"a": "b"}, "top_p": 0.5}
    response = reciter.ask("plain", **settings)
    assert (response.status, response.output_text) == ("completed", "Hi ž🙂\u2028!")
    assert (response.model, response.max_output_tokens) == (MODEL, 240)
    assert response.model_dump(include=set(settings)) == settings
    usage = response.usage
    assert (usage.input_tokens, usage.output_tokens) == (STARTS["plain"], len(SCRIPTS["plain"]))
    assert usage.total_tokens == usage.input_tokens + usage.output_tokens


def test_sampling_takes_a_chats_extensions(reciter):
    assert reciter.ask("plain", extra_body={"stop": "🙂"}).output_text == "Hi ž"
    # So hot that the script is lost.
    sampling = {"model": MODEL, "temperature": 100, "seed": 3, "top_k": 50, "max_tokens": 12}
    chat = reciter.post(sampling | {"messages": [user("a")]}, "/v1/chat/completions").json
    (message,) = reciter.post(sampling | {"input": "a"}).json["output"]
    assert message["content"][0]["text"] == chat["choices"][0]["message"]["content"]


@pytest.mark.parametrize(
    ("script", "limit", "output"),
    [
        ("plain", 2, [("message", "Hi")]),
        ("thought", 10, [("reasoning", "Hm")]),
        ("all", 77, [("reasoning", "So."), ("message", "Wait."), ("function_call", '{"city":')]),
        ("custom", 60, [("custom_tool_call", '- "a')]),
    ],
)
def test_the_limit_on_tokens_leaves_a_response_incomplete(reciter, script, limit, output):
    response = reciter.ask(script, max_output_tokens=limit, tools=[WEATHER, PATCH])
    assert summary(response) == output
    assert (response.status, response.output[-1].status) == ("incomplete", "incomplete")
    assert all(item.status == "completed" for item in response.output[:-1])
    assert response.incomplete_details.reason == "max_output_tokens"


def test_reasoning_is_content_unless_a_summary_is_asked_for(reciter):
    plain, summarised = (reciter.ask("thought", reasoning=r) for r in ({}, {"summary": "auto"}))
    assert summary(plain) == summary(summarised) == [("reasoning", "Hm, ž."), ("message", "Yes.")]
    assert not plain.output[0].summary
    assert not summarised.output[0].content
    assert len(spell("Hm, ž.")) <= plain.usage.output_tokens_details.reasoning_tokens
    assert plain.usage.output_tokens_details.reasoning_tokens <= plain.usage.output_tokens - 4


@pytest.mark.parametrize("field", ["content", "summary", "encrypted_content"])
def test_reasoning_comes_back_in_any_of_its_fields(reciter, field):
    reasoning = {"summary": "auto" if field == "summary" else None}
    response = reciter.ask("thought", reasoning=reasoning, include=["reasoning.encrypted_content"])
    thought, answer = (item.to_dict() for item in response.output)
    reciter.assert_same_prompt(
        {"input": [user("a"), {"type": "reasoning", field: thought[field]}, answer, user("b")]},
        messages=[
            user("a"),
            {"role": "assistant", "reasoning_content": "Hm, ž.", "content": "Yes."},
            user("b"),
        ],
    )


def test_a_tool_loop(reciter):
    first = reciter.ask("all", tools=[WEATHER])
    calls = [("weather", OSLO), ("weather", BRNO)]
    assert summary(first) == [("reasoning", "So."), ("message", "Wait."), *calls]
    results = [
        {"type": "function_call_output", "call_id": call.call_id, "output": "Dry."}
        for call in first.output[2:]
    ]
    assert results[0] != results[1]
    second = reciter.ask("later", tools=[WEATHER], history=[*first.output, *results])
    assert second.output_text == "Sunny."


def test_items_keep_the_order_in_which_the_model_wrote_them(reciter):
    assert summary(reciter.ask("late text", tools=[WEATHER])) == [
        ("message", "One."),
        ("weather", OSLO),
        ("message", "\nTwo."),
    ]


def test_a_custom_tool_gets_free_text(reciter):
    assert summary(reciter.ask("custom", tools=[PATCH])) == [("custom_tool_call", DIFF)]


def test_a_custom_tools_regex_is_enforced(reciter):
    tool = PATCH | {"format": {"type": "grammar", "syntax": "regex", "definition": "[0-9]{3}|x"}}
    (call,) = reciter.ask("custom", tools=[tool], temperature=0).output
    assert re.fullmatch("[0-9]{3}|x", call.input)


def test_a_call_names_its_namespace(reciter):
    (call,) = reciter.ask("namespace", tools=[WEATHER, MAPS]).output
    assert (call.namespace, call.name, json.loads(call.arguments)) == ("maps", "weather", OSLO)


@pytest.mark.parametrize(
    "choice",
    [
        {"type": "function", "name": "clock"},
        {"type": "allowed_tools", "mode": "required", "tools": [{"type": "function", **CLOCK}]},
    ],
)
def test_a_chosen_tool_is_called_whatever_the_model_would_say(reciter, choice):
    fields = {"tool_choice": choice, "parallel_tool_calls": False, "temperature": 0}
    response = reciter.ask("all", tools=[WEATHER, CLOCK], **fields)
    assert summary(response)[-1] == ("clock", {"zone": "UTC"})


def test_calls_can_be_limited_to_one_or_none(reciter):
    def calls(**fields):
        output = reciter.ask("all", tools=[WEATHER], temperature=0, **fields).output
        return [json.loads(item.arguments) for item in output if item.type == "function_call"]

    assert calls(parallel_tool_calls=False) == [OSLO]
    assert calls(tool_choice="none") == []


class Zone(pydantic.BaseModel):
    zone: Literal["UTC"]


@pytest.mark.parametrize("script", ["typed", "plain"])
def test_the_sdk_parses_a_typed_answer(reciter, script):
    request = reciter.cue(script, **OFF_SCRIPT)
    responses = reciter.client.responses
    assert responses.parse(text_format=Zone, **request).output_parsed == Zone(zone="UTC")
    with responses.stream(text_format=Zone, **request) as stream:
        assert stream.get_final_response().output_parsed == Zone(zone="UTC")


def test_a_json_object_starts_with_a_brace(reciter):
    text = {"format": {"type": "json_object"}}
    response = reciter.ask("plain", text=text, max_output_tokens=24, **OFF_SCRIPT)
    assert response.output_text.lstrip().startswith("{")


def test_the_sdk_parses_a_strict_call(reciter):
    request = reciter.cue("clock", tools=[CLOCK], tool_choice="required")
    with reciter.client.responses.stream(**request) as stream:
        (call,) = stream.get_final_response().output
    assert call.parsed_arguments == {"zone": "UTC"}


def test_logprobs_are_a_chats(reciter):
    (message,) = reciter.ask("plain", top_logprobs=2).output
    chat = reciter.client.chat.completions.create(
        model=MODEL, messages=reciter.cue("plain")["input"], logprobs=True, top_logprobs=2
    )
    expected = [entry.to_dict() for entry in chat.choices[0].logprobs.content]
    assert [entry.to_dict() for entry in message.content[0].logprobs] == expected


def user(content):
    return {"role": "user", "content": content}


def function(name, **fields):
    return {"type": "function", "function": {"name": name, **fields}}


def test_input_is_the_prompt_that_a_chat_would_give(reciter):
    reciter.assert_same_prompt(
        {"input": "a", "reasoning": {"effort": "low"}, "chat_template_kwargs": {"aside": "x"}},
        messages=[user("a")],
        reasoning_effort="low",
        chat_template_kwargs={"aside": "x"},
    )
    parts = [{"type": "input_text", "text": text} for text in "de"]
    call = {"type": "function_call", "name": "weather", "arguments": json.dumps(OSLO)}
    items = [
        {"role": "developer", "content": "b"},
        {"type": "additional_tools", "role": "developer", "tools": [MAPS]},
        {"type": "message", "role": "user", "content": parts},
        {"type": "reasoning", "summary": [], "content": None, "encrypted_content": "foreign"},
        call | {"call_id": "1", "namespace": "maps"},
        {"role": "assistant", "content": [{"type": "refusal", "refusal": "No."}]},
        {"type": "custom_tool_call", "call_id": "2", "name": "patch", "input": DIFF},
        {"type": "function_call_output", "call_id": "1", "output": parts},
        {"type": "custom_tool_call_output", "call_id": "2", "output": ""},
        {"role": "system", "content": "c"},
    ]
    calls = [
        {"id": "1", **function("maps__weather", arguments=json.dumps(OSLO))},
        {"id": "2", **function("patch", arguments=json.dumps({"input": DIFF}))},
    ]
    reciter.assert_same_prompt(
        {"instructions": "a", "input": items, "tools": [CLOCK]},
        messages=[
            {"role": "system", "content": "a\n\nb"},
            user("d\ne"),
            {"role": "assistant", "content": "No.", "tool_calls": calls},
            {"role": "tool", "tool_call_id": "1", "content": "d\ne"},
            {"role": "tool", "tool_call_id": "2", "content": ""},
            {"role": "system", "content": "c"},
        ],
        tools=[
            function("clock", parameters=ZONE, strict=True),
            function("maps__weather", description="Places.", parameters=CITY),
        ],
    )


def test_what_a_coding_agent_sends_is_taken_and_hints_are_reported(reciter):
    grammar = {"type": "grammar", "syntax": "lark", "definition": 'start: "a"'}
    reply = reciter.post(
        {
            "input": [{"type": "message", "id": "msg_1", "phase": "commentary", **user("a")}],
            "tools": [WEATHER | {"defer_loading": True}, PATCH | {"format": grammar}, MAPS],
            "tool_choice": "auto",
            "reasoning": {"effort": "xhigh", "summary": "auto", "context": "all_turns"},
            "store": False,
            "stream_options": {"reasoning_summary_delivery": "sequential_cutoff"},
            "include": ["reasoning.encrypted_content"],
            "prompt_cache_key": "a",
            "prompt_cache_options": {"mode": "explicit"},
            "text": {"verbosity": "low"},
            "client_metadata": {"turn": "1"},
            "previous_response_id": None,
            "max_output_tokens": 1,
        }
    )
    assert reply.status == 200, reply.body
    assert set(re.findall(r"[^, ]+", reply.headers["x-ignored-fields"])) == {
        "prompt_cache_options",
        "reasoning.context",
        "stream_options",
        "text.verbosity",
        "tools[0].defer_loading",
        "tools[1].format",
    }


ODD = {"type": "array", "uniqueItems": True}
ODD_TOOL = CLOCK | {"parameters": {"type": "object", "properties": {"a": ODD}}}
BAD_REGEX = {"type": "grammar", "syntax": "regex", "definition": "("}


@pytest.mark.parametrize(
    ("field", "value", "start", "words"),
    [
        ("previous_response_id", "resp_1", "", "nothing is stored"),
        ("conversation", "conv_1", "", "nothing is stored"),
        ("background", True, "", "except as false"),
        ("store", True, "", "except as false"),
        ("prompt", {"id": "pmpt_1"}, "", "use instructions"),
        ("messages", [user("a")], "", "use input"),
        ("n", 2, "", "except as 1"),
        ("input", None, "", "missing"),
        ("input", [], "", "empty"),
        ("input", [7], "[0]", "an object"),
        ("input", [user("a"), {"id": "msg_1"}], "[1]", "item_reference"),
        ("input", [{"type": "web_search_call"}], "[0].type", "web_search_call"),
        ("input", [{"role": "tool", "content": ""}], "[0].role", "assistant"),
        ("input", [user([{"type": "input_image"}])], "[0].content[0].type", "input_image"),
        ("input", [{"type": "function_call", "name": "f"}], "[0].arguments", "missing"),
        ("input", [{"type": "function_call_output", "output": 1}], "[0].output", "a string"),
        ("tools", [WEATHER, {"type": "web_search"}], "[1].type", 'web_search = "disabled"'),
        ("tools", [function("f")], "[0].name", "missing"),
        ("tools", [MAPS, WEATHER | {"name": "maps__weather"}], "[1].name", "earlier"),
        ("tools", [MAPS | {"tools": [MAPS]}], "[0].tools[0].type", "namespace"),
        ("tools", [MAPS | {"tools": [WEATHER, ODD_TOOL]}], "[0].tools[1].parameters", "unique"),
        ("tools", [MAPS, PATCH | {"format": BAD_REGEX}], "[1].format", ""),
        ("tool_choice", {"type": "file_search"}, ".type", "file_search"),
        ("tool_choice", {"type": "function", "name": "absent"}, "", ""),
        ("text", {"format": {"type": "json_schema"}}, ".format.schema", "missing"),
        ("text", {"format": {"type": "json_schema", "schema": ODD}}, ".format.schema", "unique"),
        ("reasoning", {"effort": "frantic"}, ".effort", ""),
        ("max_output_tokens", -2, "", "-2"),
        ("max_output_tokens", "1", "", "integer"),
        ("top_logprobs", 1000, "", "1000"),
    ],
)
def test_a_refusal_cites_the_clients_own_field(reciter, field, value, start, words):
    error = reciter.post({"input": "a", "stream": True, field: value}).error(400)
    assert error["param"] == field
    assert error["message"].startswith(field + start)
    assert words in error["message"]


def test_other_refusals(reciter):
    assert reciter.post({"input": "." * 5000}).error(400)["code"] == "context_length_exceeded"
    assert reciter.post({"input": "a", "model": "b"}).error(404)["code"] == "model_not_found"
    scored = {"input": "a", "tools": [WEATHER], "top_logprobs": 1}
    assert reciter.post(scored).error(400)["param"] == "top_logprobs"
    with pytest.raises(openai.NotFoundError, match="no response is stored"):
        reciter.client.responses.retrieve("resp_1")
    with pytest.raises(openai.BadRequestError, match="compaction"):
        reciter.client.responses.compact(model=MODEL, input="a")


def test_a_failure_in_mid_stream_fails_the_response(reciter):
    request = reciter.cue("fault")
    with pytest.raises(openai.InternalServerError, match="finite"):
        reciter.client.responses.create(**request)
    with pytest.raises(openai.APIError, match="finite"):
        list(reciter.client.responses.create(stream=True, **request))
    *_, error, failed = reciter.events(request)
    assert (error.type, failed.type) == ("error", "response.failed")
    assert (failed.response.status, failed.response.error.code) == ("failed", "server_error")
    (message,) = failed.response.output
    assert (message.status, text_of(message)[0]) == ("incomplete", "W")


def test_call_route_gives_a_whole_response_with_the_defaults(reciter):
    body = reciter.cue("plain", stream=True, max_output_tokens=None)
    reply = reciter.server.stub.CallRoute(
        api.pb.CallRouteRequest(
            route="/v1/responses", body=json.dumps(body), defaults='{"max_tokens": 2}'
        )
    )
    assert Response.model_validate_json(reply.body, strict=True).output_text == "Hi"
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (STARTS["plain"], 2)


def test_the_count_of_tokens_includes_a_built_in_tool_section(programs, tmp_path):
    scripted_model.write_checkpoint(tmp_path, {})
    (tmp_path / "chat_template.jinja").write_text(
        "{% for m in messages %}{{m.content}}{% endfor %}"
    )
    text = {"format": {"type": "json_schema", "name": "zone", "schema": ZONE}}
    request = {"input": "a", "tools": [WEATHER], "text": text}
    with programs.serve(tmp_path) as server, http.sdk(server.http_address) as client:
        usage = client.responses.create(max_output_tokens=1, **request).usage
        assert client.responses.input_tokens.count(**request).input_tokens == usage.input_tokens


def test_a_batch_may_have_lines_for_responses(reciter, programs, tmp_path):
    line = {
        "custom_id": "a",
        "method": "POST",
        "url": "/v1/responses",
        "body": reciter.cue("later"),
    }
    (tmp_path / "in.jsonl").write_text(json.dumps(line))
    files = (tmp_path / "in.jsonl", tmp_path / "out.jsonl")
    programs.quire("batch", *files, "--server", reciter.server.address)
    row = json.loads((tmp_path / "out.jsonl").read_text())
    assert Response.model_validate(row["response"]["body"]).output_text == "Sunny."
