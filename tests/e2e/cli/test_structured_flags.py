"""The flags of generate, chat and batch that constrain an answer and its reasoning."""

import json
import re

import jsonschema
import pytest

from tests.e2e.harness import api, reciter
from tests.e2e.harness.command_line import json_lines, rows_of, stdin_from
from tests.e2e.harness.reciter import GRAMMAR, GRAMMAR_AS_REGEX, PROSE, SCHEMA, THOUGHT


@pytest.fixture(scope="module")
def server(programs, tmp_path_factory):
    with reciter.serve(programs, tmp_path_factory.mktemp("reciter")) as server:
        yield server


@pytest.fixture
def quire(programs, server):
    def run(*arguments, **options):
        return programs.quire(*arguments, "--server", server.address, "--temperature", 0, **options)

    return run


@pytest.fixture
def generate(quire, server):
    return lambda script, *flags, **options: quire(
        "generate", reciter.cue(server, script), *flags, **options
    )


def test_generate_with_each_inline_constraint(generate):
    jsonschema.validate(
        json.loads(generate("prose", "--json-schema", json.dumps(SCHEMA)).stdout), SCHEMA
    )
    assert json.loads(generate("json", "--json-object").stdout) == {"a": [1, "b"]}
    assert re.fullmatch(r"\d{3}\n", generate("prose", "--regex", r"\d{3}", "--raw").stdout)
    assert generate("prose", "--choice", "No.", "--choice", "Well, a,b").stdout == "Well, a,b\n"


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_a_file_is_read_however_it_was_saved(generate, tmp_path, encoding, newline):
    schema = json.dumps({"const": "ž"}, indent=2, ensure_ascii=False)
    for flag, text, expected in (
        ("--json-schema-file", schema, '"ž"'),
        ("--grammar-file", GRAMMAR, GRAMMAR_AS_REGEX),
    ):
        (tmp_path / "file").write_text(text, encoding=encoding, newline=newline)
        assert re.fullmatch(expected, generate("prose", flag, tmp_path / "file").stdout.strip())


@pytest.mark.parametrize(
    ("flag", "content", "words"),
    [
        ("--json-schema-file", b'\r\n\r\n{"type": object}', "line 3"),
        ("--json-schema-file", b'{"const": "\xe9"}', "save it as UTF-8"),
        ("--grammar-file", b" \n", "is empty"),
        ("--json-schema", b"{}", "use --json-schema-file"),
    ],
)
def test_a_bad_file_is_named_before_a_model_loads(programs, tmp_path, flag, content, words):
    (tmp_path / "bad").write_bytes(content)
    flags = (flag, tmp_path / "bad", "--model", tmp_path / "no model")
    error = programs.quire("generate", "hi", *flags, exit_code=1).stderr
    assert words in error
    assert str(tmp_path / "bad") in error


def test_two_constraints_are_a_mistake(quire):
    error = quire("chat", "--regex", "a", "--json-object", exit_code=2).stderr
    assert "--regex cannot be used with --json-object" in error


def test_a_constrained_answer_that_is_cut_short_is_a_failure(generate):
    output = generate("json", "--json-object", "--max-tokens", 4, exit_code=1)
    assert (output.stdout, "--max-tokens" in output.stderr) == ('{"a"\n', True)


def test_reasoning_flags(generate):
    output = generate("thought", "--thinking-budget", 6, "--choice", "No!")
    assert (output.stderr.splitlines()[0], output.stdout) == (THOUGHT[:6], "No!\n")

    def prompt_tokens(*flags):
        return int(re.search(r"(\d+) tokens in", generate("prose", *flags).stderr)[1])

    assert prompt_tokens("--reasoning-effort", "low", "--max-tokens", 1) > prompt_tokens()


def test_every_turn_of_a_chat_is_constrained(quire, tmp_path):
    (tmp_path / "input").write_text("one\ntwo\n")
    flags = ("--regex", r"\d{3}", "--reasoning-effort", "none")
    output = quire("chat", *flags, wrapper=stdin_from(tmp_path / "input"))
    assert re.fullmatch(r"(\d{3}\n){2}", output.stdout)


def test_a_batchs_line_outranks_its_flags(quire, server, tmp_path):
    prose, thought = ({"prompt": reciter.cue(server, name)} for name in ("prose", "thought"))
    lines = [prose, prose | {"guided_regex": "x"}, prose | {"response_format": {"type": "text"}}]
    lines += [thought, thought | {"thinking_token_budget": 3}]
    files = (tmp_path / "in.jsonl", tmp_path / "out.jsonl")
    files[0].write_text(json_lines(*lines))
    quire("batch", *files, "--choice", "No!", "--thinking-budget", 10)
    rows = rows_of(files[1])
    assert [row["text"] for row in rows] == ["No!", "x", PROSE, "No!", "No!"]
    assert [row["reasoning_content"] for row in rows[3:]] == [THOUGHT[:10], THOUGHT[:3]]

    other_job = quire("batch", *files, "--choice", "Yes!", "--thinking-budget", 10, exit_code=1)
    assert "sampling flags" in other_job.stderr


def test_a_batchs_flags_reach_every_dialect(quire, server, tmp_path):
    def run(*flags, bodies):
        lines = [
            {"custom_id": "a", "method": "POST", "url": url, "body": body} for url, body in bodies
        ]
        files = (tmp_path / "in.jsonl", tmp_path / "out.jsonl")
        files[0].write_text(json_lines(*lines))
        quire("batch", *files, "--overwrite", *flags)
        return [row["response"]["body"] for row in rows_of(files[1])]

    def asking(script, **fields):
        messages = [{"role": "user", "content": reciter.cue(server, script)}]
        return "/v1/messages", {"max_tokens": 50, "messages": messages} | fields

    free = {"input": reciter.cue(server, "prose"), "text": {"format": {"type": "text"}}}
    own_budget = asking("thought", thinking={"type": "enabled", "budget_tokens": 3})
    *messages, response = run(
        *("--choice", "No!", "--thinking-budget", 10),
        bodies=[asking("thought"), own_budget, ("/v1/responses", free)],
    )
    for message, budget in zip(messages, (10, 3), strict=True):
        thinking, answer = message["content"]
        assert (thinking["thinking"], answer["text"]) == (THOUGHT[:budget], "No!")
    assert response["output"][-1]["content"][0]["text"] == PROSE
    assert run("--stop", ",", bodies=[asking("prose")])[0]["stop_sequence"] == ","

    hi = [{"role": "user", "content": "Hi"}]
    counts = run(
        *("--system", "Be brief.", "--reasoning-effort", "low"),
        bodies=[
            ("/v1/messages/count_tokens", {"messages": hi}),
            ("/v1/messages/count_tokens", {"messages": hi, "system": "Be brief."}),
            ("/v1/responses/input_tokens", {"input": "Hi"}),
            ("/v1/responses/input_tokens", {"input": "Hi", "instructions": "Be brief."}),
        ],
    )
    chat = {
        "messages": [{"role": "system", "content": "Be brief."}, *hi],
        "reasoning_effort": "low",
    }
    expected = server.stub.Tokenize(api.pb.TokenizeRequest(chat=chat)).token_ids
    assert [count["input_tokens"] for count in counts] == [len(expected)] * 4
