"""Properties of constrained output on random schemas, as judged by `jsonschema` and `re`."""

import json
import random
import re
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import pytest

from tests.e2e.harness.http import ask
from tests.support import scripted_model, tiny_tokenizer
from tests.support.random_schemas import schema_with_instance, tangled_schema

# A random model must be pushed to close what it opens.
BIAS = {str(tiny_tokenizer.id_of(bytes([byte]))): 5 for byte in b'"]},'} | {
    str(scripted_model.END): 3
}


def complete(server, rule, **fields):
    body = {"prompt": "a", "max_tokens": 120, "structured_outputs": rule} | fields
    return ask(server.http_address, "POST", "/v1/completions", body)


def finished(response):
    assert response.status == 200, response.body
    return [
        choice["text"] for choice in response.json["choices"] if choice["finish_reason"] == "stop"
    ]


def validator_of(schema):
    kind = jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator)
    return kind(schema, format_checker=kind.FORMAT_CHECKER)


def test_every_finished_answer_is_valid(server):
    def count_answers(seed):
        schema = tangled_schema(random.Random(seed))
        response = complete(server, {"json": schema}, n=4, seed=seed, logit_bias=BIAS)
        if response.status == 400:
            error = response.error(400)
            assert error["param"].startswith("structured_outputs")
            assert re.search(r"has `\w+` at #|allows no value", error["message"]), schema
            return 0
        answers = finished(response)
        for answer in answers:
            assert validator_of(schema).is_valid(json.loads(answer)), (schema, answer)
        return len(answers)

    with ThreadPoolExecutor(4) as pool:
        counts = list(pool.map(count_answers, range(200)))
    assert sum(count > 0 for count in counts) >= 110


@pytest.mark.parametrize(
    "pattern", [r"(?!a)\w{2,5}@[^\W\d]", r" ?(\S\s){1,3}\D", r"é|😀{2}|[^\x00-\x7f]\W."]
)
def test_every_finished_answer_matches_its_regex(server, pattern):
    answers = finished(complete(server, {"regex": pattern}, n=16, seed=1))
    assert len(answers) == 16
    assert all(re.fullmatch(pattern, answer) for answer in answers), answers


def tokenize_at_random(text, rng):
    data, tokens = text.encode(), []
    while data:
        size = 2 if re.match(rb"[a-z]{2}", data) and rng.random() < 0.6 else 1
        tokens.append(tiny_tokenizer.id_of(data[:size]))
        data = data[size:]
    return tokens


def test_a_valid_answer_is_allowed_in_any_layout_and_tokens(programs, tmp_path):
    rng = random.Random(1)
    schemas, scripts, start = {}, {}, 1
    while start < 2000:
        schema, value = schema_with_instance(rng)
        validator_of(schema).validate(value)
        layout = rng.choice([{}, {"separators": (",", ":")}, {"indent": 2}, {"indent": "\t"}])
        text = json.dumps(value, ensure_ascii=False, **layout)
        schemas[start] = schema
        scripts[start] = [*tokenize_at_random(text, rng), scripted_model.END]
        start += len(scripts[start])
    with programs.serve(scripted_model.write_checkpoint(tmp_path, scripts)) as server:
        for start, script in scripts.items():
            response = complete(
                server,
                {"json": schemas[start]},
                prompt=scripted_model.spell("." * start),
                max_tokens=len(script),
                temperature=0,
                return_token_ids=True,
            )
            assert finished(response) == [tiny_tokenizer.decode(script)], schemas[start]
            assert response.json["choices"][0]["token_ids"] == script
