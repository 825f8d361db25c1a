"""Measures what constraints cost, against the same requests without them on the same server.

From the root of the checkout:

    PYTHONPATH=proto build/venv/bin/python -m tests.bench.constraints [MODEL] [-- SERVE_FLAGS]
"""

import argparse
import json
import os
import random
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"

from tests.e2e.harness import api
from tests.e2e.harness.server import Programs

TEXT = {"type": "string"}


def record(**properties):
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


FIELDS = {
    "name": TEXT,
    "summary": TEXT,
    "title": {"type": "string", "maxLength": 60},
    "email": {"type": "string", "format": "email"},
    "created": {"type": "string", "format": "date-time"},
    "sku": {"type": "string", "pattern": "^[A-Z]{3}-[0-9]{4}$"},
    "age": {"type": "integer", "minimum": 0, "maximum": 120},
    "price": {"type": "number"},
    "active": {"type": "boolean"},
    "status": {"enum": ["open", "pending", "shipped", "closed"]},
    "note": {"anyOf": [TEXT, {"type": "null"}]},
    "tags": {"type": "array", "items": TEXT, "maxItems": 5},
    "address": record(street=TEXT, city=TEXT, country={"enum": ["FR", "JP", "US"]}),
}


def some_fields(seed, count):
    return record(**dict(random.Random(seed).sample(sorted(FIELDS.items()), count)))


def schema(seed):
    """No two are alike. The list is too long to end within a run."""
    rows = {"type": "array", "items": some_fields(seed, 6), "minItems": 20}
    return json.dumps(record(**{f"records_{seed}": rows}))


def tools(seed):
    functions = [
        {"name": f"{verb}_record_{seed}", "parameters": some_fields(f"{verb} {seed}", 3)}
        for verb in ("find", "create")
    ]
    return [json.dumps({"type": "function", "function": function}) for function in functions]


def chat(question, seed, tokens, **fields):
    return api.pb.GenerateRequest(
        chat={"messages": [{"role": "user", "content": question}], **fields},
        sampling={"max_tokens": tokens, "ignore_eos": True, "temperature": 0.7, "seed": seed},
    )


def schema_pair(seed, tokens):
    free = chat(f"List the customers of shop {seed}, as JSON.", seed, tokens)
    return free, api.with_fields(free, structured_output={"json_schema": schema(seed)})


def tools_pair(seed, tokens):
    """Both have the same prompt. Calls that are not parsed are not constrained."""
    question = f"Tell me a story about shop {seed}."
    return tuple(
        chat(question, seed, tokens, tools=tools(seed), parse_tool_calls=parse)
        for parse in (False, True)
    )


def tokens_per_second(server, requests):
    began = time.monotonic()
    with ThreadPoolExecutor(len(requests)) as readers:
        answers = list(readers.map(lambda request: api.join(server.stream(request)), requests))
    seconds = time.monotonic() - began
    for request, answer in zip(requests, answers, strict=True):
        if answer.usage.completion_tokens != request.sampling.max_tokens:
            sys.exit(f"a stream ended early, so the runs differ: {answer.choices[0]}")
    return sum(answer.usage.completion_tokens for answer in answers) / seconds


def compare_throughput(server, name, make_pair, options):
    # This caches the prompts, whose time would dilute the difference, and the grammars.
    tokens_per_second(server, [make_pair(seed, 1)[1] for seed in range(options.streams)])
    pairs = [make_pair(seed, options.tokens) for seed in range(options.streams)]
    rates = ([], [])
    for turn in range(options.rounds):
        for side in (turn % 2, 1 - turn % 2):
            rates[side].append(tokens_per_second(server, [pair[side] for pair in pairs]))
    ratios = [constrained / free for free, constrained in zip(*rates, strict=True)]
    print(
        f"{options.streams} streams {name}: {statistics.median(ratios):.1%} of unconstrained "
        f"(rounds {min(ratios):.1%} to {max(ratios):.1%}; "
        f"unconstrained {statistics.median(rates[0]):.0f} tokens/s)",
        flush=True,
    )


def first_token_ms(server, request):
    began = time.monotonic()
    server.generate(request)
    return 1000 * (time.monotonic() - began)


def compare_first_tokens(server, options):
    free, added = [], []
    for seed in range(options.streams, options.streams + options.schemas):
        pair = schema_pair(seed, 1)
        server.generate(pair[0])  # Caches the prompt, so that little of it hides the compiling.
        free.append(first_token_ms(server, pair[0]))
        added.append(first_token_ms(server, pair[1]) - free[-1])
    print(
        f"a new schema adds {statistics.median(added):.1f} ms to the first token at the median "
        f"(at most {max(added):.1f} ms of {len(added)}; "
        f"unconstrained {statistics.median(free):.1f} ms)"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("flags", nargs="*", help="for quire serve, after --")
    parser.add_argument("--streams", type=int, default=32)
    parser.add_argument("--tokens", type=int, default=96, help="of each stream")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--schemas", type=int, default=50, help="for the first token")
    parser.add_argument("--programs", type=Path, default=Path("build/bin"))
    options = parser.parse_args()
    with Programs(options.programs.resolve()).serve(options.model, *options.flags) as server:
        compare_throughput(server, "under JSON schemas", schema_pair, options)
        compare_throughput(server, "of chat with tools", tools_pair, options)
        compare_first_tokens(server, options)


if __name__ == "__main__":
    main()
