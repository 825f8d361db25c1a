"""Each field of a known server is served, harmless, or refused by name. Any other is reported.

The fields, and the values that ask for nothing, are those in the servers' own sources: vLLM 0.36
and SGLang 1.0 (protocol.py), llama.cpp (server-schema.cpp) and TGI (router/src/lib.rs).
"""

import itertools
import json
import re

import grpc
import pytest
from openai.types import completion_create_params
from openai.types.chat import completion_create_params as chat_create_params

from tests.e2e.harness import api, http
from tests.e2e.harness.process import PATIENCE_SECONDS, wait_until
from tests.support import tiny_tokenizer

TEXT, CHAT = "/v1/completions", "/v1/chat/completions"
MESSAGES = [{"role": "user", "content": "hi"}]
INPUTS = {TEXT: {"prompt": "hi"}, CHAT: {"messages": MESSAGES, "max_tokens": 16}}
LETTERS = {tiny_tokenizer.id_of(pair): 100 for pair in (b"ab", b"cd", b"ef", b"gh")}
TEMPLATE = "{{ tools | tojson }}{% for m in messages %}[{{ m.role }}]{{ m.content }}{% endfor %}"

# A value that changes the answer, and the server's default.
REFUSED = {
    # vLLM
    "bad_words": (["a"], []),
    "ec_transfer_params": ({"a": 1}, None),
    "guided_whitespace_pattern": (" ", None),
    "length_penalty": (2, 1.0),
    "logprob_token_ids": ([5], None),
    "media_io_kwargs": ({"video": {}}, None),
    "repetition_detection": ({"max_pattern_size": 3}, None),
    "return_prompt_text": (True, False),
    "return_token_offsets": (True, False),
    "return_weight_versions": (True, False),
    "spaces_between_special_tokens": (False, True),
    "structural_tag": ("{}", None),
    "truncate_prompt_tokens": (-1, None),
    "truncation_side": ("left", None),
    "watermarking": (True, False),
    # llama.cpp
    "adaptive_target": (0.5, -1.0),
    "dry_multiplier": (0.8, 0.0),
    "dynatemp_range": (0.5, 0.0),
    "grammar": ('root ::= "a"', ""),
    "lora": ([{"id": 0, "scale": 1}], []),
    "min_keep": (5, 0),
    "mirostat": (2, 0),
    "n_indent": (4, 0),
    "n_probs": (3, 0),
    "reasoning_format": ("none", "auto"),
    "samplers": (["top_k"], None),
    "t_max_predict_ms": (100, -1),
    "top_n_sigma": (1, -1.0),
    "typical_p": (0.5, 1.0),
    "xtc_probability": (0.5, 0.0),
    # TGI
    "adapter_id": ("a/b", None),
    "decoder_input_details": (True, False),
    "parameters": ({"max_new_tokens": 1}, {}),
    "return_full_text": (True, False),
    "tool_prompt": ("Call.", None),
    "top_n_tokens": (3, 0),
    "truncate": (5, None),
    "watermark": (True, False),
    # SGLang
    "custom_logit_processor": ("x", None),
    "ebnf": ('root ::= "a"', None),
    "lora_path": ("a", None),
    "no_stop_trim": (True, False),
    "return_hidden_states": (True, False),
    "separate_reasoning": (False, True),
    "stop_regex": ("a", None),
}


@pytest.fixture(scope="module")
def server(programs, models, tmp_path_factory):
    """Its pool holds 256 tokens, and its model's context 512."""
    model = models.variant("llama", tmp_path_factory.mktemp("fields"), max_position_embeddings=512)
    (model / "chat_template.jinja").write_text(TEMPLATE)
    with programs.serve(model, "--num-blocks", 8, "--block-size", 32) as server:
        yield server


def ask(server, path=TEXT, headers=None, **fields):
    body = INPUTS[path] | {"seed": 1, "logit_bias": LETTERS} | fields
    return http.ask(server.http_address, "POST", path, body, **(headers or {}))


