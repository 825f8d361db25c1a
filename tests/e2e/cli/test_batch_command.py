"""`quire batch`, against real servers."""

import codecs
import contextlib
import gzip
import json
import signal
import urllib.request

import pytest
from openai.types import Completion
from openai.types.chat import ChatCompletion

from tests.e2e.harness.command_line import (
    at_terminal,
    greedy_flags,
    greedy_text,
    json_lines,
    rendered,
    rows_of,
    stdin_from,
    template_flags,
)
from tests.e2e.harness.process import wait_until

TOKENS = 6
GREEDY = greedy_flags(TOKENS)
PROMPTS = ["Café crème?", '{name} says "hi"', "  3 € for a naïve one"]
TEXT = "".join(prompt + "\n" for prompt in PROMPTS)
SOME_ROWS_FAILED = 4


@pytest.fixture(scope="module")
def chat_server(programs, endless_model, tmp_path_factory):
    template = template_flags(tmp_path_factory.mktemp("template"))
    with programs.serve(endless_model, *template, "--served-model-name", "tiny") as server:
        yield server


@pytest.fixture
def batch(programs, chat_server, tmp_path):
    """Gives the rows and what went to stderr."""

    def run(content, *flags, name="in.txt", server=chat_server, exit_code=0):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        out = tmp_path / "out.jsonl"
        out.unlink(missing_ok=True)
        command = ("batch", tmp_path / name, out, "--server", server.address, *flags)
        output = programs.quire(*command, exit_code=exit_code)
        assert not output.stdout
        return rows_of(out) if out.exists() else None, output.stderr

    return run


def test_plain_lines(batch, chat_server):
    rows, notes = batch(TEXT, *GREEDY, "--system", "S")
    assert [(row["index"], row["prompt"]) for row in rows] == list(enumerate(PROMPTS))
    for row in rows:
        assert row["text"] == greedy_text(chat_server, rendered(row["prompt"], system="S"), TOKENS)
        assert (row["finish_reason"], row["completion_tokens"]) == ("length", TOKENS)
    assert "3 answered, 0 failed" in notes
    assert "tokens/s" in notes


SAVED = {
    "mark": codecs.BOM_UTF8 + TEXT.encode(),
    "crlf": TEXT.replace("\n", "\r\n").encode(),
    "cr": TEXT.replace("\n", "\r").encode(),
    "blanks": ("\n" + TEXT.replace("\n", " \t\n \n")).encode(),
    "no last newline": TEXT.rstrip().encode(),
    "joined files": b"".join(codecs.BOM_UTF8 + line.encode() for line in TEXT.splitlines(True)),
    "utf-16": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"),
    "utf-32": TEXT.encode("utf-32"),
    "json lines": json_lines(*({"prompt": prompt} for prompt in PROMPTS)).encode("utf-16"),
}


def test_files_as_people_save_them(batch):
    expected, _ = batch(TEXT, *GREEDY)
    for name, content in SAVED.items():
        assert batch(content, *GREEDY)[0] == expected, name

    for encoding in ("windows-1252", "utf-16be"):
        assert batch(TEXT.encode(encoding), *GREEDY, "--encoding", encoding)[0] == expected
    assert batch(SAVED["mark"], *GREEDY, "--encoding", "windows-1252")[0] == expected


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("in.txt", b" \r\n\n", "no prompts"),
        ("in.txt", gzip.compress(TEXT.encode(), mtime=0), "gzip"),
        ("in.txt", TEXT.encode("utf-16")[:-1], "UTF-16LE text, in line 3"),
        ("in.txt", TEXT + "\0", "zero byte in line 4"),
        ("in.txt", b"A\n" + TEXT.encode("cp1252"), "line 2: name its encoding, as in --encoding"),
        ("in.txt", "A\nB\n".encode("utf-16-le"), "--encoding"),
        ("in.json", json.dumps([{"prompt": "a"}], indent=2), "JSON list"),
        ("in.txt", json.dumps([{"prompt": "a"}]), "JSON list"),
        ("in.csv", 'id,prompt\n1,"a, b"\n', "table"),
    ],
    ids=["blank", "gzip", "cut", "zero", "cp1252", "unmarked", "indented", "list", "table"],
)
def test_a_file_of_another_kind_is_named(batch, name, content, cause):
    rows, notes = batch(content, name=name, exit_code=1)
    assert rows is None
    assert name in notes
    assert cause in notes


