"""tests/bench/compare.py, with Quire and a scripted engine standing in for the peers."""

import json
import re
import signal
import statistics
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from tests.bench import random_llama
from tests.bench.compare import check_load
from tests.bench.compare_servers import read_servers_file
from tests.bench.limits import Limits, ModelShape, best_rate
from tests.bench.speed_report import SHAPE
from tests.bench.workloads import WORKLOADS, MeasurementError
from tests.e2e.harness.process import Process, wait_until

pytestmark = pytest.mark.release_only

ROOT = Path(__file__).parents[3]
SMALL_WORKLOAD = """
[workloads.chat]
title = "Chat"
streams = 3
shared_prefix = 64
input_tokens = [8, 24]
output_tokens = [20, 40]
"""
QUIRE = "$quire serve $model --http-port $port --grpc-port 0 --threads 1 --num-blocks 256"

# Behind the real adapter: it logs its prompts, and leaves out MISSING tokens of each answer.
SCRIPTED_PEER = """
import os, socket, sys
from tests.bench.peer_adapter import Adapter

class Engine:
    left = {}

    def add(self, request, prompt, tokens):
        print(prompt, flush=True)
        self.left[request] = tokens - int(os.environ["MISSING"])

    def advance(self):
        for request in [request for request, left in self.left.items() if left]:
            self.left[request] -= 1
            yield request, [5], not self.left[request]

Adapter(Engine(), socket.create_server(("127.0.0.1", int(sys.argv[1])))).serve()
"""


def entry(name, command, rounds=2, more=""):
    return f'[[server]]\nname = "{name}"\ncommand = "{command}"\nrounds = {rounds}\n{more}\n'


def scripted(name, missing=0, more=""):
    command = f"{sys.executable} -c $SCRIPTED_PEER $port"
    return entry(name, command, more=f'environment.MISSING = "{missing}"\n{more}')


@pytest.fixture
def compare(programs, models, tmp_path):
    def start(servers, *flags):
        (tmp_path / "servers.toml").write_text(SMALL_WORKLOAD + servers)
        command = [sys.executable, "-m", "tests.bench.compare", tmp_path / "results"]
        command += ["--servers", tmp_path / "servers.toml", "--model", models["llama"]]
        command += ["--build", programs.folder.parent, *flags]
        return Process(command, {"PYTHONPATH": str(ROOT), "SCRIPTED_PEER": SCRIPTED_PEER})

    return start


def results_in(folder):
    return [json.loads(line) for line in (folder / "results").read_text().splitlines()]


def test_servers_take_turns_and_a_second_run_makes_only_what_is_missing(compare, tmp_path):
    def servers(rounds):
        ours = entry("Ours", QUIRE, rounds, 'peer = false\nbetween_turns = "idle"')
        return ours + entry("Theirs", QUIRE, rounds) + scripted("Scripted")

    for rounds in (2, 3):
        with compare(servers(rounds), "--no-limits") as run:
            run.wait()
            tables = run.stdout
    results = results_in(tmp_path)
    order = ["Ours", "Theirs", "Scripted", "Scripted", "Theirs", "Ours", "Ours", "Theirs"]
    assert [result["server"] for result in results] == order

    ours = [result for result in results if result["server"] == "Ours"]
    assert all(result["bench"]["cached_tokens"] <= 2 * 64 for result in ours)
    assert all(0 <= result["worker_idle_share"] < 1 for result in ours)
    medians = {
        name: statistics.median(
            r["bench"]["output_tokens_per_second"] for r in results if r["server"] == name
        )
        for name in order
    }
    best = max("Theirs", "Scripted", key=medians.get)
    ratio = medians["Ours"] / medians[best]
    assert f"| **Ours over the best peer** | {ratio:.2f} x {best} |" in tables


