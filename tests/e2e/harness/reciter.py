"""A served model that thinks and calls tools by rote, for the tests of each interface."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tests.e2e.harness import api
from tests.e2e.harness.server import Programs, Server
from tests.support import scripted_model
from tests.support.scripted_model import END, spell

NAMES = ["large", "small"]
_TEMPLATE = """\
{% for tool in tools or [] %}Call in <tool_call></tool_call>: {{ tool | tojson }}
{% endfor %}{% if reasoning_effort %}[effort]{{ reasoning_effort }}{% endif %}
{%- for message in messages %}[{{ message.role }}]{{ message.content or "" }}{% endfor %}[assistant]
{%- if enable_thinking is false %}<think></think>{% endif %}"""


def _tool(name: str, **properties: Any) -> dict[str, Any]:
    schema = {"type": "object", "properties": properties, "additionalProperties": False}
    parameters = schema | {"required": list(properties)}
    return {"type": "function", "function": {"name": name, "parameters": parameters}}


def _call(name: str, **arguments: Any) -> str:
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"


# Each has so few valid answers that a model which is led off its script soon ends.
TOOLS = [_tool("weather", city={"enum": ["Oslo", "Brno"]}), _tool("clock", utc={"type": "boolean"})]
SCHEMA = {
    "type": "object",
    "properties": {"colour": {"enum": ["žlutá", "red"]}, "sure": {"type": "boolean"}},
    "required": ["colour", "sure"],
    "additionalProperties": False,
}
GRAMMAR = '// A signed digit, in ž.\n\nstart: SIGN /[0-9]/ "ž"\nSIGN: "+" | "-"\n'
GRAMMAR_AS_REGEX = "[-+][0-9]ž"

THOUGHT = "Let me see, then."
PROSE = "Well, it depends."
SCRIPTS = {
    # Having thought already, it cannot escape a constraint into endless reasoning.
    "prose": f"<think></think>{PROSE}",
    "thought": f"<think>{THOUGHT}</think>Yes.",
    "two calls": f"{_call('weather', city='Oslo')}\n{_call('clock', utc=True)}",
    "json": '{"a": [1, "b"]} and so on',
}
_STARTS = {name: 700 * (index + 1) for index, name in enumerate(SCRIPTS)}


@contextlib.contextmanager
def serve(programs: Programs, folder: Path) -> Iterator[Server]:
    scripts = {_STARTS[name]: [*spell(text), END] for name, text in SCRIPTS.items()}
    scripted_model.write_checkpoint(folder, scripts)
    (folder / "chat_template.jinja").write_text(_TEMPLATE)
    with programs.serve(folder, *(f"--served-model-name={name}" for name in NAMES)) as server:
        yield server


def cue(server: Server, script: str, tools: Any = ()) -> str:
    """The user's message that makes a chat just as long as the script needs."""
    chat = {"messages": [{"role": "user", "content": ""}], "tools": map(json.dumps, tools)}
    shortest = server.stub.Tokenize(api.pb.TokenizeRequest(chat=chat)).token_ids
    return "." * (_STARTS[script] - len(shortest))
