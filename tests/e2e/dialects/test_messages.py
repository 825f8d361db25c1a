"""The replies of /v1/messages, through Anthropic's SDK, on a model that recites scripts."""

import contextlib
import json
import re
from dataclasses import dataclass
from typing import Literal

import anthropic
import pydantic
import pytest
from anthropic.types import Message, ModelInfo, RawMessageStreamEvent
from anthropic.types.beta import BetaMessage

from tests.e2e.harness import api, http
from tests.e2e.harness.server import Server
from tests.support import scripted_model
from tests.support.scripted_model import END, FAULT, spell

MODEL = "some/name"
TEMPLATE = """\
{% for tool in tools or [] %}Call in <tool_call></tool_call>: {{ tool | tojson }}
{% endfor %}{% for message in messages %}[{{ message.role }}]
{%- if message.reasoning_content %}<think>{{ message.reasoning_content }}</think>{% endif %}
{{- message.content or "" }}
{%- for call in message.tool_calls or [] %}<tool_call>{{ call.function | tojson }}</tool_call>
{%- endfor %}{% endfor %}{% if add_generation_prompt %}[assistant]{% endif %}"""

WEATHER = {
    "name": "weather",
    "input_schema": {"type": "object", "properties": {"city": {"type": "string"}}},
}
CLOCK = {
    "name": "clock",
    "strict": True,
    "input_schema": {
        "type": "object",
        "properties": {"zone": {"enum": ["UTC"]}},
        "required": ["zone"],
        "additionalProperties": False,
    },
}
OSLO, BRNO = {"city": "Oslo"}, {"city": 'Brno "ž"'}


def hermes(arguments):
    call = json.dumps({"name": "weather", "arguments": arguments}, ensure_ascii=False)
    return f"<tool_call>\n{call}\n</tool_call>"


SCRIPTS = {
    "plain": [*spell("Hi ž🙂\u2028!"), END],
    "silent": [END],
    "thought": [*spell("<think>\nHm, ž.\n</think>\n\nYes."), END],
    "long thought": spell("<think>"),
    "one call": [*spell(hermes(OSLO)), END],
    "all": [*spell(f"<think>So.</think>Wait.\n{hermes(OSLO)}\n{hermes(BRNO)}"), END],
    # A constraint must put "<" for the "?", and another zone.
    "wrong call": [
        *spell('?tool_call>\n{"name": "clock", "arguments": {"zone": "CET"}}\n</tool_call>'),
        END,
    ],
    "wrong zone": [*spell('{"zone": "CET"}'), END],
    "dots": [],
}
STARTS = {name: 500 + 250 * index for index, name in enumerate(SCRIPTS)}
CONTEXT = STARTS["dots"] + 200
EVENT = pydantic.TypeAdapter(RawMessageStreamEvent)
EVENT_ORDER = re.compile(r"start( block_start( block_delta)* block_stop)* delta stop")


def summary(message):
    def gist(block):
        if block.type == "tool_use":
            return block.name, block.input
        return block.type, getattr(block, block.type)

    return [gist(block) for block in message.content], message.stop_reason


def input_tokens(usage):
    return usage.input_tokens + usage.cache_read_input_tokens + usage.cache_creation_input_tokens


def assert_known_fields(value):
    """The SDK keeps a misspelt field, and takes the optional one for absent."""
    if isinstance(value, pydantic.BaseModel):
        assert not value.model_extra
        value = [field for _, field in value]
    for part in value if isinstance(value, list) else ():
        assert_known_fields(part)


@dataclass(frozen=True)
class Reciter:
    server: Server
    client: anthropic.Anthropic

    def cue(self, script, max_tokens=240, history=(), extra_body=None, **fields):
        """A request whose prompt is just as long as the script needs."""

        def messages(dots):
            return [{"role": "user", "content": "?" + "." * dots}, *history]

        prompt = {"model": MODEL} | {k: v for k, v in fields.items() if k != "stop_sequences"}
        shortest = self.client.messages.count_tokens(messages=messages(0), **prompt).input_tokens
        assert shortest <= STARTS[script]
        return fields | {
            "model": MODEL,
            "messages": messages(STARTS[script] - shortest),
            "max_tokens": max_tokens,
            "extra_body": {"temperature": 0} | (extra_body or {}),
        }

    def events(self, request):
        with self.client.messages.with_streaming_response.create(stream=True, **request) as raw:
            *texts, nothing = raw.read().split(b"\n\n")
        assert nothing == b""
        events = []
        for text in texts:
            name, data = re.fullmatch(rb"event: (\w+)\ndata: (.*)", text).groups()
            if name != b"ping":
                events.append(EVENT.validate_json(data, strict=True))
                assert events[-1].type == name.decode()
        assert_known_fields(events)
        assert EVENT_ORDER.fullmatch(" ".join(event.type.split("_", 1)[1] for event in events))
        index = -1
        for event in events[1:-2]:
            index += event.type == "content_block_start"
            assert event.index == index
        return events

    def ask(self, script, **fields):
        """The message, once the SDK has validated it and has joined a stream to the same."""
        request = self.cue(script, **fields)
        text = self.client.messages.with_raw_response.create(**request).http_response.text
        whole = Message.model_validate_json(text, strict=True)
        assert_known_fields([whole, BetaMessage.model_validate_json(text, strict=True)])
        assert input_tokens(self.events(request)[0].message.usage) == STARTS[script]
        with self.client.messages.stream(**request) as stream:
            joined = stream.get_final_message()
        assert (summary(joined), joined.stop_sequence) == (summary(whole), whole.stop_sequence)
        assert joined.usage.output_tokens == whole.usage.output_tokens
        for message in (whole, joined):
            assert (message.model, input_tokens(message.usage)) == (MODEL, STARTS[script])
            assert all(block.signature for block in message.content if block.type == "thinking")
        return whole


