"""/metrics, as its readers see it: Prometheus, the dashboard, the alerts and a gateway."""

import contextlib
import json
import os
import re
import signal
import subprocess
import threading
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc
import pytest
import yaml

from tests.e2e.harness import api
from tests.e2e.harness.http import ask
from tests.e2e.harness.metrics import BLOCK_STATES, Scrape
from tests.e2e.harness.process import wait_until
from tests.e2e.harness.prometheus import Prometheus, prometheus_scraping
from tests.e2e.harness.server import Server, open_channel
from tests.support.tiny_checkpoints import random_tokens

ROOT = Path(__file__).parents[3]
DASHBOARD = json.loads((ROOT / "deploy/grafana/quire.json").read_text())
ALERTS_FILE = ROOT / "deploy/prometheus/alerts.yaml"
ALERTS = [
    rule for group in yaml.safe_load(ALERTS_FILE.read_text())["groups"] for rule in group["rules"]
]

MODEL_NAME = 'tiny "é"\\ } 1\nforged 1'
BLOCK_SIZE = 16
POOL = 24
GATEWAY_METRICS = (
    "vllm:cache_config_info",
    "vllm:kv_cache_usage_perc",
    "vllm:num_requests_running",
    "vllm:num_requests_waiting",
)


@contextlib.contextmanager
def gateway_scraping(address: str) -> Iterator[list[Scrape]]:
    """Scrapes more often than a gateway does, into the list."""
    scrapes: list[Scrape] = []
    done = threading.Event()

    def run() -> None:
        while not done.wait(0.005):
            scrapes.append(Scrape(address))

    with ThreadPoolExecutor(1) as pool:
        scraper = pool.submit(run)
        try:
            yield scrapes
        finally:
            done.set()
        scraper.result()


@dataclass
class Loaded:
    """A server that has shared prefixes, pinned, evicted and preempted, and what was seen."""

    server: Server
    prometheus: Prometheus
    scrapes: list[Scrape]
    crowded: Scrape  # While blocks were in every state.
    last: Scrape
    usages: list[Any]


@pytest.fixture(scope="module")
def loaded(programs, endless_model, tmp_path_factory) -> Iterator[Loaded]:
    flags = ["--tp=2", "--threads=1", f"--block-size={BLOCK_SIZE}", f"--num-blocks={POOL}"]
    with programs.serve(endless_model, *flags, "--served-model-name", MODEL_NAME) as server:
        address = server.http_address
        folder = tmp_path_factory.mktemp("prometheus")
        with prometheus_scraping(address, folder) as prometheus:
            prometheus.wait_for("quire_ready == 1")
            with gateway_scraping(address) as scrapes:
                pinning = api.greedy(random_tokens("pinned", 50), 4)
                pinning.session_id = "chat"
                repeated = api.greedy(random_tokens("repeated", 70), 4)
                answers = [server.submit(each).result() for each in (pinning, repeated, repeated)]
                crowd = [api.greedy(random_tokens(f"crowd {i}", 40), 120) for i in range(4)]
                with server.paused():
                    calls = [server.enqueue(crowd[0])]
                    prometheus.wait_for("min(quire_kv_blocks) > 0")
                    # The dashboard's test samples on this grid, which could miss a lone scrape.
                    prometheus.wait_for("(quire_kv_active_fill_ratio > 0)[10m:250ms]")
                    crowded = Scrape(address)
                    calls += [server.enqueue(request) for request in crowd[1:]]
                answers += [call.result() for call in calls]
                server.wait_until_idle()
            prometheus.wait_for(f"sum(quire_requests_total) == {len(answers)}")
            usages = [answer.usage for answer in answers]
            yield Loaded(server, prometheus, scrapes, crowded, Scrape(address), usages)


def test_the_block_states_sum_to_the_pool_in_every_scrape(loaded):
    sizes = [rank.kv_bytes_per_block for rank in loaded.server.status().ranks]
    assert len(sizes) == 2
    for scrape in [*loaded.scrapes, loaded.crowded]:
        assert scrape("quire_kv_blocks") == scrape("quire_kv_pool_blocks") == POOL
        for state in BLOCK_STATES:
            blocks = scrape("quire_kv_blocks", state=state)
            by_rank = [scrape("quire_kv_bytes", state=state, rank=rank) for rank in (0, 1)]
            assert by_rank == [blocks * size for size in sizes]

    stored = loaded.prometheus.stored("quire_kv_blocks")
    assert sorted(series["metric"]["state"] for series in stored) == sorted(BLOCK_STATES)
    sums = Counter()
    for series in stored:
        assert len({value for _, value in series["values"]}) > 1
        sums.update({time: int(value) for time, value in series["values"]})
    assert set(sums.values()) == {POOL}


