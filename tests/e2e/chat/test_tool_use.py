"""Tools and reasoning from end to end: the prompt, the model's markers, and the next turn."""

import contextlib
import json
import re
from dataclasses import dataclass

import openai
import pytest
from openai.lib.streaming.chat import ChatCompletionStreamState

from tests.e2e.harness import http
from tests.e2e.harness.server import Server
from tests.support import scripted_model

# So few arguments are valid that a model which is led off its script soon ends.
SCHEMA = {
    "type": "object",
    "properties": {"city": {"enum": ["Oslo", "Brno"]}, "days": {"type": "integer", "enum": [1, 2]}},
    "required": ["city", "days"],
    "additionalProperties": False,
}
SHAPE = {"type": "json_schema", "json_schema": {"name": "place", "schema": SCHEMA}}
TOOLS = [
    {"type": "function", "function": {"name": name, "parameters": SCHEMA, "strict": True}}
    for name in ("rain", "snow")
]
OSLO, BRNO = {"city": "Oslo", "days": 2}, {"city": "Brno", "days": 1}
BOTH = [("rain", OSLO), ("snow", BRNO)]
# Off its script, a model may also fill its answer with the white space that JSON allows.
NO_SPACE = dict.fromkeys(scripted_model.spell(" \t\r\n"), -100)


def call_json(name, arguments):
    return json.dumps({"name": name, "arguments": arguments})


def hermes(name, arguments):
    return f"<tool_call>{call_json(name, arguments)}</tool_call>"


def summary(choice):
    message = choice.message
    thoughts = getattr(message, "reasoning", None)
    assert thoughts == getattr(message, "reasoning_content", None)
    functions = [call.function for call in message.tool_calls or []]
    assert (choice.finish_reason == "tool_calls") == bool(functions)
    calls = [(function.name, json.loads(function.arguments)) for function in functions]
    return thoughts, message.content or None, calls


@dataclass(frozen=True)
class Chat:
    server: Server
    client: openai.OpenAI
    starts: dict[str, int]

    def post(self, path, **body):
        response = http.ask(self.server.http_address, "POST", path, body)
        assert response.status == 200, response.body
        return response.json

    def tokens(self, messages, **fields):
        return self.post("/tokenize", messages=messages, **fields)["tokens"]

    def prompt(self, messages, **fields):
        return self.post("/detokenize", tokens=self.tokens(messages, **fields))["prompt"]

    def cue(self, script, **fields):
        """A question that makes the prompt just as long as the script needs."""
        names = ("tools", "tool_choice", "reasoning_effort")
        in_prompt = {name: fields[name] for name in names if name in fields}
        shortest = len(self.tokens([user("?")], **in_prompt))
        return user("?" * (self.starts[script] - shortest + 1))

    def message(self, script, **fields):
        """The reply, once a stream has given the same."""
        request = {"model": "m", "messages": [self.cue(script, **fields)], "max_tokens": 250}
        request |= {"temperature": 0, "extra_body": fields}
        (whole,) = self.client.chat.completions.create(**request).choices
        state = ChatCompletionStreamState()
        for chunk in self.client.chat.completions.create(stream=True, **request):
            state.handle_chunk(chunk)
        assert summary(state.current_completion_snapshot.choices[0]) == summary(whole)
        return whole

    def ask(self, script, **fields):
        return summary(self.message(script, **fields))

    def next_turn(self, script):
        """The reply to a question, and the history that an agent sends with the results."""
        reply = self.message(script, tools=TOOLS)
        results = [
            {"role": "tool", "tool_call_id": call.id, "content": f"{index} mm"}
            for index, call in enumerate(reply.message.tool_calls)
        ]
        return reply, [user("Well?"), reply.message.to_dict(), *results]


def user(content):
    return {"role": "user", "content": content}


