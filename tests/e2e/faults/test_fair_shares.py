"""Beside a heavy client, a light request starts within 20 steps.

Steps are counted in the --trace file. Whatever else runs only decodes, so a step with more tokens
than sequences computes a prompt that the test waits for.
"""

import json
import signal

import pytest

from tests.e2e.harness import api
from tests.e2e.harness.caps import capped
from tests.e2e.harness.server import open_channel
from tests.support.tiny_checkpoints import random_tokens

PATIENCE = 20  # Steps.
SLOTS = 256  # The default.
LONG = 4000  # Tokens.
LIGHT = api.greedy([5, 6], 1)


def prefill_steps(trace, since):
    """The numbers of the steps that compute some prompt, counting from 1 after `since` steps."""
    events = json.loads(trace.read_text())
    steps = [event["args"] for event in events if event["name"] == "step"][since:]
    return [number for number, step in enumerate(steps, 1) if step["tokens"] > step["sequences"]]


def serve_light_request(server):
    """Returns the count of steps before it arrived."""
    with server.paused():
        call = server.enqueue(LIGHT)
        since = server.status().totals.steps
    assert call.result().usage.completion_tokens == 1
    return since


def wait_until_slots_only_decode(server):
    full = server.wait_for(lambda now: now.running_sequences == SLOTS, "every slot to be taken")
    server.wait_for(lambda now: now.totals.steps > full.totals.steps + 3, "the last prefill")


@pytest.mark.parametrize("connection", ["same", "another"])
def test_two_prompts_with_128_choices_yield_a_slot(programs, endless_model, tmp_path, connection):
    trace = tmp_path / "trace.json"
    with capped(programs, endless_model, "--trace", trace) as running:
        server = running.server
        heavy = [
            server.submit(api.request([token], max_tokens=LONG, ignore_eos=True, n=SLOTS // 2))
            for token in (7, 8)
        ]
        wait_until_slots_only_decode(server)
        with open_channel(server.address) as channel:
            since = serve_light_request(server if connection == "same" else server.over(channel))
        preemptions = server.status().totals.preemptions
        for call in heavy:
            call.cancel()
        server.wait_until_idle()
    assert prefill_steps(trace, since)[0] <= PATIENCE
    assert preemptions <= 1


def test_a_batch_yields_a_slot(programs, endless_model, tmp_path):
    trace = tmp_path / "trace.json"
    prompts = tmp_path / "prompts.txt"
    prompts.write_text("".join(f"{number}\n" for number in range(2 * SLOTS)))
    with capped(programs, endless_model, "--trace", trace) as running:
        server = running.server
        flags = ("--server", server.address, "--max-tokens", LONG, "--ignore-eos")
        with programs.start("quire", "batch", prompts, tmp_path / "out.jsonl", *flags) as batch:
            server.wait_for(lambda now: now.waiting_sequences == SLOTS, "the batch to arrive")
            wait_until_slots_only_decode(server)
            since = serve_light_request(server)
            batch.signal(signal.SIGKILL)
            batch.wait(exit_code=-signal.SIGKILL)
        server.wait_until_idle()
    assert prefill_steps(trace, since)[0] <= PATIENCE


def test_idle_pins_give_way_to_a_large_prompt(programs, endless_model, tmp_path):
    trace = tmp_path / "trace.json"
    pool = 4096  # Tokens.
    flags = ("--block-size", 16, "--num-blocks", pool // 16, "--max-batch-tokens", 512)
    with capped(programs, endless_model, *flags, "--trace", trace) as running:
        server = running.server
        turn = api.greedy(random_tokens("pinned", pool // 2 + 1), 1)
        server.generate(api.with_fields(turn, session_id="idle"))
        assert server.wait_until_idle().kv_blocks.pinned == pool // 16 // 2
        large = pool * 6 // 10
        with server.paused():
            since = server.status().totals.steps
            requests = [api.greedy([9], 500), api.greedy(random_tokens("large", large), 1), LIGHT]
            calls = [server.enqueue(request) for request in requests]
        for call in calls:
            call.result()
        assert server.wait_until_idle().kv_blocks.pinned > 0, "more was unpinned than was needed"
    assert prefill_steps(trace, since)[-1] <= PATIENCE
