"""Sends visits in bursts, and keeps count of how they end."""

import collections
import random
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from tests.stress import grpc_visits, http_visits
from tests.stress.visitor import CUT_OFF, LEFT, REFUSED, RIGHT, STALL_SECONDS, Visitor

# A slow machine gets a lower rate, not an ever longer queue.
_MOST_AT_ONCE = 100
_LARGEST_BURST = 70


@dataclass(frozen=True)
class Kind:
    name: str
    visit: Any
    weight: float
    aim: str  # The outcome that it is there for.
    seconds: float = 0  # The least that it takes.


KINDS = [
    Kind("gRPC, unstreamed", grpc_visits.unstreamed, 12, RIGHT),
    Kind("gRPC, streamed", grpc_visits.streamed, 12, RIGHT),
    Kind("gRPC, more than the pool", grpc_visits.crowd, 0.3, RIGHT),
    Kind("gRPC, session", grpc_visits.session, 4, RIGHT),
    Kind("gRPC, slow reader", grpc_visits.slow_reader, 2, RIGHT),
    Kind("gRPC, cancelled", grpc_visits.cancelled, 7, LEFT),
    Kind("gRPC, deadline", grpc_visits.deadline, 5, LEFT),
    Kind("gRPC, closed connection", grpc_visits.closed_connection, 3, LEFT),
    Kind("gRPC, bad request", grpc_visits.bad_request, 5, REFUSED),
    Kind("gRPC, stalled reader", grpc_visits.stalled_reader, 0.3, CUT_OFF, STALL_SECONDS),
    Kind("HTTP, unstreamed", http_visits.unstreamed, 12, RIGHT),
    Kind("HTTP, streamed", http_visits.streamed, 12, RIGHT),
    Kind("HTTP, session", http_visits.session, 4, RIGHT),
    Kind("HTTP, slow reader", http_visits.slow_reader, 2, RIGHT),
    Kind("HTTP, closed connection", http_visits.closed_connection, 12, LEFT),
    Kind("HTTP, bad request", http_visits.bad_request, 7, REFUSED),
    Kind("HTTP, stalled reader", http_visits.stalled_reader, 0.3, CUT_OFF, STALL_SECONDS),
]


class Traffic:
    """Visits for `seconds`, and then until every kind that fits in that time has met its aim."""

    def __init__(self, server, catalogue, rng, seconds):
        self._server = server
        self._catalogue = catalogue
        self._rng = rng
        self._seconds = seconds
        self._kinds = [kind for kind in KINDS if 2 * kind.seconds < seconds]
        self._room = threading.Semaphore(_MOST_AT_ONCE)
        self._lock = threading.Lock()
        self._outcomes = {kind: collections.Counter() for kind in self._kinds}
        self._longest = dict.fromkeys(self._kinds, 0.0)
        self.failures = []
        self.ended = 0

    def run(self, rate):
        end = time.monotonic() + self._seconds
        with ThreadPoolExecutor(_MOST_AT_ONCE) as threads:
            while (left := end - time.monotonic()) > 0 and not self.failures:
                kinds = [kind for kind in self._kinds if kind.seconds < left]
                size = round(_LARGEST_BURST ** self._rng.random())
                topic = self._rng.choice(self._catalogue.conversations)
                for kind in self._rng.choices(kinds, [kind.weight for kind in kinds], k=size):
                    self._room.acquire()
                    threads.submit(self._visit, kind, self._visitor(topic))
                time.sleep(min(left, self._rng.uniform(0, 2 * size / rate)))
        # Chance may have left a rare kind out of a short run.
        for kind in self._kinds:
            for _ in range(20):
                if not self._outcomes[kind][kind.aim] and not self.failures:
                    self._room.acquire()
                    self._visit(kind, self._visitor(self._catalogue.conversations[0]))

    def guard(self, name, job):
        """Returns what `job` does. If it raises, that is a failure, which stops the traffic."""
        try:
            return job()
        except Exception:
            self.failures.append(f"{name}: {traceback.format_exc()[:3000]}")
            return None

    def add_to(self, report):
        report.failures += self.failures[:10]
        rows = []
        for kind, outcomes in self._outcomes.items():
            report.require(outcomes[kind.aim] or self.failures, f"no {kind.name} ended {kind.aim}")
            counts = ", ".join(f"{count:,} {outcome}" for outcome, count in outcomes.most_common())
            rows.append([kind.name, counts, f"{self._longest[kind]:.1f}"])
        report.add_table([f"{self.ended:,} visits", "Outcomes", "Longest, s"], rows)

    def _visitor(self, topic):
        return Visitor(self._server, self._catalogue, random.Random(self._rng.random()), topic)

    def _visit(self, kind, visitor):
        start = time.monotonic()
        outcome = self.guard(kind.name, lambda: kind.visit(visitor)) or "FAILED"
        with self._lock:
            self.ended += 1
            self._outcomes[kind][outcome] += 1
            self._longest[kind] = max(self._longest[kind], time.monotonic() - start)
        self._room.release()
