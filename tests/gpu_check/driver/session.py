"""What a part is given, and how it hands back what it finds.

Findings are appended to a file as they are made, so a part that is killed loses none.
"""

import contextlib
import json
import subprocess
import traceback
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tests.gpu_check.packing.bundle import Bundle
from tests.gpu_check.workloads import Workloads

PASSED = "passed"
FAILED = "FAILED"
NOT_RUN = "not run"
UNFINISHED = "UNFINISHED"

# The one check whose failure leaves nothing else worth trying.
FINDS_A_GPU = "the module finds a GPU"


class CheckError(Exception):
    """A failure whose message says all there is to say."""


class UnavailableError(Exception):
    """The host lacks something optional, which is no failure."""


@dataclass
class Findings:
    facts: dict[str, str] = field(default_factory=dict)
    figures: dict[str, float] = field(default_factory=dict)
    # By name: the outcome, and its details.
    checks: dict[str, tuple[str, str]] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> "Findings":
        findings = cls()
        *whole_lines, _ = path.read_text().split("\n")
        for kind, name, value in map(json.loads, whole_lines):
            getattr(findings, kind)[name] = value
        return findings


@dataclass(frozen=True)
class Session:
    """Thread-safe."""

    bundle: Bundle
    workloads: Workloads
    # A folder that is removed after the part.
    scratch: Path
    findings: Path
    # The part's time limit.
    seconds: float

    def fact(self, name: str, value: str) -> None:
        self._append("facts", name, value)

    def figure(self, name: str, value: float) -> None:
        self._append("figures", name, value)

    def outcome(self, name: str, outcome: str, details: str = "") -> None:
        self._append("checks", name, (outcome, details))

    @contextlib.contextmanager
    def check(self, name: str) -> Iterator[list[str]]:
        """Records how its block ends, and goes on. The block may add notes to the list."""
        self.outcome(name, UNFINISHED)
        notes: list[str] = []
        try:
            yield notes
        except UnavailableError as reason:
            self.outcome(name, NOT_RUN, str(reason))
        except CheckError as error:
            print(f"{name}: {error}")
            self.outcome(name, FAILED, "\n".join([*notes, str(error)]))
        except Exception as error:
            traceback.print_exc()
            self.outcome(name, FAILED, "\n".join([*notes, repr(error)]))
        else:
            self.outcome(name, PASSED, "; ".join(notes))

    def start(
        self,
        program: str,
        *arguments: Any,
        under: Sequence[str] = (),
        variables: Mapping[str, str] | None = None,
        stdout: Any = subprocess.PIPE,
        **options: Any,
    ) -> subprocess.Popen[str]:
        """Starts one of the bundle's programs, perhaps `under` a tool."""
        return subprocess.Popen(
            [*under, self.bundle.program(program), *map(str, arguments)],
            cwd=self.bundle.root,
            env=self.bundle.environment() | dict(variables or {}),
            stdout=stdout,
            errors="replace",
            **options,
        )

    def run(self, program: str, *arguments: Any, under: Sequence[str] = ()) -> str:
        """The stdout of a program that must succeed."""
        with self.start(program, *arguments, under=under, stderr=subprocess.PIPE) as process:
            stdout, stderr = process.communicate()
        if process.returncode != 0:
            raise CheckError(f"{stdout}{stderr}{program} ended with status {process.returncode}")
        return stdout

    def run_json(self, program: str, *arguments: Any) -> Any:
        return json.loads(self.run(program, *arguments))

    def _append(self, kind: str, name: str, value: Any) -> None:
        with self.findings.open("ab", buffering=0) as file:
            file.write(json.dumps([kind, name, value]).encode() + b"\n")
