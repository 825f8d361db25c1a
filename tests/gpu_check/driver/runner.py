"""Runs a part in a process group of its own, within a time limit."""

import contextlib
import importlib
import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

from tests.gpu_check.driver.session import (
    FAILED,
    NOT_RUN,
    PASSED,
    UNFINISHED,
    CheckError,
    Findings,
    Session,
    UnavailableError,
)
from tests.gpu_check.packing.bundle import Bundle
from tests.gpu_check.workloads import Workloads

# A process that is stuck in the driver may never end, even when killed.
_KILL_SECONDS = 2
_LARGEST_SCRATCH_BYTES = 20e9


@dataclass(frozen=True)
class Part:
    name: str
    # What is kept for it, however long earlier parts take.
    reserved_seconds: int
    # "folder.module.function", which takes a Session and `arguments`. Only the part's own process
    # imports it, so a broken package costs only the parts that use it.
    function: str
    arguments: tuple[object, ...] = ()
    # Whether its figures are shown as shares of the card's ceilings.
    timed: bool = False


@dataclass
class Result:
    outcome: str = UNFINISHED
    note: str = "not reached"
    seconds: float = 0
    findings: Findings = field(default_factory=Findings)
    log: str = ""

    @property
    def failed(self) -> bool:
        return self.outcome in (FAILED, UNFINISHED)


def time_limit(part: Part, later: list[Part], seconds_left: float) -> float:
    """Its fair share, or up to three times its reserve if later parts leave that much."""
    reserve = part.reserved_seconds
    others = sum(other.reserved_seconds for other in later)
    share = seconds_left * reserve / (reserve + others)
    return max(0, share, min(3 * reserve, seconds_left - others))


def _scratch_parent() -> Path | None:
    """Memory if there is room, since a disk could take minutes over the larger model."""
    memory = Path("/dev/shm")
    usable = os.access(memory, os.W_OK) and shutil.disk_usage(memory).free > _LARGEST_SCRATCH_BYTES
    return memory if usable else None


def _run_process(part: Part, session: Session, log: Path, seconds: float) -> int | None:
    """Its exit status, or None if it ran out of time."""
    job = session.scratch / "job"
    job.write_bytes(pickle.dumps((part.function, part.arguments, session)))
    with log.open("ab") as output:
        process = subprocess.Popen(
            [sys.executable, "-B", "-u", "-m", __name__, job],
            cwd=session.bundle.root,
            env=os.environ | {"HF_HUB_OFFLINE": "1", "QUIRE_TEST_DEVICE": "cuda"},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        return process.wait(seconds)
    except subprocess.TimeoutExpired:
        return None
    finally:
        # A server's children have groups of their own, but die with it.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(_KILL_SECONDS)


def _judge(findings: Findings, status: int | None, seconds: float) -> tuple[str, str]:
    outcomes = [outcome for outcome, _ in findings.checks.values()]
    counts = ", ".join(f"{outcomes.count(kind)} {kind.lower()}" for kind in dict.fromkeys(outcomes))
    if status is None:
        return FAILED, f"stopped at its limit of {seconds:.0f} s; {counts or 'nothing checked'}"
    if status != 0:
        return FAILED, f"ended with status {status}; {counts or 'nothing checked'}"
    if set(outcomes) == {NOT_RUN}:
        return NOT_RUN, "; ".join(dict.fromkeys(why for _, why in findings.checks.values()))
    if PASSED in outcomes and set(outcomes) <= {PASSED, NOT_RUN}:
        return PASSED, counts
    return FAILED, counts or "nothing checked"


def run_part(part: Part, bundle: Bundle, workloads: Workloads, seconds: float) -> Result:
    start = time.monotonic()
    try:
        with tempfile.TemporaryDirectory(
            prefix="gpu-check-", dir=_scratch_parent(), ignore_cleanup_errors=True
        ) as folder:
            scratch = Path(folder)
            session = Session(bundle, workloads, scratch, scratch / "findings", seconds)
            session.findings.touch()
            status = _run_process(part, session, scratch / "log", seconds)
            findings = Findings.read(session.findings)
            log = (scratch / "log").read_text(errors="replace")
    except (OSError, ValueError) as error:  # A full disk, for one.
        return Result(FAILED, repr(error), time.monotonic() - start)
    return Result(*_judge(findings, status, seconds), time.monotonic() - start, findings, log)


def _work(job: Path) -> None:
    path, arguments, session = pickle.loads(job.read_bytes())
    module, function = path.rsplit(".", 1)
    try:
        getattr(importlib.import_module(f"tests.gpu_check.{module}"), function)(session, *arguments)
    except ModuleNotFoundError as error:
        optional = error.name in ("torch", "transformers", "flashinfer")
        session.outcome("all", NOT_RUN if optional else FAILED, f"{error.name} is not installed")
    except CheckError as error:
        session.outcome("all", FAILED, str(error))
    except UnavailableError as reason:
        session.outcome("all", NOT_RUN, str(reason))
    # A peer's threads, or its clean-up after a CUDA error, could outlast the limit.
    os._exit(0)


if __name__ == "__main__":
    _work(Path(sys.argv[1]))
