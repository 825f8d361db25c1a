"""Mixed load from several tenants on a small pool, beside abuse, while ranks are killed."""

import collections
import contextlib
import random
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from tests.e2e.harness.certificates import make_identity
from tests.stress import accounts, footprint, kinds
from tests.stress.cap import Cap, raise_own_descriptor_limit
from tests.stress.cases import CHAT_TEMPLATE, make_catalogue
from tests.stress.client import Client
from tests.stress.killer import Killer
from tests.stress.report import Report
from tests.stress.traffic import Traffic

# It has both full and sliding-window layers.
MODEL = "gemma2"
POOL, MAX_SEQS, MAX_WAITING = 64, 16, 1008
COMMON_FLAGS = ("--tp", 2, "--threads", 1, "--log-level", "warning")
QUIET_FLAGS = ("--no-prefix-cache", "--num-blocks", 1000)
SOAK_FLAGS = (
    *("--block-size", 16, "--num-blocks", POOL, "--max-batch-tokens", 128),
    *("--max-seqs", MAX_SEQS, "--max-waiting", MAX_WAITING),
    *("--policy", "priority", "--session-ttl", 2, "--collective", "gloo"),
)
ORDINARY_KEYS, ABUSIVE_KEY = ("first-key", "second-key", "third-key"), "abusive-key"
# Abuse comes in waves. Only in the calm between them can a small leak be seen.
WAVE_SECONDS, CALM_SECONDS = 40, 15
ABUSES_PER_VISIT = 1 / 20


@dataclass(frozen=True)
class Clients:
    ordinary: list[Client]
    abusive: Client
    stranger: Client


class Soak:
    def __init__(self, clients, catalogue, rng, seconds, report):
        self._clients = clients
        self._tenants = [*clients.ordinary, clients.abusive]
        self._baseline = accounts.take_baseline(self._tenants)
        self._server = clients.ordinary[0].server
        self._crowd = catalogue.crowd
        self._seconds = seconds
        self._report = report
        self._over = self._calm = False
        longest_pause = min(30, seconds / 4)
        self._killer = Killer(
            self._server, random.Random(rng.random()), longest_pause, self._progress
        )

        def traffic(mix, tenants):
            own = random.Random(rng.random())
            return Traffic(mix, tenants, clients.stranger, catalogue, own, seconds, report)

        self._ordinary = traffic(kinds.ORDINARY, clients.ordinary)
        self._abusive = traffic(kinds.ABUSIVE, [clients.abusive])
        self._judges_memory = seconds >= footprint.LEAST_SECONDS
        self._samples = collections.defaultdict(list)
        self._scrapes = 0
        self._peak_client_memory = 0
        (self.scheduler,) = self._server.process.members("quire-scheduler")
        self._start = time.monotonic()

    def run(self, rate):
        report = self._report
        with ThreadPoolExecutor() as threads:
            threads.submit(report.checking("Killing ranks")(self._killer.run))
            threads.submit(report.checking("Watching the server")(self._watch))
            abuse = threads.submit(report.checking("Abuse")(self._abuse), rate * ABUSES_PER_VISIT)
            try:
                self._ordinary.run(rate, self._seconds)
                self._ordinary.complete()
                # Every abuse has ordinary visits beside it.
                while not abuse.done() and not report.failures:
                    self._ordinary.run(rate / 3, 1)
            finally:
                self._over = True
        # In a short run, every burst may have passed between two of the killer's looks.
        if not self._killer.kills and not report.failures:
            with report.checking("Killing ranks"):
                self._killer.kill_under(self._crowd)
        self._ordinary.add_to_report()
        self._abusive.add_to_report()
        if not report.failures:
            self._judge()

    def _progress(self):
        return 1 if self._over else (time.monotonic() - self._start) / self._seconds

    def _seconds_left(self):
        return max(0, 1 - self._progress()) * self._seconds

    def _abuse(self, rate):
        while self._seconds_left() and not self._report.failures:
            self._abusive.run(rate, min(WAVE_SECONDS, self._seconds_left()))
            self._calm = True
            time.sleep(min(CALM_SECONDS, self._seconds_left()))
            self._calm = False
        self._abusive.complete()

    def _watch(self):
        process, stranger = self._server.process, self._clients.stranger
        pids = {"Supervisor": process.pid, "Scheduler": self.scheduler}
        minutes = 0
        while not self._over:
            health = stranger.ask("GET", "/health")
            assert health.status == 200, f"/health gave {health.status}: {health.body}"
            assert process.members("quire-scheduler") == [self.scheduler], "the scheduler ended"
            held = accounts.check_scrape(stranger, POOL)(accounts.CLIENT_MEMORY)
            self._peak_client_memory = max(self._peak_client_memory, held)
            self._scrapes += 1
            progress, visits = self._progress(), self._ordinary.ended
            if self._judges_memory and self._calm and progress >= footprint.EARLY[0]:
                if "Rank 0" not in pids:
                    (pids["Rank 0"],) = process.workers(0)
                for name, pid in pids.items():
                    self._samples[name].append(footprint.Sample.take(pid, progress, visits))
            if progress * self._seconds // 60 > minutes:
                minutes += 1
                print(f"{minutes} min: {visits:,} visits", file=sys.stderr)
            time.sleep(0.25)

    def _judge(self):
        report, client, kills = self._report, self._clients.ordinary[0], self._killer.kills
        accounts.add_to(report, client)
        collective = self._server.status().collective
        report.require(collective == "gloo", f"the ranks used {collective}")
        report.add_note(
            f"Rank 0 was killed {kills[0]} times and rank 1 {kills[1]}. "
            f"/health passed, and the blocks added up, in {self._scrapes:,} looks, which saw "
            f"up to {self._peak_client_memory / 2**20:.0f} MiB held for clients."
        )
        if self._judges_memory:
            footprint.add_to(report, self._samples)
        else:
            report.add_note(f"Leaks are judged only from {footprint.LEAST_SECONDS // 60} minutes.")
        with report.checking("At rest"):
            accounts.check_at_rest(self._tenants, POOL, MAX_SEQS + MAX_WAITING, self._baseline)
            report.add_note(f"At rest nothing is left: {self._baseline}, as at the start.")