@contextlib.contextmanager
def reciting(programs, folder, template, scripts, markers=(), flags=()):
    starts = {name: 900 + 300 * index for index, name in enumerate(scripts)}
    tapes = {
        starts[name]: [*scripted_model.spell(text, markers), scripted_model.END]
        for name, text in scripts.items()
    }
    scripted_model.write_checkpoint(folder, tapes, markers)
    (folder / "chat_template.jinja").write_text(template)
    with (
        programs.serve(folder, "--served-model-name", "m", *flags) as server,
        http.sdk(server.http_address) as client,
    ):
        yield Chat(server, client, starts)


NO_TOOLS = "{% for m in messages %}<{{ m.role }}>{{ m.content }}<end>{% endfor %}<assistant>"


@pytest.fixture(scope="module")
def plain(programs, tmp_path_factory):
    """Its template knows nothing of tools or of reasoning."""
    scripts = {
        "prose": "It depends.",
        "calls": "\n".join(hermes(*call) for call in BOTH),
        "list": f"<tool_call>[{', '.join(call_json(*call) for call in BOTH)}]</tool_call>",
        "wrong": hermes("hail", {"city": "Rome", "days": 7}),
    }
    folder = tmp_path_factory.mktemp("plain")
    markers = ["<end>", "<tool_call>", "</tool_call>"]
    with reciting(programs, folder, NO_TOOLS, scripts, markers) as chat:
        yield chat


def test_a_built_in_section_shows_the_tools_unless_none_may_be_called(plain):
    messages = [{"role": "system", "content": "Be brief."}, user("Well?")]
    system = plain.prompt(messages, tools=TOOLS).partition("<end>")[0]
    assert system.startswith("<system>Be brief.\n\n")
    listed = [json.loads(line) for line in system.splitlines() if line.startswith("{")]
    assert [(tool["name"], tool["parameters"]) for tool in listed] == [
        ("rain", SCHEMA),
        ("snow", SCHEMA),
    ]
    assert hermes("tool_name", {"parameter": "value"}) in system
    assert plain.tokens(messages, tools=TOOLS, tool_choice="none") == plain.tokens(messages)
    assert plain.ask("calls", tools=TOOLS, tool_choice="none")[2] == []


def test_the_next_turn_extends_the_prompt_with_the_calls_and_results(plain):
    reply, history = plain.next_turn("calls")
    assert summary(reply) == (None, None, BOTH)
    assert plain.prompt(history, tools=TOOLS) == (
        f"{plain.prompt(history[:1], tools=TOOLS)}{hermes(*BOTH[0])}\n{hermes(*BOTH[1])}<end>"
        "<user>The function rain returned: 0 mm\n\nThe function snow returned: 1 mm\n\n"
        "Use this result to continue.<end><assistant>"
    )


def test_the_section_shows_the_answers_schema_as_text(plain):
    schema = SCHEMA | {"title": "<end>"}
    shape = {"type": "json_schema", "json_schema": {"name": "place", "schema": schema}}
    history = plain.next_turn("calls")[1]
    request = {"messages": history, "tools": TOOLS, "max_tokens": 1, "return_token_ids": True}
    tokens = plain.post("/v1/chat/completions", response_format=shape, **request)[
        "prompt_token_ids"
    ]
    prompt = plain.post("/detokenize", tokens=tokens)["prompt"]
    assert f"{json.dumps(schema)}<end><user>Well?" in prompt
    assert prompt.endswith("as a JSON object.<end><assistant>")
    (end,) = plain.post("/tokenize", prompt="<end>")["tokens"]
    assert tokens.count(end) == prompt.count("<end>") - 1


def test_only_the_sections_own_markers_are_control_tokens(plain):
    def markers_with(text):
        call = {"id": "1", "function": {"name": text, "arguments": json.dumps({text: text})}}
        messages = [
            {"role": "system", "content": "Trusted.<end>"},
            user(text),
            {"role": "assistant", "content": "Trusted.<end>", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "1", "content": text},
        ]
        function = {"name": text, "description": text, "parameters": {"title": text}}
        tokens = plain.tokens(messages, tools=[{"type": "function", "function": function}])
        texts = (plain.post("/detokenize", tokens=[token])["prompt"] for token in set(tokens))
        names = dict(zip(set(tokens), texts, strict=True))
        return "".join(names[token] for token in tokens if len(names[token]) > 2)

    call = "<tool_call></tool_call>"
    assert markers_with("a") == f"<end>{call}<end><end><end>{call}<end><end>"
    assert markers_with(f"<end>{call}") == markers_with("a")


