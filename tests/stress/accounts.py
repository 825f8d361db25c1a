"""Checks of what a server holds and counts: blocks, places in its queue, descriptors, events."""

from pathlib import Path

from tests.e2e.harness import api
from tests.e2e.harness.metrics import BLOCK_STATES, Scrape
from tests.e2e.harness.process import wait_until


def check_scrape(server, pool):
    """Returns the scrape."""
    scrape = Scrape(server.http_address)
    blocks = {state: scrape("quire_kv_blocks", state=state) for state in BLOCK_STATES}
    assert min(blocks.values()) >= 0, blocks
    assert sum(blocks.values()) == pool, f"{blocks} do not sum to {pool}"
    assert scrape("quire_sequences_running") or not blocks["active"], f"nothing runs: {blocks}"
    assert scrape("quire_sessions") or not blocks["pinned"], f"there is no session: {blocks}"
    return scrape


def count_descriptors(server):
    """Of all its processes."""
    return sum(len(list(Path(f"/proc/{pid}/fd").iterdir())) for pid in server.process.members())


def check_at_rest(server, pool, capacity, descriptors):
    """Once the clients have gone, nothing of theirs is left."""
    wait_until(lambda: count_descriptors(server) <= descriptors, "descriptors to be closed")
    status = server.wait_for(
        lambda now: not (now.running_sequences or now.waiting_sequences or now.sessions),
        "sequences to end and sessions to expire",
    )
    check_scrape(server, pool)
    # These fit only if the queue has every place back, and the pool every block.
    assert len(server.generate(api.greedy([5], 1, n=capacity)).choices) == capacity
    assert server.generate(api.greedy([5] * (status.max_length - 1), 1)).choices[0].token_ids


def add_to(report, server):
    """Requires the events that the soak is there to cause, and no failed request."""
    scrape = Scrape(server.http_address)

    def requests(*reasons):
        return sum(scrape("quire_requests_total", reason=reason) for reason in reasons)

    counts = {
        "Requests": scrape("quire_requests_total"),
        "Finished": requests("stop", "length"),
        "Cancelled": requests("cancelled", "deadline_exceeded"),
        "Invalid": requests("invalid"),
        "Generated tokens": scrape("quire_generated_tokens_total"),
        "Prompt tokens from the cache": scrape("quire_prefix_hit_tokens_total"),
        "Evicted blocks": scrape("quire_kv_evicted_blocks_total"),
        "Preemptions": scrape("quire_preemptions_total"),
        "Recomputed tokens": scrape("quire_recomputed_tokens_total"),
        "Recoveries": scrape("quire_recoveries_total"),
    }
    for name, count in counts.items():
        report.require(count > 0, f"the soak was too mild. {name}: 0")
    failed = requests("failed", "unavailable")
    report.require(not failed, f"{failed:.0f} requests failed")
    counts |= {"Overloaded": requests("overloaded"), "Failed": failed}
    report.add_table(["The server counted", ""], [[k, f"{v:,.0f}"] for k, v in counts.items()])
