"""/v1/completions through OpenAI's SDK. The oracle is gRPC, which is held to transformers."""

import itertools

import openai
import pytest

from tests.e2e.harness import api, http
from tests.e2e.harness.models import edit_json
from tests.support import tiny_tokenizer
from tests.support.tiny_checkpoints import random_tokens

# The SDK calls text completions deprecated.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")

PROMPT = "once upon a time"
# Makes every token a pair of letters, and so a whole piece of text.
LETTERS = {tiny_tokenizer.id_of(pair): 100 for pair in (b"ab", b"cd", b"ef", b"gh")}
REASONS = {api.STOP: "stop", api.LENGTH: "length"}


@pytest.fixture
def client(server):
    with http.sdk(server.http_address) as client:
        yield client


def complete(client, prompt=PROMPT, **fields):
    """The SDK sends `extra_body` like its own arguments."""
    stream = fields.pop("stream", False)
    return client.completions.create(model="tiny", prompt=prompt, stream=stream, extra_body=fields)


def join(chunks):
    """The choices that a stream adds up to, as dictionaries in order of index."""
    whole = {}
    for chunk in chunks:
        (piece,) = (choice.model_dump() for choice in chunk.choices)
        choice = whole.setdefault(piece["index"], piece)
        if choice is piece:
            continue
        assert choice["finish_reason"] is None, "a piece came after the choice's last"
        assert "prompt_token_ids" not in piece
        choice |= {name: piece[name] for name in {"finish_reason", "stop_reason"} & piece.keys()}
        for field in {"text", "token_ids"} & piece.keys():
            choice[field] += piece[field]
        for field, values in (piece["logprobs"] or {}).items():
            choice["logprobs"][field] += values
    return [whole[index] for index in sorted(whole)]


def choices_of(completion):
    return [choice.model_dump() for choice in completion.choices]


@pytest.mark.parametrize(
    "sampling",
    [
        {"temperature": 0},
        {"seed": 0, "n": 3},
        {"seed": -5, "temperature": 1.5, "top_k": 3},
        {"seed": 1, "top_p": 0.4},
        {"seed": 1, "min_p": 0.5},
        {"seed": 2, "logit_bias": LETTERS, "repetition_penalty": 5},
        {"seed": 2, "logit_bias": LETTERS, "presence_penalty": -2},
        {"seed": 2, "logit_bias": LETTERS, "frequency_penalty": 2},
        {"seed": 3, "logit_bias": LETTERS, "stop": ["bc", "de", "fg", "ha"]},
        {"seed": 3, "logit_bias": LETTERS, "stop_token_ids": list(LETTERS)[:3]},
        {"seed": 4, "logit_bias": {2: 100}, "min_tokens": 5},
        {"seed": 4, "logit_bias": {2: 100}, "ignore_eos": True, "skip_special_tokens": False},
    ],
    ids=lambda sampling: "-".join(sampling),
)
def test_the_same_tokens_over_grpc_and_http_streamed_or_not(server, client, sampling):
    expected = server.generate(api.request(PROMPT, max_tokens=24, **sampling))
    fields = {"max_tokens": 24, "return_token_ids": True, **sampling}
    whole = complete(client, **fields)
    assert [(c.index, c.text, c.token_ids, c.finish_reason) for c in whole.choices] == [
        (c.index, c.text, c.token_ids, REASONS[c.finish_reason]) for c in expected.choices
    ]
    assert join(complete(client, stream=True, **fields)) == choices_of(whole)
    assert whole.usage.prompt_tokens == expected.usage.prompt_tokens
    assert whole.usage.completion_tokens == expected.usage.completion_tokens


def test_a_plain_request_gets_openais_shape_and_16_tokens(client):
    raw = client.completions.with_raw_response.create(
        model="tiny", prompt=[5, 6], logit_bias=LETTERS
    )
    completion = openai.types.Completion.model_validate_json(raw.text, strict=True)
    assert completion.id == "cmpl-" + raw.headers["x-request-id"]
    assert (completion.object, completion.model) == ("text_completion", "tiny")
    (choice,) = completion.choices
    assert (len(choice.text), choice.finish_reason, choice.logprobs) == (32, "length", None)
    usage = completion.usage
    assert (usage.prompt_tokens, usage.completion_tokens, usage.total_tokens) == (2, 16, 18)


