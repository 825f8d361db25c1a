"""Every offset, count and index in a text completion is true of its own text, for seeded cases."""

import json
import random

import pytest

from tests.e2e.harness import http
from tests.support import tiny_tokenizer
from tests.support.expectations import TEST_MODEL
from tests.support.tiny_tokenizer import SPECIAL_TOKENS

CASES = 150
WORDS = ["ab", "cd", " ", "  ", "\n", "ž", "🙂", "a", SPECIAL_TOKENS[1], SPECIAL_TOKENS[5]]
PIECES = [b"ab", b"cd", b" ", b"a", b"\xc5", b"\xbe", b"\xf0", b"\x9f", b"<|special_5|>"]
STOPS = ["b", "bc", "dab", "ž", "abab", "a ", "cdcdc", "\ufffd", "5|>a"]
BOS = SPECIAL_TOKENS[1]
END = 2


def like_llama_2():
    """It adds a first token, puts a space before each text, and strips that when decoding."""
    tokenizer = tiny_tokenizer.tokenizer_json()
    strip = {"type": "Strip", "content": " ", "start": 1, "stop": 0}
    return tokenizer | {
        "normalizer": {"type": "Prepend", "prepend": " "},
        "decoder": {"type": "Sequence", "decoders": [tokenizer["decoder"], strip]},
        "post_processor": {
            "type": "TemplateProcessing",
            "single": [{"SpecialToken": {"id": BOS}}, {"Sequence": {"id": "A"}}],
            "special_tokens": {BOS: {"id": BOS, "ids": [1], "tokens": [BOS]}},
        },
    }


def serving(programs, models, folder, tokenizer):
    model = models.variant("llama", folder)
    (model / "tokenizer.json").write_text(json.dumps(tokenizer))
    return programs.serve(model)


def complete(server, **body):
    response = http.ask(server.http_address, "POST", "/v1/completions", body)
    assert response.status == 200, response.body
    return response


def joined(events):
    """The choices of a stream. No offset may point past the text that has come."""
    whole = {}
    for (piece,) in (event["choices"] for event in events):
        choice = whole.setdefault(piece["index"], piece)
        if choice is not piece:
            choice |= {key: piece[key] for key in ("finish_reason", "stop_reason") if key in piece}
            for field in ("text", "token_ids"):
                choice[field] += piece[field]
            for field, values in piece["logprobs"].items():
                choice["logprobs"][field] += values
        assert max(choice["logprobs"]["text_offset"], default=0) <= len(choice["text"])
    return [whole[index] for index in sorted(whole)]


def bytes_of(name):
    if name.startswith("bytes:"):
        return bytes.fromhex(name.removeprefix("bytes:").replace(r"\x", ""))
    return name.encode()


def decoded_offsets(pieces, strip):
    """Python's count of the characters before each piece, and the whole text."""
    texts = [b"".join(pieces[:end]).decode(errors="replace") for end in range(len(pieces) + 1)]
    texts = [text.removeprefix(" ") if strip else text for text in texts]
    return [len(text) for text in texts[:-1]], texts[-1]


def check_echo(prompt, names, offsets, is_llama):
    """Gives the text that echoes `prompt`."""
    pieces = [bytes_of(name) for name in names]
    if isinstance(prompt, str) and is_llama:
        # The first token, and the space after each special one, are not in the text.
        for index, before in enumerate(names[:-1]):
            if before in SPECIAL_TOKENS:
                pieces[index + 1] = pieces[index + 1].removeprefix(b" ")
        pieces[0] = b""
    expected, text = decoded_offsets(pieces, strip=is_llama and isinstance(prompt, list))
    assert offsets == expected
    assert isinstance(prompt, list) or text == prompt
    return text


def check_choice(choice, prompt, body, is_llama):
    names, offsets = choice["logprobs"]["tokens"], choice["logprobs"]["text_offset"]
    prompt_ids, ids = choice["prompt_token_ids"], choice["token_ids"]
    start = len(prompt_ids) if body["echo"] else 0
    assert {len(each) for each in choice["logprobs"].values()} == {start + len(ids)}
    echo = check_echo(prompt, names[:start], offsets[:start], is_llama) if start else ""
    assert choice["text"].startswith(echo)
    text = choice["text"].removeprefix(echo)

    skipped = range(len(SPECIAL_TOKENS)) if body["skip_special_tokens"] else []
    pieces = [
        b"" if token in skipped or token == END else bytes_of(name)
        for token, name in zip(ids, names[start:], strict=True)
    ]
    text_has_begun = any(token not in skipped for token in prompt_ids)
    expected, uncut = decoded_offsets(pieces, strip=is_llama and not text_has_begun)
    assert uncut.startswith(text)
    assert text == uncut or choice["finish_reason"] == "stop"
    assert offsets[start:] == [len(echo) + min(offset, len(text)) for offset in expected]