def choices(server, path=TEXT, **fields):
    response = ask(server, path, **fields)
    assert response.status == 200, response.body
    assert "x-ignored-fields" not in response.headers
    return response.json["choices"]


@pytest.mark.parametrize("name", REFUSED)
def test_a_field_that_quire_lacks_is_refused_unless_it_asks_for_nothing(server, name):
    active, default = REFUSED[name]
    for path in INPUTS:
        error = ask(server, path, **{name: active}).error(400)
        assert (error["param"], error["message"].split()[0]) == (name, name)
        assert choices(server, path, **{name: default}) == choices(server, path)


@pytest.mark.parametrize(
    ("path", "params"), [(TEXT, completion_create_params), (CHAT, chat_create_params)]
)
def test_no_field_of_openais_is_passed_over(server, path, params):
    labels = {"metadata", "prompt_cache_key", "safety_identifier", "user"}
    for name in params.CompletionCreateParamsStreaming.__annotations__:
        # Of no type that any field takes.
        response = ask(server, path, **{name: [[1.5]]})
        assert response.status == (200 if name in labels else 400), name
        assert "x-ignored-fields" not in response.headers


@pytest.mark.parametrize("path", INPUTS)
@pytest.mark.parametrize(
    ("alias", "name", "value"),
    [
        ("n_predict", "max_tokens", 3),
        ("max_new_tokens", "max_tokens", 3),
        ("stop_sequences", "stop", ["c"]),
        ("repeat_penalty", "repetition_penalty", 5),
        ("n_cmpl", "n", 2),
    ],
)
def test_another_servers_name_is_served(server, path, alias, name, value):
    expected = choices(server, path, **{name: value})
    assert expected != choices(server, path)
    assert choices(server, path, **{name: None, alias: value}) == expected
    assert choices(server, path, **{name: value, alias: value}) == expected
    for fields in ({name: value, alias: 7}, {name: None, alias: {}}, {name: None, alias: -7}):
        error = ask(server, path, **fields).error(400)
        assert (error["param"], error["message"].split()[0]) == (alias, alias)


def test_a_field_may_be_idle_because_of_another(server):
    assert choices(server, repeat_last_n=64, repeat_penalty=1.0) == choices(server)
    assert ask(server, repeat_last_n=4, repeat_penalty=2).error(400)["param"] == "repeat_last_n"


def test_do_sample_is_served_unless_servers_disagree_on_it(server):
    greedy = choices(server, temperature=0)
    assert choices(server, do_sample=True) == choices(server) != greedy
    assert choices(server, do_sample=False) == greedy
    assert choices(server, do_sample=False, temperature=0, top_p=0.5) == greedy
    for fields in ({"temperature": 0.5}, {"top_k": 5}, {"top_p": 0.5}):
        assert ask(server, do_sample=False, **fields).error(400)["param"] == "do_sample"


def test_a_seed_of_minus_one_is_not_set(server):
    for path in INPUTS:
        assert len({str(choices(server, path, seed=seed)) for seed in (-1, -1, -1.0)}) == 3


@pytest.mark.parametrize("name", ["max_tokens", "max_completion_tokens", "n_predict"])
def test_a_length_of_minus_one_is_no_limit(programs, server, tmp_path, name):
    """llama.cpp's README says of n_predict that -1 is infinity."""
    whole_context = choices(server, max_tokens=1000)
    assert whole_context != choices(server)
    assert choices(server, **{name: -1}) == whole_context
    assert choices(server, max_new_tokens=3, **{name: -1}) == choices(server, max_tokens=3)

    body = INPUTS[TEXT] | {"seed": 1, "logit_bias": LETTERS, name: -1}
    files = (tmp_path / "in.jsonl", tmp_path / "out.jsonl")
    files[0].write_text(f"{json.dumps({'custom_id': 'a', 'body': body})}\n{json.dumps(body)}\n")
    programs.quire("batch", *files, "--server", server.address, "--raw", "--max-tokens", "2")
    openai_row, plain_row = map(json.loads, files[1].read_text().splitlines())
    assert openai_row["response"]["body"]["choices"] == whole_context
    assert plain_row["text"] == whole_context[0]["text"]


