"""What /v1/messages makes of a request: its prompt, or the refusal."""

import json
import re
import uuid

import anthropic
import pytest
from anthropic.types import ErrorResponse

from tests.e2e.harness import api, http
from tests.support import scripted_model, tiny_tokenizer

KEY, OTHER_KEY = "first-key", "second-key"
PATH = "/v1/messages"
# It shows all that it is given, but loses the word "lost".
TEMPLATE = """\
{{ enable_thinking }}/{{ reasoning_effort }}
{% for tool in tools or [] %}Call in <tool_call></tool_call>: {{ tool | tojson }}
{% endfor %}{% for message in messages %}[{{ message.role }}{{ message.tool_call_id }}]
{%- if message.reasoning_content %}<think>{{ message.reasoning_content }}</think>{% endif %}
{%- if "lost" not in (message.content or "") %}{{ message.content or "" }}{% endif %}
{%- for call in message.tool_calls or [] %}{{ call.id }}
{#- #}<tool_call>{{ call.function | tojson }}</tool_call>
{%- endfor %}[end]{% endfor %}{% if add_generation_prompt %}[assistant]{% endif %}"""
SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
CACHED = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}


def say(role, *content, **fields):
    """A string stands for itself if it is alone, and otherwise for a text block."""
    if len(content) == 1 and isinstance(content[0], str):
        return {"role": role, "content": content[0]} | fields
    blocks = [text(part) if isinstance(part, str) else part for part in content]
    return {"role": role, "content": blocks} | fields


def text(words):
    return {"type": "text", "text": words}


def tool(name, **fields):
    return {"name": name, "input_schema": SCHEMA} | fields


def use(id_, name="read"):
    return {"type": "tool_use", "id": id_, "name": name, "input": {"path": "ž"}}


def result(id_, content=None, **fields):
    return {"type": "tool_result", "tool_use_id": id_, "content": content} | fields


def function(name, **fields):
    return {"type": "function", "function": {"name": name, **fields, "parameters": SCHEMA}}


def call(id_, name="read"):
    arguments = json.dumps({"path": "ž"})
    return {"id": id_, "type": "function", "function": {"name": name, "arguments": arguments}}


HI = say("user", "Hi")
SHORT = {"model": "tiny", "max_tokens": 1, "messages": [HI]}


@pytest.fixture(scope="module")
def address(programs, tmp_path_factory):
    folder = scripted_model.write_checkpoint(tmp_path_factory.mktemp("mirror"), {})
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    (folder / "keys").write_text(f"{KEY}\n{OTHER_KEY}\n")
    flags = ("--served-model-name", "tiny", "--block-size", 1, "--api-key-file", folder / "keys")
    with programs.serve(folder, *flags, "--num-blocks", 8192) as server:
        yield server.process.wait_for_log(r"HTTP clients on (\S+)\n")[1]


def post(address, body, path=PATH, **headers):
    return http.ask(address, "POST", path, body, **({"x_api_key": KEY} | headers))


def error_of(response, status, kind="invalid_request_error"):
    assert response.status == status, response.body
    assert (response.json["type"], response.json["error"]["type"]) == ("error", kind)
    assert response.headers["request-id"]
    # Anthropic documents this type, and its SDK lacks it.
    if kind != "request_too_large":
        ErrorResponse.model_validate_json(response.body, strict=True)
    return response.json["error"]["message"]


