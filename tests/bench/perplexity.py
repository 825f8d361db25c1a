"""Compares the perplexity of a text on two running servers, such as with and without int8."""

import argparse
import json
import math
import statistics
import urllib.request
from pathlib import Path
from typing import Any

WINDOW = 1024


def post(url: str, **body: Any) -> Any:
    request = urllib.request.Request(url, json.dumps(body).encode())
    with urllib.request.urlopen(request) as reply:
        return json.load(reply)


def loss(url: str, ids: list[int]) -> float:
    reply = post(f"{url}/v1/completions", prompt=ids, echo=True, max_tokens=0, logprobs=0)
    return -statistics.fmean(reply["choices"][0]["logprobs"]["token_logprobs"][1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument("urls", nargs=2, metavar="url", help="such as http://127.0.0.1:8000")
    parser.add_argument("--windows", type=int, default=16, help=f"of {WINDOW} tokens each")
    options = parser.parse_args()

    ids = post(f"{options.urls[0]}/tokenize", prompt=options.text.read_text())["tokens"]
    count = min(options.windows, len(ids) // WINDOW)
    if count < 2:
        parser.error(f"the text must fill two windows of {WINDOW} tokens")
    windows = [ids[i * WINDOW : (i + 1) * WINDOW] for i in range(count)]
    first, second = ([loss(url, window) for window in windows] for url in options.urls)
    rises = [b - a for a, b in zip(first, second, strict=True)]
    print(
        f"{count * WINDOW} tokens: {math.exp(statistics.fmean(first)):.3f}, then"
        f" {math.exp(statistics.fmean(second)):.3f}: {math.expm1(statistics.fmean(rises)):+.2%},"
        f" with a standard error of {statistics.stdev(rises) / math.sqrt(count):.2%}"
    )


if __name__ == "__main__":
    main()
