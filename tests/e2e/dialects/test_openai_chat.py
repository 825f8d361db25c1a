"""/v1/chat/completions through OpenAI's SDK, on a model that recites scripts."""

import contextlib
import itertools
import json
from dataclasses import dataclass

import openai
import pytest
from openai.lib.streaming.chat import ChatCompletionStreamState
from openai.types.chat import ChatCompletion, ChatCompletionChunk

from tests.e2e.harness import api, http
from tests.e2e.harness.server import Server
from tests.support import scripted_model, tiny_tokenizer
from tests.support.scripted_model import END, FAULT, spell

MODEL = "some/name"
HERMES_TEMPLATE = """\
{% for tool in tools or [] %}Call in <tool_call></tool_call>: {{ tool | tojson }}
{% endfor %}{% for message in messages %}[{{ message.role }}]
{%- if message.reasoning_content %}<think>{{ message.reasoning_content }}</think>{% endif %}
{{- message.content or "" }}
{%- for call in message.tool_calls or [] %}<tool_call>{{ call.function | tojson }}</tool_call>
{%- endfor %}{% endfor %}{{ aside }}{% if add_generation_prompt %}[assistant]{% endif %}"""
LLAMA_TEMPLATE = """\
{% if tools %}Environment: ipython
Call as {"name": name, "parameters": arguments}: {{ tools | tojson }}{% endif %}
{% for message in messages %}[{{ message.role }}]{{ message.content }}{% endfor %}[assistant]"""

TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": {"z": 1, "a": 2}}}]
OSLO, BRNO = {"city": "Oslo", "days": [1, 2]}, {"city": 'Brno "ž"'}


def call_text(arguments, key="arguments"):
    return json.dumps({"name": "weather", key: arguments}, ensure_ascii=False)


def hermes(arguments):
    return f"<tool_call>\n{call_text(arguments)}\n</tool_call>"


SCRIPTS = {
    "plain": [*spell("Hi ž🙂\u2028!"), END],
    "thought": [*spell("<think>\nHm, ž.\n</think>\n\nYes."), END],
    "one call": [*spell(hermes(OSLO)), END],
    "all": [*spell(f"<think>So.</think>Wait.\n{hermes(OSLO)}\n{hermes(BRNO)}"), END],
    "llama call": [*spell(call_text(BRNO, "parameters")), END],
    "dots": [],
}
STARTS = {name: 300 * (index + 1) for index, name in enumerate(SCRIPTS)}


@dataclass(frozen=True)
class Chat:
    server: Server
    client: openai.OpenAI

    def tokenize(self, **fields):
        return http.ask(self.server.http_address, "POST", "/tokenize", fields).json["tokens"]

    def cue(self, script, **fields):
        """A request whose prompt is just as long as the script needs."""
        shortest = len(self.tokenize(messages=[{"role": "user", "content": ""}], **fields))
        messages = [{"role": "user", "content": "." * (STARTS[script] - shortest)}]
        return {"model": MODEL, "messages": messages, **fields}

    def ask(self, script, **fields):
        """The choice, once the SDK has validated it and has joined a stream to the same."""
        request = self.cue(script, **fields)
        raw = self.client.chat.completions.with_raw_response.create(**request)
        (whole,) = ChatCompletion.model_validate_json(raw.text, strict=True).choices
        state = ChatCompletionStreamState()
        for chunk in self.client.chat.completions.create(stream=True, **request):
            state.handle_chunk(ChatCompletionChunk.model_validate(chunk.to_dict(), strict=True))
        (joined,) = state.current_completion_snapshot.choices
        assert summary(joined) == summary(whole)
        assert (joined.message.role, joined.logprobs) == ("assistant", whole.logprobs)
        return whole


def summary(choice):
    message = choice.message
    calls = message.tool_calls or []
    assert len({call.id for call in calls if call.id and call.type == "function"}) == len(calls)
    return (
        getattr(message, "reasoning_content", None),
        message.content or None,
        [(call.function.name, json.loads(call.function.arguments)) for call in calls],
        choice.finish_reason,
    )


@contextlib.contextmanager
def reciting(programs, folder, template, scripts=SCRIPTS):
    scripted_model.write_checkpoint(folder, {STARTS[name]: scripts[name] for name in scripts})
    (folder / "chat_template.jinja").write_text(template)
    with (
        programs.serve(folder, "--served-model-name", MODEL) as server,
        http.sdk(server.http_address) as client,
    ):
        yield Chat(server, client)


@pytest.fixture(scope="module")
def chat(programs, tmp_path_factory):
    with reciting(programs, tmp_path_factory.mktemp("hermes"), HERMES_TEMPLATE) as chat:
        yield chat