def test_counters_agree_with_what_clients_saw(loaded):
    last, usages = loaded.last, loaded.usages
    generated = sum(usage.completion_tokens for usage in usages)
    assert last("quire_generated_tokens_total") == generated == 3 * 4 + 4 * 120
    assert last("quire_prompt_tokens_total") == 50 + 2 * 70 + 4 * 40
    assert last("quire_prefix_hit_tokens_total") == sum(usage.cached_tokens for usage in usages)
    assert last("quire_prefix_hit_tokens_total") == 70 // BLOCK_SIZE * BLOCK_SIZE
    assert last("quire_requests_total", reason="length") == last("quire_requests_total") == 7
    for once_a_request in ("queue_time", "time_to_first_token", "request_duration"):
        assert last(f"quire_{once_a_request}_seconds_count") == 7
    assert last("quire_inter_token_seconds_count") == generated - 7
    assert last("quire_step_duration_seconds_count") == loaded.server.status().totals.steps
    for pressure in ("preemptions", "recomputed_tokens", "kv_evicted_blocks"):
        assert last(f"quire_{pressure}_total") > 0


def test_the_times_add_up(loaded):
    queue, first, gaps, whole = (
        loaded.last(f"quire_{name}_seconds_sum")
        for name in ("queue_time", "time_to_first_token", "inter_token", "request_duration")
    )
    assert 0 <= queue < first
    assert 0 < gaps < first + gaps <= whole * 1.001


def test_promtool_objects_only_to_the_colons_that_gateways_need(loaded):
    def check(text):
        command = ["promtool", "check", "metrics"]
        result = subprocess.run(command, input=text, capture_output=True, text=True)
        return result.returncode, (result.stdout + result.stderr).splitlines()

    text = loaded.last.text
    assert check(re.sub(r"^(# \w+ )?vllm:.*\n", "", text, flags=re.MULTILINE)) == (0, [])
    lints = [f"{name} metric names should not contain ':'" for name in GATEWAY_METRICS]
    assert check(text)[1] == lints


def test_a_gateway_finds_its_four_gauges(loaded):
    scrape = loaded.crowded
    assert [scrape.types[name] for name in GATEWAY_METRICS] == ["gauge"] * 4
    assert scrape("vllm:num_requests_running") == 1
    assert scrape("vllm:num_requests_waiting") == 0
    # Its 40 tokens take three blocks, and the session's 54 fill three.
    assert scrape("vllm:kv_cache_usage_perc") == 6 / POOL
    assert scrape("vllm:cache_config_info", block_size=BLOCK_SIZE, num_gpu_blocks=POOL) == 1


def test_the_models_name_arrives_as_text(loaded):
    (info,) = loaded.prometheus.stored("quire_info")
    assert info["metric"]["model"] == MODEL_NAME


def test_every_dashboard_query_returns_data(loaded):
    def filled_in(expression):
        values = {"job": "llm", "instance": ".+", "__rate_interval": "1h", "__range": "1h"}
        return re.sub(r"\$(\w+)", lambda variable: values[variable[1]], expression)

    for variable in DASHBOARD["templating"]["list"][1:]:
        selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        assert label in loaded.prometheus.stored(filled_in(selector))[0]["metric"]

    for panel in DASHBOARD["panels"]:
        assert panel["type"] == "row" or panel["targets"]
        for target in panel.get("targets", []):
            # As a panel does, this looks over the recent past.
            found = loaded.prometheus.query(f"({filled_in(target['expr'])})[10m:250ms]")
            assert found, target["expr"]
            for series in found:
                assert {value for _, value in series["values"]} - {"NaN"}, target["expr"]
                for label in re.findall(r"{{(\w+)}}", target["legendFormat"]):
                    assert label in series["metric"], target["expr"]


