"""Writes what transformers makes of templates and conversations, for the tests to compare with.

Run it from the root of the checkout: python -m tests.oracle.template_cases. For a longer run, or
other templates, write to another folder and name it to the tests in QUIRE_TEMPLATE_CASES.
"""

import argparse
import copy
import json
import re
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from transformers import AutoTokenizer
from transformers.utils.chat_template_utils import _compile_jinja_template

from tests.oracle.template_generator import generate
from tests.oracle.template_samples import SAMPLES, VARIABLES

Json = dict[str, Any]

DATA = Path("tests/data/templates")
HUB_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "weather",
            "description": "Says what it's like <outside>, in °C.",
            "parameters": {
                "type": "object",
                "properties": {
                    "town": {"type": "string", "description": 'Such as "Brno".'},
                    "days": {"type": "integer", "description": "From now.", "maximum": 7.0},
                    "units": {
                        "type": "array",
                        "description": "Wanted.",
                        "items": {"type": "string", "enum": ["mm", "hPa"]},
                    },
                },
                "required": ["town"],
            },
        },
    },
    {
        "type": "function",
        "function": {
            "name": "time",
            "description": "Tells the time.",
            "parameters": {"type": "object", "properties": {}},
        },
    },
]


def say(role: str, content: object, **fields: object) -> Json:
    return {"role": role, "content": content, **fields}


def call(number: int, name: str, arguments: str) -> Json:
    function = {"name": name, "arguments": arguments}
    return {"id": f"call0000{number}", "type": "function", "function": function}


def conversations() -> dict[str, Json]:
    """Each text and call that a prompt must keep has a word of its own, such as keep01."""
    system = say("system", "Be brief, keep01.\n")
    developer = say("developer", "Use metres, keep02.")
    later_system = say("system", "Now in Czech, keep03.")
    ask = say("user", " Wie ist's in Plzeň? keep04 🙂 {{ 1 }}\n")
    again = say("user", "And now, keep05?")
    thought = say("assistant", "<think>\nHm.\n</think>\n\nFine, keep06. ")
    weather = call(1, "weather", '{"town":"Plzeň keep07","days":2,"units":["mm"]}')
    result = say("tool", '{"rain": "keep08"}', tool_call_id=weather["id"], name="weather")
    time = call(2, "time_keep09", "{}")
    noon = say("tool", "noon keep10", tool_call_id=time["id"], name="time")
    both = say("assistant", "Looking, keep11.", tool_calls=[weather, time])
    parts = [{"type": "text", "text": "One keep12."}, {"type": "text", "text": "Two keep13."}]

    def tool_use(*messages: Json) -> Json:
        return {"messages": [ask, *messages], "tools": TOOLS}

    return {
        "one_turn": {"messages": [ask]},
        "turns": {"messages": [system, ask, thought, again]},
        "turns_without_system": {"messages": [ask, thought, say("user", parts)]},
        "out_of_turn": {"messages": [ask, again]},
        "developer": {"messages": [developer, ask]},
        "system_and_developer": {"messages": [system, developer, ask]},
        "later_developer": {"messages": [system, ask, thought, developer, again]},
        "later_system": {"messages": [system, ask, thought, again, later_system]},
        "refusal": {"messages": [ask, say("assistant", None, refusal="No, keep14."), again]},
        "no_calls": {"messages": [ask, thought | {"tool_calls": []}, again]},
        "reasoning_field": {
            "messages": [ask, say("assistant", "Fine, keep15.", reasoning="Hm.", name=None)],
            "add_generation_prompt": False,
        },
        "continued": {
            "messages": [ask, say("assistant", "It keep16 is ")],
            "add_generation_prompt": False,
            "continue_final_message": True,
        },
        "kwargs": {"messages": [ask], "kwargs": {"enable_thinking": False, "bos_token": "<B>"}},
        "tools_offered": {"messages": [system, ask], "tools": TOOLS},
        "one_call": tool_use(say("assistant", "", tool_calls=[weather]), result),
        "one_call_null_content": tool_use(say("assistant", None, tool_calls=[weather]), result),
        "one_call_with_text": tool_use(both | {"tool_calls": [weather]}, result, thought, again),
        "two_calls": tool_use(both, result, noon, thought, again),
        "two_calls_null_content": tool_use(both | {"content": None}, noon, result),
        "two_rounds_with_text": tool_use(
            both | {"tool_calls": [weather]},
            result,
            say("assistant", "And the time, keep17.", tool_calls=[time]),
            noon,
        ),
        "two_rounds": tool_use(
            say("assistant", None, tool_calls=[weather]),
            result,
            say("assistant", None, tool_calls=[time]),
            noon,
        ),
    }


def as_transformers_takes(messages: list[Json], source: str, as_parts: bool) -> list[Json]:
    """With the changes that docs/use/chat.md lists."""
    messages = copy.deepcopy(messages)
    for message in messages:
        if message["role"] == "developer" and not re.search("['\"]developer['\"]", source):
            message["role"] = "system"
        if isinstance(message["content"], list):
            message["content"] = "\n".join(part["text"] for part in message["content"])
        if as_parts and message["content"] is not None:
            message["content"] = [{"type": "text", "text": message["content"]}]
        for tool_call in message.get("tool_calls", []):
            tool_call["function"]["arguments"] = json.loads(tool_call["function"]["arguments"])
    return messages


def text_or_none(render: Callable[[], Any]) -> Any:
    try:
        return render()
    except Exception:
        return None


def reads_only_parts(tokenizer: Any, source: str) -> bool:
    def writes(as_parts: bool) -> bool:
        messages = as_transformers_takes([say("user", "keep00")], source, as_parts)
        render = partial(tokenizer.apply_chat_template, chat_template=source, tokenize=False)
        return "keep00" in (text_or_none(partial(render, messages)) or "")

    return writes(True) and not writes(False)


def render_chats(tokenizer: Any, source: str) -> Json:
    as_parts = reads_only_parts(tokenizer, source)
    return {
        name: text_or_none(
            partial(
                tokenizer.apply_chat_template,
                as_transformers_takes(chat["messages"], source, as_parts),
                tools=chat.get("tools"),
                chat_template=source,
                tokenize=False,
                add_generation_prompt=chat.get("add_generation_prompt", True),
                continue_final_message=chat.get("continue_final_message", False),
                **chat.get("kwargs", {}),
            )
        )
        for name, chat in conversations().items()
    }


def render_sample(source: str) -> str:
    return str(_compile_jinja_template(source).render(**VARIABLES))


def write_lines(path: Path, rows: list[Any]) -> None:
    lines = (json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
    path.write_text("".join(lines), encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("templates", nargs="*", type=Path, default=sorted(DATA.glob("*.jinja")))
    parser.add_argument("--output", type=Path, default=DATA)
    parser.add_argument("--generated", type=int, default=1200, help="how many random templates")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")  # Python's, about the odd code that Jinja compiles.

    # The first line of each file is the input. Null stands for an error.
    sources = SAMPLES + generate(options.generated, options.seed)
    cases = [[source, text_or_none(partial(render_sample, source))] for source in sources]
    write_lines(options.output / "language.jsonl", [VARIABLES, *cases])

    tokenizer = AutoTokenizer.from_pretrained(HUB_MODEL)
    rows: list[Json] = [{"tokens": tokenizer.special_tokens_map, "conversations": conversations()}]
    for path in options.templates:
        source = path.read_text(encoding="utf-8")
        rows.append({"file": str(path), "texts": render_chats(tokenizer, source)})
    write_lines(options.output / "chats.jsonl", rows)


if __name__ == "__main__":
    main()
