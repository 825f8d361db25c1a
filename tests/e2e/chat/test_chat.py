"""Chats over gRPC: from messages, through the template, to the ids that transformers gives."""

import json
from pathlib import Path

import grpc
import pytest

from tests.e2e.harness import api
from tests.e2e.harness.models import edit_json
from tests.support import tiny_tokenizer
from tests.support.expectations import TEST_MODEL

ANSWERS = json.loads((Path(__file__).parents[2] / "data" / "chat_answers.json").read_text())
BOS = tiny_tokenizer.SPECIAL_TOKENS[1]
HELLO = {"messages": [{"role": "user", "content": "Hello"}]}

TEMPLATE = """\
{{ bos_token }}
{%- for tool in tools or [] %}{{ tool | tojson }}{% endfor %}
{%- for message in messages %}
{{- raise_exception("no critics: " + message.content) if message.role == "critic" else "" }}
{{- "[" + message.role.upper() + "]" + (message.content or "") }}
{%- for call in message.tool_calls or [] %}{{ call.function.arguments | tojson }}{% endfor %}
{%- endfor %}
{%- if extra is defined %}{{ extra | tojson }}{% endif %}
{%- if add_generation_prompt %}[ASSISTANT]{% if think %}<think>{% endif %}{% endif %}"""


def chat_request(chat, **sampling):
    return api.pb.GenerateRequest(chat=chat, sampling={"temperature": 0} | sampling)


def tokenize(server, chat, **fields):
    return list(server.stub.Tokenize(api.pb.TokenizeRequest(chat=chat, **fields)).token_ids)


def rendered(server, chat):
    return server.stub.Detokenize(api.pb.DetokenizeRequest(token_ids=tokenize(server, chat))).text


@pytest.fixture(scope="module")
def real_server(programs):
    with programs.serve(TEST_MODEL, "--dtype", "f32") as server:
        yield server


@pytest.mark.release_only
@pytest.mark.parametrize("case", ANSWERS["cases"].values(), ids=ANSWERS["cases"].keys())
def test_the_test_model_answers_as_in_transformers(real_server, case):
    assert tokenize(real_server, case["chat"]) == case["prompt"]
    request = chat_request(case["chat"], max_tokens=ANSWERS["max_tokens"])
    for response in (real_server.generate(request), api.join(real_server.stream(request))):
        (choice,) = response.choices
        assert (list(choice.token_ids), choice.text) == (case["output"], case["text"])
        assert response.usage.prompt_tokens == len(case["prompt"])


@pytest.fixture(scope="module")
def chat_model(models, tmp_path_factory):
    """Both its tokenizer and its template add a BOS, and it has an inline template too."""
    model = models.variant("llama", tmp_path_factory.mktemp("chat"))
    add_bos = {
        "type": "TemplateProcessing",
        "single": [{"SpecialToken": {"id": BOS}}, {"Sequence": {"id": "A"}}],
        "special_tokens": {BOS: {"ids": [1]}},
    }
    edit_json(model / "tokenizer.json", post_processor=add_bos)
    config = {"bos_token": {"__type": "AddedToken", "content": BOS}, "chat_template": "inline"}
    (model / "tokenizer_config.json").write_text(json.dumps(config))
    (model / "chat_template.jinja").write_text(TEMPLATE)
    return model


@pytest.fixture(scope="module")
def chat_server(programs, chat_model):
    with programs.serve(chat_model) as server:
        yield server


def test_the_template_file_wins_and_there_is_one_bos(chat_server):
    assert chat_server.status().has_chat_template
    assert chat_server.stub.Tokenize(api.pb.TokenizeRequest(prompt="")).token_ids == [1]
    assert rendered(chat_server, HELLO) == f"{BOS}[USER]Hello[ASSISTANT]"
    assert tokenize(chat_server, HELLO, add_special_tokens=True)[:2] == [1, 1]


def test_a_chat_and_its_tokens_are_the_same_prompt(chat_server):
    tokens = tokenize(chat_server, HELLO)
    by_chat = chat_server.generate(chat_request(HELLO, max_tokens=8, logprobs=2))
    assert by_chat == chat_server.generate(
        api.request(tokens, temperature=0, max_tokens=8, logprobs=2)
    )