@pytest.mark.parametrize("prompts", [["one", "and two", "3"], [[5], [6, 7, 8], [9, 10]]])
def test_a_list_of_prompts_equals_each_alone(client, prompts):
    fields = {"n": 2, "seed": 7, "max_tokens": 5, "echo": True, "logprobs": 1}
    alone = [complete(client, prompt, **fields) for prompt in prompts]
    expected = [choice for each in alone for choice in choices_of(each)]
    expected = [choice | {"index": index} for index, choice in enumerate(expected)]
    whole = complete(client, prompts, **fields)
    assert choices_of(whole) == expected
    assert whole.usage.total_tokens == sum(each.usage.total_tokens for each in alone)
    assert join(complete(client, prompts, stream=True, **fields)) == expected


def test_one_bad_prompt_refuses_and_stops_the_whole_list(client):
    with pytest.raises(openai.BadRequestError, match=r"prompt\[2\].* token id 5000"):
        complete(client, [[5], [6], [5000]], stream=True, max_tokens=10**6, ignore_eos=True)


def test_echo_and_logprobs_equal_grpcs_to_the_bit(server, client):
    ids = random_tokens("echo", 12)
    expected = server.generate(api.greedy(ids, 4, logprobs=3, prompt_logprobs=3))
    scored = [*expected.prompt_logprobs, *expected.choices[0].logprobs]
    (choice,) = complete(
        client,
        ids,
        max_tokens=4,
        temperature=0,
        ignore_eos=True,
        echo=True,
        logprobs=3,
        return_token_ids=True,
        return_tokens_as_token_ids=True,
    ).choices
    assert choice.prompt_token_ids == ids
    assert choice.text.endswith(expected.choices[0].text)
    assert choice.logprobs.tokens == [f"token_id:{token}" for token in ids + choice.token_ids]
    assert choice.logprobs.token_logprobs == [None] + [each.logprob for each in scored]
    assert choice.logprobs.top_logprobs == [None] + [
        {f"token_id:{entry.token_id}": entry.logprob for entry in [*each.top, each]}
        for each in scored
    ]


def test_logprobs_spell_tokens_and_place_them_in_the_text(client):
    (choice,) = complete(
        client, "abžc", max_tokens=2, echo=True, logprobs=0, logit_bias={min(LETTERS): 100}
    ).choices
    assert choice.text == "abžcabab"
    assert choice.logprobs.tokens == ["ab", r"bytes:\xc5", r"bytes:\xbe", "c", "ab", "ab"]
    assert choice.logprobs.text_offset == [0, 2, 3, 3, 4, 6]
    assert [list(top) for top in choice.logprobs.top_logprobs[1:]] == [
        [token] for token in choice.logprobs.tokens[1:]
    ]


def test_no_tokens_with_echo_scores_the_prompt(client):
    longer = complete(client, max_tokens=1, echo=True, logprobs=1).choices[0]
    fields = {"max_tokens": 0, "echo": True, "logprobs": 1}
    scored = complete(client, **fields)
    (choice,) = scored.choices
    assert (choice.text, choice.finish_reason) == (PROMPT, "length")
    assert choice.logprobs.token_logprobs == longer.logprobs.token_logprobs[:-1]
    assert scored.usage.completion_tokens == 0
    assert join(complete(client, stream=True, **fields)) == choices_of(scored)


def test_a_stop_string_may_be_one_string_and_may_be_kept(client):
    fields = {"logit_bias": {min(LETTERS): 100}, "stop": "bab"}
    assert complete(client, **fields).choices[0].text == "a"
    assert complete(client, include_stop_str_in_output=True, **fields).choices[0].text == "abab"