@contextlib.contextmanager
def reciting(programs, folder, scripts):
    scripted_model.write_checkpoint(folder, {STARTS[name]: scripts[name] for name in scripts})
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    with (
        programs.serve(folder, "--served-model-name", MODEL, "--max-model-len", CONTEXT) as server,
        http.anthropic_sdk(server.http_address) as client,
    ):
        yield Reciter(server, client)


@pytest.fixture(scope="module")
def reciter(programs, tmp_path_factory):
    with reciting(programs, tmp_path_factory.mktemp("reciter"), SCRIPTS) as reciter:
        yield reciter


def test_a_plain_answer(reciter):
    message = reciter.ask("plain")
    assert summary(message) == ([("text", "Hi ž🙂\u2028!")], "end_turn")
    assert (message.usage.output_tokens, message.stop_sequence) == (len(SCRIPTS["plain"]), None)


def test_an_empty_answer_has_no_block(reciter):
    assert summary(reciter.ask("silent")) == ([], "end_turn")


def test_the_stop_sequence_is_named(reciter):
    message = reciter.ask("plain", stop_sequences=["never", "🙂"])
    assert summary(message) == ([("text", "Hi ž")], "stop_sequence")
    assert message.stop_sequence == "🙂"


def test_the_two_limits_on_length_are_told_apart(reciter):
    room = CONTEXT - STARTS["dots"]
    assert summary(reciter.ask("dots", max_tokens=3)) == ([("text", "...")], "max_tokens")
    assert reciter.ask("dots", max_tokens=room).stop_reason == "max_tokens"
    full = reciter.ask("dots", max_tokens=20_000)
    assert summary(full) == ([("text", "." * room)], "model_context_window_exceeded")


def test_no_tokens_warm_the_cache(reciter):
    request = reciter.cue("plain", max_tokens=0, extra_body={"cache_salt": "cold"})
    cold, warm = (reciter.client.messages.create(**request) for _ in range(2))
    assert (summary(cold), cold.usage.output_tokens) == (([], "max_tokens"), 0)
    length, block = STARTS["plain"], reciter.server.status().kv_blocks.block_size
    cached = (length - 1) // block * block
    assert (cold.usage.input_tokens, cold.usage.cache_read_input_tokens) == (length, 0)
    for usage in (warm.usage, reciter.events(request)[-2].usage):
        assert (usage.input_tokens, usage.cache_read_input_tokens) == (length - cached, cached)


def test_thinking_comes_first(reciter):
    message = reciter.ask("thought", thinking={"type": "adaptive"})
    assert summary(message) == ([("thinking", "Hm, ž."), ("text", "Yes.")], "end_turn")
    thinking_tokens = message.usage.output_tokens_details.thinking_tokens
    assert len(spell("Hm, ž.")) <= thinking_tokens <= message.usage.output_tokens - len("Yes.")
    assert summary(reciter.ask("thought", max_tokens=10)) == ([("thinking", "Hm")], "max_tokens")


def test_omitted_thinking_still_reaches_the_next_turn(reciter):
    def length_with(content):
        turns = zip(("user", "assistant", "user"), ("?", content, "?"), strict=True)
        messages = [{"role": role, "content": text} for role, text in turns]
        return reciter.client.messages.count_tokens(model=MODEL, messages=messages).input_tokens

    thinking = {"type": "adaptive", "display": "omitted"}
    hidden = reciter.ask("thought", thinking=thinking)
    assert summary(hidden) == ([("thinking", ""), ("text", "Yes.")], "end_turn")
    with reciter.client.messages.stream(**reciter.cue("thought", thinking=thinking)) as stream:
        assert stream.get_final_message().content[0].signature == hidden.content[0].signature
    shown = reciter.ask("thought")
    assert length_with(hidden.content) == length_with(shown.content) > length_with("Yes.")


def test_the_budget_ends_thinking(reciter):
    thinking = {"type": "enabled", "budget_tokens": 20}
    thought, answer = reciter.ask("long thought", thinking=thinking, max_tokens=60).content
    assert 10 <= len(thought.thinking) <= 20
    assert set(answer.text) == {"."}


