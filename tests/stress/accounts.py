"""Checks of what a server holds and counts: blocks, its queue, memory, connections, events."""

from dataclasses import astuple, dataclass
from pathlib import Path

from tests.e2e.harness import api
from tests.e2e.harness.metrics import BLOCK_STATES
from tests.e2e.harness.process import PATIENCE_SECONDS, wait_until

CLIENT_MEMORY = "quire_client_memory_bytes"
CONNECTIONS = "quire_client_connections"


def check_scrape(client, pool):
    """Returns the scrape."""
    scrape = client.scrape()
    blocks = {state: scrape("quire_kv_blocks", state=state) for state in BLOCK_STATES}
    assert min(blocks.values()) >= 0, blocks
    assert sum(blocks.values()) == pool, f"{blocks} do not sum to {pool}"
    assert scrape("quire_sequences_running") or not blocks["active"], f"nothing runs: {blocks}"
    assert scrape("quire_sessions") or not blocks["pinned"], f"there is no session: {blocks}"
    return scrape


@dataclass(frozen=True)
class Holdings:
    """What a server holds for the connections that last, and for the scrape that asks."""

    descriptors: int  # Of all its processes.
    connections: int
    client_bytes: int

    @classmethod
    def of(cls, client):
        pids = client.server.process.members()
        descriptors = sum(len(list(Path(f"/proc/{pid}/fd").iterdir())) for pid in pids)
        scrape = client.scrape()
        return cls(descriptors, int(scrape(CONNECTIONS)), int(scrape(CLIENT_MEMORY)))

    def exceeds(self, other):
        return any(own > its for own, its in zip(astuple(self), astuple(other), strict=True))

    def __str__(self):
        return "{} descriptors, {} connections and {:,} bytes".format(*astuple(self))


def take_baseline(clients):
    """With the lasting channel of each client open."""
    for client in clients:
        client.reconnect()
    # A thread opens descriptors of its own with its first connection. The least of several looks
    # leaves out an earlier look's connection that was still being closed.
    looks = [astuple(Holdings.of(clients[0])) for _ in range(12)]
    least = [min(values) for values in zip(*looks[4:], strict=True)]
    assert all(least), f"a gauge counts nothing: {Holdings(*least)}"
    return Holdings(*least)


def check_at_rest(clients, pool, capacity, baseline, seconds=PATIENCE_SECONDS):
    """Once the visits have ended, nothing of theirs is left."""
    client = clients[0]
    status = client.server.wait_for(
        lambda now: not (now.running_sequences or now.waiting_sequences or now.sessions),
        "sequences to end and sessions to expire",
    )
    # A channel that has been used holds more, as HTTP/2's tables have filled.
    for each in clients:
        each.reconnect()
    server = client.server
    try:
        wait_until(lambda: not Holdings.of(client).exceeds(baseline), "the baseline", seconds)
    except AssertionError:
        raise AssertionError(f"it holds {Holdings.of(client)}, up from {baseline}") from None
    check_scrape(client, pool)
    # These fit only if the queue has every place back, and the pool every block.
    body = {"prompt": [[5]] * (capacity // 4), "n": 4, "max_tokens": 1}
    response = client.ask("POST", "/v1/completions", body)
    assert response.status == 200, response.body
    assert len(response.json["choices"]) == capacity
    assert server.generate(api.greedy([5] * (status.max_length - 1), 1)).choices[0].token_ids


def add_to(report, client):
    """Requires the events that the soak is there to cause, and no failed request."""
    scrape = client.scrape()

    def requests(*reasons):
        return sum(scrape("quire_requests_total", reason=reason) for reason in reasons)

    counts = {
        "Requests": scrape("quire_requests_total"),
        "Finished": requests("stop", "length"),
        "Cancelled": requests("cancelled", "deadline_exceeded"),
        "Invalid": requests("invalid"),
        "Overloaded": requests("overloaded"),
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
    counts["Failed"] = failed
    report.add_table(["The server counted", ""], [[k, f"{v:,.0f}"] for k, v in counts.items()])