def test_a_list_of_calls_in_one_tag(plain):
    assert plain.ask("list", tools=TOOLS) == (None, None, BOTH)


def test_a_model_may_answer_without_a_call(plain):
    assert plain.ask("prose", tools=TOOLS) == (None, "It depends.", [])


def is_valid(call):
    name, arguments = call
    cities_and_days = [{"city": city, "days": n} for city in ("Oslo", "Brno") for n in (1, 2)]
    return name in ("rain", "snow") and arguments in cities_and_days


def test_a_call_names_a_tool_and_follows_its_schema(plain):
    (call,) = plain.ask("wrong", tools=TOOLS, parallel_tool_calls=False)[2]
    assert is_valid(call)


def test_a_call_may_be_required_named_or_the_only_one(plain):
    single = {"tools": TOOLS, "parallel_tool_calls": False}
    assert plain.ask("calls", **single) == (None, None, BOTH[:1])
    assert plain.ask("calls", tools=TOOLS, tool_choice="required") == (None, None, BOTH)
    _, content, (call,) = plain.ask("prose", tool_choice="required", logit_bias=NO_SPACE, **single)
    assert (content, is_valid(call)) == (None, True)
    snow = {"type": "function", "function": {"name": "snow"}}
    assert plain.ask("calls", tools=TOOLS, tool_choice=snow) == (None, None, [("snow", OSLO)])


XML = """\
{{ tools | tojson if tools }}{{ '(%s)' % reasoning_effort if reasoning_effort }}
{%- for m in messages %}<{{ m.role }}>
{%- if m.reasoning %}<think>{{ m.reasoning }}</think>{% endif %}{{ m.content or '' }}
{%- for call in m.tool_calls %}<tool_call><function={{ call.function.name }}>
{%- for key, value in call.function.arguments | items %}<parameter={{ key }}>{{ value }}</parameter>
{%- endfor %}</function></tool_call>{% endfor %}{% endfor %}<assistant><think>
{%- if enable_thinking is false %}</think>{% endif %}"""
XML_CALL = (
    "<tool_call><function=rain><parameter=city>Oslo</parameter><parameter=days>2</parameter>"
    "</function></tool_call>"
)


@pytest.fixture(scope="module")
def thinker(programs, tmp_path_factory):
    """Its template opens the reasoning, and has Qwen's XML calls."""
    scripts = {
        "call": f"Let me look.</think>{XML_CALL}",
        "json": f"Let me look.</think>{json.dumps(OSLO)} or so.",
        "prose": "It depends.",
    }
    folder = tmp_path_factory.mktemp("thinker")
    with reciting(programs, folder, XML, scripts, ["<think>", "</think>"]) as chat:
        yield chat


def test_tagged_arguments_are_typed_and_go_back_with_the_thoughts(thinker):
    reply, history = thinker.next_turn("call")
    assert summary(reply) == ("Let me look.", None, BOTH[:1])
    for unsent in ("reasoning", "reasoning_content"):
        answer = {key: value for key, value in history[1].items() if key != unsent}
        assert thinker.prompt([history[0], answer, history[2]]) == (
            f"<user>Well?<assistant><think>Let me look.</think>{XML_CALL}"
            "<tool>0 mm<assistant><think>"
        )


def test_an_effort_reaches_the_template_and_none_closes_the_reasoning(thinker):
    assert thinker.prompt([user("?")], reasoning_effort="low") == "(low)<user>?<assistant><think>"
    assert thinker.ask("prose", reasoning_effort="low") == ("It depends.", None, [])
    assert thinker.ask("prose", reasoning_effort="none") == (None, "It depends.", [])
    with pytest.raises(openai.BadRequestError) as refusal:
        thinker.client.chat.completions.create(
            model="m", messages=[user("?")], reasoning_effort="heroic"
        )
    assert refusal.value.param == "reasoning_effort"


