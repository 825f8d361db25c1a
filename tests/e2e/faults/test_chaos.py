"""Ranks are killed, frozen and cut off under 16 streams, and no client sees more than a pause.

--faults sets how many faults each test injects, and --fault-seed their kinds and moments.
"""

import collections
import contextlib
import itertools
import os
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.e2e.harness import api
from tests.e2e.harness.hosts import bridged_hosts
from tests.e2e.harness.probes import probe, probe_port
from tests.e2e.harness.process import frozen, main_thread_hung, wait_until
from tests.support.tiny_checkpoints import random_tokens

STREAMS = 16
TOKENS = 100
# Small steps, so that some faults land in a prefill.
SCHEDULER_FLAGS = ("--tp", 2, "--step-timeout", 2, "--max-batch-tokens", 64, "--num-blocks", 512)
WORKER_FLAGS = ("--threads", 1)


def make_request(index):
    """Sampled with penalties, or greedy: a replacement needs each one's history and seed."""
    prompt = random_tokens("shared", 70) + random_tokens(f"chaos {index}", 1 + 9 * index)
    if index % 4 == 0:
        return api.greedy(prompt, TOKENS)
    return api.seeded(prompt, TOKENS, seed=index, repetition_penalty=1.2, frequency_penalty=0.3)


REQUESTS = [make_request(index) for index in range(STREAMS)]


