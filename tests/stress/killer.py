"""Kills the ranks of a busy server."""

import collections
import os
import signal
import time

from tests.e2e.harness import api
from tests.e2e.harness.process import frozen

# Shares of the run. A replacement starts with no leak, so from the first on rank 0 is spared. A
# loss also empties the cache and the sessions' pins, so from the second on both ranks are.
_ANY_RANK_UNTIL = 0.15
_UNTIL = 0.75


class Killer:
    """`progress()` is the share of the run that has passed."""

    def __init__(self, server, rng, longest_pause, progress):
        self._server = server
        self._rng = rng
        self._longest_pause = longest_pause
        self._progress = progress
        self.kills = collections.Counter()

    def run(self):
        while self._wait_for_a_moment():
            self._kill(self._rng.randrange(2) if self._progress() < _ANY_RANK_UNTIL else 1)

    def kill_under(self, case):
        """Kills a rank of an idle server while it holds this request."""
        (pid,) = self._server.process.workers(1)
        with frozen(pid):
            call = self._server.enqueue(case.message())
            self._kill(1)
        assert api.answer(call.result()) == case.expected, "a wrong answer after a kill"

    def _kill(self, rank):
        before = self._server.status().totals.recoveries
        (pid,) = self._server.process.workers(rank)
        os.kill(pid, signal.SIGKILL)
        self.kills[rank] += 1
        self._server.wait_for(lambda now: now.totals.recoveries > before, "a recovery")

    def _wait_for_a_moment(self):
        """One with work in flight, and tokens made since the last kill. False if it is too late."""
        tokens = self._server.status().totals.generated_tokens
        earliest = time.monotonic() + self._longest_pause * self._rng.uniform(0.2, 1)
        while self._progress() < _UNTIL:
            if time.monotonic() >= earliest:
                now = self._server.status()
                if now.running_sequences and now.totals.generated_tokens > tokens:
                    return True
            time.sleep(0.05)
        return False