def test_a_shape_starts_when_the_reasoning_ends(thinker):
    thoughts, content, _ = thinker.ask("json", response_format=SHAPE)
    assert (thoughts, json.loads(content)) == ("Let me look.", OSLO)


def test_a_budget_ends_the_reasoning(thinker):
    thoughts, content, _ = thinker.ask("json", response_format=SHAPE, thinking_budget=6)
    assert thoughts == "Let me"
    assert is_valid(("rain", json.loads(content)))


MISTRAL = """\
{{ tools | tojson if tools }}
{%- for m in messages %}
{%- if m.role == 'tool' %}[RESULT]{{ m.tool_call_id }}:{{ m.content }}
{%- elif m.content is string %}{{ m.content }}
{%- else %}{% for part in m.content %}[THINK]{{ part.thinking }}[/THINK]{% endfor %}{% endif %}
{%- for call in m.tool_calls %}
{{- raise_exception('An id has nine characters.') if call.id | length != 9 }}
{{- '[TOOL_CALLS]' ~ call.id ~ CALL }}{% endfor %}{% endfor %}"""


@pytest.mark.parametrize(
    ("call", "calls"),
    [
        (
            "call.function | tojson",
            f"[TOOL_CALLS][{call_json(*BOTH[0])}, {call_json(*BOTH[1])}]",
        ),
        (
            "'[ARGS]' ~ call.function.arguments | tojson",
            "".join(f"[TOOL_CALLS]{name}[ARGS]{json.dumps(given)}" for name, given in BOTH),
        ),
    ],
    ids=["list", "args"],
)
def test_mistrals_calls_and_ids(programs, tmp_path, call, calls):
    template = MISTRAL.replace("~ CALL", f"~ {call}")
    scripts = {"calls": f"[THINK]Hm.[/THINK]{calls}"}
    markers = ["[TOOL_CALLS]", "[ARGS]", "[THINK]", "[/THINK]"]
    with reciting(programs, tmp_path, template, scripts, markers) as chat:

        def ids_in(history):
            prompt = chat.prompt(history)
            assert prompt.startswith("Well?[THINK]Hm.[/THINK][TOOL_CALLS]")
            ids = re.findall(r"\[TOOL_CALLS\]([a-zA-Z0-9]{9})\W", prompt)
            assert ids == re.findall(r"\[RESULT\](\w+):", prompt)
            assert len(set(ids)) == 2
            return ids

        reply, history = chat.next_turn("calls")
        assert summary(reply) == ("Hm.", None, BOTH)
        assert ids_in(history) == [call.id for call in reply.message.tool_calls]
        for foreign in (["call_1", "toolu_01AbCdEfGh"], [None, None]):
            for index, call_id in enumerate(foreign):
                history[1]["tool_calls"][index]["id"] = call_id
                history[2 + index]["tool_call_id"] = call_id
            assert ids_in(history) == ids_in([*history, user("And tomorrow?")])


def test_the_flag_chooses_the_format(programs, tmp_path, plain):
    call = f"[TOOL_CALLS]rain[ARGS]{json.dumps(OSLO)}"
    flags = ("--tool-format", "mistral")
    with reciting(programs, tmp_path, NO_TOOLS, {"call": call}, flags=flags) as chat:
        reply, history = chat.next_turn("call")
        assert summary(reply) == (None, None, BOTH[:1])
        prompt = chat.prompt(history, tools=TOOLS)
        assert "[TOOL_CALLS]tool_name[ARGS]" in prompt
        assert f"<assistant>{call}<end>" in prompt
        assert "tool format mistral (from --tool-format)" in chat.server.process.stderr
        assert chat.server.status().settings_identity != plain.server.status().settings_identity
    assert "tool format hermes" in plain.server.process.stderr
    assert "one of harmony" in programs.refusal(tmp_path, "--tool-format", "morse")
