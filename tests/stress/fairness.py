"""Counts the steps that light requests wait beside each abusive client, with a real model.

One stream decodes throughout, so that steps pass even if the abuse never reaches the engine. A wait
runs from before a request is sent until after its one token is back, so it is an upper bound.
"""

import contextlib
import itertools
import multiprocessing
import random
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import grpc

from tests.e2e.harness import api
from tests.e2e.harness.server import Server, open_channel
from tests.stress import kinds, soak
from tests.stress.cap import Cap
from tests.stress.cases import WIDE, Catalogue
from tests.stress.client import Client
from tests.stress.report import Report
from tests.stress.visitor import Visitor

MAX_STEPS = 20
_MIN_ROUNDS = 8
# The pool holds one context of the model, so one prompt can need all of it.
_FLAGS = ("--block-size", 16, "--num-blocks", 512, "--max-waiting", 768, "--log-level", "warning")
_STREAM_KEY, _LIGHT_KEY = soak.ORDINARY_KEYS[:2]


def _ask_over_http(client):
    """Returns whether it was served, as opposed to refused for load."""
    response = client.ask("POST", "/v1/completions", {"prompt": "Hi", "max_tokens": 1})
    assert response.status in (200, 429, 503), response.body
    return response.status == 200


def _ask_over_grpc(client):
    call = client.server.submit(api.request("Hi", max_tokens=1))
    assert call.code() in (grpc.StatusCode.OK, grpc.StatusCode.RESOURCE_EXHAUSTED), call.details()
    return call.code() == grpc.StatusCode.OK


def _sample_waits(address, certificate, rounds, stop):
    """Returns the waits of another tenant, and of the abuser's own. A refusal is None."""
    with contextlib.ExitStack() as stack:
        server = Server(None, address, stack.enter_context(open_channel(address)))
        stream, *tenants = (
            stack.enter_context(Client(server, certificate, key))
            for key in (_STREAM_KEY, _LIGHT_KEY, soak.ABUSIVE_KEY)
        )

        def decode():
            while not stop.is_set():
                stream.server.generate(api.greedy([5], 64))

        decoding = stack.enter_context(ThreadPoolExecutor(1)).submit(decode)
        stack.callback(stop.set)
        waits = {tenant: [] for tenant in tenants}
        while not stop.is_set():
            for tenant, ask in itertools.product(tenants, (_ask_over_http, _ask_over_grpc)):
                before = stream.server.status().totals.steps
                served = ask(tenant)
                steps = stream.server.status().totals.steps - before
                waits[tenant].append(steps if served else None)
            rounds.value += 1
        decoding.result()
    return list(waits.values())


def _cell(report, what, waits):
    served = [wait for wait in waits if wait is not None]
    refused = f"; {len(waits) - len(served)} refused" * (len(served) < len(waits))
    if not served:
        return f"none{refused}"
    report.require(max(served) <= MAX_STEPS, f"{what}: a light request waited {max(served)} steps")
    return f"{statistics.median(served):g}, {max(served)} of {len(served)}{refused}"


def _waits_beside(kind, visitor, light, manager, seconds):
    """Repeats the visit for `seconds`, or longer if that gives too few samples."""
    rounds, stop = manager.Value(int, 0), manager.Event()
    client = visitor.client
    sampling = light.submit(_sample_waits, client.server.address, client.certificate, rounds, stop)
    end = time.monotonic() + seconds
    try:
        while (time.monotonic() < end or rounds.value < _MIN_ROUNDS) and not sampling.done():
            kind.visit(visitor)
    finally:
        stop.set()
    return sampling.result()


def run(programs, model, seconds, seed, abuses=kinds.ABUSIVE.kinds):
    report, rows = Report(), []
    spawn = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as folder,
        Cap(programs, Path(folder)) as cap,
        soak.serve(cap.programs, (model, *_FLAGS), Path(folder)) as clients,
        spawn.Manager() as manager,
        # In this process, the abuser would hold up the light client's Python.
        ProcessPoolExecutor(1, spawn) as light,
    ):
        wide = replace(WIDE, expected=clients.abusive.server.generate(WIDE.message()))
        catalogue, rng = Catalogue([], None, wide), random.Random(seed)
        for kind in abuses:
            print(kind.name, file=sys.stderr)
            client = clients.abusive if kind.has_key else clients.stranger
            visitor = Visitor(client, catalogue, rng, [], longest_hold=seconds / 2)
            with report.checking(kind.name):
                other, own = _waits_beside(kind, visitor, light, manager, seconds)
                report.require(None not in other, f"{kind.name}: another tenant was refused")
                rows.append([kind.name, *(_cell(report, kind.name, each) for each in (other, own))])
    heading = ["Median and longest wait, in steps", "Another tenant", "The abuser's tenant"]
    report.add_table(heading, rows)
    return report
