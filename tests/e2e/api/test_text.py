"""Text on its way in and out: tokenizing, streaming and stop strings."""

import pytest

from tests.e2e.harness import api
from tests.support import tiny_tokenizer
from tests.support.tiny_checkpoints import VOCAB_SIZE

PROMPT = "Good morning, ž🙂"


@pytest.mark.parametrize(
    "request_",
    [
        api.greedy(PROMPT, 40),
        api.seeded(PROMPT, 60, seed=0, n=3, logprobs=4, prompt_logprobs=2),
        api.request(PROMPT, max_tokens=300, seed=1, stop=["a", "zz"], n=2),
    ],
    ids=["greedy", "choices-and-logprobs", "stop-strings"],
)
def test_streamed_equals_unstreamed(server, request_):
    pieces = list(server.stream(request_))
    assert len({piece.request_id for piece in pieces}) == 1
    assert api.join(pieces) == server.generate(request_)


def test_a_stream_delivers_before_it_ends(server):
    stream = server.stream(api.greedy(PROMPT, None))
    assert next(stream).choices[0].token_ids
    assert server.status().running_sequences == 1
    stream.cancel()


def test_text_is_the_decoded_output_and_nothing_else(server):
    """The random model emits stray bytes, special tokens and ids that the tokenizer lacks."""
    response = api.join(server.stream(api.seeded(PROMPT, 100, seed=3, temperature=3, n=8)))
    tokens = [token for choice in response.choices for token in choice.token_ids]
    assert min(tokens) < len(tiny_tokenizer.SPECIAL_TOKENS)
    assert max(tokens) >= tiny_tokenizer.SIZE
    assert response.usage.completion_tokens == len(tokens) == 800
    for choice in response.choices:
        assert choice.text == tiny_tokenizer.decode(choice.token_ids)


def test_max_tokens_inside_a_character(server):
    first_byte = tiny_tokenizer.id_of("🙂".encode()[:1])
    request = api.greedy(PROMPT, 1, logit_bias={first_byte: 100})
    (choice,) = api.join(server.stream(request)).choices
    assert (choice.text, choice.finish_reason) == ("\N{REPLACEMENT CHARACTER}", api.LENGTH)


@pytest.mark.parametrize(
    ("stop", "text", "finish_reason"),
    [("bab", "a", api.STOP), ("ab", "", api.STOP), ("abababc", "ababab", api.LENGTH)],
    ids=["across-tokens", "at-the-start", "unfinished-is-flushed"],
)
def test_stop_string(server, stop, text, finish_reason):
    request = api.greedy(PROMPT, 3, logit_bias={tiny_tokenizer.id_of(b"ab"): 100}, stop=[stop])
    (choice,) = api.join(server.stream(request)).choices
    assert (choice.text, choice.finish_reason) == (text, finish_reason)


def test_a_stop_string_may_be_kept(server):
    bias = {tiny_tokenizer.id_of(b"ab"): 100}
    request = api.greedy(PROMPT, 3, logit_bias=bias, stop=["ba"], include_stop_str_in_output=True)
    (choice,) = api.join(server.stream(request)).choices
    assert (choice.text, choice.finish_reason) == ("aba", api.STOP)


def test_a_prompt_is_scored_with_no_output(server):
    scored = server.generate(api.greedy(PROMPT, 0, prompt_logprobs=1))
    (choice,) = scored.choices
    assert (choice.text, choice.token_ids, choice.finish_reason) == ("", [], api.LENGTH)
    assert scored.usage.completion_tokens == 0
    answered = server.generate(api.greedy(PROMPT, 4, prompt_logprobs=1))
    assert scored.prompt_logprobs == answered.prompt_logprobs
    assert b"G" + b"".join(token.token_bytes for token in scored.prompt_logprobs) == PROMPT.encode()


def test_text_and_its_tokens_are_the_same_prompt(server):
    tokens = list(server.stub.Tokenize(api.pb.TokenizeRequest(prompt=PROMPT)).token_ids)
    assert tiny_tokenizer.decode(tokens) == PROMPT
    response = server.generate(api.greedy(PROMPT, 8))
    assert response.usage.prompt_tokens == len(tokens)
    assert response == server.generate(api.greedy(tokens, 8))


def test_an_id_that_only_the_model_has_decodes_to_nothing(server):
    ids = [tiny_tokenizer.id_of(b"ok"), VOCAB_SIZE - 1]
    assert server.stub.Detokenize(api.pb.DetokenizeRequest(token_ids=ids)).text == "ok"
    assert server.generate(api.greedy(ids, 1)).usage.prompt_tokens == 2


def test_a_5_mib_message_passes_both_ways(server):
    text = tiny_tokenizer.SPECIAL_TOKENS[3] * (5 * 2**20 // 13) + PROMPT
    assert len(text) > 5 * 2**20
    tokens = server.stub.Tokenize(api.pb.TokenizeRequest(prompt=text)).token_ids
    assert server.stub.Detokenize(api.pb.DetokenizeRequest(token_ids=tokens)).text == text
