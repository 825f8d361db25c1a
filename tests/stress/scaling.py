"""Runs jobs at one and ten times their size, and compares what each process spends on them.

Time is CPU time, which other work on the machine changes less than the clock's. Memory is the
resident peak's rise above that of the same server at rest.
"""

import sys
import time
from dataclasses import dataclass

from tests.e2e.harness import api
from tests.e2e.harness.process import cpu_seconds, status_number
from tests.stress.report import Report
from tests.stress.scaling_jobs import FACTOR, JOBS

PROCESSES = {"Scheduler": "quire-scheduler", "Worker": "quire-worker"}
# For noise, and for a larger job's falling out of the processor's caches.
TOLERANCE = 1.5
# A smaller rise counts as this much: an allocator's reserves would hide it.
LEAST_MEGABYTES = 1


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float


def _usage(pid):
    return Cost(cpu_seconds(pid), status_number(pid, "VmHWM") * 1024 / 1e6)


def measure(programs, model, job, size):
    """The seconds on the clock, and each process's cost, on a fresh server."""
    flags = ("--threads", 1, "--log-level", "warning", *job.flags(size))
    with programs.serve(model, *flags) as server:
        pids = {name: server.process.members(program)[0] for name, program in PROCESSES.items()}
        server.generate(api.greedy([5], 1))
        before, start = {name: _usage(pid) for name, pid in pids.items()}, time.monotonic()
        job.run(server, size)
        server.wait_until_idle()
        after, end = {name: _usage(pid) for name, pid in pids.items()}, time.monotonic()
    return end - start, {
        name: Cost(now.seconds - before[name].seconds, now.megabytes - before[name].megabytes)
        for name, now in after.items()
    }


def _compare(report, what, small, large, allowed, digits):
    """Returns the table's cell."""
    cell = f"{small:.{digits}f} to {large:.{digits}f} ({large / small:.1f}x)"
    report.require(large <= TOLERANCE * allowed * small, f"{what} went {cell}; the job {allowed}x")
    return cell


def run(programs, models, folder, jobs=JOBS):
    report, rows = Report(), []
    for job in jobs:
        print(job.title, file=sys.stderr)
        model = models.variant(
            job.model, folder / "long" / job.model, max_position_embeddings=2**17
        )
        (small_wall, small), (large_wall, large) = (
            measure(programs, model, job, size) for size in (job.size, FACTOR * job.size)
        )
        row = [job.title, f"{small_wall:.1f} to {large_wall:.1f}"]
        for name in PROCESSES:
            what = f"{job.title}: the {name.lower()}'s"
            work = job.worker_growth if name == "Worker" else job.growth
            times = small[name].seconds, large[name].seconds
            rises = (max(cost[name].megabytes, LEAST_MEGABYTES) for cost in (small, large))
            row.append(_compare(report, f"{what} time", *times, work, digits=3))
            row.append(_compare(report, f"{what} memory", *rises, job.growth, digits=1))
        rows.append(row)
    costs = [f"{name}, {unit}" for name in PROCESSES for unit in ("CPU s", "MB")]
    report.add_table(["Job", "Clock, s", *costs], rows)
    return report