def test_the_dashboards_panels_tile_the_page():
    cells = Counter(
        (place["x"] + x, place["y"] + y)
        for place in (panel["gridPos"] for panel in DASHBOARD["panels"])
        for x in range(place["w"])
        for y in range(place["h"])
    )
    assert cells == Counter((x, y) for x in range(24) for y in range(cells.total() // 24))
    assert len({panel["id"] for panel in DASHBOARD["panels"]}) == len(DASHBOARD["panels"])


def test_the_alerts_use_only_series_that_exist(loaded):
    for alert in ALERTS:
        # What is left after labels to group by, functions, ranges and operators is selectors.
        noise = r"\b(on|ignoring|without) \(.*?\)|\w+\(|\[\w+\]|\b(and|sum)\b"
        selectors = re.findall(r"[a-z][\w:]*(?:\{.*?\})?", re.sub(noise, " ", alert["expr"]))
        assert selectors
        for selector in selectors:
            assert loaded.prometheus.stored(selector), f"{alert['alert']} uses {selector}"


def test_every_alert_fires_in_a_rule_test():
    tests = ALERTS_FILE.with_name("alerts_test.yaml")
    subprocess.run(["promtool", "check", "rules", "--lint-fatal", ALERTS_FILE], check=True)
    subprocess.run(["promtool", "test", "rules", tests], check=True)
    fired = {
        check["alertname"]
        for test in yaml.safe_load(tests.read_text())["tests"]
        for check in test["alert_rule_test"]
        if check.get("exp_alerts")
    }
    assert fired == {alert["alert"] for alert in ALERTS}


def test_the_manual_lists_every_metric_and_alert(loaded):
    manual = (ROOT / "docs/operate/metrics.md").read_text()
    assert set(re.findall(r"`((?:quire_|vllm:)\w+)", manual)) == set(loaded.last.types)
    assert set(re.findall(r"`(Quire\w+)`", manual)) == {alert["alert"] for alert in ALERTS}


def outcomes_since(before: Scrape, address: str) -> dict[str, float]:
    now = Scrape(address)
    reasons = re.findall(r'reason="(\w+)"', now.text)
    counts = [[at("quire_requests_total", reason=why) for at in (before, now)] for why in reasons]
    return {why: new - old for why, (old, new) in zip(reasons, counts, strict=True) if new > old}


def test_five_finished_and_five_cancelled_count_as_ten(programs, endless_model):
    with programs.serve(endless_model) as server:
        address = server.http_address
        before = Scrape(address)
        streams = [server.stream(api.greedy([1, 2, 3], None, n=2)) for _ in range(5)]
        for stream in streams:
            next(stream)
        during = Scrape(address)
        assert during("quire_requests_running") == 5
        for _ in range(5):
            server.generate(api.greedy([4, 5, 6], 3, n=2))
        for stream in streams:
            stream.cancel()
        server.wait_until_idle()
        wait_until(lambda: Scrape(address)("quire_requests_total") >= 10, "ten outcomes")
        assert outcomes_since(before, address) == {"length": 5, "cancelled": 5}
        after = Scrape(address)
        assert after("quire_requests_running") == after("quire_requests_waiting") == 0
        assert after("quire_kv_blocks", state="active") == 0


def test_both_protocols_count_stops_and_refusals(programs, endless_model):
    with programs.serve(endless_model, "--max-seqs=1", "--max-waiting=1") as server:
        address = server.http_address
        first = server.generate(api.greedy([1, 2, 3], 1)).choices[0].token_ids
        before = Scrape(address)

        def ask_both_ways(**sampling):
            with contextlib.suppress(grpc.RpcError):
                server.generate(api.request([1, 2, 3], **sampling))
            return ask(address, "POST", "/v1/completions", {"prompt": [1, 2, 3], **sampling}).status

        assert ask_both_ways(temperature=0, stop_token_ids=list(first)) == 200
        assert ask_both_ways(temperature=-1) == 400
        with open_channel(server.address) as channel:
            with server.paused():
                # Neither of two clients has more than a third would.
                clients = (server, server.over(channel))
                calls = [client.enqueue(api.greedy([1, 2, 3], 2)) for client in clients]
                assert ask_both_ways() == 429
            for call in calls:
                call.result()
        expected = {"stop": 2, "invalid": 2, "overloaded": 2, "length": 2}
        assert outcomes_since(before, address) == expected


def test_a_missing_key_is_no_failure_of_the_server(programs, endless_model):
    with programs.scheduler(endless_model, "--api-key=sesame") as (server, _):
        address = server.process.wait_for_log(r"HTTP clients on (\S+)")[1]
        before = Scrape(address)
        assert ask(address, "POST", "/v1/completions", {"prompt": "hello"}).status == 401
        assert outcomes_since(before, address) == {"unauthenticated": 1}


def test_a_scheduler_without_workers_is_scraped(programs, endless_model):
    with programs.scheduler(endless_model, "--tp=2") as (server, _):
        scrape = Scrape(server.http_address)
        assert scrape("quire_ready") == scrape("quire_kv_pool_blocks") == 0
        assert [scrape("quire_worker_up", rank=rank) for rank in (0, 1)] == [0, 0]
        assert "nan" not in scrape.text.lower().split()


def test_a_recovery_is_counted_and_resets_nothing(programs, endless_model):
    with programs.serve(endless_model) as server:
        address = server.http_address
        server.generate(api.greedy([1, 2, 3], 5))
        os.kill(server.process.members("quire-worker")[0], signal.SIGKILL)
        wait_until(lambda: Scrape(address)("quire_recoveries_total") == 1, "a recovery")
        scrape = Scrape(address)
        assert scrape("quire_ready") == scrape("quire_worker_up") == 1
        assert scrape("quire_generated_tokens_total") == 5