def random_body(draw, is_llama):
    def text():
        return "".join(draw.choices(WORDS, k=draw.randint(0 if is_llama else 1, 6)))

    def ids():
        return [tiny_tokenizer.id_of(piece) for piece in draw.choices(PIECES, k=draw.randint(1, 5))]

    make = draw.choice([text, ids])
    echo = draw.random() < 0.5
    return {
        "prompt": [make() for _ in range(draw.randint(1, 2))],
        "echo": echo,
        "n": draw.randint(1, 2),
        "max_tokens": draw.randint(0 if echo else 1, 12),
        "stop": draw.sample(STOPS, draw.randint(0, 2)),
        "include_stop_str_in_output": draw.random() < 0.3,
        "skip_special_tokens": draw.random() < 0.6,
        "logit_bias": {tiny_tokenizer.id_of(piece): 100 for piece in PIECES} | {END: 95},
        "temperature": 4,
        "seed": draw.randrange(2**32),
        "logprobs": 0,
        "return_token_ids": True,
    }


@pytest.mark.parametrize("is_llama", [False, True], ids=["byte-level", "like-llama-2"])
def test_offsets_counts_and_indexes(programs, models, tmp_path, is_llama):
    tokenizer = like_llama_2() if is_llama else tiny_tokenizer.tokenizer_json()
    with serving(programs, models, tmp_path, tokenizer) as server:
        for seed in range(CASES):
            body = random_body(random.Random(seed), is_llama)
            print(seed, body)  # The last is the one that failed.
            whole = complete(server, **body).json
            choices, n = whole["choices"], body["n"]
            assert [each["index"] for each in choices] == list(range(len(body["prompt"]) * n))
            for choice in choices:
                check_choice(choice, body["prompt"][choice["index"] // n], body, is_llama)
            usage = whole["usage"]
            assert usage["prompt_tokens"] == sum(len(c["prompt_token_ids"]) for c in choices[::n])
            assert usage["completion_tokens"] == sum(len(c["token_ids"]) for c in choices)
            assert usage["total_tokens"] == usage["prompt_tokens"] + usage["completion_tokens"]

            options = {"stream": True, "stream_options": {"include_usage": True}}
            *events, last = complete(server, **body, **options).events
            assert (joined(events), last["usage"]) == (choices, usage)


def test_an_echo_that_the_tokenizer_normalised(programs, models, tmp_path):
    tokenizer = tiny_tokenizer.tokenizer_json() | {"normalizer": {"type": "NFKC"}}
    tokenizer["added_tokens"][5] |= {"lstrip": True, "rstrip": True}
    anchors = ["ab", "cd", SPECIAL_TOKENS[5]]
    others = ["e\u0301", "\u1100\u1161\u11a8", "\u0958", "½", "Ａ", "\u00a0", " ", "\n ", "ž", "!"]
    others.append("o" + "\u0301\u0323" * 9)  # Its marks are put in another order.
    with serving(programs, models, tmp_path, tokenizer) as server:
        for seed in range(CASES):
            draw, prompt, expected = random.Random(seed), "", []
            for anchor in draw.choices(anchors, k=4):
                prompt += "".join(draw.choices(others, k=draw.randint(1, 3)))
                expected.append((anchor, len(prompt)))
                prompt += anchor
            body = {"prompt": prompt, "echo": True, "logprobs": 0, "max_tokens": 1}
            (choice,) = complete(server, **body).json["choices"]
            logprobs = choice["logprobs"]
            *placed, (_, generated) = zip(logprobs["tokens"], logprobs["text_offset"], strict=True)
            assert [each for each in placed if each[0] in anchors] == expected, ascii(prompt)
            assert (choice["text"][:generated], generated) == (prompt, len(prompt))


@pytest.mark.release_only
def test_a_character_that_the_vocabulary_lacks_shifts_no_offset(programs):
    body = {"prompt": "a\x04   b c d", "echo": True, "logprobs": 0, "max_tokens": 0}
    with programs.serve(TEST_MODEL) as server:
        (choice,) = http.ask(server.http_address, "POST", "/v1/completions", body).json["choices"]
    assert choice["logprobs"]["text_offset"] == [0, 2, 4, 6, 8]  # As transformers gives them.