class Chaos:
    """`workers(rank)` gives the ids of the processes that may be that rank."""

    def __init__(self, config, server, workers, network=None):
        self._count = config.getoption("--faults")
        self._random = random.Random(config.getoption("--fault-seed"))
        self._server = server
        self._workers = workers
        self._network = network

    def kill(self, rank):
        self._signal(rank, signal.SIGKILL)
        # Now and then a second loss, while the group is forming again.
        if self._random.random() < 0.3:
            time.sleep(self._random.uniform(0, 0.2))
            self._signal(self._random.randrange(2), signal.SIGKILL)

    def freeze(self, rank):
        """For good, so that its supervisor has to kill it."""
        self._signal(rank, signal.SIGSTOP)

    def partition(self, rank):
        with self._network.cut_off(rank):
            self._server.wait_for(lambda status: not status.ready, "the partition to be noticed")
            time.sleep(self._random.uniform(0, 2))

    def run(self, *faults):
        """Injects these in turn, and returns how many of each hit streams in progress."""
        undisturbed = self._answers(lambda: None)
        assert all(len(choice.token_ids) == TOKENS for choice in undisturbed)
        hits = collections.Counter()
        kinds = itertools.cycle(self._random.sample(faults, len(faults)))
        for fault in itertools.islice(kinds, self._count or len(faults)):
            # The streams may outrun a fault, which then does not count.
            assert any(self._survive(fault, undisturbed) for _ in range(40))
            hits[fault.__name__] += 1
        status = self._server.wait_until_idle()
        print(f"\n{dict(hits)}; {status.totals.recoveries} recoveries")
        return hits

    def _survive(self, fault, undisturbed):
        before = self._server.wait_until_ready()
        moment = before.totals.generated_tokens + self._random.randrange(1, STREAMS * TOKENS // 2)
        rank = self._random.randrange(2)

        def inject():
            self._server.wait_for(lambda now: now.totals.generated_tokens >= moment, "the moment")
            fault(rank)

        assert self._answers(inject) == undisturbed
        after = self._server.wait_for(
            lambda now: now.ready and now.totals.recoveries > before.totals.recoveries,
            "the group to form again",
        )
        return after.totals.recomputed_tokens > before.totals.recomputed_tokens

    def _answers(self, meanwhile):
        streams = [self._server.stream(request) for request in REQUESTS]
        with ThreadPoolExecutor(STREAMS) as readers:
            answers = readers.map(api.join, streams)
            try:
                meanwhile()
                return [answer.choices[0] for answer in answers]
            finally:
                for stream in streams:
                    stream.cancel()

    def _signal(self, rank, number):
        pid = wait_until(lambda: self._workers(rank), "the rank to have a process")[0]
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


def test_quire_serve_outlives_killed_and_frozen_ranks(pytestconfig, programs, endless_model):
    with programs.serve(endless_model, *SCHEDULER_FLAGS, *WORKER_FLAGS) as server:
        chaos = Chaos(pytestconfig, server, server.process.workers)
        hits = chaos.run(chaos.kill, chaos.freeze)
        assert server.process.stderr.count("is frozen; killing it") >= hits["freeze"]


@pytest.mark.release_only
def test_ranks_on_two_hosts_outlive_partitions_too(pytestconfig, programs, endless_model):
    with bridged_hosts(2) as network, contextlib.ExitStack() as stack:
        listen = f"{network.own_address}:0"
        server, address = stack.enter_context(
            programs.scheduler(endless_model, *SCHEDULER_FLAGS, worker_listen=listen)
        )
        command = ("quire", "workers", endless_model, "--scheduler", address, *WORKER_FLAGS)
        hosts = [
            stack.enter_context(programs.start(*command, "--ranks", rank, wrapper=host))
            for rank, host in enumerate(network.hosts)
        ]
        assert server.wait_until_ready().collective == "gloo"
        chaos = Chaos(pytestconfig, server, lambda rank: hosts[rank].workers(rank), network)
        chaos.run(chaos.kill, chaos.freeze, chaos.partition)


def test_a_rank_that_freezes_while_idle_is_replaced(programs, models):
    request = api.greedy([5], 10)
    with programs.serve(models["llama"], "--tp", 2, "--step-timeout", 2) as server:
        undisturbed = server.generate(request)
        (culprit,) = server.process.workers(1)
        (healthy,) = server.process.workers(0)
        os.kill(culprit, signal.SIGSTOP)
        server.wait_for(lambda now: now.ready and now.totals.recoveries, "the group to form again")
        assert culprit not in server.process.members()
        assert server.process.workers(0) == [healthy]
        assert server.generate(request).choices == undisturbed.choices


def test_a_replacement_displaces_a_frozen_rank_that_nobody_kills(programs, models):
    model, request = models["llama"], api.greedy([5], 10)
    with programs.scheduler(model) as (server, address):
        command = ("quire-worker", model, "--scheduler", address)
        with programs.start(*command) as first:
            server.wait_until_ready()
            undisturbed = server.generate(request)
            first.signal(signal.SIGSTOP)
            call = server.submit(request)
            with programs.start(*command):
                assert call.result().choices == undisturbed.choices
                server.process.wait_for_log("it is silent, and another worker waits")
            first.signal(signal.SIGCONT)


@pytest.mark.release_only
def test_a_rank_that_hangs_in_a_step_fails_its_probe_and_exits_alone(programs, endless_model):
    with programs.scheduler(endless_model, *SCHEDULER_FLAGS[:4]) as (server, address):
        flags = ("--scheduler", address, "--health-port", 0, *WORKER_FLAGS)
        with (
            programs.start("quire-worker", endless_model, *flags, "--rank", 0) as healthy,
            programs.start("quire-worker", endless_model, *flags, "--rank", 1) as culprit,
        ):
            server.wait_until_ready()
            call = server.submit(api.greedy([5] * 100_000, 1))
            server.wait_for(lambda now: now.totals.steps, "the first step")
            with contextlib.ExitStack() as hang:
                # Waiting for its peer, the culprit cannot be caught between two steps.
                with frozen(healthy.pid):
                    time.sleep(0.1)
                    hang.enter_context(main_thread_hung(culprit.pid))
                wait_until(lambda: probe(probe_port(culprit), "/health") == 503, "a failed probe")
                culprit.wait_for_log("this rank is stuck")
            culprit.wait(exit_code=1)
            call.cancel()
            assert probe(probe_port(healthy), "/health") == 200
            assert [rank.connected for rank in server.status().ranks] == [True, False]