# The fields of a Messages request, and of the chat completion that means the same.
EQUIVALENTS = {
    "system text": ({"system": "Be brief."}, {"messages": [say("system", "Be brief."), HI]}),
    "empty system": ({"system": []}, {}),
    "system blocks": (
        {"system": [text("One.") | CACHED, text(""), text("Two.")]},
        {"messages": [say("system", "One.\nTwo."), HI]},
    ),
    "billing line": (
        {"system": "x-anthropic-billing-header: cch=1;\n\nOne."},
        {"messages": [say("system", "One."), HI]},
    ),
    "same role twice": (
        {"messages": [HI, say("user", "a", "b"), say("assistant", "c"), say("assistant", "d"), HI]},
        {"messages": [say("user", "Hi\na\nb"), say("assistant", "c\nd"), HI]},
    ),
    "system messages": (
        {
            "messages": [
                HI,
                say("system", "Gone.", clear_at="next_user_message"),
                say("assistant", "Yes?"),
                HI,
                say("system", "Here.", clear_at="next_user_message"),
            ]
        },
        {"messages": [HI, say("assistant", "Yes?"), HI, say("system", "Here.")]},
    ),
    "prefill": (
        {"messages": [HI, say("assistant", "It is (")]},
        {"messages": [HI, say("assistant", "It is (")], "continue_final_message": True},
    ),
    "empty prefill": ({"messages": [HI, say("assistant", "")]}, {}),
    "tool loop": (
        {
            "tools": [tool("read", description="Reads.", eager_input_streaming=True, **CACHED)],
            "messages": [
                HI,
                say(
                    "assistant",
                    {"type": "thinking", "thinking": "Hm.", "signature": "another server's"},
                    {"type": "redacted_thinking", "data": "AAAA"},
                    "Wait.",
                    *map(use, "abc"),
                ),
                say(
                    "user",
                    result("a", [text("1"), text("2")]),
                    result("b", "No such file.", is_error=True),
                    result("c"),
                    "Well?",
                ),
            ],
        },
        {
            "tools": [function("read", description="Reads.")],
            "messages": [
                HI,
                say("assistant", "Wait.", reasoning_content="Hm.", tool_calls=[*map(call, "abc")]),
                say("tool", "1\n2", tool_call_id="a"),
                say("tool", "Error:\nNo such file.", tool_call_id="b"),
                say("tool", "", tool_call_id="c"),
                say("user", "Well?"),
            ],
        },
    ),
    "examples": (
        {"tools": [tool("read", type="custom", input_examples=[{"path": "a"}])]},
        {"tools": [function("read", description='Examples of input: [{"path":"a"}]')]},
    ),
    "deferred tools": (
        {
            "tools": [tool("find"), *(tool(name, defer_loading=True) for name in ("a", "b"))],
            "messages": [
                HI,
                say("assistant", use("1", "find")),
                say("user", result("1", [{"type": "tool_reference", "tool_name": "b"}])),
            ],
        },
        {
            "tools": [function("find"), function("b")],
            "messages": [
                HI,
                {"role": "assistant", "tool_calls": [call("1", "find")]},
                say("tool", "The tool b is now available.", tool_call_id="1"),
            ],
        },
    ),
    "changed tools": (
        {
            "tools": [tool("a"), tool("b", defer_loading=True)],
            "messages": [
                HI,
                say(
                    "system",
                    {"type": "tool_removal", "tool": {"type": "tool_reference", "name": "a"}},
                    {"type": "tool_addition", "tool": {"type": "tool_reference", "name": "b"}},
                ),
            ],
        },
        {"tools": [function("b")]},
    ),
    "no tool": ({"tools": [tool("read")], "tool_choice": {"type": "none"}}, {}),
    "thinking on": (
        {"thinking": {"type": "enabled", "budget_tokens": 31999}},
        {"chat_template_kwargs": {"enable_thinking": True}},
    ),
    "thinking off": (
        {"thinking": {"type": "disabled"}, "output_config": {"effort": "high"}},
        {"reasoning_effort": "none"},
    ),
    "effort": (
        {"thinking": {"type": "adaptive"}, "output_config": {"effort": "low"}},
        {"reasoning_effort": "low"},
    ),
    "effort of a turn": (
        {
            "output_config": {"effort": "low"},
            "messages": [HI, say("system", output_config={"effort": "high"})],
        },
        {"reasoning_effort": "high"},
    ),
    "a user's control token": ({"messages": [say("user", tiny_tokenizer.SPECIAL_TOKENS[3])]},) * 2,
}


