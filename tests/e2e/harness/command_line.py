"""What the tests of the client commands share: a terminal, and a model that can chat."""

import contextlib
import json
import os
import pty
import re
import termios
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tests.e2e.harness import api
from tests.e2e.harness.process import Process, wait_until
from tests.e2e.harness.server import Programs, Server

_TEMPLATE = (
    "{% for message in messages %}<{{ message.role }}>{{ message.content }}{% endfor %}"
    "{% if tools %}<tools>{{ tools | tojson }}{% endif %}<assistant>"
)


def template_flags(folder: Path) -> tuple[str, Path]:
    """Gives a server the chat template that `rendered` imitates."""
    (folder / "template.jinja").write_text(_TEMPLATE)
    return "--chat-template", folder / "template.jinja"


def rendered(*turns: str, system: str | None = None) -> str:
    """The prompt of a conversation, whose turns are the user's and the assistant's by turns."""
    text = f"<system>{system}" if system else ""
    text += "".join(f"<{('user', 'assistant')[i % 2]}>{turn}" for i, turn in enumerate(turns))
    return text + "<assistant>"


def greedy_flags(tokens: int) -> tuple[Any, ...]:
    return "--temperature", 0, "--ignore-eos", "--max-tokens", tokens


def greedy_text(server: Server, prompt: str, tokens: int) -> str:
    return server.generate(api.greedy(prompt, tokens)).choices[0].text


def json_lines(*rows: Any) -> str:
    return "".join((row if isinstance(row, str) else json.dumps(row)) + "\n" for row in rows)


def rows_of(path: Path) -> list[Any]:
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def shown(text: str) -> str:
    """A model's text as a terminal may have it."""
    controls = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]"
    return re.sub(controls, lambda found: f"\\u{ord(found[0]):04x}", text.replace("\r", ""))


def stdin_from(path: Path) -> list[Any]:
    """A wrapper for `Programs.start`."""
    return ["sh", "-c", 'exec "$@" <"$0"', path]


class Terminal:
    """The far side of the pseudo-terminal that a program has for all three of its streams."""

    def __init__(self, process: Process, master: int) -> None:
        self.process = process
        self._master = master
        self._bytes = b""
        self._seen = 0

    @property
    def text(self) -> str:
        with contextlib.suppress(BlockingIOError):
            while piece := os.read(self._master, 1 << 16):
                self._bytes += piece
        return self._bytes.decode(errors="replace").replace("\r\n", "\n")

    def type(self, keys: str) -> None:
        os.write(self._master, keys.encode())

    def expect(self, text: str) -> str:
        """Waits for text that comes after what was expected before, and gives what lay between."""
        wait_until(lambda: text in self.text[self._seen :], f"{text!r} on the terminal")
        between = self.text[self._seen :].partition(text)[0]
        self._seen += len(between + text)
        return between

    def is_editing(self) -> bool:
        """Whether the program has the terminal in the mode that a line editor needs."""
        return not termios.tcgetattr(self._master)[3] & termios.ICANON

    def prompt(self) -> str:
        """Waits for a new prompt of `quire chat`, and gives the lines before it."""
        between = self.expect("\n>>> ")
        wait_until(self.is_editing, "the line editor")
        return between + "\n"

    def wait(self, exit_code: int = 0) -> None:
        wait_until(lambda: self.text is not None and not self.process.members(), "the end")
        self.process.wait(exit_code)


@contextlib.contextmanager
def at_terminal(programs: Programs, *arguments: Any) -> Iterator[Terminal]:
    master, slave = pty.openpty()
    os.set_blocking(master, False)
    termios.tcsetwinsize(master, (24, 200))
    # A session's leader that opens a terminal gets its signals.
    wrapper = ["sh", "-c", 'exec "$@" <>"$0" >&0 2>&0', os.ttyname(slave)]
    try:
        with programs.start("quire", *arguments, wrapper=wrapper, env={"TERM": "xterm"}) as process:
            terminal = Terminal(process, master)
            try:
                yield terminal
            except BaseException as error:
                error.add_note(f"the terminal ends with: {terminal.text[-2000:]!r}")
                raise
    finally:
        os.close(master)
        os.close(slave)
