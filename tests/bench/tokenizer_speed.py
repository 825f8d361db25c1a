"""Compares tokenizing on one thread with the `tokenizers` library, and prints a Markdown table.

Needs the packages tokenizers and huggingface_hub, and the tokenizer_bench program. The two take
turns, each from a freshly loaded tokenizer, and must give the same ids. Times are processor time.
The library is called in its fastest way: one batch, without offsets.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

os.environ["TOKENIZERS_PARALLELISM"] = "false"

import tokenizers
from huggingface_hub import hf_hub_download

ROOT = Path(__file__).parents[2]
MB = 1_000_000

Timing = tuple[float, list[list[int]]]


def workloads() -> dict[str, list[str]]:
    def read(*patterns: str) -> list[str]:
        paths = sorted(path for pattern in patterns for path in ROOT.glob(pattern))
        return [path.read_text(encoding="utf-8") for path in paths]

    chance = random.Random(1)
    prose = read("docs/**/*.md")
    ideographs = [chr(0x4E00 + i) for i in range(3000)] + list("，。") * 150
    return {
        "Prose: this project's docs": prose,
        "The same, a line a prompt": [line for page in prose for line in page.splitlines()],
        "C++: this project's sources": read("scheduler/**/*.cc", "worker/**/*.cc"),
        "Random Chinese characters": ["".join(chance.choices(ideographs, k=100_000))],
        **{
            f"One word of {size / MB:g} MB": ["".join(chance.choices("etaoinshrdlu", k=size))]
            for size in (MB // 4, MB, 4 * MB)
        },
    }


def time_quire(program: Path, tokenizer: str, texts: list[str]) -> Timing:
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump(texts, file)
        file.flush()
        output = subprocess.check_output([program, tokenizer, file.name], text=True)
    seconds, *lines = output.splitlines()
    return float(seconds), [[int(token) for token in line.split()] for line in lines]


def time_library(tokenizer: str, texts: list[str]) -> Timing:
    loaded = tokenizers.Tokenizer.from_file(tokenizer)
    loaded.no_truncation()
    loaded.no_padding()
    start = time.process_time()
    encodings = loaded.encode_batch_fast(texts)
    return time.process_time() - start, [encoding.ids for encoding in encodings]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=ROOT / "build/test_bin/tokenizer_bench")
    parser.add_argument(
        "--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="or a tokenizer.json"
    )
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    local = Path(options.model).is_file()
    tokenizer = options.model if local else hf_hub_download(options.model, "tokenizer.json")

    print(f"{options.model}, tokenizers {tokenizers.__version__}, medians of {options.rounds}\n")
    print("| Text | MB | Quire, MB/s | tokenizers, MB/s | Ratio |\n|---|---|---|---|---|")
    for name, texts in workloads().items():
        ours, theirs = [], []
        for _ in range(options.rounds):
            our_seconds, our_ids = time_quire(options.program, tokenizer, texts)
            their_seconds, their_ids = time_library(tokenizer, texts)
            if our_ids != their_ids:
                raise SystemExit(f"{name}: the ids differ")
            ours.append(our_seconds)
            theirs.append(their_seconds)
        size = sum(len(text.encode()) for text in texts) / MB
        quire, library = size / statistics.median(ours), size / statistics.median(theirs)
        print(f"| {name} | {size:.2f} | {quire:.1f} | {library:.1f} | {quire / library:.1f} |")


if __name__ == "__main__":
    main()
