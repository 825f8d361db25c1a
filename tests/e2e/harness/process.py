"""Child processes that are watched: how they end is part of every test."""

import contextlib
import ctypes
import os
import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import pytest

T = TypeVar("T")

_SUPPORT = Path(__file__).parents[2] / "support"

# Long enough for a sanitizer build on a busy machine. Only a failing test waits this long.
PATIENCE_SECONDS = 120

# A program sees a GPU only if its test says so.
_NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}

_FAULT_REPORT = re.compile(r"\w+Sanitizer|: runtime error: |gpu-emulator: ")


def wait_until(condition: Callable[[], T], what: str, seconds: float = PATIENCE_SECONDS) -> T:
    """Polls until `condition` returns something true, and returns that."""
    began = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - began
        assert waited < seconds, f"gave up waiting for {what}"
        # Ever less often, to leave the cores to the tests that run beside this one.
        time.sleep(min(0.005 + waited / 20, 0.1))
    return value


def _stat(pid: int) -> tuple[str, list[str]]:
    """A process's name, and the fields of proc(5) that follow it."""
    head, _, tail = Path(f"/proc/{pid}/stat").read_text().rpartition(")")
    return head.partition("(")[2], tail.split()


def cpu_seconds(pid: int) -> float:
    """User and system time of all its threads, past ones too."""
    clock = ctypes.c_int()
    if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise ProcessLookupError(pid)
    return time.clock_gettime(clock.value)


def status_number(pid: int, field: str) -> int:
    """A number from /proc/PID/status, such as Threads or VmRSS (in KiB)."""
    text = Path(f"/proc/{pid}/status").read_text()
    return int(re.findall(rf"^{field}:\s*(\d+)", text, re.MULTILINE)[0])


@contextlib.contextmanager
def frozen(pid: int) -> Iterator[None]:
    os.kill(pid, signal.SIGSTOP)
    try:
        wait_until(lambda: _stat(pid)[1][0] == "T", "the process to stop")
        yield
    finally:
        # Its supervisor may have killed it meanwhile.
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)


@contextlib.contextmanager
def main_thread_hung(pid: int) -> Iterator[None]:
    """Holds one thread of a child, as a kernel that never ends would. The others run on."""
    seize, interrupt, detach = 0x4206, 0x4207, 17
    ptrace = ctypes.CDLL(None).ptrace
    if ptrace(seize, pid, None, None) != 0:
        pytest.skip("no privilege for ptrace")
    try:
        ptrace(interrupt, pid, None, None)
        os.waitpid(pid, 0)
        yield
    finally:
        ptrace(detach, pid, None, None)


class Process:
    """A program and its descendants, in a session of their own.

    Leaving its `with` block sends SIGTERM and requires a clean end, unless the test has already
    called `wait`. Whatever happens, no process of the session is left.
    """

    def __init__(self, command: Sequence[Any], env: dict[str, str] | None = None) -> None:
        self._command = [str(word) for word in command]
        self._folder = tempfile.TemporaryDirectory(prefix="quire-")
        self._outputs = Path(self._folder.name)
        self.has_been_awaited = False
        # Reports must go to stderr, whatever the caller's environment says.
        reports = {f"{name}_OPTIONS": "print_stacktrace=1" for name in ("ASAN", "UBSAN")}
        reports["LSAN_OPTIONS"] = f"suppressions={_SUPPORT}/lsan.supp:print_suppressions=0"
        reports["TSAN_OPTIONS"] = f"suppressions={_SUPPORT}/tsan.supp"
        with (self._outputs / "out").open("wb") as out, (self._outputs / "err").open("wb") as err:
            self._child = subprocess.Popen(
                self._command,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                env=os.environ | reports | _NO_GPU | (env or {}),
                start_new_session=True,
            )
        self.pid = self._child.pid

    def __enter__(self) -> "Process":
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        try:
            if error is not None:
                error.add_note(self._describe())
            elif not self.has_been_awaited:
                self.signal(signal.SIGTERM)
                self.wait()
        finally:
            for pid in self.members():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            self._child.wait()
            self._folder.cleanup()

    @property
    def stdout(self) -> str:
        return (self._outputs / "out").read_bytes().decode(errors="replace")

    @property
    def stderr(self) -> str:
        return (self._outputs / "err").read_bytes().decode(errors="replace")

    def members(self, name: str | None = None) -> list[int]:
        """The living processes of the session, or those of them that run the named program."""
        found = []
        for pid in sorted(
            int(path.name) for path in Path("/proc").iterdir() if path.name.isdigit()
        ):
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                if os.getsid(pid) != self.pid:
                    continue
                its_name, (state, *_) = _stat(pid)
                if state != "Z" and name in (None, its_name):
                    found.append(pid)
        return found

    def workers(self, rank: int) -> list[int]:
        """The members that are this rank: one, or none while it is being replaced."""
        found = []
        for pid in self.members("quire-worker"):
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                if words := Path(f"/proc/{pid}/cmdline").read_text():
                    given = re.search("\0--rank\0([0-9]+)", words)
                    found += [pid] * (rank == (int(given[1]) if given else 0))
        return found

    def wait_for_log(self, pattern: str) -> re.Match[str]:
        """The first match in stderr, which must come while the program runs."""

        def search() -> re.Match[str] | None:
            running = self._child.poll() is None
            found = re.search(pattern, self.stderr)
            assert found or running, f"ended early: {self._describe()}"
            return found

        return wait_until(search, f"a log line with {pattern!r}")

    def signal(self, number: int) -> None:
        self._child.send_signal(number)

    def require_running(self) -> None:
        assert self._child.poll() is None, f"ended early: {self._describe()}"

    def wait(self, exit_code: int = 0) -> None:
        """Requires this exit code, no orphan, and no sanitizer or emulator fault anywhere."""
        self._child.wait(timeout=5 * PATIENCE_SECONDS)
        wait_until(lambda: not self.members(), "orphans to end", seconds=30)
        self.has_been_awaited = True
        assert not _FAULT_REPORT.search(self.stderr), self._describe()
        assert self._child.returncode == exit_code, self._describe()

    def _describe(self) -> str:
        return f"{' '.join(self._command)} (exit code {self._child.poll()}) wrote:\n{self.stderr}"
