"""Requests with known answers, in the spelling of either protocol."""

import random
import string
from dataclasses import dataclass, replace
from typing import Any

from tests.e2e.harness import api
from tests.support.tiny_checkpoints import VOCAB_SIZE

CHAT_TEMPLATE = """\
{%- for message in messages %}[{{ message.role }}]{{ message.content }}{% endfor %}
{%- if add_generation_prompt %}[assistant]{% endif %}"""

# In tokens. A sequel must fit the soak's pool, or that would cut its answer short.
_LONGEST_TO_CONTINUE = 250


@dataclass(frozen=True)
class Case:
    prompt: list[int] | str | None
    messages: list[dict[str, str]] | None
    sampling: dict[str, Any]  # As gRPC spells it.
    expected: Any = None  # A quiet server's answer over gRPC.

    def message(self, **fields):
        """`fields` are those that change no answer: a priority, salt or session."""
        if self.messages:
            chat = {"messages": self.messages}
            return api.pb.GenerateRequest(chat=chat, sampling=self.sampling, **fields)
        return api.with_fields(api.request(self.prompt, **self.sampling), **fields)

    @property
    def path(self):
        return "/v1/chat/completions" if self.messages else "/v1/completions"

    def body(self, stream, **fields):
        body = self.sampling | fields | {"return_token_ids": True, "stream": stream}
        body.pop("prompt_logprobs", None)
        if stream:
            body["stream_options"] = {"include_usage": True}
        if not self.messages:
            return body | {"prompt": self.prompt}
        if "logprobs" in body:
            body |= {"logprobs": True, "top_logprobs": body["logprobs"]}
        return body | {"messages": self.messages}


@dataclass(frozen=True)
class Catalogue:
    conversations: list[list[Case]]  # In each, a case is the sequel of the one before.
    crowd: Case  # Its choices start together and outgrow the pool, so some are preempted.
    wide: Case  # It has as many choices as a request may.


WIDE = Case([5], None, {"n": 128, "max_tokens": 10, "ignore_eos": True, "seed": 2})


def random_ids(rng, count):
    return rng.choices(range(VOCAB_SIZE), k=count)


def _random_text(rng, count):
    return "".join(rng.choices(string.ascii_lowercase + "    ž🙂", k=count))


def _random_sampling(rng):
    sampling = {"max_tokens": rng.choice([1, 5, 20, 60, 200]), "temperature": 0}
    if rng.random() < 0.7:
        sampling |= {"temperature": 1, "seed": rng.randrange(2**32)}
    sometimes = {
        "n": rng.randint(2, 4),
        "logprobs": rng.choice([0, 0, 3]),
        "prompt_logprobs": 0,
        "ignore_eos": True,
        "top_k": 30,
        "top_p": 0.9,
        "repetition_penalty": 1.2,
        "frequency_penalty": 0.3,
        "stop": ["e", "qu"],
    }
    chances = {"logprobs": 0.5, "prompt_logprobs": 0.05}
    return sampling | {k: v for k, v in sometimes.items() if rng.random() < chances.get(k, 0.2)}


def _opening(rng):
    """Half of them start with one of a few common prefixes."""
    common = random.Random(rng.randrange(4))
    shared, own = rng.choice([0, common.randint(60, 200)]), rng.randint(1, 100)
    text = _random_text(common, shared) + _random_text(rng, own)
    prompt, messages = rng.choice(
        [
            (random_ids(common, shared) + random_ids(rng, own), None),
            (text, None),
            (None, [{"role": "user", "content": text}]),
        ]
    )
    return Case(prompt, messages, _random_sampling(rng))


def _sequel(rng, case):
    """It repeats the prompt and the answer, and adds to them."""
    answer, sampling = case.expected.choices[0], _random_sampling(rng)
    if case.messages:
        turns = [("assistant", answer.text), ("user", _random_text(rng, 20))]
        return Case(None, case.messages + [{"role": r, "content": c} for r, c in turns], sampling)
    if isinstance(case.prompt, str):
        return Case(case.prompt + answer.text + _random_text(rng, 20), None, sampling)
    return Case([*case.prompt, *answer.token_ids, *random_ids(rng, 10)], None, sampling)


def make_catalogue(rng, count, quiet_server):
    def answered(case):
        return replace(case, expected=quiet_server.generate(case.message()))

    conversations = [[answered(_opening(rng))] for _ in range(count)]
    for turns in conversations:
        for _ in range(rng.choice([0, 0, 1, 2])):
            last = turns[-1].expected
            if last.usage.prompt_tokens + len(last.choices[0].token_ids) <= _LONGEST_TO_CONTINUE:
                turns.append(answered(_sequel(rng, turns[-1])))
    crowd = {"n": 8, "max_tokens": 150, "ignore_eos": True, "seed": 1}
    return Catalogue(conversations, answered(Case([5], None, crowd)), answered(WIDE))