@contextlib.contextmanager
def serve(programs, command, folder):
    """Yields the clients of a server with TLS and keys."""
    identity, keys = make_identity(folder, "soak"), folder / "keys"
    keys.write_text("".join(f"{key}\n" for key in (*ORDINARY_KEYS, ABUSIVE_KEY)))
    access = ("--api-key-file", keys, "--tls-cert", identity.cert, "--tls-key", identity.key)
    with programs.serve(*command, *access) as server, contextlib.ExitStack() as stack:
        abusive = stack.enter_context(Client(server, identity.cert, ABUSIVE_KEY))
        *ordinary, stranger = (
            stack.enter_context(abusive.with_key(key)) for key in (*ORDINARY_KEYS, None)
        )
        yield Clients(ordinary, abusive, stranger)


def run(programs, models, seconds, rate, seed):
    raise_own_descriptor_limit()
    rng = random.Random(seed)
    template = models[MODEL].parent / "soak.jinja"
    template.write_text(CHAT_TEMPLATE)
    command = (models[MODEL], *COMMON_FLAGS, "--chat-template", template)
    with programs.serve(*command, *QUIET_FLAGS) as quiet:
        catalogue = make_catalogue(rng, min(300, 20 + int(seconds)), quiet)
    report = Report()
    # The server must also stop cleanly. What was measured is of use even if it has died.
    with (
        report.checking("The server"),
        tempfile.TemporaryDirectory() as folder,
        Cap(programs, Path(folder)) as cap,
        serve(cap.programs, (*command, *SOAK_FLAGS), Path(folder)) as clients,
    ):
        soak = Soak(clients, catalogue, rng, seconds, report)
        soak.run(rate)
        cap.add_to(report, soak.scheduler)
    return report