@pytest.mark.parametrize(("ours", "chat"), EQUIVALENTS.values(), ids=EQUIVALENTS)
def test_the_prompt_is_that_of_the_equivalent_chat(address, ours, chat):
    """With blocks of one token, the cache tells whether two prompts are the same."""
    shared = SHORT | {"cache_salt": uuid.uuid4().hex}
    length = post(address, shared | chat, "/v1/chat/completions").json["usage"]["prompt_tokens"]
    usage = post(address, shared | ours).json["usage"]
    assert (usage["input_tokens"], usage["cache_read_input_tokens"]) == (1, length - 1)
    assert post(address, SHORT | ours, f"{PATH}/count_tokens").json == {"input_tokens": length}


def test_a_coding_agents_turns_are_taken_and_cached(address):
    def turn(number):
        return post(
            address,
            {
                "model": "tiny",
                "max_tokens": 64000,
                "stop_sequences": [".."],
                "system": [
                    text(f"x-anthropic-billing-header: cc_version=2.1; cch={number};"),
                    text("You are an agent.") | CACHED,
                ],
                "messages": [say("user", "<system-reminder/>", "Hi"), say("system", "# Today")],
                "tools": [tool("read", input_schema=SCHEMA | {"$schema": draft})],
                "metadata": {"user_id": "someone"},
                "thinking": {"type": "adaptive"},
                "output_config": {"effort": "high"},
                "context_management": {"edits": [{"type": "clear_thinking_20251015"}]},
            },
            f"{PATH}?beta=true",
            anthropic_version="2023-06-01",
            anthropic_beta="claude-code-20250219,interleaved-thinking-2025-05-14",
        )

    draft = "https://json-schema.org/draft/2020-12/schema"
    assert turn(1).headers["x-ignored-fields"] == "context_management"
    assert turn(2).json["usage"]["input_tokens"] == 1


IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": ""}}
FORMAT = {"type": "json_schema", "schema": {"type": "array", "uniqueItems": True}}
# The start of the message, and the fields that earn it.
REFUSALS = {
    "max_tokens is required": {"max_tokens": None},
    "max_tokens is -1": {"max_tokens": -1},
    "messages is required": {"messages": None},
    "messages must not be empty": {"messages": [], "system": "a"},
    "messages[0] must be an object": {"messages": [1]},
    'messages[0].role is "tool"': {"messages": [say("tool", "a")]},
    "messages[0].content is missing": {"messages": [{"role": "user"}]},
    "messages[0].content[0].text must be a string": {"messages": [say("user", text(1))]},
    'messages[0].content[1].type is "image"': {"messages": [say("user", "a", IMAGE)]},
    'messages[0].content[0].type is "tool_use"': {"messages": [say("user", use("a"))]},
    'messages[0].content[0].content[0].type is "document"': {
        "messages": [say("user", result("a", [{"type": "document"}]))]
    },
    'messages[1].content[0].type is "server_tool_use"': {
        "messages": [HI, say("assistant", {"type": "server_tool_use"}), HI]
    },
    "messages[1].content[0].input must be an object": {
        "messages": [HI, say("assistant", use("a") | {"input": "{}"}), HI]
    },
    "messages[1] has a tool_use": {"messages": [HI, say("assistant", use("a"))]},
    "messages[4] ": {"messages": [HI, HI, HI, say("assistant", "a"), say("user", "lost")]},
    'system[0].type is "image"': {"system": [IMAGE]},
    'tools[0].type is "web_search_20250305"': {"tools": [{"type": "web_search_20250305"}]},
    "tools[0].input_schema is missing": {"tools": [{"name": "a"}]},
    "tools[0].allowed_callers": {"tools": [tool("a", allowed_callers=["code_execution"])]},
    "tools[1].input_schema": {
        "tools": [
            tool("a", defer_loading=True),
            tool(
                "b", strict=True, input_schema=SCHEMA | {"properties": {"path": FORMAT["schema"]}}
            ),
        ]
    },
    "tool_choice must be an object": {"tool_choice": "auto"},
    "tool_choice.name is missing": {"tools": [tool("a")], "tool_choice": {"type": "tool"}},
    "tool_choice ": {"tools": [tool("a")], "tool_choice": {"type": "tool", "name": "b"}},
    'thinking.type is "on"': {"thinking": {"type": "on"}},
    "thinking.budget_tokens is missing": {"thinking": {"type": "enabled"}},
    "output_config.effort": {"output_config": {"effort": "herculean"}},
    "output_config.format.schema": {"output_config": {"format": FORMAT}},
    "output_format.schema": {"output_format": FORMAT},
    "stop_sequences": {"stop_sequences": [""]},
    "top_p is 2": {"top_p": 2},
    "container is not supported": {"container": "a"},
    "mcp_servers is not supported": {"mcp_servers": [{}]},
    "thread is not supported": {"thread": {"type": "create"}},
    'context_management.edits[0].type is "compact_20260112"': {
        "context_management": {"edits": [{"type": "compact_20260112"}]}
    },
}