def test_thinking_text_and_two_calls(reciter):
    blocks = [("thinking", "So."), ("text", "Wait."), ("weather", OSLO), ("weather", BRNO)]
    message = reciter.ask("all", tools=[WEATHER])
    assert summary(message) == (blocks, "tool_use")
    first, second = (block.id for block in message.content[2:])
    assert first != second
    assert re.fullmatch(r"[\w-]+", first, re.ASCII)
    serial = {"type": "auto", "disable_parallel_tool_use": True}
    only_one = reciter.ask("all", tools=[WEATHER], tool_choice=serial)
    assert summary(only_one) == (blocks[:3], "tool_use")


def test_input_streams_as_it_is_made(reciter):
    _, start, *deltas, _, _, _ = reciter.events(reciter.cue("one call", tools=[WEATHER]))
    assert (start.content_block.name, start.content_block.input) == ("weather", {})
    assert json.loads("".join(event.delta.partial_json for event in deltas)) == OSLO
    assert len(deltas) > 5


def test_a_call_that_is_cut_off_has_an_object_for_input(reciter):
    message = reciter.ask("one call", tools=[WEATHER], max_tokens=hermes(OSLO).index("slo"))
    assert summary(message) == ([("weather", {})], "max_tokens")


@pytest.mark.parametrize(
    ("tools", "choice"),
    [([CLOCK], {"type": "any"}), ([WEATHER, CLOCK], {"type": "tool", "name": "clock"})],
)
def test_a_call_can_be_required(reciter, tools, choice):
    choice = choice | {"disable_parallel_tool_use": True}
    message = reciter.ask("wrong call", tools=tools, tool_choice=choice)
    assert summary(message) == ([("clock", {"zone": "UTC"})], "tool_use")


def test_with_tool_choice_none_there_is_no_call(reciter):
    message = reciter.ask("one call", tools=[WEATHER], tool_choice={"type": "none"})
    assert summary(message) == ([("text", hermes(OSLO))], "end_turn")


def test_a_tool_loop_sends_content_back(reciter):
    asked = reciter.ask("all", tools=[WEATHER])
    results = [
        {"type": "tool_result", "tool_use_id": call.id, "content": "Rain."}
        for call in asked.content[2:]
    ]
    history = [asked.to_param(), {"role": "user", "content": results}]
    answer = reciter.ask("thought", tools=[WEATHER], history=history)
    assert summary(answer) == ([("thinking", "Hm, ž."), ("text", "Yes.")], "end_turn")


class Time(pydantic.BaseModel):
    zone: Literal["UTC", "GMT"]


def test_parse_gives_the_type(reciter):
    request = reciter.cue("wrong zone")
    for messages in (reciter.client.messages, reciter.client.beta.messages):
        assert isinstance(messages.parse(output_format=Time, **request).parsed_output, Time)
        with messages.stream(output_format=Time, **request) as stream:
            assert isinstance(stream.get_final_message().parsed_output, Time)


def test_the_betas_name_for_a_format(reciter):
    wanted = {"output_format": {"type": "json_schema", "schema": CLOCK["input_schema"]}}
    (block,) = reciter.ask("wrong zone", extra_body=wanted).content
    assert json.loads(block.text) == {"zone": "UTC"}


def test_a_failure_in_mid_stream_raises_in_the_client(programs, tmp_path):
    with reciting(programs, tmp_path, {"plain": [*spell("Well, as I was"), FAULT]}) as reciter:
        request = reciter.cue("plain")
        with pytest.raises(anthropic.InternalServerError, match="finite"):
            reciter.client.messages.create(**request)
        stream = reciter.client.messages.create(stream=True, **request)
        assert next(stream).type == "message_start"
        with pytest.raises(anthropic.APIStatusError, match="finite") as failure:
            list(stream)
        assert failure.value.body["error"]["type"] == "api_error"


def test_the_ids_are_the_requests(reciter):
    request = reciter.cue("plain") | {"extra_headers": {"X-Request-Id": "mine"}}
    message = reciter.client.messages.create(**request)
    assert (message.id, message._request_id) == ("msg_mine", "mine")


def test_the_sdk_lists_the_model(reciter):
    (model,) = reciter.client.models.list()
    assert model.id == MODEL
    raw = reciter.client.models.with_raw_response.retrieve(MODEL)
    ModelInfo.model_validate_json(raw.http_response.text, strict=True)


def test_call_route_gives_the_whole_message(reciter):
    body = {"messages": reciter.cue("plain")["messages"], "stream": True}
    request = api.pb.CallRouteRequest(
        route="/v1/messages", body=json.dumps(body), defaults='{"max_tokens": 2, "top_k": 1}'
    )
    reply = reciter.server.stub.CallRoute(request)
    assert summary(Message.model_validate_json(reply.body)) == ([("text", "Hi")], "max_tokens")
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (STARTS["plain"], 2)