def test_a_plain_answer(chat):
    assert summary(chat.ask("plain")) == (None, "Hi ž🙂\u2028!", [], "stop")
    assert summary(chat.ask("plain", stop="🙂")) == (None, "Hi ž", [], "stop")


def test_the_same_tokens_over_grpc_and_http_streamed_or_not(chat):
    # So hot that the script is lost.
    sampling = {"temperature": 100, "seed": 3, "n": 2, "max_tokens": 12}
    messages = [{"role": "user", "content": "hello"}]
    request = api.pb.GenerateRequest(chat={"messages": messages}, sampling=sampling)
    expected = [list(choice.token_ids) for choice in chat.server.generate(request).choices]
    assert expected[0] != expected[1]

    fields = {"model": MODEL, "messages": messages, "extra_body": {"return_token_ids": True}}
    whole = chat.client.chat.completions.create(**fields, **sampling)
    assert [choice.token_ids for choice in whole.choices] == expected
    assert whole.prompt_token_ids == chat.tokenize(messages=messages)
    chunks = list(chat.client.chat.completions.create(stream=True, **fields, **sampling))
    streamed = [[], []]
    for chunk in chunks:
        streamed[chunk.choices[0].index] += chunk.choices[0].token_ids
    assert streamed == expected
    assert chunks[0].prompt_token_ids == whole.prompt_token_ids


def test_reasoning(chat):
    assert summary(chat.ask("thought")) == ("Hm, ž.", "Yes.", [], "stop")
    assert summary(chat.ask("thought", max_tokens=10)) == ("Hm", None, [], "length")


def test_a_tool_call(chat):
    choice = chat.ask("one call", tools=TOOLS, tool_choice="auto")
    assert summary(choice) == (None, None, [("weather", OSLO)], "tool_calls")
    assert choice.message.content is None


def test_reasoning_content_and_two_calls(chat):
    calls = [("weather", OSLO), ("weather", BRNO)]
    assert summary(chat.ask("all", tools=TOOLS)) == ("So.", "Wait.", calls, "tool_calls")
    only_one = chat.ask("all", tools=TOOLS, parallel_tool_calls=False)
    assert summary(only_one) == ("So.", "Wait.", calls[:1], "tool_calls")


def test_the_ids_of_calls_share_nothing_with_the_requests_or_each_other(chat):
    request = chat.cue("all", tools=TOOLS, extra_headers={"X-Request-Id": "again"})
    replies = [chat.client.chat.completions.create(**request) for _ in range(2)]
    calls = [call for reply in replies for call in reply.choices[0].message.tool_calls]
    numbers = sorted(int(call.id.removeprefix("call_"), 16) for call in calls)
    assert len(numbers) == 4
    assert min(high - low for low, high in itertools.pairwise(numbers)) > 2**20


def test_arguments_stream_as_they_are_made(chat):
    with chat.client.chat.completions.stream(**chat.cue("one call", tools=TOOLS)) as stream:
        kind = "tool_calls.function.arguments.delta"
        pieces = [event.arguments_delta for event in stream if event.type == kind]
    assert len(pieces) > 5
    assert json.loads("".join(pieces)) == OSLO


def test_with_tool_choice_none_the_model_is_told_of_no_tools(chat):
    fields = {"tools": TOOLS, "tool_choice": "none"}
    assert chat.cue("one call", **fields)["messages"] == chat.cue("one call")["messages"]
    assert summary(chat.ask("one call", **fields)) == (None, hermes(OSLO), [], "stop")


def test_a_tool_call_in_llamas_style(programs, tmp_path):
    with reciting(programs, tmp_path, LLAMA_TEMPLATE) as chat:
        expected = (None, None, [("weather", BRNO)], "tool_calls")
        assert summary(chat.ask("llama call", tools=TOOLS)) == expected


def test_the_sdks_own_message_goes_back_into_the_template(chat):
    messages = [
        {"role": "user", "content": [{"type": "text", "text": "Rain?"}]},
        (answer := chat.ask("one call", tools=TOOLS).message),
        {"role": "tool", "tool_call_id": answer.tool_calls[0].id, "content": "No."},
    ]
    completion = chat.client.chat.completions.create(
        model=MODEL,
        messages=messages,
        tools=TOOLS,
        max_tokens=1,
        extra_body={"return_token_ids": True, "chat_template_kwargs": {"aside": "(ž)"}},
    )
    function = json.dumps({"arguments": OSLO, "name": "weather"})
    assert tiny_tokenizer.decode(completion.prompt_token_ids) == (
        f"Call in <tool_call></tool_call>: {json.dumps(TOOLS[0])}\n[user]Rain?"
        f"[assistant]<tool_call>{function}</tool_call>[tool]No.(ž)[assistant]"
    )