def assert_logged(server, text, times):
    """A line may reach stderr after the reply has reached its client."""
    wait_until(lambda: server.process.stderr.count(text) >= times, f"{text!r} in the log")
    assert server.process.stderr.count(text) == times


def test_other_fields_are_named_in_a_header_and_once_in_the_log(server):
    fields = {"temprature": 0, "tools": [], "stream_options": {"odd": 1}, "absent": None}
    for extra in ({}, {"stream": True}, {"top_p": 2}):
        headers = ask(server, **fields, **extra).headers
        assert headers["x-ignored-fields"] == "temprature, tools, stream_options.odd"
    assert_logged(server, "field=temprature", 1)
    for path, body in (("/tokenize", {"prompt": "a"}), ("/detokenize", {"tokens": [9]})):
        response = http.ask(server.http_address, "POST", path, body | {"seed": 1})
        assert (response.status, response.headers["x-ignored-fields"]) == (200, "seed")


def test_the_header_and_the_log_stay_small_and_unforged(programs, models):
    with programs.serve(models["llama"]) as server:
        headers = ask(server, **{"a\r\nSet-Cookie: b, ž": 1, "c" * 10**5: 1}).headers
        escaped = "a%0D%0ASet-Cookie:%20b%2C%20%C5%BE"
        assert headers["x-ignored-fields"] == f"{escaped}, {'c' * 64}"
        for batch in range(5):
            names = {f"{batch}_{index}": 1 for index in range(5000)}
            header = ask(server, **names).headers["x-ignored-fields"]
            assert (len(header) < 1100, header[-3:]) == (True, "...")
        assert_logged(server, "ignoring a field", 256)


def test_tokenize_takes_llama_cpps_options_or_names_them(server):
    for name, value in {"with_pieces": True, "parse_special": False, "content": "a"}.items():
        response = http.ask(server.http_address, "POST", "/tokenize", {"prompt": "a", name: value})
        assert response.error(400)["param"] == name


def test_unknown_protobuf_fields_are_named_too(server):
    request = api.request("hi", max_tokens=1)
    request.MergeFromString(b"\xf8\x07\x01")  # Field 127.
    request.sampling.MergeFromString(b"\xf0\x07\x01\xf0\x07\x02")  # Field 126, twice.
    call = server.submit(request)
    assert call.result().choices
    assert dict(call.trailing_metadata())["x-ignored-fields"] == "127, sampling.126"
    server.process.wait_for_log(r"field=sampling\.126")


@pytest.mark.parametrize(
    ("tool", "name"),
    [
        ({"type": "function", "function": {"name": "f"}, "defer_loading": True}, "defer_loading"),
        ({"type": "custom", "custom": {"name": "f"}}, "type"),
    ],
)
def test_one_rule_for_tools_on_both_protocols(server, tool, name):
    tools = [{"type": "function", "function": {"name": "g", "strict": False}}, tool]
    message = ask(server, CHAT, tools=tools).error(400)["message"]
    assert message.startswith(f"tools[1].{name} is not supported")
    chat = {"messages": MESSAGES, "tools": [json.dumps(each) for each in tools]}
    for call in (
        server.submit(api.pb.GenerateRequest(chat=chat)),
        server.stub.Tokenize.future(api.pb.TokenizeRequest(chat=chat), timeout=PATIENCE_SECONDS),
    ):
        assert (call.code(), call.details()) == (grpc.StatusCode.INVALID_ARGUMENT, message)


@pytest.mark.parametrize(
    "fields",
    [
        {"stop": [], "stop_sequences": ["x"]},
        {"stop": "x", "stop_sequences": ["x"]},
        {"regex": "", "ebnf": "", "lora_path": ""},
        {"structured_outputs": {"regex": None}, "thinking_token_budget": -1},
        {"response_format": {"type": "text", "json_schema": None}},
        {"response_format": {}, "reasoning_budget": -1, "reasoning_budget_message": "Go on."},
    ],
)
def test_values_that_agree_or_are_empty_pass(server, fields):
    body = {"prompt": "A", "max_tokens": 1} | fields
    assert http.ask(server.http_address, "POST", TEXT, body).status == 200