def test_usage_comes_last_in_a_chunk_without_choices(client):
    fields = {"max_tokens": 5, "ignore_eos": True, "stream": True}
    *pieces, last = complete(client, [5, 6], stream_options={"include_usage": True}, **fields)
    reasons = [piece.choices[0].finish_reason for piece in pieces]
    assert reasons == [None] * (len(pieces) - 1) + ["length"]
    assert all(piece.usage is None and piece.id == last.id for piece in pieces)
    assert (last.choices, last.usage.prompt_tokens, last.usage.completion_tokens) == ([], 2, 5)
    assert all(piece.choices and not piece.usage for piece in complete(client, **fields))

    options = {"continuous_usage_stats": True}
    pieces = list(complete(client, [5, 6], stream_options=options, return_token_ids=True, **fields))
    counts = itertools.accumulate(len(piece.choices[0].token_ids) for piece in pieces)
    assert [piece.usage.total_tokens for piece in pieces] == [2 + count for count in counts]


def test_cached_tokens_follow_the_salt(server, client):
    block = server.status().kv_blocks.block_size
    ids = random_tokens("cached over http", 2 * block + 1)
    cached = [
        complete(client, ids, max_tokens=1, cache_salt=salt).usage.prompt_tokens_details
        for salt in ("a", "a", "b")
    ]
    assert [details.cached_tokens for details in cached] == [0, 2 * block, 0]


def test_a_session_pins_blocks_until_it_is_deleted(server, client):
    pinned = server.status().kv_blocks.pinned
    complete(client, random_tokens("session over http", 100), session_id="a/b ž")
    server.wait_for(lambda now: now.kv_blocks.pinned > pinned, "the pin")
    path = "/sessions/a%2Fb%20%C5%BE"
    deleted = {"id": "a/b ž", "object": "session", "deleted": True}
    assert client.delete(path, cast_to=object) == deleted
    server.wait_for(lambda now: now.kv_blocks.pinned == pinned, "the release")
    with pytest.raises(openai.NotFoundError):
        client.delete(path, cast_to=object)


def test_tokenize_and_detokenize(server):
    ids = [tiny_tokenizer.id_of(piece) for piece in (b"ab", b"<|special_3|>", b"\xc5", b"\xbe")]
    text = "ab<|special_3|>ž"
    tokenized = http.ask(server.http_address, "POST", "/tokenize", {"prompt": text}).json
    assert tokenized == {"tokens": ids, "count": 4, "max_model_len": server.status().max_model_len}
    for fields, expected in (({}, text), ({"skip_special_tokens": True}, "abž")):
        decoded = http.ask(server.http_address, "POST", "/detokenize", {"tokens": ids, **fields})
        assert decoded.json == {"prompt": expected}


def test_models(client):
    (model,) = client.models.list()
    assert (model.id, model.object, model.max_model_len) == ("tiny", "model", 2**17)
    assert client.models.retrieve("tiny") == model
    for ask in (
        lambda: client.models.retrieve("other"),
        lambda: client.completions.create(model="other", prompt=PROMPT),
    ):
        with pytest.raises(openai.NotFoundError, match="this server has 'tiny'") as refusal:
            ask()
        assert (refusal.value.code, refusal.value.param) == ("model_not_found", "model")


def test_null_neutral_and_unknown_fields_change_nothing(client):
    nulls = "n top_p top_k stop logit_bias logprobs echo stream_options max_tokens best_of audio"
    neutral = {
        "suffix": "",
        "store": False,
        "length_penalty": 1.0,
        "response_format": {"type": "text"},
        "min_tokens": 0.0,
        "priority": 0,
        "user": "someone",
        "of_some_gateway": [1],
    }
    noisy = complete(client, seed=1, **dict.fromkeys(nulls.split()), **neutral)
    assert noisy.choices == complete(client, seed=1).choices