@pytest.mark.parametrize(("start", "fields"), REFUSALS.items(), ids=REFUSALS)
def test_a_refusal_cites_the_clients_field(address, start, fields):
    assert error_of(post(address, SHORT | {"stream": True} | fields), 400).startswith(start)


def test_a_long_prompt_is_refused_in_the_words_that_agents_know(address):
    def messages(dots):
        return {"messages": [say("user", "." * dots)]}

    long = SHORT | messages(5000)
    count = post(address, long, f"{PATH}/count_tokens").json["input_tokens"]
    message = error_of(post(address, long), 400)
    tokens, limit = re.match(r"prompt is too long: (\d+) tokens > (\d+) maximum", message).groups()
    assert int(tokens) == count
    fitting = 5000 - count + int(limit)
    assert post(address, SHORT | messages(fitting)).status == 200
    assert post(address, SHORT | messages(fitting + 1)).status == 400


@pytest.mark.parametrize("path", [PATH, f"{PATH}/count_tokens"])
def test_every_refusal_has_anthropics_shape(address, path):
    error_of(post(address, b"{", path), 400)
    error_of(post(address, SHORT, path, x_api_key="wrong"), 401, "authentication_error")
    error_of(post(address, SHORT, path, origin="https://a.example"), 403, "permission_error")
    error_of(post(address, SHORT | {"model": "other"}, path), 404, "not_found_error")
    error_of(http.ask(address, "GET", path), 405)
    error_of(post(address, b"", path, content_length=2**30), 413, "request_too_large")
    error_of(post(address, SHORT, path, content_encoding="gzip"), 415)


def test_a_key_is_the_same_tenant_in_either_header(address):
    request = SHORT | {"messages": [say("user", uuid.uuid4().hex)]}
    with http.anthropic_sdk(address, KEY) as client:
        client.messages.create(**request)
    assert post(address, request).json["usage"]["input_tokens"] == 1
    assert post(address, request, x_api_key=OTHER_KEY).json["usage"]["cache_read_input_tokens"] == 0
    assert http.ask(address, "GET", "/v1/models", x_api_key=KEY).status == 200
    with (
        http.anthropic_sdk(address, "wrong") as client,
        pytest.raises(anthropic.AuthenticationError),
    ):
        client.messages.create(**request)


def test_every_count_has_the_schema_that_the_built_in_section_shows(programs, tmp_path):
    scripted_model.write_checkpoint(tmp_path, {})
    template = "{% for message in messages %}[{{ message.role }}]{{ message.content }}{% endfor %}"
    (tmp_path / "chat_template.jinja").write_text(template)
    shaped = {"output_config": {"format": {"type": "json_schema", "schema": SCHEMA}}}
    body = SHORT | shaped | {"tools": [tool("read")]}
    with programs.serve(tmp_path, "--served-model-name", "tiny") as server:
        address = server.process.wait_for_log(r"HTTP clients on (\S+)\n")[1]
        used = post(address, body).json["usage"]["input_tokens"]
        assert post(address, body, f"{PATH}/count_tokens").json == {"input_tokens": used}
        chat = {"messages": [HI], "tools": [function("read")]}
        assert post(address, chat | {"json_schema": SCHEMA}, "/tokenize").json["count"] == used
        request = api.pb.TokenizeRequest(
            chat=chat | {"tools": map(json.dumps, chat["tools"])},
            structured_output={"json_schema": json.dumps(SCHEMA)},
        )
        assert len(server.stub.Tokenize(request).token_ids) == used
        assert post(address, chat, "/tokenize").json["count"] < used
