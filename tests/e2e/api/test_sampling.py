"""Each sampling field has its effect all the way from the client to the worker."""

import collections
import math

import pytest

from tests.e2e.harness import api
from tests.e2e.harness.models import edit_json
from tests.support.tiny_checkpoints import EOS_TOKENS, random_tokens

PROMPT = random_tokens("sampling", 20)
LENGTH = 30


def tokens_of(server, request):
    return list(server.generate(request).choices[0].token_ids)


@pytest.mark.parametrize(
    "sampling",
    [{"temperature": 1e-4}, {"temperature": 1e-30}, {"top_k": 1}, {"top_p": 0}, {"min_p": 1}],
    ids=str,
)
def test_extremes_give_the_greedy_answer(server, sampling):
    """Logprobs are equal too: they are taken before filtering."""
    extreme = server.generate(api.seeded(PROMPT, LENGTH, seed=5, logprobs=5, **sampling))
    assert extreme == server.generate(api.greedy(PROMPT, LENGTH, logprobs=5))
    for position in extreme.choices[0].logprobs:
        assert [math.isfinite(other.logprob) for other in position.top] == [True] * 5


@pytest.mark.parametrize("seed", [0, 42, -1])
def test_a_seed_fixes_the_answer(server, seed):
    request = api.seeded(PROMPT, LENGTH, seed, top_p=1)
    alone = server.generate(request)
    other, batched = server.generate_together([api.seeded(PROMPT, LENGTH, seed + 1), request])
    assert batched == alone
    assert other != alone


def test_unseeded_calls_differ(server):
    request = api.seeded(PROMPT, LENGTH, seed=None)
    assert tokens_of(server, request) != tokens_of(server, request)


def test_choices_differ_and_the_first_does_not_depend_on_n(server):
    first, second = server.generate(api.seeded(PROMPT, LENGTH, seed=7, n=2)).choices
    assert first.token_ids != second.token_ids
    assert first == server.generate(api.seeded(PROMPT, LENGTH, seed=7)).choices[0]


def test_draws_follow_the_reported_distribution(server):
    top = server.generate(api.greedy(PROMPT, 1, logprobs=4)).choices[0].logprobs[0].top
    weights = {other.token_id: math.exp(other.logprob / 2) for other in top}
    requests = [api.seeded(PROMPT, 1, seed, n=16, top_k=4, temperature=2) for seed in range(25)]
    counts = collections.Counter(
        choice.token_ids[0] for request in requests for choice in server.generate(request).choices
    )
    assert counts.keys() == weights.keys()
    expected = {token: 400 * weight / sum(weights.values()) for token, weight in weights.items()}
    chi_square = sum((counts[token] - mean) ** 2 / mean for token, mean in expected.items())
    assert chi_square < 16.27  # Three degrees of freedom, p = 0.001.


@pytest.mark.parametrize(
    ("penalty", "counts_prompt"),
    [({"presence_penalty": 2}, False), ({"frequency_penalty": 2}, False),
     ({"repetition_penalty": 2}, True)],
    ids=str,
)  # fmt: skip
def test_what_a_penalty_counts(server, penalty, counts_prompt):
    """Bias makes a close race of two tokens, whose favourite is in the prompt."""
    scores = server.generate(api.greedy(PROMPT, 1, logprobs=1)).choices[0].logprobs[0]
    favourite, rival = PROMPT[0], scores.token_id
    assert rival not in PROMPT
    forced = server.generate(api.greedy(PROMPT, 1, logit_bias={favourite: 100}))
    handicap = scores.logprob - forced.choices[0].logprobs[0].logprob
    bias = {favourite: 50 + handicap + 0.5, rival: 50}

    assert tokens_of(server, api.greedy(PROMPT, 1, logit_bias=bias)) == [favourite]
    penalised = tokens_of(server, api.greedy(PROMPT, 1, logit_bias=bias, **penalty))
    assert penalised == [rival if counts_prompt else favourite]


@pytest.mark.parametrize("field", ["presence_penalty", "frequency_penalty"])
def test_output_penalties_change_how_much_is_repeated(server, field):
    def distinct(penalty):
        return len(set(tokens_of(server, api.greedy(PROMPT, 150, **{field: penalty}))))

    assert distinct(-2) < distinct(0) < distinct(2)


@pytest.mark.parametrize("eos", EOS_TOKENS)
def test_every_end_of_sequence_id_stops_unless_ignored(server, eos):
    request = api.request(PROMPT, max_tokens=4, logit_bias={eos: 100})
    (choice,) = server.generate(request).choices
    assert (list(choice.token_ids), choice.text, choice.finish_reason) == ([eos], "", api.STOP)

    request.sampling.ignore_eos = True
    (choice,) = server.generate(request).choices
    assert (list(choice.token_ids), choice.finish_reason) == ([eos] * 4, api.LENGTH)


def test_min_tokens_holds_a_stop_token_back(server):
    request = api.greedy(PROMPT, 20, logit_bias={500: 100}, stop_token_ids=[500], min_tokens=5)
    (choice,) = server.generate(request).choices
    assert list(choice.token_ids).index(500) == 5 == len(choice.token_ids) - 1
    assert choice.finish_reason == api.STOP


def test_defaults_come_from_generation_config(programs, models, tmp_path):
    model = models.variant("llama", tmp_path)
    defaults = {"temperature": 0.6, "top_k": 5, "top_p": 0.8, "repetition_penalty": 1.5}
    neutral = {"temperature": 1, "top_k": 0, "top_p": 1, "repetition_penalty": 1}
    edit_json(model / "generation_config.json", do_sample=True, **defaults)
    with programs.serve(model) as server:

        def tokens(**sampling):
            request = api.request(PROMPT, max_tokens=100, seed=1, ignore_eos=True, **sampling)
            return tokens_of(server, request)

        assert tokens() == tokens(**defaults)
        for field, value in neutral.items():
            assert tokens() != tokens(**{field: value}), field
