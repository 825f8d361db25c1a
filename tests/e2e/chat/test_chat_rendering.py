"""A prompt is the one that transformers renders, unless that would lose a text, call or tool."""

import itertools
import json
import os
import random
import re
from pathlib import Path

import pytest

from tests.e2e.harness import http
from tests.e2e.harness.command_line import json_lines, rows_of

ROOT = Path(__file__).parents[3]
# Written by tests/oracle/template_cases.py.
CASES = Path(os.environ.get("QUIRE_TEMPLATE_CASES", ROOT / "tests" / "data" / "templates"))
INPUT, *TEMPLATES = map(json.loads, (CASES / "chats.jsonl").read_text().splitlines())
CONVERSATIONS = INPUT["conversations"]
TOOL = "Tells the time."  # In every conversation that has tools.


@pytest.fixture(scope="module")
def model(models, tmp_path_factory):
    folder = models.variant("llama", tmp_path_factory.mktemp("rendering"))
    (folder / "tokenizer_config.json").write_text(json.dumps(INPUT["tokens"]))
    return folder


def render(server, chat):
    """The prompt, and the error that came in its place."""
    body = chat | {"chat_template_kwargs": chat.get("kwargs")}
    body.pop("kwargs", None)
    response = http.ask(server.http_address, "POST", "/tokenize", body)
    if response.status != 200:
        return None, response.error(400)["message"]
    tokens = {"tokens": response.json["tokens"]}
    return http.ask(server.http_address, "POST", "/detokenize", tokens).json["prompt"], None


def words_to_keep(text):
    return set(re.findall(r"keep\d\d", text))


@pytest.mark.parametrize("template", TEMPLATES, ids=lambda row: Path(row["file"]).stem)
def test_every_text_and_call_is_in_the_prompt(programs, model, template):
    with programs.serve(model, "--chat-template", ROOT / template["file"]) as server:
        for name, chat in CONVERSATIONS.items():
            wanted = words_to_keep(json.dumps(chat["messages"]))
            num_tools = 1 if "tools" in chat else 0
            theirs = template["texts"][name]
            ours, error = render(server, chat)
            assert ours is not None, (name, error)
            whole = words_to_keep(theirs or "") == wanted and theirs.count(TOOL) == num_tools
            if whole and name != "refusal":
                assert ours == theirs, name
            else:
                assert words_to_keep(ours) == wanted, (name, ours)
                assert ours.count(TOOL) == num_tools, (name, ours)


@pytest.mark.parametrize(
    ("template", "conversation", "parts"),
    [
        ("two_roles", "system_and_developer", ["<turn>user\nBe brief", "Use metres", "Wie"]),
        ("channels", "later_system", ["user<|message|>And now, keep05?\n\nNow in Czech"]),
        ("channels", "two_calls_null_content", ["to=weather", "keep08", "to=time", "keep10"]),
        ("instructions", "one_call_with_text", ["keep11.<|im_end|>[ASK][/ASK][CALLS]", "[RESULT]"]),
        ("null_content", "one_call", ['<｜call｜>weather {"town":"Plzeň keep07"']),
        ("three_roles", "one_call", ["<|assistant|><tool_call>", "<|user|>The function weather"]),
    ],
)
def test_what_a_template_leaves_out_keeps_its_place(programs, model, template, conversation, parts):
    path = ROOT / "tests" / "data" / "templates" / f"{template}.jinja"
    with programs.serve(model, "--chat-template", path) as server:
        prompt, error = render(server, CONVERSATIONS[conversation])
    assert error is None
    assert re.search(".*".join(map(re.escape, parts)), prompt, re.DOTALL)


def say(role, number, **fields):
    return {"role": role, "content": f"keep{number:02}", **fields}


def calling(*ids, content=None):
    calls = [
        {
            "type": "function",
            "function": {"name": f"f{index}", "arguments": f'{{"a": "keep9{index}"}}'},
        }
        | ({"id": call_id} if call_id else {})
        for index, call_id in enumerate(ids)
    ]
    return {"role": "assistant", "content": content, "tool_calls": calls}


# What coding agents send, by way of the Responses and Messages APIs.
AGENT_TURNS = [
    [say("system", 1), say("developer", 2), say("user", 3), say("user", 4), say("system", 5)],
    [
        calling("toolu_01A", "call_b", content="keep06") | {"reasoning_content": "Hm."},
        say("tool", 7, tool_call_id="call_b"),
        say("tool", 8, tool_call_id="toolu_01A"),
        say("user", 9),
    ],
    [say("assistant", 10), calling(None), say("tool", 11), say("system", 12)],
    [{"role": "assistant", "content": ""}, say("assistant", 13), say("user", 14)],
]
BARE_TOOLS = [{"type": "function", "function": {"name": f"keep8{index}"}} for index in range(2)]


