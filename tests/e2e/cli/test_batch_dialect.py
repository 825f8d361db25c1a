"""Any body gets the same reply from `quire batch` as over HTTP."""

import json
import re

import pytest

from tests.e2e.harness import api, http
from tests.e2e.harness.command_line import json_lines, rows_of, template_flags
from tests.support import scripted_model
from tests.support.scripted_model import END, FAULT, spell

TEXT, CHAT = "/v1/completions", "/v1/chat/completions"
MESSAGES = [{"role": "user", "content": "Café?"}]
TOOLS = [{"type": "function", "function": {"name": "f", "parameters": {"z": 1.0, "a": 2**70}}}]
CALL = {"id": "c", "type": "function", "function": {"name": "f", "arguments": '{"z": 1}'}}


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


def text(**fields):
    return TEXT, {"prompt": "Café", "seed": 1, "max_tokens": 5} | fields


def chat(**fields):
    return CHAT, {"messages": MESSAGES, "seed": 2, "max_tokens": 5} | fields


ANSWERED = [
    text(),
    text(model="tiny", max_tokens=None, user="me"),
    text(echo=True),
    text(echo=True, logprobs=2, n=2),
    text(echo=True, logprobs=0, max_tokens=0),
    text(logprobs=5, return_tokens_as_token_ids=True),
    text(prompt=["A", "B", [9, 10]], n=2, logprobs=1),
    text(prompt=[[9], [10, 11]], echo=True, return_token_ids=True),
    text(prompt="\u2028\x00🙂", echo=True, add_special_tokens=False),
    text(n=3, best_of=3, temperature=1.5, top_k=20.0, top_p=0.9, min_p=0.01),
    text(max_tokens=None, n_predict=30, stop_sequences=["e"], include_stop_str_in_output=True),
    text(max_tokens=None, min_tokens=20, logit_bias={"2": 100}),
    text(temprature=0, tools=[], stream=False, stream_options={"odd": 1}),
    text(padding="x" * 100_000, deep=nested(63)),
    chat(),
    chat(n=2, logprobs=True, top_logprobs=3, return_token_ids=True),
    chat(tools=TOOLS, tool_choice="auto", parallel_tool_calls=False, return_token_ids=True),
    chat(tools=TOOLS, tool_choice="none", max_completion_tokens=2),
    chat(continue_final_message=True, chat_template_kwargs={"a": [1]}, prompt="ignored"),
    chat(
        messages=[
            {"role": "developer", "content": [{"type": "text", "text": "A"}], "extra": 1},
            {"role": "assistant", "content": None, "tool_calls": [CALL], "reasoning": "So."},
            {"role": "tool", "tool_call_id": "c", "content": "2"},
        ]
    ),
    ("/tokenize", {"messages": MESSAGES, "tools": TOOLS}),
    ("/detokenize", {"tokens": [9, 10]}),
    text(guided_regex="a+"),
    chat(tools=TOOLS, tool_choice="required"),
    chat(response_format={"type": "json_object"}),
]
REFUSED = [
    text(model="other"),
    text(model=7),
    text(prompt=None),
    text(prompt=[]),
    text(prompt=["A", 7]),
    text(prompt=["A", [10**6]]),
    text(prompt=[5] * 600),
    text(prompt=["A", "B"], session_id="s"),
    text(prompt=["A"] * 40, n=2),
    text(max_tokens="4"),
    text(max_tokens=None, n_predict=-7),
    text(max_new_tokens=6),
    text(seed=2**64),
    text(top_p=1.5),
    text(logprobs=True),
    text(n=0),
    text(n=100),
    text(best_of=2),
    text(priority=1),
    text(logit_bias={"a": 1}),
    text(stop=[""]),
    text(stream="yes"),
    text(stream=True, top_k=-5),
    text(guided_regex="("),
    chat(model="other"),
    chat(messages=None, prompt="A"),
    chat(messages=[]),
    chat(messages=[{"role": "user", "content": 3}]),
    chat(messages=[{"role": "user", "content": [{"type": "image_url"}]}]),
    chat(echo=True),
    chat(logprobs=2),
    chat(top_logprobs=2),
    chat(tools={}),
    chat(tool_choice="required"),
    chat(response_format={"type": "json_schema"}),
    (CHAT, {}),
    (CHAT, [1]),
    ("/detokenize", {"tokens": [10**6]}),
]


@pytest.fixture(scope="module")
def server(programs, models, tmp_path_factory):
    """Without the prefix cache, `cached_tokens` does not depend on which client asks first."""
    folder = tmp_path_factory.mktemp("dialect")
    model = models.variant("llama", folder / "model", max_position_embeddings=512)
    flags = ("--served-model-name", "tiny", "--max-seqs", 16, "--max-waiting", 16)
    with programs.serve(model, *template_flags(folder), *flags, "--no-prefix-cache") as server:
        yield server


@pytest.fixture
def batch(programs, tmp_path):
    def run(server, lines, *flags, exit_code=0):
        files = (tmp_path / "in.jsonl", tmp_path / "out.jsonl")
        files[0].write_text(json_lines(*lines))
        command = ("batch", *files, "--overwrite", "--server", server.address, *flags)
        programs.quire(*command, exit_code=exit_code)
        return rows_of(files[1])

    return run


def lines_of(cases):
    return [{"custom_id": "a", "method": "POST", "url": url, "body": body} for url, body in cases]


