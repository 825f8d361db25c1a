"""Mixed load on a small pool, while ranks are killed."""

import collections
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from tests.stress import accounts, footprint
from tests.stress.cases import CHAT_TEMPLATE, make_catalogue
from tests.stress.killer import Killer
from tests.stress.report import Report
from tests.stress.traffic import Traffic

# It has both full and sliding-window layers.
MODEL = "gemma2"
POOL, MAX_SEQS, MAX_WAITING = 64, 16, 64
COMMON_FLAGS = ("--tp", 2, "--threads", 1, "--log-level", "warning")
QUIET_FLAGS = ("--no-prefix-cache", "--num-blocks", 1000)
SOAK_FLAGS = (
    *("--block-size", 16, "--num-blocks", POOL, "--max-batch-tokens", 128),
    *("--max-seqs", MAX_SEQS, "--max-waiting", MAX_WAITING),
    *("--policy", "priority", "--session-ttl", 2),
)


class Soak:
    def __init__(self, server, catalogue, rng, seconds):
        self._server = server
        self._crowd = catalogue.crowd
        self._seconds = seconds
        self._start = time.monotonic()
        self._over = False
        longest_pause = min(30, seconds / 4)
        self._killer = Killer(server, random.Random(rng.random()), longest_pause, self._progress)
        self._traffic = Traffic(server, catalogue, rng, seconds)
        self._judges_memory = seconds >= footprint.LEAST_SECONDS
        self._samples = collections.defaultdict(list)
        self._scrapes = 0
        # Each HTTP thread opens descriptors of its own with its first connection.
        for _ in range(4):
            accounts.check_scrape(server, POOL)
        self._descriptors = accounts.count_descriptors(server)

    def run(self, rate, report):
        with ThreadPoolExecutor() as threads:
            threads.submit(self._traffic.guard, "Killing ranks", self._killer.run)
            threads.submit(self._traffic.guard, "Watching the server", self._watch)
            try:
                self._traffic.run(rate)
            finally:
                self._over = True
        # In a short run, every burst may have passed between two of the killer's looks.
        if not self._killer.kills and not self._traffic.failures:
            self._traffic.guard("Killing ranks", lambda: self._killer.kill_under(self._crowd))
        self._traffic.add_to(report)
        if not report.failures:
            self._judge(report)

    def _progress(self):
        return 1 if self._over else (time.monotonic() - self._start) / self._seconds

    def _watch(self):
        process = self._server.process
        pids = {"Supervisor": process.pid, "Scheduler": process.members("quire-scheduler")[0]}
        minutes = 0
        while (progress := self._progress()) < 1:
            accounts.check_scrape(self._server, POOL)
            self._scrapes += 1
            if self._judges_memory and progress >= footprint.EARLY[0]:
                if "Rank 0" not in pids:
                    (pids["Rank 0"],) = process.workers(0)
                for name, pid in pids.items():
                    sample = footprint.Sample.take(pid, progress, self._traffic.ended)
                    self._samples[name].append(sample)
            if progress * self._seconds // 60 > minutes:
                minutes += 1
                print(f"{minutes} min: {self._traffic.ended:,} visits", file=sys.stderr)
            time.sleep(0.25)

    def _judge(self, report):
        accounts.add_to(report, self._server)
        kills = self._killer.kills
        report.add_note(
            f"Rank 0 was killed {kills[0]} times and rank 1 {kills[1]}. "
            f"The blocks added up in {self._scrapes:,} scrapes."
        )
        if self._judges_memory:
            footprint.add_to(report, self._samples)
        else:
            report.add_note(f"Memory is judged only from {footprint.LEAST_SECONDS // 60} minutes.")
        with report.checking("At rest"):
            accounts.check_at_rest(self._server, POOL, MAX_SEQS + MAX_WAITING, self._descriptors)
            report.add_note(
                f"At rest nothing is left. Descriptors went {self._descriptors} to "
                f"{accounts.count_descriptors(self._server)}."
            )


def run(programs, models, seconds, rate, seed):
    rng = random.Random(seed)
    template = models[MODEL].parent / "soak.jinja"
    template.write_text(CHAT_TEMPLATE)
    command = (models[MODEL], *COMMON_FLAGS, "--chat-template", template)
    with programs.serve(*command, *QUIET_FLAGS) as quiet:
        catalogue = make_catalogue(rng, min(300, 20 + int(seconds)), quiet)
    report = Report()
    # The server must also stop cleanly. What was measured is of use even if it has died.
    with report.checking("The server"), programs.serve(*command, *SOAK_FLAGS) as server:
        Soak(server, catalogue, rng, seconds).run(rate, report)
    return report
