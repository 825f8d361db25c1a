"""Runs GoogleTest programs in a few processes, without letting one test spoil another's result.

Starting CUDA takes longer than most tests, so they share processes. But one bad access fails every
later CUDA call of its process, so after a failure, a crash or a hang the rest get a new one.
"""

import os
import re
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from time import monotonic, sleep

from tests.gpu_check.driver.session import FAILED, NOT_RUN, PASSED, UNFINISHED, CheckError, Session

# The tests' reference results keep a core busy.
_MAX_PROCESSES = 4
_TESTS_PER_PROCESS = 16
_POLL_SECONDS = 0.02

_EVENT = re.compile(r"\[ +(RUN|OK|SKIPPED|FAILED) +\] ([^\s,]+)")
_OUTCOMES = {"OK": PASSED, "SKIPPED": NOT_RUN, "FAILED": FAILED}
_FRAME = re.compile(r"\[[ =A-Z-]{10}\]|Note: Google Test filter|Running main\(\)|\s*$")


class _Transcript:
    """Records outcomes from one process's output, up to its first failure."""

    def __init__(self, session: Session, tests: Sequence[str]) -> None:
        self._session = session
        self.pending = list(tests)
        self.running: str | None = None
        self.failed = False
        # What it wrote beside GoogleTest's frame, and where the running test's share starts.
        self.lines: list[str] = []
        self._first_line = 0

    def read(self, line: str) -> bool:
        """Returns whether a test began or ended."""
        event = None if self.failed else _EVENT.search(line)
        if event and event[1] == "RUN" and event[2] in self.pending:
            self.running, self._first_line = event[2], len(self.lines)
            self._session.outcome(event[2], UNFINISHED)
            return True
        if event and event[1] in _OUTCOMES and event[2] == self.running:
            self.end_test(_OUTCOMES[event[1]])
            return True
        if not _FRAME.match(line):
            print(line)
            self.lines.append(line)
        return False

    def end_test(self, outcome: str, *remarks: str) -> None:
        assert self.running is not None
        details = {
            PASSED: "",
            NOT_RUN: "the test skipped itself",
            FAILED: "\n".join([*self.lines[self._first_line :], *remarks]),
        }
        self._session.outcome(self.running, outcome, details[outcome])
        self.pending.remove(self.running)
        self.running, self.failed = None, outcome == FAILED


def _watch(
    process: subprocess.Popen[str], output: Path, transcript: _Transcript, patience: float
) -> str | None:
    """Reads a process's output until it ends or hangs. Returns how it ended, unless it was well."""
    deadline = monotonic() + patience
    unfinished_line = b""
    with output.open("rb") as file:
        while True:
            status, late = process.poll(), monotonic() > deadline
            text = unfinished_line + file.read() + (b"" if status is None else b"\n")
            *lines, unfinished_line = text.split(b"\n")
            events = [transcript.read(line.decode(errors="replace")) for line in lines]
            if status is not None:
                return f"ended with status {status}" if status else None
            if any(events):
                deadline = monotonic() + patience
            elif late:
                process.kill()
                process.wait()
                return f"was killed after {patience:.0f} s without progress"
            sleep(_POLL_SECONDS)


def _run_process(
    session: Session, program: str, tests: list[str], under: Sequence[str]
) -> list[str]:
    """Returns the tests that are still to run."""
    transcript = _Transcript(session, tests)
    flags = ("--gtest_fail_fast", "--gtest_color=no", f"--gtest_filter={':'.join(tests)}")
    # A pipe would stay open for as long as any child of a killed process lived.
    with tempfile.NamedTemporaryFile(dir=session.scratch) as output:
        process = session.start(program, *flags, under=under, stdout=output, stderr=output)
        # Half of the part's time leaves the other half to the tests behind one that hangs.
        trouble = _watch(process, Path(output.name), transcript, session.seconds / 2)

    ending = f"{program} {trouble or 'ended early'}"
    began_none = transcript.running is None and transcript.pending == tests
    if transcript.running is not None:
        transcript.end_test(FAILED, ending)
    elif began_none or (trouble and not transcript.failed):
        # No one test is to blame: a sanitizer, for one, gives its verdict only at the end.
        name = f"{program}, the process that starts at {tests[0]}"
        session.outcome(name, FAILED, "\n".join([*transcript.lines, ending]))
    return [] if began_none else transcript.pending


def _list_tests(session: Session, program: str, pattern: str) -> list[str]:
    listing = session.run(program, "--gtest_list_tests", f"--gtest_filter={pattern}")
    suites = re.findall(r"^(\S+\.).*\n((?:  .*\n)+)", listing, re.MULTILINE)
    if not suites:
        raise CheckError(f"{program} has no tests for {pattern}")
    return [suite + line.split()[0] for suite, lines in suites for line in lines.splitlines()]


def run_tests(session: Session, filters: Mapping[str, str], under: Sequence[str] = ()) -> None:
    """`filters` has a GoogleTest filter for each program."""

    def run_share(program: str, tests: list[str]) -> None:
        while tests:
            tests = _run_process(session, program, tests, under)

    processes = min(_MAX_PROCESSES, len(os.sched_getaffinity(0)))
    jobs = []
    with ThreadPoolExecutor(processes) as pool:
        for program, pattern in filters.items():
            try:
                tests = _list_tests(session, program, pattern)
            except CheckError as error:
                session.outcome(program, FAILED, str(error))
                continue
            shares = min(processes, -(-len(tests) // _TESTS_PER_PROCESS))
            jobs += [pool.submit(run_share, program, tests[i::shares]) for i in range(shares)]
    for job in jobs:
        job.result()


def run_programs(session: Session, *programs: str) -> None:
    run_tests(session, {program: session.workloads.filters[program] for program in programs})