def test_json_reaches_the_template_in_its_order(chat_server):
    chat = HELLO | {
        "tools": ['{"type":"function","function":{"name":"f"}}', ' {"name":"g","a":2.5}\n'],
        "chat_template_kwargs": r'{"extra":{"z":"\u00e9<&","a":[1,2]}}',
        "add_generation_prompt": False,
    }
    assert rendered(chat_server, chat) == (
        BOS + '{"type": "function", "function": {"name": "f"}}{"name": "g", "a": 2.5}'
        '[USER]Hello{"z": "é<&", "a": [1, 2]}'
    )


def test_a_tool_call_needs_no_content_and_is_not_quoted_twice(chat_server):
    calls = [{"id": "1", "name": "f", "arguments": '{"z":"x","a":1}'}, {"name": "g"}]
    messages = [
        {"role": "assistant", "tool_calls": calls},
        {"role": "tool", "tool_call_id": "1", "content": "done"},
    ]
    assert rendered(chat_server, {"messages": messages}) == (
        BOS + '[ASSISTANT]{"z": "x", "a": 1}{}[TOOL]done[ASSISTANT]'
    )


def test_an_answer_is_reasoning_if_the_prompt_opened_it(chat_server):
    chat = HELLO | {"chat_template_kwargs": '{"think": true}'}
    request = chat_request(chat, max_tokens=3, logit_bias={tiny_tokenizer.id_of(b"hm"): 100})
    (choice,) = chat_server.generate(request).choices
    assert (choice.reasoning_content, choice.text) == ("hmhmhm", "")


def test_a_chat_beyond_the_context_is_tokenized_but_not_answered(chat_server):
    """One word of a megabyte."""
    chat = {"messages": [{"role": "user", "content": "ab" * 2**19}]}
    assert tokenize(chat_server, chat).count(tiny_tokenizer.id_of(b"ab")) == 2**19
    call = chat_server.submit(chat_request(chat))
    assert call.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert "max_model_len" in call.details()


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"messages": []}, "messages"),
        ({"messages": [{"role": "user"}]}, "messages[0].content"),
        ({"messages": [{"role": "critic", "content": "ž" * 50_000}]}, "no critics"),
        ({"messages": HELLO["messages"] * 16385}, "messages has 16385 entries"),
        ({"tools": ["{}"] * 1025}, "tools has 1025 entries"),
        ({"tools": ["{}", ""]}, "tools[1]"),
        ({"tools": ["{oops}"]}, "tools"),
        ({"chat_template_kwargs": "[]"}, "chat_template_kwargs"),
        ({"chat_template_kwargs": '{"a":' * 100_000}, "chat_template_kwargs"),
        ({"add_generation_prompt": True, "continue_final_message": True}, "continue_final_message"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_chat_is_refused_by_name(chat_server, change, named):
    chat = HELLO | change
    for call in (
        chat_server.stream(chat_request(chat)),
        chat_server.stub.Tokenize.future(api.pb.TokenizeRequest(chat=chat)),
    ):
        assert call.code() == grpc.StatusCode.INVALID_ARGUMENT
        assert named in call.details()


@pytest.mark.parametrize("template", [None, "{% if %}"], ids=["none", "broken"])
def test_without_a_template_chat_is_refused_and_completion_works(
    programs, models, tmp_path, template
):
    model = models.variant("llama", tmp_path)
    if template:
        (model / "chat_template.jinja").write_text(template)
    with programs.serve(model) as server:
        assert not server.status().has_chat_template
        call = server.submit(chat_request(HELLO))
        assert call.code() == grpc.StatusCode.FAILED_PRECONDITION
        assert "template" in call.details()
        assert server.generate(api.greedy("Hello", 3)).usage.completion_tokens == 3


def test_the_flag_overrides_the_models_template(programs, chat_model, tmp_path):
    template = tmp_path / "mine.jinja"
    template.write_text("{{ bos_token }}Q: {{ messages[-1].content }}")
    with programs.serve(chat_model, "--chat-template", template) as server:
        assert rendered(server, HELLO) == f"{BOS}Q: Hello"
    template.write_text("{% if %}")
    assert "mine.jinja" in programs.refusal(chat_model, "--chat-template", template)
