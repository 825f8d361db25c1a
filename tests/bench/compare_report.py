"""The results file of a comparison, one JSON object a line, and the tables made from it."""

import json
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

Record = dict[str, Any]
Turn = tuple[int, str, str]  # The round, the workload and the server.

# Above this share of the cores in other hands, a measurement is pointed out.
NOTABLE_DISTURBANCE = 0.05


def append_record(path: Path, record: Record) -> None:
    with path.open("a") as file:
        file.write(json.dumps(record) + "\n")


def read_records(path: Path) -> dict[Turn, Record]:
    """A turn's last record replaces its earlier ones."""
    records = map(json.loads, path.read_text().splitlines() if path.exists() else [])
    return {(each["round"], each["workload"], each["server"]): each for each in records}


def _rate(record: Record) -> float:
    return record["bench"]["output_tokens_per_second"]


def _spread(values: list[float]) -> str:
    digits = 1 if max(values) < 100 else 0
    low, median, high = (f"{f(values):.{digits}f}" for f in (min, statistics.median, max))
    return f"{median} ({low}-{high})" if len(values) > 1 else f"{median} (one run)"


class Report:
    def __init__(self, records: Iterable[Record]) -> None:
        self._records = list(records)
        self._titles = {record["workload"]: record["title"] for record in self._records}
        self._servers = {record["server"]: record for record in self._records}
        self._runs: dict[tuple[str, str], list[Record]] = defaultdict(list)
        for record in self._records:
            if "error" not in record:
                self._runs[record["server"], record["workload"]].append(record)

    def markdown(self) -> str:
        classes = dict.fromkeys(record["weights"] for record in self._records)
        parts = [*map(self._class_table, classes), self._own_table(), self._notes()]
        return "\n\n".join(filter(None, parts))

    def _median(self, server: str, workload: str, figure: Callable = _rate) -> float | None:
        values = [figure(record) for record in self._runs[server, workload]]
        values = [value for value in values if value is not None]
        return statistics.median(values) if values else None

    def _table(self, corner: str, rows: dict[str, list[str]]) -> str:
        lines = [[corner, *self._titles.values()], *([key, *row] for key, row in rows.items())]
        text = ["| " + " | ".join(line) + " |" for line in lines if any(line[1:])]
        rule = "|---" * len(lines[0]) + "|"
        return "\n".join([text[0], rule, *text[1:]]) if len(text) > 1 else ""

    def _rate_cell(self, server: str, workload: str) -> str:
        if runs := self._runs[server, workload]:
            return _spread([_rate(record) for record in runs])
        tried = any((r["server"], r["workload"]) == (server, workload) for r in self._records)
        return "failed" if tried else ""

    def _ratio_cell(self, server: str, others: list[str], workload: str) -> str:
        ours = self._median(server, workload)
        theirs = [(rate, other) for other in others if (rate := self._median(other, workload))]
        if not ours or not theirs:
            return ""
        best, name = max(theirs)
        return f"{ours / best:.2f} x" + f" {name}" * (len(others) > 1)

    def _class_table(self, weights: str) -> str:
        servers = {name: r for name, r in self._servers.items() if r["weights"] == weights}
        peers = [name for name, record in servers.items() if record["peer"]]
        rows = {name: [self._rate_cell(name, each) for each in self._titles] for name in servers}
        for name, record in servers.items():
            if not record["peer"]:
                others = [record["baseline"]] if record["baseline"] else peers
                title = f"**{name} over {record['baseline'] or 'the best peer'}**"
                rows[title] = [self._ratio_cell(name, others, each) for each in self._titles]
        return self._table(f"{weights} weights: output tokens/s", rows)

    def _own_table(self) -> str:
        figures: dict[str, tuple[str, Callable]] = {
            "the machine's limit, tokens/s": (".1f", lambda r: r["limit"]),
            "share of that limit": (".0%", lambda r: r["limit"] and _rate(r) / r["limit"]),
            "workers idle": (".2%", lambda r: r["worker_idle_share"]),
        }
        rows = {}
        for server in (name for name, record in self._servers.items() if not record["peer"]):
            for title, (style, figure) in figures.items():
                medians = [self._median(server, workload, figure) for workload in self._titles]
                rows[f"{server}: {title}"] = [
                    "" if median is None else format(median, style) for median in medians
                ]
        return self._table("Medians", rows)

    def _notes(self) -> str:
        notes = []
        if limits := {tuple(record["limits"]) for record in self._records if record["limits"]}:
            bandwidths, peaks = zip(*limits, strict=True)
            notes.append(f"- Memory bandwidth, GB/s: {_spread([v / 1e9 for v in bandwidths])}")
            notes.append(f"- Peak multiply-add rate, GFLOP/s: {_spread([v / 1e9 for v in peaks])}")
        for record in self._records:
            turn = f"- {record['server']}, {record['title']}, round {record['round']}"
            if "error" in record:
                notes.append(f"{turn}: {record['error']}")
            elif record["disturbance"] > NOTABLE_DISTURBANCE:
                notes.append(f"{turn}: other work took {record['disturbance']:.0%} of the cores")
        return "\n".join(notes)
