"""Runs the fuzz targets, and prints a table of what they did. ./run fuzz builds them first."""

import argparse
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.fuzz import seeds
from tests.fuzz.targets import TARGETS, Target

BUILD = seeds.ROOT / "build/fuzz"
ROW = "{:<15} {:>7} {:>10} {:>9} {:>11} {:>7}  {}"
ENVIRONMENT = os.environ | {"UBSAN_OPTIONS": "print_stacktrace=1"}
# A replay shows where memory was allocated and freed.
FASTER = {"ASAN_OPTIONS": "malloc_context_size=2:quarantine_size_mb=16"}
# Reloading the corpus goes by the clock, and compared values include addresses, which are random.
REPEATABLE = ["-seed=1", "-reload=0", "-use_cmp=0"]


def empty_folder(path: Path) -> Path:
    shutil.rmtree(path, ignore_errors=True)
    path.mkdir(parents=True)
    return path


def prepare(target: Target, quick: bool) -> list[str]:
    """Writes the target's seeds and dictionary, and returns its command."""
    folder = BUILD / target.name
    seed_folder = empty_folder(folder / "seeds")
    seed_paths = []
    for number, seed in enumerate(target.seeds()):
        seed_paths.append(seed_folder / str(number))
        seed_paths[-1].write_bytes(seed)
    # A folder's order differs between file systems. The paths are relative: commas separate them.
    seed_list = ",".join(str(path.relative_to(seeds.ROOT)) for path in seed_paths)
    (folder / "seed_list").write_text(seed_list, encoding="ascii")
    (folder / "dictionary").write_text(target.dictionary(), encoding="ascii")
    (folder / "corpus").mkdir(exist_ok=True)
    command = [
        BUILD / "bin" / target.name,
        f"-dict={folder}/dictionary",
        f"-seed_inputs=@{folder}/seed_list",
        f"-artifact_prefix={folder}/",
        f"-max_len={target.max_bytes}",
        target.memory_flag,
        "-entropic=0",  # Its bookkeeping would take half of the time.
        "-mutate_depth=3",  # Few inputs are still accepted after more changes.
        "-print_final_stats=1",
        "-print_funcs=0",
    ]
    if quick:
        # libFuzzer's own time limit, of twenty minutes an input, only stops a hang.
        command += [*REPEATABLE, f"-runs={target.quick_runs}", empty_folder(folder / "quick")]
    else:
        command += ["-timeout=10", folder / "corpus"]
    return list(map(str, command))


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def run_for(command: list[str], log: Path, seconds: int | None) -> tuple[int, float]:
    """Returns the exit status and the processor time, which `seconds` limits."""
    with (
        log.open("wb") as output,
        subprocess.Popen(
            command, cwd=seeds.ROOT, env=ENVIRONMENT | FASTER, stdout=output, stderr=output
        ) as process,
    ):
        used = 0.0
        while process.poll() is None:
            used = cpu_seconds(process.pid)
            if seconds is not None and used >= seconds:
                process.send_signal(signal.SIGUSR1)  # Asks libFuzzer to finish.
            time.sleep(0.1)
    return process.returncode, used


def last(pattern: str, log: str) -> str:
    return ["", *re.findall(pattern, log)][-1]


def fuzz(target: Target, seconds: int | None) -> bool:
    """Prints the target's row, and any report. Returns whether all is well."""
    log_path = BUILD / target.name / "log"
    status, used = run_for(prepare(target, quick=seconds is None), log_path, seconds)
    log = log_path.read_text(encoding="utf-8", errors="replace")
    accepted, counted = map(int, (last(r"accepted (\d+ of \d+)", log) or "0 of 0").split(" of "))
    problem = ""
    if status != 0:
        kept = last(r"Test unit written to (\S+)", log)
        problem = os.path.relpath(kept, seeds.ROOT) if kept else f"exit status {status}"
    elif counted > 0 and accepted == 0:
        problem = "no input was accepted"
    print(
        ROW.format(
            target.name,
            round(used),
            last(r"number_of_executed_units: (\d+)", log),
            f"{accepted / counted:.0%}" if counted else "",
            last(r"INITED cov: (\d+)", log),
            last(r"cov: (\d+)", log),
            problem or "none",
        ),
        flush=True,
    )
    if status != 0:
        print(re.split(r"(?m)^(?:#\d+\t|accepted \d).*\n", log)[-1], file=sys.stderr)
    return not problem


def replay(target: Target, file: Path) -> int:
    command = [BUILD / "bin" / target.name, target.memory_flag, "-timeout=10", file.resolve()]
    return subprocess.run(command, cwd=seeds.ROOT, env=ENVIRONMENT, check=False).returncode


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./run fuzz", description="Fuzzes Quire's parsers.")
    parser.add_argument(
        "targets", nargs="*", metavar="TARGET", help=f"default: all of {', '.join(TARGETS)}"
    )
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument(
        "--seconds", type=int, default=60, metavar="N", help="processor time for each (default: 60)"
    )
    mode.add_argument("--quick", action="store_true", help="the same few inputs on every run")
    mode.add_argument("--replay", type=Path, metavar="FILE", help="run one target on this input")
    parser.add_argument(
        "--jobs", type=int, default=1, metavar="N", help="targets at once (default: the cores)"
    )
    arguments = parser.parse_args()
    for name in arguments.targets:
        if name not in TARGETS:
            parser.error(f"unknown target '{name}'; there are {', '.join(TARGETS)}")
    if min(arguments.seconds, arguments.jobs) < 1:
        parser.error("--seconds and --jobs must be 1 or more")
    if arguments.replay and len(arguments.targets) != 1:
        parser.error("--replay needs one TARGET")
    if arguments.replay and not arguments.replay.is_file():
        parser.error(f"no such file: {arguments.replay}")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    targets = [TARGETS[name] for name in dict.fromkeys(arguments.targets or TARGETS)]
    seeds.write_fixtures(BUILD)
    if arguments.replay:
        return replay(targets[0], arguments.replay)
    print(
        ROW.format("target", "seconds", "runs", "accepted", "first edges", "edges", "finding"),
        flush=True,
    )
    seconds = None if arguments.quick else arguments.seconds
    with ThreadPoolExecutor(arguments.jobs) as pool:
        results = list(pool.map(lambda target: fuzz(target, seconds), targets))
    if all(results):
        return 0
    print("To run a finding again: ./run fuzz --replay FILE TARGET", file=sys.stderr)
    return 1


if __name__ == "__main__":
    sys.exit(main())
