"""`quire chat` and the chat side of `quire generate`, at a terminal and in pipes."""

import re
import signal

import pytest

from tests.e2e.harness import api
from tests.e2e.harness.command_line import (
    at_terminal,
    greedy_flags,
    greedy_text,
    rendered,
    shown,
    stdin_from,
    template_flags,
)
from tests.e2e.harness.process import wait_until
from tests.support import scripted_model
from tests.support.expectations import TEST_MODEL

TOKENS = 12
GREEDY = greedy_flags(TOKENS)
CTRL_C, CTRL_D, UP, LEFT = "\x03", "\x04", "\x1b[A", "\x1b[D"
LONG = "More than a block of KV, 1 2 3 4 5 6 7 8 9 10 11 12."


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    return template_flags(tmp_path_factory.mktemp("template"))


@pytest.fixture(scope="module")
def chat_server(programs, endless_model, template):
    with programs.serve(endless_model, *template) as server:
        yield server


@pytest.fixture
def piped(programs, tmp_path):
    def chat(text, *flags, **options):
        (tmp_path / "input").write_bytes(text if isinstance(text, bytes) else text.encode())
        return programs.quire("chat", *flags, wrapper=stdin_from(tmp_path / "input"), **options)

    return chat


def answer(server, *turns, system=None):
    return greedy_text(server, rendered(*turns, system=system), TOKENS)


def lines(*answers):
    return "".join(shown(text) + "\n" for text in answers)


def test_generate_uses_the_template_unless_told_raw(programs, chat_server):
    def generate(*flags):
        command = ("generate", "Why?", "--server", chat_server.address, *GREEDY)
        return programs.quire(*command, *flags).stdout.removesuffix("\n")

    assert generate() == answer(chat_server, "Why?")
    assert generate("--system", "Be brief.") == answer(chat_server, "Why?", system="Be brief.")
    assert generate("--raw") == greedy_text(chat_server, "Why?", TOKENS) != generate()


def test_a_model_without_a_template(programs, server, piped):
    command = ("generate", "Why?", "--system", "Be brief.", "--server", server.address)
    output = programs.quire(*command, *GREEDY)
    assert output.stdout == greedy_text(server, "Be brief.\n\nWhy?", TOKENS) + "\n"
    assert "no chat template" in output.stderr
    assert "--chat-template" in piped("Why?\n", "--server", server.address, exit_code=1).stderr


def test_a_faulty_template_is_no_reason_to_answer_raw(programs, models, piped, tmp_path):
    model = models.variant("llama", tmp_path / "model")
    (model / "chat_template.jinja").write_text("{% if %}")
    with programs.serve(model) as server:
        flags = ("--server", server.address, *GREEDY)
        output = programs.quire("generate", "Why?", *flags, exit_code=1)
        assert (output.stdout, "chat_template.jinja: line 1" in output.stderr) == ("", True)
        assert programs.quire("generate", "Why?", "--raw", *flags).stdout
        assert "line 1" in piped("Why?\n", "--server", server.address, exit_code=1).stderr


def test_reasoning_goes_to_stderr(programs, tmp_path):
    script = [*scripted_model.spell("<think>Hmm.</think>Yes."), scripted_model.END]
    (tmp_path / "plain.jinja").write_text("{# <think></think> #}{{ messages[0].content }}")
    model = scripted_model.write_checkpoint(tmp_path, {len("A?"): script})
    flags = ("--chat-template", tmp_path / "plain.jinja", "--temperature", 0)
    output = programs.quire("generate", "A?", "--model", model, *flags)
    assert output.stdout == "Yes.\n"
    assert "Hmm." in output.stderr


@pytest.mark.release_only
def test_a_real_model_remembers_what_it_was_told(piped):
    said = "My name is Ada.\nWhat is my name?\n"
    output = piped(said, "--model", TEST_MODEL, "--temperature", 0, "--max-tokens", 20)
    assert "Ada" in output.stdout.splitlines()[-1]


def test_piped_lines_are_one_conversation(chat_server, piped):
    said = '\ufeffOne\r\n\r\n/etc/hosts?\r\n"""a\r\n\r\n/b"""'
    output = piped(said, "--server", chat_server.address, "--system", "S", *GREEDY)
    first = answer(chat_server, "One", system="S")
    second = answer(chat_server, "One", first, "/etc/hosts?", system="S")
    third = answer(chat_server, "One", first, "/etc/hosts?", second, "a\n\n/b", system="S")
    assert output.stdout == lines(first, second, third)


def test_commands_change_the_conversation(chat_server, piped):
    said = "A\nB\n/undo\n/system S\nC\n/retry\n/trim\nD\n/clear\n/system\nE\n/stats\n/exit\nF\n"
    output = piped(said, "--server", chat_server.address, *GREEDY)
    a = answer(chat_server, "A")
    c = answer(chat_server, "A", a, "C", system="S")
    d = answer(chat_server, "C", c, "D", system="S")
    b, e = answer(chat_server, "A", a, "B"), answer(chat_server, "E")
    assert output.stdout == lines(a, b, c, c, d, e)
    assert f"of {2**17} tokens" in output.stderr


