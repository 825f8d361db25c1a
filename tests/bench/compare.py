"""Times Quire beside other servers, taking turns, and prints Markdown tables.

    build/venv/bin/python -m tests.bench.compare RESULTS --servers FILE --model FOLDER

Each measurement is appended to RESULTS, and those already there are not made again. With RESULTS
alone it only prints the tables. docs/internals/benchmarks.md has the method.
"""

import argparse
import contextlib
import json
import os
import re
import signal
import sys
import time
import zlib
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

from tests.bench.compare_report import Record, Report, Turn, append_record, read_records
from tests.bench.compare_servers import WEIGHT_BYTES, Server, read_servers_file
from tests.bench.limits import Limits, ModelShape, best_rate, measure_limits
from tests.bench.workloads import MeasurementError, Workload, run_json

# A server that fails this often sits out the rest of the run.
MOST_FAILURES = 2
# For a server that is kept: whatever it compiles or allocates on its first real batch.
FIRST_WARM_UP = Workload("", 4, (64, 256), (4, 16))


def say(text: str) -> None:
    print(f"{time.strftime('%H:%M:%S')} {text}", file=sys.stderr, flush=True)


def plan_turns(servers: list[Server], workloads: dict[str, Workload]) -> list[Turn]:
    """The figures that are compared are made close in time, in an order that rounds reverse."""
    turns = []
    rounds = max(count for server in servers for count in (0, *server.entry.rounds.values()))
    for number in range(1, rounds + 1):
        for workload in workloads:
            for server in servers if number % 2 else reversed(servers):
                if number <= server.entry.rounds.get(workload, 0):
                    turns.append((number, workload, server.entry.name))
    return turns


def check_load(bench: dict[str, Any], workload: Workload) -> None:
    """Refuses the figures of a server that did other work than the rest."""
    wanted = sum(workload.output_lengths())
    if bench["short_answers"] or bench["output_tokens"] != wanted:
        raise MeasurementError(f"made {bench['output_tokens']} tokens instead of {wanted}")
    if bench["altered_prompts"]:
        raise MeasurementError(f"changed the length of {bench['altered_prompts']} prompts")
    # A cache that matches single tokens may meet a prompt's first by chance.
    allowed = (workload.streams - 1) * workload.shared_prefix + workload.streams
    if (bench["cached_tokens"] or 0) > allowed:
        raise MeasurementError(f"found {bench['cached_tokens']} tokens from earlier in its cache")


def worker_seconds(server: Server) -> tuple[float, ...] | None:
    """How long Quire's workers have been idle and busy. None for any other server."""
    metrics = "" if server.entry.peer else server.get("/metrics") or ""
    found = dict(re.findall(r"^quire_worker_(idle|busy)_seconds_total (\S+)", metrics, re.M))
    return (float(found["idle"]), float(found["busy"])) if found else None


def idle_share(before: tuple[float, ...] | None, after: tuple[float, ...] | None) -> float | None:
    if not before or not after or after[1] <= before[1]:
        return None
    idle, busy = after[0] - before[0], after[1] - before[1]
    return idle / (idle + busy)


def processor_ticks(server: Server) -> tuple[float, int]:
    """The time of our cores that went neither to the server nor to the client, and all of it."""
    ours = {f"cpu{core}" for core in os.sched_getaffinity(0)}
    total = idle = 0
    for name, *ticks in map(str.split, Path("/proc/stat").read_text().splitlines()):
        if name in ours:
            total += sum(map(int, ticks[:8]))
            idle += int(ticks[3]) + int(ticks[4])
    client = (os.times().children_user + os.times().children_system) * os.sysconf("SC_CLK_TCK")
    return total - idle - server.cpu_ticks() - client, total