def test_a_batch_follows_the_same_table(programs, server, tmp_path):
    served = {"n_predict": 9, "stop_sequences": ["bc", "de"], "logprobs": 0, "typical_p": 1.0}
    bodies = [served | {"odd": 1}, {"grammar": "root"}, {"seed": -1}, {"seed": -1}]
    common = INPUTS[TEXT] | {"seed": 1, "logit_bias": LETTERS}
    lines = [{"custom_id": "a", "url": TEXT, "body": common | body} for body in bodies]
    (tmp_path / "in.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    files = (tmp_path / "in.jsonl", tmp_path / "out.jsonl")
    run = programs.quire("batch", *files, "--server", server.address, exit_code=4)
    first, refused, one, other = map(json.loads, files[1].read_text().splitlines())
    assert first["response"]["body"]["choices"] == choices(server, **served)
    assert '"odd" is ignored' in run.stderr
    assert ask(server, grammar="root").error(400)["message"] in refused["error"]["message"]
    assert one["response"]["body"]["choices"] != other["response"]["body"]["choices"]


def test_a_prompt_that_is_too_long_gets_the_words_that_clients_match(server):
    """LiteLLM's are in litellm_core_utils/exception_mapping_utils.py."""
    words = "This model's maximum context length is 256 tokens"
    for prompt in ([5] * 256, [5] * 600, [[5], [5] * 300]):
        error = ask(server, prompt=prompt).error(400)
        assert error["message"].startswith(words)
        assert error["code"] == "context_length_exceeded"
    assert "prompt[1]" in error["message"]
    assert server.submit(api.request([5] * 600)).details().startswith(words)


def test_the_length_that_is_reported_can_be_used(programs, server):
    (model,) = http.ask(server.http_address, "GET", "/v1/models").json["data"]
    tokenized = http.ask(server.http_address, "POST", "/tokenize", {"prompt": "a"}).json
    assert model["max_model_len"] == tokenized["max_model_len"] == 256
    assert server.status().max_model_len == 256
    assert re.search(r"Context +256 ", programs.quire("status", "--server", server.address).stdout)
    assert ask(server, prompt=[5] * 255).json["usage"]["total_tokens"] == 256
    assert re.search(r"warning .*256 tokens.* 512.*--kv-memory", server.process.stderr)


def test_a_clients_request_id_is_kept(server):
    headers = {"x_request_id": "trace-7/a"}
    whole, stream = ask(server, headers=headers), ask(server, CHAT, headers, stream=True)
    assert (whole.json["id"], stream.events[0]["id"]) == ("cmpl-trace-7/a", "chatcmpl-trace-7/a")
    refused = ask(server, headers=headers, grammar="root")
    missing = http.ask(server.http_address, "GET", "/nowhere", **headers)
    for response in (whole, stream, refused, missing):
        assert response.headers["x-request-id"] == "trace-7/a"
    assert_logged(server, "request_id=trace-7/a", 3)

    metadata = [("x-request-id", "trace-8")]
    call = server.stub.Generate.future(api.greedy("hi", 1), PATIENCE_SECONDS, metadata)
    assert call.result().request_id == dict(call.trailing_metadata())["x-request-id"] == "trace-8"
    server.process.wait_for_log("request_id=trace-8")

    odd = ask(server, headers={"x_request_id": "ž\t" + "x" * 5000})
    assert odd.headers["x-request-id"] == "%C5%BE%09" + "x" * 509


def test_ids_tell_nothing_of_the_traffic(server):
    ids = [ask(server, max_tokens=1).headers["x-request-id"] for _ in range(5)]
    ids += [server.submit(api.greedy("hi", 1)).result().request_id for _ in range(5)]
    numbers = sorted(int(each, 16) for each in ids)
    assert min(high - low for low, high in itertools.pairwise(numbers)) > 2**20
