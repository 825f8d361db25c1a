"""Measures a real server beside this machine's limits, and prints a Markdown table.

Memory bandwidth drifts on shared machines, so each round measures the limits right before the
workloads, and the table gives medians of the rounds' own ratios. Run nothing else meanwhile.
"""

import argparse
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tests.bench.limits import BYTES_READ, ModelShape, measure_limits
from tests.bench.workloads import WORKLOADS, MeasurementError, Workload, run_json

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
SHAPE = ModelShape(layers=32, hidden=960, inner=2560, heads=15, kv_heads=5, head=64, vocab=49152)
REPEATED = Workload("A repeated prompt", 1, (2000, 2000), (1, 1))
MB = 1e6


@dataclass
class Server:
    address: str
    pid: int
    ready_seconds: float

    def peak_resident_bytes(self) -> int:
        """Summed over its processes, which counts shared libraries once for each."""
        tasks = Path(f"/proc/{self.pid}/task").iterdir()
        children = [pid for task in tasks for pid in (task / "children").read_text().split()]
        total = 0
        for pid in [str(self.pid), *children]:
            status = Path(f"/proc/{pid}/status").read_text()
            total += 1024 * int(status.split("VmHWM:")[1].split()[0])
        return total


@contextmanager
def serve(quire: Path, flags: list[str]) -> Iterator[Server]:
    start = time.monotonic()
    command = [
        str(quire),
        "serve",
        MODEL,
        "--grpc-port=0",
        "--http-port=0",
        "--log-level=warning",
        *flags,
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout is not None
            line = process.stdout.readline()
            if not line:
                sys.exit("the server did not start")
            yield Server(line.split()[-1], process.pid, time.monotonic() - start)
        finally:
            process.terminate()
            process.communicate()


def bench(quire: Path, server: Server, workload: Workload, *flags: str) -> Any:
    return run_json(quire, "bench", "--json", "--server", server.address, *workload.flags(), *flags)


def measure_round(build: Path, simd: str, flags: list[str]) -> dict[str, float]:
    quire = build / "bin/quire"
    bandwidth, peak = measure_limits(build, simd)
    with serve(quire, ["--simd", simd, *flags]) as server:
        one = bench(quire, server, WORKLOADS["one"])
        many = bench(quire, server, WORKLOADS["many"])
        resident = server.peak_resident_bytes()
        long = bench(quire, server, WORKLOADS["long"])
        chat = bench(quire, server, WORKLOADS["chat"])
        cold, warm = (
            bench(quire, server, REPEATED, "--prompt-seed=1")["time_to_first_token_ms"]["p50"]
            for _ in range(2)
        )

    # Every step reads the weights once. Both ratios take the whole wall time, prefill included.
    weight_bytes = 2 * SHAPE.weights
    weight_rate = one["output_tokens_per_second"] * BYTES_READ[2] * SHAPE.weights
    # Matrix products only. A stream's last token is sampled but never computed.
    tokens = many["input_tokens"] + many["output_tokens"]
    flops = SHAPE.product_flops(tokens - many["requests"], many["output_tokens"])
    flop_rate = flops / many["wall_seconds"]
    kv_bytes = tokens * SHAPE.kv_bytes_per_token
    return {
        "Memory bandwidth, GB/s": bandwidth / 1e9,
        "Peak multiply-add rate, GFLOP/s": peak / 1e9,
        "One stream: output tokens/s": one["output_tokens_per_second"],
        "One stream: time to first token, ms": one["time_to_first_token_ms"]["p50"],
        "One stream: weights read, % of bandwidth": 100 * weight_rate / bandwidth,
        "32 streams: output tokens/s": many["output_tokens_per_second"],
        "32 streams: median inter-token time, ms": many["inter_token_ms"]["p50"],
        "32 streams: arithmetic, % of peak": 100 * flop_rate / peak,
        "32 streams: workers idle, %": 100 * many["worker_idle_share"],
        "32 streams: peak resident memory, MB": resident / MB,
        "32 streams: 1.15 x weights + KV + 150 MB": (1.15 * weight_bytes + kv_bytes) / MB + 150,
        "4,096 tokens in: output tokens/s": long["output_tokens_per_second"],
        "Chat: output tokens/s": chat["output_tokens_per_second"],
        "2,000 tokens in: first token, ms": cold,
        "The same prompt again: first token, ms": warm,
        "The same prompt again: times sooner": cold / warm,
        "Ready after, s": server.ready_seconds,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to quire serve.")
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--simd", default="auto")
    options, flags = parser.parse_known_args()

    with serve(options.build / "bin/quire", flags):
        pass  # Downloads the model, and brings it into the file cache.
    rounds = []
    for index in range(options.rounds):
        print(f"round {index + 1} of {options.rounds}", file=sys.stderr)
        rounds.append(measure_round(options.build, options.simd, flags))

    print("| | Median | Range |\n|---|---|---|")
    for name in rounds[0]:
        values = [figures[name] for figures in rounds]
        digits = 2 if max(values) < 5 else 1 if max(values) < 100 else 0
        low, median, high = (f"{f(values):.{digits}f}" for f in (min, statistics.median, max))
        print(f"| {name} | {median} | {low}-{high} |")


if __name__ == "__main__":
    try:
        main()
    except MeasurementError as error:
        sys.exit(str(error))
