"""The servers of a comparison: the file that describes them, and their processes."""

import contextlib
import http.client
import os
import shlex
import signal
import socket
import string
import subprocess
import time
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

from tests.bench.workloads import WORKLOADS, MeasurementError, Workload

WEIGHT_BYTES = {"16-bit": 2, "8-bit": 1}
STOP_SECONDS = 5


@dataclass
class Entry:
    """One [[server]] of the file. docs/internals/benchmarks.md describes the fields."""

    name: str
    command: str
    rounds: dict[str, int]
    weights: str = "16-bit"
    peer: bool = True
    baseline: str | None = None
    between_turns: str = "stopped"
    environment: dict[str, str] = field(default_factory=dict)
    workload_flags: dict[str, str] = field(default_factory=dict)
    start_timeout: float = 600
    timeout: float = 300

    def check(self, workloads: dict[str, Workload]) -> None:
        for key, values, allowed in (
            ("weights", [self.weights], WEIGHT_BYTES),
            ("between_turns", [self.between_turns], ("stopped", "frozen", "idle")),
            ("rounds", self.rounds, workloads),
            ("workload_flags", self.workload_flags, workloads),
        ):
            for value in values:
                if value not in allowed:
                    raise ValueError(f"{self.name}: {key} takes {', '.join(allowed)}, not {value}")
        if self.workload_flags and self.between_turns != "stopped":
            raise ValueError(f'{self.name}: workload_flags need between_turns = "stopped"')


def read_servers_file(path: Path) -> tuple[list[Entry], dict[str, Workload]]:
    """Raises OSError, TypeError or ValueError for a bad file."""
    tables = tomllib.loads(path.read_text())
    given = tables.get("workloads", {})
    workloads = {name: Workload(**fields) for name, fields in given.items()} or WORKLOADS
    entries = []
    for fields in tables.get("server", []):
        if isinstance(fields.get("rounds"), int):
            fields["rounds"] = dict.fromkeys(workloads, fields["rounds"])
        entries.append(Entry(**fields))
        entries[-1].check(workloads)
    if not entries or len({entry.name for entry in entries}) < len(entries):
        raise ValueError("it needs [[server]] tables, each with a name of its own")
    return entries, workloads


class Server:
    """An entry's processes, as a process group that can be held still."""

    def __init__(self, entry: Entry, variables: dict[str, str], log: Path) -> None:
        """Raises ValueError if the entry uses a variable that has no value."""
        self.entry = entry
        self.port = 0
        self._variables = os.environ | variables
        self._log = log
        self._process: subprocess.Popen[bytes] | None = None
        for text in (entry.command, *entry.environment.values(), *entry.workload_flags.values()):
            self._expand(text)

    @property
    def started(self) -> bool:
        return self._process is not None

    def start(self, workload: str = "") -> None:
        """Returns when the server lists its models."""
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        command = f"{self.entry.command} {self.entry.workload_flags.get(workload, '')}"
        environment = {key: self._expand(text) for key, text in self.entry.environment.items()}
        try:
            with self._log.open("ab") as log:
                self._process = subprocess.Popen(
                    [self._expand(word) for word in shlex.split(command)],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    env=os.environ | environment,
                    process_group=0,
                )
        except OSError as error:
            raise MeasurementError(f"cannot start: {error}") from None
        deadline = time.monotonic() + self.entry.start_timeout
        while self.get("/v1/models") is None or self.get("/ready", absent="") is None:
            if (code := self._process.poll()) is not None:
                raise MeasurementError(f"exited with {code} at start; see {self._log.name}")
            if time.monotonic() > deadline:
                raise MeasurementError(f"not ready after {self.entry.start_timeout:g} s")
            time.sleep(0.1)

    def get(self, path: str, absent: str | None = None) -> str | None:
        """The body of a good reply, `absent` if there is no such route, or else None."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=10)
        with (
            contextlib.closing(connection),
            contextlib.suppress(OSError, http.client.HTTPException),
        ):
            connection.request("GET", path)
            reply = connection.getresponse()
            return {200: reply.read().decode(errors="replace"), 404: absent}.get(reply.status)
        return None

    def cpu_ticks(self) -> int:
        """The processor time of its group, and of its children: Quire's have their own groups."""
        assert self._process is not None
        ticks = 0
        for path in Path("/proc").glob("[0-9]*/stat"):
            with contextlib.suppress(OSError):
                fields = path.read_text(errors="replace").rpartition(")")[2].split()
                if self._process.pid in (int(fields[1]), int(fields[2])):
                    ticks += int(fields[11]) + int(fields[12])
        return ticks

    def freeze(self) -> None:
        self._signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self._signal(signal.SIGCONT)

    def stop(self) -> None:
        if self._process is None:
            return
        self._signal(signal.SIGTERM)
        self.thaw()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(STOP_SECONDS)
        self._signal(signal.SIGKILL)
        self._process.wait()
        self._process = None

    def _signal(self, number: int) -> None:
        if self._process is not None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, number)

    def _expand(self, text: str) -> str:
        try:
            return string.Template(text).substitute(self._variables, port=self.port)
        except KeyError as error:
            raise ValueError(f"{self.entry.name}: ${error.args[0]} is not set") from None