def test_json_lines(batch, chat_server):
    turns = [{"role": "user", "content": [{"type": "text", "text": "B"}]}]
    content = json_lines(
        {"id": 7, "prompt": "A", "max_tokens": 2.0, "seed": None, "topic": "x", "model": "big"},
        {"messages": turns},
        '"C"',
        {"prompt": "D", "n": 2},
    )
    rows, notes = batch(content, *GREEDY, "--raw")
    assert (rows[0]["id"], rows[0]["text"]) == (7, greedy_text(chat_server, "A", 2))
    assert rows[1]["text"] == greedy_text(chat_server, rendered("B"), TOKENS)
    assert rows[2]["text"] == greedy_text(chat_server, "C", TOKENS)
    both = [choice["text"] for choice in rows[3]["choices"]]
    assert both == [greedy_text(chat_server, "D", TOKENS)] * 2
    assert '"topic" is ignored' in notes
    assert '"big" are answered by tiny' in notes


def test_a_bad_line_gets_a_row_of_its_own(batch):
    bad = [
        ('{"prompt": "cut', "not valid JSON: parse error at column 16"),
        ("[" * 100_000, "deep"),
        ("17", "must be an object"),
        ({"question": "A"}, '"prompt" or "messages"'),
        ({"prompt": "A", "max_tokens": "4"}, "max_tokens must be"),
        ({"prompt": "A", "seed": 2**64}, "seed must be"),
        ({"prompt": "A", "top_p": 1.5}, "top_p"),
        ({"prompt": [10**6]}, "1000000"),
        ({"prompt": "A", "response_format": {"type": "yaml"}}, "response_format"),
        ({"messages": [{"role": "user", "content": 3}]}, "messages[0].content must be"),
    ]
    content = json_lines(*(line for line, _ in bad), "", {"prompt": "A"})
    rows, notes = batch(content, *GREEDY, name="in.jsonl", exit_code=SOME_ROWS_FAILED)
    assert rows.pop()["completion_tokens"] == TOKENS
    for number, (row, (_, cause)) in enumerate(zip(rows, bad, strict=True), start=1):
        assert row["error"]["message"].startswith(f"line {number}: ")
        assert cause in row["error"]["message"]
    assert "1 answered, 10 failed" in notes


@pytest.mark.release_only
def test_a_line_too_large_to_send_is_not_taken_for_an_overload(batch):
    rows, _ = batch("x" * (17 << 20) + "\nA\n", *GREEDY, exit_code=SOME_ROWS_FAILED)
    assert [row.get("error", {}).get("code") for row in rows] == ["invalid_argument", None]


def openai_line(name, url, **body):
    return {"custom_id": name, "method": "POST", "url": url, "body": {"model": "tiny"} | body}


def test_openai_lines_get_what_the_http_api_answers(batch, chat_server):
    call = {"id": "c", "type": "function", "function": {"name": "f", "arguments": '{"z": 1}'}}
    parts = [{"type": "text", "text": "A"}, {"type": "text", "text": "B"}]
    messages = [
        {"role": "user", "content": parts},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": "2"},
    ]
    tools = [{"type": "function", "function": {"name": "f", "description": "é"}}]
    chat = {"messages": messages, "tools": tools, "max_completion_tokens": 5, "seed": 1}
    lines = [
        openai_line("a", "/v1/chat/completions", **chat, n=2, logprobs=True, top_logprobs=2),
        openai_line("b", "/v1/chat/completions", **chat, tool_choice="none", stop="e"),
        openai_line("c", "/v1/completions", prompt="A", seed=2, logprobs=3, ignore_eos=True),
        openai_line("d", "/v1/completions", prompt=[9, 10], seed=3, logit_bias={"80": 100}),
    ]
    rows, _ = batch(json_lines(*lines))

    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for line, row in zip(lines, rows, strict=True):
        assert (row["custom_id"], row["error"]) == (line["custom_id"], None)
        assert row["response"]["status_code"] == 200
        body = row["response"]["body"]
        (ChatCompletion if "chat" in line["url"] else Completion).model_validate(body)
        url, sent = f"http://{chat_server.http_address}{line['url']}", json.dumps(line["body"])
        request = urllib.request.Request(url, sent.encode(), {"Content-Type": "application/json"})
        with direct.open(request) as reply:
            expected = json.load(reply)
        for answer in (body, expected):
            del answer["id"], answer["created"], answer["usage"]["prompt_tokens_details"]
        assert body == expected


def test_bad_openai_lines_get_openai_error_rows(batch):
    content = json_lines(
        '{"custom_id": "cut',
        openai_line("a", "/v1/embeddings", input="A"),
        openai_line("b", "/v1/completions", prompt="A", guided_regex="("),
        openai_line("c", "/v1/chat/completions", prompt="A"),
        openai_line("d", "/v1/completions", prompt="A", model="hosted"),
    )
    rows, notes = batch(content, exit_code=SOME_ROWS_FAILED)
    assert [row["custom_id"] for row in rows] == [None, "a", "b", "c", "d"]
    statuses = [row["response"] and row["response"]["status_code"] for row in rows]
    assert statuses == [None, None, 400, 400, 404]
    causes = ["JSON", "/v1/embeddings", "guided_regex", "messages", "'hosted' does not exist"]
    for row, cause in zip(rows, causes, strict=True):
        assert cause in row["error"]["message"]
    assert "--served-model-name" in notes


