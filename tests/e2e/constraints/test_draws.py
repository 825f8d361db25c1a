"""What a sequence draws under a constraint. The model is random, so only masks give it order."""

import re

import grpc
import pytest

from tests.e2e.harness import api
from tests.support import tiny_tokenizer

PROMPT = [20, 21, 22]
PATTERN = r"([a-z]{3,8}=[0-9]{2}€;){4}"
A, B, SEVEN = (tiny_tokenizer.id_of(piece) for piece in (b"a", b"b", b"7"))


def matching(pattern, **sampling):
    request = api.request(PROMPT, **({"max_tokens": 100, "seed": 1, "logprobs": 2} | sampling))
    return api.with_fields(request, structured_output={"regex": pattern})


@pytest.mark.parametrize(
    "sampling",
    [{"temperature": 0}, {"temperature": 2}, {"top_k": 1}, {"top_p": 0.01}, {"min_p": 0.99}],
    ids=str,
)
def test_every_choice_is_valid_under_any_filter(server, sampling):
    choices = server.generate(matching(PATTERN, n=3, **sampling)).choices
    assert len(choices) == 3
    for choice in choices:
        assert re.fullmatch(PATTERN, choice.text)
        assert choice.finish_reason == api.STOP
    if sampling.get("temperature"):
        assert len({choice.text for choice in choices}) == 3


def test_a_mask_beats_a_bias_and_leaves_logprobs_alone(server):
    (choice,) = server.generate(matching("[0-9]{6}", logit_bias={A: 100, SEVEN: 50})).choices
    assert choice.text == "777777"
    scored = server.generate(api.greedy([*PROMPT, *[SEVEN] * 6], 1, prompt_logprobs=2))
    assert scored.prompt_logprobs[-6:] == choice.logprobs[:6]


def test_allowed_token_ids_add_no_end_of_their_own(server):
    request = api.request(PROMPT, max_tokens=40, seed=1, temperature=9, allowed_token_ids=[B, A])
    (choice,) = server.generate(request).choices
    assert set(choice.token_ids) == {A, B}
    assert choice.finish_reason == api.LENGTH


@pytest.mark.parametrize("sampling", [{"min_tokens": 50}, {"ignore_eos": True}], ids=str)
def test_the_end_is_put_off_until_nothing_else_is_allowed(server, sampling):
    (choice,) = server.generate(matching("7{1,9}", **sampling)).choices
    assert (choice.text, choice.finish_reason) == ("7" * 9, api.STOP)


def test_an_empty_mask_fails_its_request_alone(server):
    valid = matching(PATTERN)
    alone = server.generate(valid)
    with server.paused():
        stuck = server.enqueue(matching("77a", allowed_token_ids=[SEVEN]))
        other = server.enqueue(valid)
    assert stuck.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert re.search("after 2 tokens.*allowed_token_ids", stuck.details())
    assert api.answer(other.result()) == alone
    assert server.status().totals.recoveries == 0


@pytest.mark.parametrize("ranks", [1, 3])
def test_the_same_bits_alone_and_in_a_batch(programs, models, ranks):
    requests = [
        *(matching(f"{PATTERN}x{{{count}}}", seed=count) for count in range(1, 5)),
        matching(PATTERN, n=2, prompt_logprobs=0),
        api.seeded(PROMPT, 30, seed=1),
        api.seeded(PROMPT, 30, seed=1, allowed_token_ids=[A, B]),
    ]
    # Fewer slots than sequences, so that each kind follows another in a slot.
    flags = ("--tp", ranks, "--threads", 2, "--max-seqs", 5)
    with programs.serve(models["llama"], *flags) as server:
        # The batch compiles each grammar, which is then in the cache.
        together = server.generate_together(requests)
        assert together == [server.generate(request) for request in requests]
    assert re.fullmatch(PATTERN + "x", together[0].choices[0].text)
