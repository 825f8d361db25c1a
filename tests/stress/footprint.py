"""Whether the memory and threads of a server's processes stay flat under load."""

import statistics
from dataclasses import dataclass

from tests.e2e.harness.process import status_number

# Shares of the run. What comes before the first is warm-up.
EARLY = (0.3, 0.45)
LATE = (0.85, 1.0)
# In a shorter run, allocators are still warming up when the early window ends.
LEAST_SECONDS = 600
# From the early window's least to the late one's. A leak raises that floor, but what the allocator
# keeps after a burst, and later gives back, does not.
ALLOWED_GROWTH = {"megabytes": 2, "threads": 2}


@dataclass(frozen=True)
class Sample:
    progress: float  # The share of the run that has passed.
    visits: int
    megabytes: float
    threads: int

    @classmethod
    def take(cls, pid, progress, visits):
        # Not the pages of files: the kernel takes those back at will, which would hide a leak.
        kib = sum(status_number(pid, field) for field in ("RssAnon", "RssShmem", "VmSwap"))
        return cls(progress, visits, kib * 1024 / 1e6, status_number(pid, "Threads"))


def _within(samples, begin, end):
    return [sample for sample in samples if begin <= sample.progress <= end]


def add_to(report, samples_by_process):
    """Compares the two windows. Each process must have lived from the first to the last."""
    rows = []
    for process, samples in samples_by_process.items():
        row = [process]
        for measure, allowed in ALLOWED_GROWTH.items():
            early, late = (
                min(getattr(sample, measure) for sample in _within(samples, *window))
                for window in (EARLY, LATE)
            )
            row.append(f"{round(early, 1):g} to {round(late, 1):g}")
            report.require(late - early <= allowed, f"{process}: {measure} went {row[-1]}")
        warm = _within(samples, EARLY[0], LATE[1])
        slope, _ = statistics.linear_regression(
            [sample.visits for sample in warm], [sample.megabytes for sample in warm]
        )
        rows.append([*row, f"{slope * 1e6:.0f}"])
    report.add_table(["Early to late", "Memory, MB", "Threads", "Slope, bytes a visit"], rows)