def comparable(status, body):
    """Keeps the order of keys, and drops ids and the time."""
    return status, re.sub(r'(cmpl-|call_)[0-9a-f]{16}|"created": \d+', "", json.dumps(body))


def from_row(row):
    return comparable(row["response"]["status_code"], row["response"]["body"])


def over_http(server, url, body):
    response = http.ask(server.http_address, "POST", url, body)
    return comparable(response.status, response.json)


@pytest.mark.parametrize("cases", [ANSWERED, REFUSED], ids=["answered", "refused"])
def test_a_body_gets_the_same_reply(batch, server, cases):
    rows = batch(server, lines_of(cases), exit_code=4 if cases is REFUSED else 0)
    for number, (row, (url, body)) in enumerate(zip(rows, cases, strict=True), start=1):
        assert from_row(row) == over_http(server, url, body), body
        if cases is REFUSED:
            message = row["response"]["body"]["error"]["message"]
            assert row["error"]["message"] == f"line {number}: {message}"
        else:
            assert (row["response"]["status_code"], row["error"]) == (200, None)


def test_a_line_that_asks_for_a_stream_gets_the_whole_reply(batch, server):
    stream = {"stream": True, "stream_options": {"include_usage": True}}
    rows = batch(server, lines_of([text(**stream), chat(**stream)]))
    assert list(map(from_row, rows)) == [over_http(server, *text()), over_http(server, *chat())]


def test_flags_fill_in_only_what_a_body_leaves_unset(batch, server):
    flags = ("--max-tokens", 3, "--seed", 9, "--repetition-penalty", 1.5, "--system", "S")
    own = {"prompt": "A", "n_predict": 7, "seed": 1, "repeat_penalty": 1}
    bodies = [(TEXT, own), (CHAT, {"messages": MESSAGES, "seed": -1})]
    filled = {"max_tokens": 3, "seed": 9, "repetition_penalty": 1.5}
    filled["messages"] = [{"role": "system", "content": "S"}, *MESSAGES]
    rows = batch(server, lines_of(bodies), *flags)
    expected = [over_http(server, TEXT, own), over_http(server, CHAT, filled)]
    assert list(map(from_row, rows)) == expected


def test_reasoning_tool_calls_and_a_failure_of_the_model(programs, batch, tmp_path):
    call = '<tool_call>{"name": "f", "arguments": {"z": 1}}</tool_call>'
    scripts = {100: [*spell(f"<think>So.</think>{call}{call}"), END], 300: [*spell("A"), FAULT]}
    scripted_model.write_checkpoint(tmp_path, scripts)
    template = "{# <think></think><tool_call></tool_call> #}{{ messages[0].content }}"
    template += "{% for tool in tools or [] %}{{ tool.function.name }}{% endfor %}"
    (tmp_path / "chat_template.jinja").write_text(template)
    cue = {"messages": [{"role": "user", "content": "." * 99}], "tools": TOOLS}
    cases = [(CHAT, cue), (CHAT, cue | {"parallel_tool_calls": False, "temperature": 0})]
    cases.append((TEXT, {"prompt": [9] * 300}))
    with programs.serve(tmp_path, "--no-prefix-cache") as server:
        *rows, plain = batch(server, [*lines_of(cases), cue], exit_code=4)
        assert list(map(from_row, rows)) == [over_http(server, *case) for case in cases]
    assert [row["response"]["status_code"] for row in rows] == [200, 200, 500]
    assert (plain["text"], plain["reasoning_content"]) == ("", "So.")
    assert [each["function"] for each in plain["tool_calls"]] == [CALL["function"]] * 2


@pytest.mark.parametrize("fields", [{"logprobs": 3}, {"logprobs": True, "top_logprobs": 3}])
def test_a_plain_row_has_the_same_logprobs_from_a_text_as_from_a_chat(batch, server, fields):
    line = fields | {"seed": 1, "max_tokens": 30, "ignore_eos": True, "return_token_ids": True}
    (as_chat,) = batch(server, [line | {"prompt": "A"}])
    rendered = {"prompt": "<user>A<assistant>", "add_special_tokens": False}
    (as_text,) = batch(server, [line | rendered], "--raw")
    assert as_text == as_chat | {"prompt": rendered["prompt"]}

    request = api.seeded(rendered["prompt"], 30, seed=1, logprobs=3)
    request.add_special_tokens = False
    (choice,) = server.generate(request).choices
    assert as_text["token_ids"] == list(choice.token_ids)
    for entry, token in zip(as_text["logprobs"], choice.logprobs, strict=True):
        found = [
            (bytes(each["bytes"]), each["logprob"]) for each in (entry, *entry["top_logprobs"])
        ]
        assert found == [(each.token_bytes, each.logprob) for each in (token, *token.top)]


def test_plain_lines_keep_their_own_rules(batch, server):
    lines = [
        {"prompt": ["A"], "model": "hosted"},
        {"prompt": "A", "min_tokens": 300},
        {"prompt": ["A", "B"]},
        {"prompt": "A", "echo": True},
    ]
    rows = batch(server, lines, "--ignore-eos", exit_code=4)
    assert [row.get("completion_tokens") for row in rows] == [256, 300, None, None]


def test_a_plain_line_may_have_a_column_named_stream(batch, server):
    line = {"prompt": "A", "seed": 1, "max_tokens": 3}
    labelled = line | {"stream": "science", "stream_options": ["arts", "science"]}
    first, second = batch(server, [line, labelled])
    assert second == first | {"index": 1}