def test_all_are_in_flight_together_and_written_in_order(programs, chat_server, tmp_path):
    lengths = list(range(40, 0, -1))
    (tmp_path / "in").write_text(json_lines(*({"prompt": "A", "max_tokens": n} for n in lengths)))
    command = ("batch", tmp_path / "in", tmp_path / "out", "--server", chat_server.address)
    with contextlib.ExitStack() as stack:
        with chat_server.paused():
            run = stack.enter_context(programs.start("quire", *command, "--ignore-eos"))
            wait_until(lambda: chat_server.unfinished() == len(lengths), "every request")
        run.wait()
    assert [row["completion_tokens"] for row in rows_of(tmp_path / "out")] == lengths


def test_a_short_queue_only_slows_it_down(programs, models, batch):
    prompts = [f"Number {number}" for number in range(60)]
    content = json_lines({"prompt": "Never fits", "n": 100}, *({"prompt": p} for p in prompts))
    with programs.serve(models["llama"], "--max-waiting", 2, "--max-seqs", 2) as server:
        rows, _ = batch(content, *GREEDY, server=server, exit_code=SOME_ROWS_FAILED)
        assert "error" in rows.pop(0)
        assert [row["text"] for row in rows] == [greedy_text(server, p, TOKENS) for p in prompts]


@pytest.mark.parametrize("event", ["sigint", "sigterm", "server gone"])
def test_an_interrupted_run_keeps_what_it_finished(programs, endless_model, tmp_path, event):
    lengths = [3, 100_000, 3, 3, 100_000]
    (tmp_path / "in").write_text(json_lines(*({"prompt": "A", "max_tokens": n} for n in lengths)))
    out = tmp_path / "out"
    with programs.serve(endless_model) as server:
        command = ("batch", tmp_path / "in", out, "--server", server.address, "--ignore-eos")
        # The last starts only when the client has the three short answers.
        with programs.start("quire", *command, "--concurrency", 2) as run:
            server.wait_for(
                lambda s: s.totals.finished_sequences == 3 and s.running_sequences == 2, "the last"
            )
            assert [row["index"] for row in rows_of(out)] == [0]
            if event == "server gone":
                server.process.signal(signal.SIGINT)
                server.process.wait()
                run.wait(1)
            else:
                run.signal(signal.Signals[event.upper()])
                run.wait(128 + signal.Signals[event.upper()])
                server.wait_until_idle()
            assert "3 of 5 rows written" in run.stderr
    assert [row["index"] for row in rows_of(out)] == [0, 2, 3]


def test_nothing_is_overwritten_in_vain(programs, chat_server, tmp_path):
    source, old = tmp_path / "in", tmp_path / "old"
    source.write_text(TEXT)
    (tmp_path / "soft").symlink_to(source)
    (tmp_path / "hard").hardlink_to(source)
    server = ("--server", chat_server.address)
    for given, out in [(source, source), (source, "soft"), (source, "hard"), ("-", source)]:
        command = ("batch", given, tmp_path / out, "--overwrite", *server)
        output = programs.quire(*command, wrapper=stdin_from(source), exit_code=1)
        assert "is the input" in output.stderr
    assert source.read_text() == TEXT

    old.write_text("older results\n" * 1000)
    programs.quire("batch", source, old, "--overwrite", "--model", tmp_path, exit_code=1)
    assert old.read_text() == "older results\n" * 1000
    programs.quire("batch", source, old, "--overwrite", *server, *GREEDY)
    assert len(rows_of(old)) == len(PROMPTS)
    full = programs.quire("batch", source, "/dev/full", *server, *GREEDY, exit_code=1)
    assert "No space left" in full.stderr


def test_pipes_and_a_private_server(programs, models, tmp_path):
    (tmp_path / "in").write_text(TEXT)
    command = ("batch", "-", "-", "--model", models["llama"], *GREEDY)
    output = programs.quire(*command, wrapper=stdin_from(tmp_path / "in"))
    assert [json.loads(line)["prompt"] for line in output.stdout.split("\n")[:-1]] == PROMPTS
    assert output.stderr.count("no chat template") == 1


def test_a_terminal_gets_a_bar(programs, chat_server, tmp_path):
    (tmp_path / "in").write_text(json_lines('"A"', {"prompt": "B", "max_tokens": 100_000}))
    command = ("batch", tmp_path / "in", tmp_path / "out", "--server", chat_server.address)
    with at_terminal(programs, *command, *GREEDY) as terminal:
        terminal.expect(f"\r[{'#' * 12}{' ' * 12}] 1 of 2 done")
        terminal.type("\x03")
        terminal.wait(128 + signal.SIGINT)
    chat_server.wait_until_idle()
