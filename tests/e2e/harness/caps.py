"""A server whose scheduler has little memory and few descriptors, as in a small container."""

import contextlib
import functools
import signal
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tests.e2e.harness.process import Process, status_number
from tests.e2e.harness.server import Programs, Server

MIB = 2**20


@dataclass
class Capped:
    server: Server  # Its process is the scheduler.
    worker: Process
    worker_address: str

    def peak_bytes(self) -> int:
        return status_number(self.server.process.pid, "VmHWM") * 1024

    def resident_bytes(self) -> int:
        return status_number(self.server.process.pid, "VmRSS") * 1024


@functools.cache
def is_sanitized(folder: Path) -> bool:
    program = (folder / "quire-scheduler").read_bytes()
    return b"__asan_init" in program or b"__tsan_init" in program


@contextlib.contextmanager
def capped(
    programs: Programs,
    model: Any,
    *flags: Any,
    memory: int = 768 * MIB,
    descriptors: int | None = None,
    worker_flags: Sequence[Any] = (),
    wait_until_ready: bool = True,
) -> Iterator[Capped]:
    """A scheduler with `flags`, and one worker. An allocation past `memory` fails.

    The cap counts the threads' stacks whole, so clients get well under half of it. A sanitizer
    maps terabytes, so its build gets no cap, and --client-memory instead. A test that sets a key
    or TLS turns `wait_until_ready` off, and waits over a channel of its own.
    """
    limits = [f"--nofile={descriptors}"] if descriptors else []
    if not is_sanitized(programs.folder):
        limits.append(f"--data={memory}")
    elif "--client-memory" not in flags:
        flags = (*flags, "--client-memory", f"{memory // MIB // 3}MiB")
    wrapper = ["prlimit", *limits] if limits else []
    with programs.scheduler(model, *flags, wrapper=wrapper) as (server, address):
        dial = ("--scheduler", address, "--threads", 1)
        with programs.start("quire-worker", model, *dial, *worker_flags) as worker:
            server.worker_process = worker
            if wait_until_ready:
                server.wait_until_ready()
            yield Capped(server, worker, address)
            server.process.require_running()
            server.process.signal(signal.SIGTERM)
            server.process.wait()
            if not worker.has_been_awaited:
                worker.wait()