@pytest.mark.parametrize(
    ("said", "cause"),
    [
        ("/frobnicate\nA\n", "no command /frobnicate"),
        ("/undo\nA\n", "empty"),
        ('"""A\n', 'inside """'),
        (b"\ncaf\xe9\nA\n", "line 2 of stdin is not UTF-8"),
        ("A\n".encode("utf-16-le"), "not UTF-8"),
    ],
)
def test_piped_input_ends_at_a_mistake(chat_server, piped, said, cause):
    output = piped(said, "--server", chat_server.address, *GREEDY, exit_code=1)
    assert not output.stdout
    assert cause in output.stderr


def test_editing_keys_and_history(programs, chat_server):
    first = answer(chat_server, "žluť")
    with at_terminal(programs, "chat", "--server", chat_server.address, *GREEDY) as terminal:
        terminal.prompt()
        terminal.type(f"dropped{CTRL_C}")
        terminal.prompt()
        terminal.type(f"žuťé\x7f{LEFT}{LEFT}l\r")
        assert lines(first) in terminal.prompt()
        terminal.type("/nonsense\r")
        assert "no command" in terminal.prompt()
        terminal.type(f"{UP}{UP}\r")
        assert lines(answer(chat_server, "žluť", first, "žluť")) in terminal.prompt()
        terminal.type(CTRL_D)
        terminal.wait()
        assert not terminal.is_editing()


@pytest.mark.parametrize("private", [False, True], ids=["running", "private"])
def test_ctrl_c_stops_an_answer_and_no_more(
    programs, chat_server, endless_model, template, private
):
    where = ("--model", endless_model, *template) if private else ("--server", chat_server.address)
    with at_terminal(programs, "chat", *where, *greedy_flags(100_000)) as terminal:
        terminal.prompt()
        for message in ("One", "Two"):
            terminal.type(f"/clear\r{message}\r")
            terminal.expect(shown(answer(chat_server, message)[:6]))
            terminal.type(CTRL_C)
            terminal.prompt()
            chat_server.wait_until_idle()
        terminal.type(CTRL_D)
        terminal.wait()


@pytest.mark.parametrize("ending", ["ctrl-d", "sigterm"])
def test_the_session_lasts_as_long_as_the_conversation(programs, chat_server, ending):
    with at_terminal(programs, "chat", "--server", chat_server.address, *GREEDY) as terminal:
        terminal.prompt()
        terminal.type(f"{LONG}\r")
        terminal.prompt()
        chat_server.wait_for(lambda s: s.sessions == 1 and s.kv_blocks.pinned, "the pin")
        terminal.type("And?\r")
        terminal.prompt()
        terminal.type("/stats\r")
        assert re.search(r"\(\d+ cached\)", terminal.prompt())
        if ending == "ctrl-d":
            terminal.type(CTRL_D)
            terminal.wait()
        else:
            terminal.process.signal(signal.SIGTERM)
            terminal.wait(128 + signal.SIGTERM)
        assert not terminal.is_editing()
    status = chat_server.status()
    assert (status.sessions, status.kv_blocks.pinned) == (0, 0)


def test_a_full_context_is_explained_on_a_server_without_sessions(programs, models, template):
    server = ("--model", models["llama"], *template, "--no-prefix-cache", "--max-model-len", 64)
    with at_terminal(programs, "chat", *server, "--temperature", 0, "--ignore-eos") as terminal:
        terminal.prompt()
        for message, reply in [
            ("A", "the context of 64 tokens is full"),
            (LONG, "/clear all of it"),
            ("/clear", "forgotten"),
            (LONG * 2, "send a shorter message"),
            ("B", "The answer stops here"),
        ]:
            terminal.type(message + "\r")
            assert reply in terminal.prompt()
        terminal.type("/exit\r")
        terminal.wait()


def test_a_model_cannot_steer_the_terminal(programs, chat_server):
    def sample(seed):
        request = api.request(rendered("Go"), max_tokens=100, seed=seed, temperature=100)
        request.sampling.ignore_eos = True
        return chat_server.generate(request).choices[0].text

    seed = next(seed for seed in range(500) if "\x1b" in sample(seed))
    flags = ("--server", chat_server.address, "--seed", seed, "--temperature", 100)
    flags += ("--max-tokens", 100, "--ignore-eos")
    assert programs.quire("generate", "Go", *flags).stdout == sample(seed) + "\n"
    with at_terminal(programs, "generate", "Go", *flags) as terminal:
        terminal.wait()
        assert shown(sample(seed)) in terminal.text
        assert "\x1b" not in terminal.text
    with at_terminal(programs, "chat", *flags) as terminal:
        terminal.prompt()
        terminal.type("Go\r")
        assert shown(sample(seed)) in terminal.prompt()
        terminal.type(CTRL_D)
        terminal.wait()


def test_a_signal_ends_a_piped_conversation(programs, chat_server, tmp_path):
    (tmp_path / "input").write_text("A\nB\n")
    command = ("chat", "--server", chat_server.address, *greedy_flags(100_000))
    with programs.start("quire", *command, wrapper=stdin_from(tmp_path / "input")) as run:
        wait_until(lambda: run.stdout, "the answer to begin")
        run.signal(signal.SIGINT)
        run.wait(128 + signal.SIGINT)
    assert chat_server.wait_until_idle().sessions == 0