@pytest.mark.parametrize(
    ("field", "value", "words"),
    [
        ("top_p", 1.5, "from 0 to 1"),
        ("temperature", "hot", "not a string"),
        ("temperature", 1e300, "32-bit"),
        ("max_tokens", 0, "1 or more"),
        ("max_tokens", 1.5, "integer, not 1.5"),
        ("max_tokens", 2**31, "32-bit"),
        ("seed", 2**63, "64-bit"),
        ("n", 129, "128"),
        ("n", -1, "128"),
        ("logprobs", 21, "20"),
        ("logprobs", True, "integer, not true"),
        ("stop", ["a"] * 65, "limit is 64"),
        ("stop", ["a", None], r"stop\[1\] must be a string"),
        ("logit_bias", {"x": 1}, "token ids"),
        ("logit_bias", [1], "an object"),
        ("stream_options", {"include_usage": 1}, "include_usage must be true or false"),
        ("prompt", None, "required"),
        ("prompt", [1, "a"], r"prompt\[1\] must be"),
        ("prompt", ["a", 1], r"prompt\[1\] must be"),
        ("prompt", ["a"] * 1025, "limit is 1024"),
        ("priority", 1, "--policy"),
        ("best_of", 2, "not supported"),
        ("suffix", "end", "not supported"),
        ("response_format", {"type": "yaml"}, "json_object"),
        ("guided_regex", 7, "a string"),
        ("use_beam_search", True, "not supported"),
        ("truncate_prompt_tokens", 5, "not supported"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_field_is_named_before_any_stream_starts(client, field, value, words):
    with pytest.raises(openai.BadRequestError, match=words) as refusal:
        complete(client, stream=True, **{field: value})
    assert (refusal.value.param, refusal.value.type) == (field, "invalid_request_error")


def test_an_overlong_streamed_prompt_gets_400(client):
    with pytest.raises(openai.BadRequestError) as refusal:
        complete(client, [5] * 2**17, stream=True)
    assert refusal.value.code == "context_length_exceeded"


def test_an_echo_that_would_be_vast_is_refused(client):
    with pytest.raises(openai.BadRequestError, match="lower n or logprobs"):
        complete(client, [5] * 8000, echo=True, logprobs=20, n=128)


def test_an_echo_of_few_tokens_is_refused_if_their_text_is_vast(programs, models, tmp_path):
    model = models.variant("llama", tmp_path)
    added = tiny_tokenizer.tokenizer_json()["added_tokens"]
    edit_json(model / "tokenizer.json", added_tokens=[each | {"lstrip": True} for each in added])
    prompt = " " * 2**21 + tiny_tokenizer.SPECIAL_TOKENS[5]
    with (
        programs.serve(model, "--served-model-name", "tiny") as server,
        http.sdk(server.http_address) as client,
    ):
        assert complete(client, prompt, echo=True, max_tokens=0).usage.prompt_tokens == 1
        with pytest.raises(openai.BadRequestError, match="lower n"):
            complete(client, prompt, echo=True, max_tokens=0, n=128)


def test_chat_is_refused_without_a_template(client):
    with pytest.raises(openai.BadRequestError, match="template"):
        client.chat.completions.create(model="tiny", messages=[{"role": "user", "content": "hi"}])


def test_a_large_echoed_list_is_refused_for_its_first_error(client):
    """Such a body is read on the thread that would also handle the error."""
    with pytest.raises(openai.BadRequestError, match="stop has 20000 entries"):
        complete(client, prompt=[[5]] * 1000, echo=True, stop=["a"] * 20_000)


def test_a_list_that_no_queue_could_take_is_not_worth_a_retry(client):
    with pytest.raises(openai.BadRequestError, match="100 prompts, and n is 128") as refusal:
        complete(client, prompt=[[5]] * 100, n=128)
    assert refusal.value.param == "prompt"


def test_priority_decides_who_goes_next_and_a_full_queue_gets_429(programs, endless_model):
    flags = ("--policy", "priority", "--max-seqs", 1, "--max-waiting", 2)
    with (
        programs.serve(endless_model, "--served-model-name", "tiny", *flags) as server,
        http.sdk(server.http_address) as client,
    ):
        endless = {"stream": True, "max_tokens": 10**6, "ignore_eos": True}
        with complete(client, priority=-9, **endless) as running:
            next(running)
            later = complete(client, priority=5, **endless)
            sooner = complete(client, priority=1, stream=True, max_tokens=1)
            with pytest.raises(openai.RateLimitError) as refusal:
                complete(client, stream=True)
            assert refusal.value.response.headers["retry-after"] == "1"
        with later:
            assert len(join(sooner)) == 1
