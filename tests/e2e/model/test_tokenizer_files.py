"""A folder's tokenizer files count as they do for transformers' AutoTokenizer."""

import json
import os
from pathlib import Path

import pytest

from tests.e2e.harness import api
from tests.e2e.harness.models import edit_json
from tests.support import tiny_tokenizer, tokenizer_folders

DEFAULT_CASES = Path(__file__).parents[2] / "data" / "tokenizers" / "folders.jsonl"
INPUT, *CASES = map(
    json.loads,
    Path(os.environ.get("QUIRE_TOKENIZER_FOLDERS", DEFAULT_CASES)).read_text().splitlines(),
)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_a_folder_gives_the_ids_and_text_of_transformers(programs, models, tmp_path, case):
    model = models.variant(case["family"], tmp_path)
    tokenizer_folders.write(case, model, INPUT["template"])
    with programs.serve(model) as server:

        def tokenize(**prompt):
            return list(server.stub.Tokenize(api.pb.TokenizeRequest(**prompt)).token_ids)

        assert [tokenize(prompt=text) for text in INPUT["texts"]] == case["ids"]
        assert tokenize(chat={"messages": INPUT["chat"]}) == case["chat"]
        for skip, text in zip((False, True), case["decoded"], strict=True):
            request = api.pb.DetokenizeRequest(token_ids=case["ids"][-1], skip_special_tokens=skip)
            assert server.stub.Detokenize(request).text == text


@pytest.mark.parametrize("file", ["tokenizer_config.json", "special_tokens_map.json"])
def test_the_tokenizers_eos_token_ends_an_answer_too(programs, models, tmp_path, file):
    model = models.variant("llama", tmp_path, eos_token_id=2)
    (model / file).write_text(json.dumps({"eos_token": tiny_tokenizer.SPECIAL_TOKENS[5]}))
    with programs.serve(model) as server:
        for token, length in ((2, 1), (5, 1), (6, 4)):
            request = api.request("Hi", temperature=0, max_tokens=4, logit_bias={token: 100})
            assert list(server.generate(request).choices[0].token_ids) == [token] * length


@pytest.mark.parametrize("field", ["extra_special_tokens", "model_specific_special_tokens"])
def test_a_template_may_write_a_special_token_of_any_name(programs, models, tmp_path, field):
    model = models.variant("llama", tmp_path)
    config = {
        field: {"stop": tiny_tokenizer.SPECIAL_TOKENS[5]},
        "chat_template": "{{ messages[0].content }}{{ stop }}",
    }
    (model / "tokenizer_config.json").write_text(json.dumps(config))
    with programs.serve(model) as server:
        request = api.pb.TokenizeRequest(chat={"messages": [{"role": "user", "content": "hi"}]})
        assert server.stub.Tokenize(request).token_ids == [tiny_tokenizer.id_of(b"hi"), 5]


def test_any_file_may_have_the_infinity_and_nan_that_python_writes(programs, models, tmp_path):
    odd = {"limits": [float("-inf"), float("inf"), float("nan")], "note": 'a "NaN" \\'}
    model = models.variant("llama", tmp_path, **odd)
    edit_json(model / "tokenizer.json", **odd)
    template = 'Infinity "NaN" {{ messages[0].content }}'
    (model / "tokenizer_config.json").write_text(json.dumps(odd | {"chat_template": template}))
    with programs.serve(model) as server:
        chat = {"messages": [{"role": "user", "content": "Hi"}]}
        ids = server.stub.Tokenize(api.pb.TokenizeRequest(chat=chat)).token_ids
        assert tiny_tokenizer.decode(ids) == 'Infinity "NaN" Hi'
    edit_json(model / "config.json", rms_norm_eps=float("nan"))
    assert "rms_norm_eps must be a number" in programs.refusal(model)


@pytest.mark.parametrize(
    ("file", "text", "named"),
    [
        ("tokenizer_config.json", '{"chat_template": "a",}', "is not valid JSON"),
        ("tokenizer_config.json", "[]", "must hold an object"),
        ("tokenizer_config.json", '{"split_special_tokens": "yes"}', "split_special_tokens"),
        ("special_tokens_map.json", "{", "is not valid JSON"),
        ("added_tokens.json", '{"<a>": "one"}', "<a>"),
    ],
)
def test_a_damaged_file_is_named(programs, models, tmp_path, file, text, named):
    model = models.variant("llama", tmp_path)
    (model / file).write_text(text)
    message = programs.refusal(model)
    assert file in message
    assert named in message


def test_a_folder_with_no_tokenizer_that_quire_reads_says_how_to_get_one(
    programs, models, tmp_path
):
    model = models.variant("llama", tmp_path)
    (model / "tokenizer.json").rename(model / "tokenizer.model")
    message = programs.refusal(model)
    assert "has no tokenizer.json" in message
    assert "save_pretrained" in message
