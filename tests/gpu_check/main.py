"""Tests and times Quire's CUDA back end on this host's GPU, and writes one report."""

import argparse
import os
import signal
import sys
import time
from pathlib import Path

from tests.gpu_check import report, workloads
from tests.gpu_check.bundle import Bundle
from tests.gpu_check.runner import Part, Result, run_part, time_limit
from tests.gpu_check.session import FAILED, FINDS_A_GPU

# It leaves half a minute of the eight for unpacking and for the last part to be stopped.
SECONDS = 450

_BACKEND_SUITES = ("cuda_backend_test", "nccl_collective_test", "worker_cuda_test")

# The most telling come first. FlashInfer is last because it may compile for minutes.
PARTS = [
    Part("device", 10, "kernels.describe_device"),
    Part("kernels", 40, "kernels.run_suites", ("kernels_test",)),
    Part("variants", 20, "kernels.run_suites", ("attention_variants_test",)),
    Part("sampling", 25, "kernels.run_suites", ("sampling_test",)),
    Part("backend", 15, "kernels.run_suites", _BACKEND_SUITES),
    Part("parity", 25, "parity.check_checkpoints", (1,)),
    Part("parity-no-graphs", 20, "parity.check_checkpoints", (1, "--no-cuda-graphs")),
    Part("parity-2-ranks", 20, "parity.check_checkpoints", (2,)),
    Part("parity-2-ranks-no-graphs", 15, "parity.check_checkpoints", (2, "--no-cuda-graphs")),
    Part("attention", 30, "kernels.time_attention"),
    Part("experts", 15, "kernels.time_experts"),
    Part("quire-1b", 25, "serving.time_model", ("1b",)),
    Part("quire-8b", 60, "serving.time_model", ("8b",)),
    Part("pytorch-attention", 30, "peer_attention.time_pytorch"),
    Part("transformers-8b", 40, "peer_generation.time_model", ("8b",)),
    Part("transformers-1b", 30, "peer_generation.time_model", ("1b",)),
    Part("flashinfer", 20, "peer_attention.time_flashinfer"),
]


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="gpu-check", description=__doc__)
    names = [part.name for part in PARTS]
    parser.add_argument(
        "--only", nargs="+", choices=names, default=names, metavar="PART", help=", ".join(names)
    )
    parser.add_argument(
        "--out",
        type=Path,
        default=os.environ.get("OUT") or ".",
        metavar="FOLDER",
        help="where the report and the log go; default: $OUT, or the current folder",
    )
    parser.add_argument(
        "--seconds", type=int, default=SECONDS, help=f"for all parts; default: {SECONDS}"
    )
    parser.add_argument(
        "--rehearse", action="store_true", help="use tiny sizes, as on the emulator"
    )
    parser.add_argument(
        "--own-runtime",
        action="store_true",
        help="use the bundle's glibc and libstdc++, as on a host whose own are too old",
    )
    return parser.parse_args()


def main() -> int:
    options = _parse_arguments()
    deadline = time.monotonic() + options.seconds
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        # Unwinding stops the running part and removes its files.
        signal.signal(number, lambda received, _: sys.exit(128 + received))

    bundle = Bundle.open(Path(__file__).resolve().parents[2], options.own_runtime)
    sizes = workloads.REHEARSAL if options.rehearse or bundle.emulated else workloads.FULL
    parts = [part for part in PARTS if part.name in options.only]
    results = {part.name: Result() for part in parts}
    try:
        report.write(options.out, bundle, sizes, results)
    except OSError as error:
        sys.exit(f"gpu-check: cannot write the report: {error}")

    for index, part in enumerate(parts):
        seconds = time_limit(part, parts[index + 1 :], deadline - time.monotonic())
        result = results[part.name] = run_part(part, bundle, sizes, seconds)
        report.write(options.out, bundle, sizes, results)
        progress = f"{part.name}: {result.outcome} after {result.seconds:.0f} s ({result.note})"
        print(progress, file=sys.stderr, flush=True)
        outcome, why = result.findings.checks.get(FINDS_A_GPU, (None, ""))
        if outcome == FAILED:
            sys.exit(f"gpu-check: there is no usable GPU: {why.strip()}")

    print(report.render(bundle, sizes, results))
    print(f"gpu-check: wrote {options.out / report.REPORT}", file=sys.stderr)
    return int(any(result.failed for result in results.values()))
