"""Sends visits in bursts, and keeps count of how they end."""

import collections
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from tests.stress.visitor import Visitor


class Traffic:
    """The visits of one mix, in a soak of `seconds`. Any failure in `report` stops them."""

    def __init__(self, mix, tenants, stranger, catalogue, rng, seconds, report):
        self._mix = mix
        self._tenants = tenants
        self._stranger = stranger
        self._catalogue = catalogue
        self._rng = rng
        self._longest_hold = min(10, seconds / 10)
        self._report = report
        self._kinds = [kind for kind in mix.kinds if 2 * kind.seconds < seconds]
        self._room = threading.Semaphore(mix.most_at_once)
        self._lock = threading.Lock()
        self._outcomes = {kind: collections.Counter() for kind in self._kinds}
        self._longest = dict.fromkeys(self._kinds, 0.0)
        self.ended = 0

    def run(self, rate, seconds):
        """Returns once the last visit has ended."""
        end = time.monotonic() + seconds
        with ThreadPoolExecutor(self._mix.most_at_once) as threads:
            while (left := end - time.monotonic()) > 0 and not self._report.failures:
                kinds = [kind for kind in self._kinds if kind.seconds < left]
                size = round(self._mix.largest_burst ** self._rng.random())
                topic = self._rng.choice(self._catalogue.conversations)
                for kind in self._rng.choices(kinds, [kind.weight for kind in kinds], k=size):
                    self._room.acquire()
                    threads.submit(self._visit, kind, self._visitor(kind, topic))
                time.sleep(min(left, self._rng.uniform(0, 2 * size / rate)))

    def complete(self):
        """Chance may have kept a rare kind from its aim in a short run."""
        for kind in self._kinds:
            for _ in range(20):
                if not self._outcomes[kind][kind.aim] and not self._report.failures:
                    self._room.acquire()
                    self._visit(kind, self._visitor(kind, self._catalogue.conversations[0]))

    def add_to_report(self):
        rows = []
        for kind, outcomes in self._outcomes.items():
            met = outcomes[kind.aim] or self._report.failures
            self._report.require(met, f"no visit '{kind.name}' ended {kind.aim}")
            counts = ", ".join(f"{count:,} {outcome}" for outcome, count in outcomes.most_common())
            rows.append([kind.name, counts, f"{self._longest[kind]:.1f}"])
        heading = [f"{self.ended:,} {self._mix.name} visits", "Outcomes", "Longest, s"]
        self._report.add_table(heading, rows)

    def _visitor(self, kind, topic):
        client = self._rng.choice(self._tenants) if kind.has_key else self._stranger
        rng = random.Random(self._rng.random())
        return Visitor(client, self._catalogue, rng, topic, self._longest_hold)

    def _visit(self, kind, visitor):
        start, outcome = time.monotonic(), "FAILED"
        with self._report.checking(kind.name):
            outcome = kind.visit(visitor)
        with self._lock:
            self.ended += 1
            self._outcomes[kind][outcome] += 1
            self._longest[kind] = max(self._longest[kind], time.monotonic() - start)
        self._room.release()