def test_the_generation_prompt_can_be_left_out(chat):
    messages = [{"role": "assistant", "content": "Well"}]
    for fields in ({"add_generation_prompt": False}, {"continue_final_message": True}):
        tokens = chat.tokenize(messages=messages, **fields)
        assert tiny_tokenizer.decode(tokens) == "[assistant]Well"


def test_logprobs_have_each_tokens_bytes(chat):
    content = chat.ask("plain", logprobs=True, top_logprobs=2).logprobs.content
    assert b"".join(bytes(entry.bytes) for entry in content[:-1]).decode() == "Hi ž🙂\u2028!"
    assert [entry.token for entry in content[:4]] == ["H", "i", " ", "\ufffd"]
    for entry in content:
        best, second = entry.top_logprobs
        assert (best.bytes, best.logprob) == (entry.bytes, entry.logprob)
        assert second.logprob < -10 < best.logprob


def test_only_the_client_and_the_context_cap_an_answer(chat):
    whole = chat.client.chat.completions.create(**chat.cue("dots"))
    assert whole.usage.total_tokens == chat.server.status().max_model_len
    assert chat.ask("dots", max_tokens=9, max_completion_tokens=3).message.content == "..."


def test_streamed_usage_has_cached_tokens(chat):
    request = chat.cue("plain", stream=True, stream_options={"include_usage": True})
    list(chat.client.chat.completions.create(**request))
    *_, last = chat.client.chat.completions.create(**request)
    length, block = STARTS["plain"], chat.server.status().kv_blocks.block_size
    assert (last.choices, last.usage.total_tokens) == ([], length + len(SCRIPTS["plain"]))
    assert last.usage.prompt_tokens_details.cached_tokens == (length - 1) // block * block


def test_a_failure_in_mid_stream_raises_in_the_client(programs, tmp_path):
    scripts = {"plain": [*spell("Well, as I was saying"), FAULT]}
    with reciting(programs, tmp_path, HERMES_TEMPLATE, scripts) as chat:
        request = chat.cue("plain")
        with pytest.raises(openai.InternalServerError, match="finite"):
            chat.client.chat.completions.create(**request)
        stream = chat.client.chat.completions.create(stream=True, **request)
        assert next(stream).choices[0].delta.content.startswith("W")
        with pytest.raises(openai.APIError, match="finite") as failure:
            list(stream)
        assert failure.value.type == "server_error"


def test_a_models_name_may_have_a_slash(chat):
    assert chat.client.models.retrieve(MODEL).id == MODEL
    assert http.ask(chat.server.http_address, "GET", f"/v1/models/{MODEL}").json["id"] == MODEL


@pytest.mark.parametrize(
    ("field", "value", "words"),
    [
        ("messages", None, "required"),
        ("messages", [], "messages"),
        ("messages", [{"content": "hi"}], "role"),
        ("messages", [{"role": "user", "content": [{"type": "image_url"}]}], "text"),
        ("tools", {}, "a list"),
        ("tools", [{"type": "custom"}], "not supported"),
        ("tools", [{"type": "function", "function": {"strict": True}}], "name"),
        ("tool_choice", "required", "tool"),
        ("tool_choice", TOOLS[0], "tool"),
        ("top_logprobs", 2, "needs logprobs"),
        ("logprobs", 2, "true or false"),
        ("max_completion_tokens", 0, "1 or more"),
        ("chat_template_kwargs", [], "an object"),
        ("echo", True, "not supported"),
        ("reasoning_effort", 3, "a string"),
        ("functions", [{"name": "f"}], "use tools"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_field_is_named(chat, field, value, words):
    with pytest.raises(openai.BadRequestError, match=words) as refusal:
        chat.client.chat.completions.create(
            **chat.cue("plain"), stream=True, extra_body={field: value}
        )
    assert refusal.value.param == field


@pytest.mark.release_only
def test_a_chat_of_millions_of_tiny_values_is_not_told_to_retry(chat):
    """Parsed, these 14 MB take more memory than all waiting input may."""
    zeros = ",".join(["0"] * 7_000_000)
    body = '{"messages": [], "chat_template_kwargs": {"zeros": [' + zeros + "]}}"
    response = http.ask(chat.server.http_address, "POST", "/tokenize", body.encode())
    assert response.error(400)["message"] == "messages must not be empty"