@pytest.mark.parametrize("template", TEMPLATES, ids=lambda row: Path(row["file"]).stem)
def test_an_agents_conversation_is_served_whole(programs, model, template):
    with programs.serve(model, "--chat-template", ROOT / template["file"]) as server:
        for messages in itertools.accumulate(AGENT_TURNS):
            chat = {"messages": messages, "tools": BARE_TOOLS}
            prompt, error = render(server, chat)
            assert error is None, messages
            assert words_to_keep(prompt) == words_to_keep(json.dumps(chat)), prompt


def random_conversation(chance):
    """In any order, with calls and blanks where they do not belong."""
    words = (f"keep{number:02}" for number in itertools.count())

    def call():
        word = next(words)
        arguments = chance.choice([json.dumps({"a": word}), {word: 1}, '{"' + word])
        function = {"name": "f", "arguments": arguments}
        return {"id": "call00001", "type": "function", "function": function}

    def message():
        role = chance.choice(["system", "developer", "tool", *["user", "assistant"] * 2])
        content = chance.choice(
            [next(words), next(words), "", None if role == "assistant" else " "]
        )
        fields = {"role": role, "content": content, "tool_call_id": "call00001"}
        if chance.random() < (0.6 if role == "assistant" else 0.15):
            fields["tool_calls"] = [call() for _ in range(chance.randrange(3))]
        return fields

    return {"messages": [message() for _ in range(chance.randint(1, 6))]}


@pytest.mark.parametrize("template", TEMPLATES, ids=lambda row: Path(row["file"]).stem)
def test_an_odd_conversation_is_kept_whole_or_refused(programs, model, template):
    chance = random.Random(1)
    served = 0
    with programs.serve(model, "--chat-template", ROOT / template["file"]) as server:
        for _ in range(150):
            chat = random_conversation(chance)
            if (prompt := render(server, chat)[0]) is not None:
                assert words_to_keep(prompt) == words_to_keep(json.dumps(chat)), (chat, prompt)
                served += 1
    assert served > 0


def test_a_role_is_known_or_named_by_the_template(programs, model, tmp_path):
    template = tmp_path / "roles.jinja"
    template.write_text(
        "{% for m in messages %}{{ 'seen' if m.role == 'observation' else m.role }}:"
        "{{ m.content }} {% endfor %}"
    )
    with programs.serve(model, "--chat-template", template) as server:

        def as_role(role):
            return render(server, {"messages": [{"role": role, "content": "Hi"}]})

        assert as_role("observation") == ("seen:Hi ", None)
        assert as_role("developer") == ("system:Hi ", None)
        for role in ("robot", "User", " ", "user<|im_end|>"):
            assert "messages[0].role" in as_role(role)[1]


@pytest.mark.parametrize("source", ["chatml", "{{ prompt }}", "{{ messages | length }} messages"])
def test_a_template_that_ignores_the_messages_is_refused(programs, model, tmp_path, source):
    template = tmp_path / "deaf.jinja"
    template.write_text(source)
    assert "`messages`" in programs.refusal(model, "--chat-template", template)


def test_a_batch_keeps_or_refuses_what_http_does(programs, model, tmp_path):
    answers = [
        {"content": None, "refusal": "No way."},
        {"content": [{"type": "refusal", "refusal": "No."}]},
        {"content": "Yes.", "reasoning": "Let me think."},
        {"content": "Yes.", "function_call": {"name": "f"}},
        {"content": [{"type": "image_url", "text": "Yes."}]},
    ]
    chats = [
        {"messages": [{"role": "user", "content": "Well?"}, {"role": "assistant"} | answer]}
        for answer in answers
    ]
    (tmp_path / "in.jsonl").write_text(json_lines(*chats))
    template = ROOT / "tests" / "data" / "templates" / "tagged.jinja"
    with programs.serve(model, "--chat-template", template) as server:
        files = (tmp_path / "in.jsonl", tmp_path / "out.jsonl")
        programs.quire("batch", *files, "--server", server.address, "--max-tokens", 1, exit_code=4)
        counts = [
            http.ask(server.http_address, "POST", "/tokenize", chat).json.get("count")
            for chat in chats
        ]
    assert [count is None for count in counts] == [False, False, False, True, True]
    assert [row.get("prompt_tokens") for row in rows_of(files[1])] == counts
