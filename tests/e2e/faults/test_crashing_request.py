"""A request that keeps exhausting a worker's memory is failed, and others are not."""

import contextlib
import resource

import grpc
import pytest

from tests.e2e.harness import api
from tests.e2e.harness.caps import MIB, capped
from tests.e2e.harness.models import edit_json
from tests.e2e.harness.process import status_number, wait_until
from tests.support import tiny_checkpoints, tiny_tensors

VOCAB_SIZE = 2**16  # As many tokens as a `logit_bias` may name.
HEADROOM = 60 * MIB
MAX_CRASHES = 12
PATIENCE = 20  # Steps.


@pytest.fixture
def wide_model(monkeypatch, tmp_path):
    monkeypatch.setattr(tiny_tensors, "VOCAB_SIZE", VOCAB_SIZE)
    folder = tiny_checkpoints.write_checkpoint("llama", tmp_path / "wide")
    edit_json(folder / "config.json", vocab_size=VOCAB_SIZE)
    return folder


@pytest.mark.release_only  # A sanitizer cannot run under a cap on memory.
def test_128_choices_with_a_full_logit_bias(programs, wide_model):
    innocent = api.greedy([7], 200)
    bias = dict.fromkeys(range(VOCAB_SIZE), 1.0)
    # Choice 0 gains a token between crashes, since the others wait for its prompt.
    culprit = api.request([5] * 40, max_tokens=50, n=128, logit_bias=bias, prompt_logprobs=0)
    with (
        capped(programs, wide_model, "--num-blocks", 1024, memory=2048 * MIB) as running,
        contextlib.ExitStack() as replacements,
    ):
        server, worker = running.server, running.worker
        expected = server.generate(innocent)
        cap = status_number(worker.pid, "VmData") * 1024 + HEADROOM
        resource.prlimit(worker.pid, resource.RLIMIT_DATA, (cap, cap))
        with server.paused():
            spared, failed = server.enqueue(innocent), server.enqueue(culprit)

        crashes = 0
        light = []  # One arrives at each crash. Each has the count of steps before it.
        while True:
            wait_until(
                lambda worker=worker: not worker.members() or (spared.done() and failed.done()),
                "a crash, or both answers",
            )
            if worker.members():
                break
            worker.has_been_awaited = True
            crashes += 1
            assert crashes <= MAX_CRASHES
            steps = server.wait_for(lambda now: not now.ready, "the loss").totals.steps
            assert all(call.done() or steps - since <= PATIENCE for call, since in light)
            light.append((server.submit(api.greedy([8], 1)), steps))
            command = ("quire-worker", wide_model, "--scheduler", running.worker_address)
            worker = replacements.enter_context(
                programs.start(*command, "--threads", 1, wrapper=("prlimit", f"--data={cap}"))
            )
        assert failed.code() == grpc.StatusCode.INTERNAL
        assert "workers were lost" in failed.details()
        assert api.answer(spared.result()) == expected
        assert all(call.result().usage.completion_tokens == 1 for call, _ in light)