class Comparison:
    def __init__(self, options: argparse.Namespace) -> None:
        self._options = options
        self._quire = options.build.absolute() / "bin/quire"
        self._shape = ModelShape.from_config(
            json.loads((options.model / "config.json").read_text())
        )
        entries, self._workloads = read_servers_file(options.servers)
        self._model = options.model.absolute()
        logs = options.results.with_suffix(".logs")
        logs.mkdir(parents=True, exist_ok=True)
        variables = {"quire": str(self._quire), "model": str(self._model)}
        self._servers = {
            entry.name: Server(entry, variables, logs / re.sub(r"[^\w.]+", "-", entry.name))
            for entry in entries
        }
        records = read_records(options.results)
        if any(record["model"] != self._model.name for record in records.values()):
            raise ValueError(f"{options.results} holds the results of another model")
        done = {turn for turn, record in records.items() if "error" not in record}
        planned = plan_turns(list(self._servers.values()), self._workloads)
        self._turns = [turn for turn in planned if turn not in done]
        self._failures: Counter[str] = Counter()

    def run(self) -> None:
        with contextlib.ExitStack() as stack:
            for server in self._servers.values():
                stack.callback(server.stop)
            self._start_slow_servers()
            if signal_file := self._options.wait_for:
                say(f"waiting for {signal_file}")
                while not signal_file.exists():
                    time.sleep(0.5)
            limits: dict[int, Limits | None] = {}
            while self._turns:
                number, workload, name = self._turns.pop(0)
                if number not in limits:
                    limits[number] = self._measure_limits()
                if self._failures[name] < MOST_FAILURES:
                    self._take_turn(number, workload, self._servers[name], limits[number])

    def _has_turns(self, server: Server) -> bool:
        return any(name == server.entry.name for _, _, name in self._turns)

    def _start_slow_servers(self) -> None:
        for name, server in self._servers.items():
            if server.entry.between_turns == "frozen" and self._has_turns(server):
                say(f"starting {name}")
                try:
                    self._start(server)
                    server.freeze()
                except MeasurementError as error:
                    say(f"{name}: {error}")  # Its first turn tries again, and records the cause.
                    self._failures[name] += 1
                    server.stop()

    def _start(self, server: Server, workload: str = "") -> None:
        server.start(workload)
        if server.entry.between_turns != "stopped":
            self._bench(server, FIRST_WARM_UP, "first warm-up")

    def _measure_limits(self) -> Limits | None:
        if self._options.no_limits:
            return None
        try:
            return measure_limits(self._options.build)
        except MeasurementError as error:
            say(f"the machine's limits are unknown: {error}")
            return None

    def _take_turn(self, number: int, key: str, server: Server, limits: Limits | None) -> None:
        entry, workload = server.entry, self._workloads[key]
        record: Record = {
            "round": number,
            "workload": key,
            "server": entry.name,
            "model": self._model.name,
            "title": workload.title,
            "weights": entry.weights,
            "peer": entry.peer,
            "baseline": entry.baseline,
            "limits": limits,
            "limit": limits
            and best_rate(self._shape, workload, limits, WEIGHT_BYTES[entry.weights]),
        }
        try:
            server.thaw()
            if not server.started:
                self._start(server, key)
            record |= self._measure(server, workload, f"{key} {number}")
            check_load(record["bench"], workload)
            outcome = f"{record['bench']['output_tokens_per_second']:.1f} tokens/s"
        except MeasurementError as error:
            outcome = record["error"] = str(error)
            self._failures[entry.name] += 1
        append_record(self._options.results, record)
        say(f"round {number}, {workload.title}, {entry.name}: {outcome}")

        if "error" in record or entry.between_turns == "stopped" or not self._has_turns(server):
            server.stop()
        elif entry.between_turns == "frozen":
            server.freeze()

    def _measure(self, server: Server, workload: Workload, seed: str) -> Record:
        short = replace(workload, input_tokens=(8, 24), output_tokens=(2, 6), shared_prefix=0)
        self._bench(server, short, f"{seed} warm-up")
        workers = worker_seconds(server)
        others_before, total_before = processor_ticks(server)
        bench = self._bench(server, workload, seed)
        others, total = processor_ticks(server)
        return {
            "bench": bench,
            "worker_idle_share": idle_share(workers, worker_seconds(server)),
            "disturbance": (others - others_before) / max(total - total_before, 1),
        }

    def _bench(self, server: Server, workload: Workload, seed: str) -> Any:
        """Equal seeds give every server the same ids; others give ids that no cache has seen."""
        return run_json(
            *(self._quire, "bench", "--json", "--no-warm-up", *workload.flags()),
            f"--url=http://127.0.0.1:{server.port}",
            f"--vocab-size={self._shape.vocab}",
            f"--prompt-seed={zlib.crc32(seed.encode()) >> 1}",
            timeout=server.entry.timeout,
        )


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("results", type=Path)
    parser.add_argument("--servers", type=Path, help="see tests/bench/servers.example.toml")
    parser.add_argument("--model", type=Path, help="the checkpoint's folder")
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--no-limits", action="store_true", help="do not measure the machine")
    parser.add_argument(
        "--wait-for", type=Path, help="start the frozen servers, then wait until this file exists"
    )
    options = parser.parse_args()
    if bool(options.servers) != bool(options.model):
        parser.error("--servers and --model go together")
    if not options.servers and not options.results.exists():
        parser.error(f"there is no {options.results}")
    return options


def main() -> int:
    options = parse_options()
    interrupted = False
    if options.servers:
        try:
            comparison = Comparison(options)
        except KeyError as error:
            sys.exit(f"cannot compare: {error} is missing from the model's config or the results")
        except (OSError, TypeError, ValueError) as error:
            sys.exit(f"cannot compare: {error}")
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            comparison.run()
        except KeyboardInterrupt:
            interrupted = True
    records = read_records(options.results).values()
    print(Report(records).markdown())
    return int(interrupted or any("error" in record for record in records))


if __name__ == "__main__":
    sys.exit(main())
