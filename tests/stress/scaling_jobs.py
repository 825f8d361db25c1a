"""The jobs of scaling.py. Each checks that it was done in full."""

import contextlib
from dataclasses import dataclass
from typing import Any

from tests.e2e.harness import api
from tests.e2e.harness.http import Connection, encode
from tests.support.tiny_checkpoints import random_tokens

FACTOR = 10
BLOCK_SIZE = 32


@dataclass(frozen=True)
class Job:
    what: str  # With a place for the sizes.
    model: str
    size: int
    run: Any  # Takes a server and a size.
    flags: Any  # Takes a size.
    # By how much the work grows with the size.
    growth: int = FACTOR
    worker_growth: int = FACTOR

    @property
    def title(self):
        return self.what.format(f"{self.size:,} to {FACTOR * self.size:,}")


def _answer_all(server, requests):
    calls = [server.submit(request) for request in requests]
    for request, call in zip(requests, calls, strict=True):
        tokens = request.sampling.max_tokens * max(request.sampling.n, 1)
        assert call.result().usage.completion_tokens == tokens


def _four_prompts(server, length):
    _answer_all(server, [api.greedy(random_tokens(f"long {i}", length), 8) for i in range(4)])


def _one_prompt_with_many_choices(server, length):
    """All choices but one wait for the prompt, step after step."""
    _answer_all(server, [api.seeded(random_tokens("long", length), 2, seed=1, n=64)])


def _streams(server, count):
    """Half on each protocol. All are open before any advances."""
    tokens = 32
    prompts = [random_tokens(f"stream {index}", 16) for index in range(count)]
    fields = {"max_tokens": tokens, "ignore_eos": True, "stream": True, "return_token_ids": True}
    with contextlib.ExitStack() as stack:
        with server.paused():
            calls = [server.stream(api.seeded(prompt, tokens, seed=1)) for prompt in prompts[::2]]
            posts = (
                encode("POST", "/v1/completions", fields | {"prompt": p}) for p in prompts[1::2]
            )
            connections = [stack.enter_context(Connection(server.http_address, p)) for p in posts]
            server.wait_for(
                lambda now: now.running_sequences + now.waiting_sequences == count, "all"
            )
        for call in calls:
            assert api.join(call).usage.completion_tokens == tokens
        for connection in connections:
            events = connection.read().events
            assert sum(len(event["choices"][0]["token_ids"]) for event in events) == tokens


def _fill_blocks(server, count):
    blocks_a_prompt = 10
    for index in range(count // blocks_a_prompt):
        prompt = random_tokens(f"filler {index}", blocks_a_prompt * BLOCK_SIZE)
        _answer_all(server, [api.greedy(prompt, 1)])


def _fill_the_pool_twice(server, pool):
    _fill_blocks(server, 2 * pool)
    assert server.status().totals.evicted_blocks == pool


def _pool_of(blocks):
    return ("--block-size", BLOCK_SIZE, "--num-blocks", blocks)


def _roomy(_):
    return (*_pool_of(8192), "--max-seqs", 2048, "--max-batch-tokens", 512)


JOBS = [
    # Attention's arithmetic is quadratic in the prompt, unless every layer has a window.
    Job("4 prompts of {} tokens", "llama", 1000, _four_prompts, _roomy, worker_growth=FACTOR**2),
    Job("{} tokens, n=64, window layers", "mistral", 10_000, _one_prompt_with_many_choices, _roomy),
    Job("{} streams", "llama", 200, _streams, lambda _: (*_roomy(_), "--max-batch-tokens", 4096)),
    Job("A pool of {} blocks, filled twice", "mistral", 500, _fill_the_pool_twice, _pool_of),
    Job(
        "One job in a pool of {} blocks",
        "mistral",
        5000,
        lambda server, _: _fill_blocks(server, 2000),
        _pool_of,
        growth=1,
        worker_growth=1,
    ),
]
