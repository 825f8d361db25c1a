"""Tests and times Quire's CUDA back end on this host's GPU, and writes one report."""

import argparse
import os
import signal
import sys
import time
from pathlib import Path

from tests.gpu_check import workloads
from tests.gpu_check.driver import report, stages
from tests.gpu_check.driver.runner import Result, run_part, time_limit
from tests.gpu_check.driver.session import FAILED, FINDS_A_GPU
from tests.gpu_check.packing.bundle import Bundle


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="gpu-check", description=__doc__)
    names = [part.name for part in stages.PARTS]
    parser.add_argument(
        "--stage",
        type=int,
        choices=stages.STAGES,
        help=f"run one stage, in at most {stages.STAGE_SECONDS} seconds; default: all, in order",
    )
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
        "--seconds", type=int, help=f"for all parts; default: {stages.STAGE_SECONDS} a stage"
    )
    parser.add_argument(
        "--rehearse", action="store_true", help="use tiny sizes, as on the emulator"
    )
    parser.add_argument(
        "--own-runtime",
        action="store_true",
        help="use the bundle's glibc and libstdc++, as on a host whose own are too old",
    )
    options = parser.parse_args()
    options.parts = stages.choose_parts(options.stage, options.only)
    if not options.parts:
        parser.error(f"stage {options.stage} has none of those parts")
    if options.seconds is None:
        options.seconds = stages.default_seconds(options.stage, options.parts)
    return options


def main() -> int:
    options = _parse_arguments()
    deadline = time.monotonic() + options.seconds
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        # Unwinding stops the running part and removes its files.
        signal.signal(number, lambda received, _: sys.exit(128 + received))

    bundle = Bundle.open(Path(__file__).resolve().parents[3], options.own_runtime)
    sizes = workloads.REHEARSAL if options.rehearse or bundle.emulated else workloads.FULL
    parts = options.parts
    path = options.out / (f"gpu-check-{options.stage}.md" if options.stage else "gpu-check.md")
    results = {part.name: Result() for part in parts}
    try:
        report.keep_earlier(path)
        report.write(path, bundle, sizes, results)
    except OSError as error:
        sys.exit(f"gpu-check: cannot write the report: {error}")

    for index, part in enumerate(parts):
        seconds = time_limit(part, parts[index + 1 :], deadline - time.monotonic())
        result = results[part.name] = run_part(part, bundle, sizes, seconds)
        report.write(path, bundle, sizes, results)
        progress = f"{part.name}: {result.outcome} after {result.seconds:.0f} s ({result.note})"
        print(progress, file=sys.stderr, flush=True)
        outcome, why = result.findings.checks.get(FINDS_A_GPU, (None, ""))
        if outcome == FAILED:
            sys.exit(f"gpu-check: there is no usable GPU: {why.strip()}")

    print(report.render(bundle, sizes, results), flush=True)
    print(f"gpu-check: wrote {path}. {report.verdict(results)}", file=sys.stderr)
    return int(any(result.failed for result in results.values()))