def test_all_get_the_same_prompts_once_and_bad_peers_stop_nobody(compare, tmp_path):
    servers = (
        entry("Broken", "false") + scripted("Short", missing=1) + scripted("A") + scripted("B")
    )
    with compare(servers, "--no-limits") as run:
        run.wait(exit_code=1)
        tables = run.stdout
    assert "Broken, Chat, round 1: exited with 1 at start" in tables
    assert "Short, Chat, round 1: made 87 tokens instead of 90" in tables
    assert "| Short | failed |" in tables
    assert re.search(r"\| B \| [\d.]+ \([\d.]+-[\d.]+\) \|", tables)

    first, second = ((tmp_path / "results.logs" / name).read_text().splitlines() for name in "AB")
    assert sorted(first) == sorted(second)
    assert len(set(first)) == len(first) == 2 * (3 + 3)  # Each turn has a warm-up.
    assert len({prompt[:40] for prompt in first}) == 2 * (3 + 1)  # A new prefix in each round.


@pytest.mark.parametrize("interrupt", [False, True])
def test_a_slow_starter_waits_frozen(compare, tmp_path, interrupt):
    servers = scripted("Slow", more='between_turns = "frozen"')
    with compare(servers, "--no-limits", "--wait-for", tmp_path / "go") as run:
        run.wait_for_log("waiting for")
        (peer,) = set(run.members()) - {run.pid}
        wait_until(lambda: "(stopped)" in Path(f"/proc/{peer}/status").read_text(), "the freeze")
        if interrupt:
            run.signal(signal.SIGTERM)
        else:
            (tmp_path / "go").touch()
        run.wait(exit_code=int(interrupt))
    assert (tmp_path / "results").exists() != interrupt


def test_the_machines_limits_are_measured(compare, tmp_path):
    with compare(entry("Ours", QUIRE, 1, "peer = false")) as run:
        run.wait()
        (result,) = results_in(tmp_path)
        share = result["bench"]["output_tokens_per_second"] / result["limit"]
        assert f"| Ours: share of that limit | {share:.0%} |" in run.stdout


@pytest.mark.parametrize(
    ("servers", "cause"),
    [
        (entry("A", "$NOT_SET_ANYWHERE"), "A: $NOT_SET_ANYWHERE is not set"),
        (entry("A", "true", "{ chats = 1 }"), "rounds takes chat, not chats"),
        (entry("A", "true", more="pier = true"), "pier"),
    ],
    ids=["variable", "workload", "field"],
)
def test_a_bad_servers_file_is_refused(compare, servers, cause):
    with compare(servers) as run:
        run.wait(exit_code=1)
        assert run.stderr.startswith("cannot compare")
        assert cause in run.stderr


@pytest.mark.parametrize(
    ("fault", "cause"), [({"altered_prompts": 1}, "length"), ({"cached_tokens": 16_000}, "cache")]
)
def test_a_lighter_load_does_not_count(fault, cause):
    fair = {
        "short_answers": 0,
        "altered_prompts": 0,
        "output_tokens": 1952,
        "cached_tokens": 15_000,
    }
    check_load(fair, WORKLOADS["chat"])
    with pytest.raises(MeasurementError, match=cause):
        check_load(fair | fault, WORKLOADS["chat"])


def test_the_example_can_be_read():
    entries, _ = read_servers_file(ROOT / "tests/bench/servers.example.toml")
    assert {entry.weights for entry in entries if entry.peer} == {"16-bit", "8-bit"}


def test_limits_follow_from_the_shape():
    # The published sizes of both models, less their norms.
    assert SHAPE.weights == 361_821_120 - 65 * 960
    assert ModelShape.from_config(random_llama.MODEL.config).weights == 1_235_814_400 - 33 * 2048
    # With free arithmetic: 128 passes over the weights, and 127 over a mean of 192 tokens' KV.
    traffic = 128 * 12.1 / 8 * SHAPE.weights + 127 * 192 * 40_960
    rate = best_rate(SHAPE, WORKLOADS["one"], Limits(30e9, 1e30), weight_bytes=2)
    assert rate == pytest.approx(128 / (traffic / 30e9))


def test_the_random_checkpoint_is_served(programs, models, tmp_path):
    shape = {"layers": 1, "hidden": 128, "intermediate": 64, "q_heads": 2, "kv_heads": 1}
    small = replace(random_llama.MODEL, vocab=2000, **shape)
    random_llama.write_checkpoint(models["llama"], tmp_path, small)
    load = ("--concurrency", 1, "--input-tokens", 8, "--output-tokens", 4, "--num-blocks", 16)
    assert "2 completed, 0 failed" in programs.quire("bench", "--model", tmp_path, *load).stdout
