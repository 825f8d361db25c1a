"""Caps the memory and descriptors of the scheduler that `quire serve` starts, and no other."""

import contextlib
import os
import resource
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

from tests.e2e.harness.caps import MIB
from tests.e2e.harness.process import status_number, wait_until
from tests.e2e.harness.server import Programs

MEMORY = 1024 * MIB
DESCRIPTORS = 1024


@dataclass(frozen=True)
class _Hierarchy:
    name: str
    mount: Path
    controller: str  # As /proc/self/cgroup names it.
    limit: str
    peak: str
    swap_limit: str
    no_swap: int  # In v1, the limit is on memory and swap together.


_HIERARCHIES = [
    _Hierarchy("v2", Path("/sys/fs/cgroup"), "", "memory.max", "memory.peak", "memory.swap.max", 0),
    _Hierarchy(
        "v1",
        Path("/sys/fs/cgroup/memory"),
        "memory",
        "memory.limit_in_bytes",
        "memory.max_usage_in_bytes",
        "memory.memsw.limit_in_bytes",
        MEMORY,
    ),
]


def raise_own_descriptor_limit():
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def _make_cgroup(hierarchy):
    """Returns a capped child of this process's cgroup, or None if it may not have one."""
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, own = line.split(":", 2)
        parent = hierarchy.mount / own.lstrip("/")
        if hierarchy.controller in controllers.split(",") and (parent / "cgroup.procs").exists():
            break
    else:
        return None
    folder = parent / f"quire-soak-{os.getpid()}"
    try:
        folder.mkdir()
    except OSError:
        return None
    # In v2, a child has the controller only if its parent hands it down.
    if not (folder / hierarchy.limit).exists():
        folder.rmdir()
        return None
    (folder / hierarchy.limit).write_text(str(MEMORY))
    if (folder / hierarchy.swap_limit).exists():
        (folder / hierarchy.swap_limit).write_text(str(hierarchy.no_swap))
    return folder


class Cap:
    """`programs` are the given ones, with the cap. It is a cgroup if one can be made."""

    def __init__(self, programs, folder, try_cgroup=True):
        self._cgroup = self._hierarchy = None
        for hierarchy in _HIERARCHIES if try_cgroup else []:
            if cgroup := _make_cgroup(hierarchy):
                self._cgroup, self._hierarchy = cgroup, hierarchy
                break
        # `quire` starts the programs that lie beside its own file, so it cannot be a link.
        shutil.copy(programs.folder / "quire", folder)
        (folder / "quire-worker").symlink_to(programs.folder.resolve() / "quire-worker")
        (folder / "quire-scheduler").write_text(self._script(programs.folder.resolve()))
        (folder / "quire-scheduler").chmod(0o755)
        self.programs = Programs(folder)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        if self._cgroup:
            wait_until(lambda: not self._members(), "the scheduler to leave its cgroup")
            self._cgroup.rmdir()

    def add_to(self, report, pid):
        """Also requires that process `pid` is under the cap."""
        resident = f"{status_number(pid, 'VmHWM') / 1024:.0f} MiB resident"
        if not self._cgroup:
            report.require(resource.prlimit(pid, resource.RLIMIT_DATA)[1] == MEMORY, "no cap")
            kind = "RLIMIT_DATA, as no cgroup could be made"
        else:
            report.require(self._members() == [pid], f"the cgroup holds {self._members()}")
            kind = f"a {self._hierarchy.name} cgroup"
            # Before Linux 5.19, v2 keeps no peak.
            with contextlib.suppress(FileNotFoundError):
                peak = int((self._cgroup / self._hierarchy.peak).read_text())
                resident += f", and {peak / MIB:.0f} MiB as the cgroup counts"
        report.add_note(
            f"The scheduler had {DESCRIPTORS:,} descriptors, and {MEMORY // MIB:,} MiB by {kind}. "
            f"Its peak was {resident}."
        )

    def _members(self):
        return [int(pid) for pid in (self._cgroup / "cgroup.procs").read_text().split()]

    def _script(self, real):
        """The cap must be there from the start, since the scheduler's budget follows it."""
        limits = [f"--nofile={DESCRIPTORS}"] + [f"--data={MEMORY}"] * (not self._cgroup)
        lines = ["#!/bin/sh -e"]
        if self._cgroup:
            lines.append(f"echo $$ > {shlex.quote(str(self._cgroup / 'cgroup.procs'))}")
        lines.append(f'exec prlimit {shlex.join([*limits, str(real / "quire-scheduler")])} "$@"')
        return "\n".join([*lines, ""])
