"""What the programs write about themselves: logs, and the --trace timeline."""

import contextlib
import json
import os
import resource
import signal
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import grpc
import pytest

from tests.e2e.harness import api
from tests.e2e.harness.http import ask
from tests.e2e.harness.process import wait_until

SECRET = "xyzzy"


def events_of(process):
    return [json.loads(line) for line in process.stderr.split("\n")[:-1]]


def test_json_logs_name_each_request_and_hold_none_of_its_text(programs, endless_model):
    flags = ["--log-format=json", "--tp=2", "--threads=1"]
    with programs.serve(endless_model, *flags, env={"TZ": "FAR-11"}) as server:
        address = server.http_address
        ids = [server.submit(api.greedy(f"my word is {SECRET}", 7)).result().request_id]
        body = {"prompt": f"my word is {SECRET}", "max_tokens": 7, "ignore_eos": True}
        ids.append(ask(address, "POST", "/v1/completions", body).json["id"].removeprefix("cmpl-"))
        # Errors quote their input to the client, who alone may see it.
        with pytest.raises(grpc.RpcError):
            server.generate(api.request(SECRET, temperature=-1, stop=[SECRET]))
        chat = {"messages": [{"role": SECRET, "content": [{"type": SECRET}]}]}
        assert ask(address, "POST", "/v1/chat/completions", chat).status == 400
        assert ask(address, "POST", "/v1/completions", SECRET).status == 400
        server.process.signal(signal.SIGTERM)
        server.process.wait()

        assert SECRET not in server.process.stderr
        events = events_of(server.process)
    assert {event["process"] for event in events} >= {"scheduler", "worker 0", "worker 1"}
    for event in events:
        assert event["message"]
        assert event["level"] in ("info", "warning", "error")
        assert abs(datetime.fromisoformat(event["time"]) - datetime.now(UTC)) < timedelta(hours=1)
    for request_id in ids:
        (ending,) = (event for event in events if event.get("request_id") == request_id)
        assert ending["reason"] == "length"
        assert ending["completion_tokens"] == 7


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_text_from_a_model_file_cannot_forge_a_line(programs, models, tmp_path, log_format):
    model = models.variant("llama", tmp_path, model_type="a\nFORGED\x1b[2J", architectures=[])
    log = programs.refusal(model, f"--log-format={log_format}")
    assert r"a\nFORGED\u001b[2J" in log
    assert "\nFORGED" not in log
    if log_format == "json":
        assert "error" in [json.loads(line)["level"] for line in log.splitlines()]


def test_a_server_logs_its_load_only_while_busy(programs, endless_model):
    with programs.serve(endless_model, "--log-format=json", "--num-blocks=5000") as server:

        def reports():
            return [event for event in events_of(server.process) if event["message"] == "busy"]

        assert not reports()
        call = server.submit(api.greedy([1, 2, 3], None))
        report = wait_until(reports, "a report of the load")[0]
        call.cancel()
    assert (report["running"], report["waiting"]) == (1, 0)
    assert 5000 - report["free_blocks"] == report["active_blocks"] > 0


def named(events, name):
    return [event for event in events if event["name"] == name]


def test_the_trace_holds_every_step(programs, endless_model, tmp_path):
    path = tmp_path / "trace.json"
    with programs.serve(endless_model, "--trace", path, "--num-blocks=50") as server:
        server.generate_together([api.greedy([i] * 20, 30) for i in range(3)])
        steps = server.wait_until_idle().totals.steps
        os.kill(server.process.members("quire-worker")[0], signal.SIGKILL)
        server.wait_for(lambda now: now.totals.recoveries == 1, "a recovery")
        server.generate(api.greedy([7] * 5, 1))
    events = json.loads(path.read_text())

    batches = [event["args"] for event in named(events, "step")]
    assert len(batches) == len(named(events, "in flight")) == steps + 1
    # A sequence's last token is never fed back.
    assert sum(batch["tokens"] for batch in batches) == 3 * (20 + 30 - 1) + 5
    assert max(batch["sequences"] for batch in batches) == 3
    assert {sum(event["args"].values()) for event in named(events, "KV blocks")} == {50}
    assert named(events, "KV blocks")[-1]["args"]["active"] == 0
    marks = [event["name"].rstrip("0123456789") for event in events if event["ph"] == "i"]
    assert marks[:5] == ["workers serve", "epoch ", "workers stopped", "workers serve", "epoch "]
    # Perfetto drops slices that overlap on a track.
    slices = sorted((e["tid"], e["ts"], e["dur"]) for e in events if e["ph"] == "X")
    for (track, start, length), (next_track, next_start, _) in pairwise(slices):
        assert track != next_track or start + length <= next_start


def test_the_trace_of_a_killed_server_is_whole(programs, endless_model, tmp_path):
    path = tmp_path / "trace.json"
    with programs.serve(endless_model, "--trace", path) as server:
        server.generate(api.greedy([1, 2, 3], 10))

        def written():
            with contextlib.suppress(json.JSONDecodeError):  # In the middle of a write.
                return len(named(json.loads(path.read_text()), "step")) == 10

        wait_until(written, "the steps to be written")
        os.kill(server.process.members("quire-scheduler")[0], signal.SIGKILL)
        server.process.wait(exit_code=1)
    assert written()


def test_a_trace_that_runs_out_of_room_stays_whole_and_harms_nothing(
    programs, endless_model, tmp_path
):
    path = tmp_path / "trace.json"
    with programs.serve(endless_model, "--trace", path, "--log-level=warning") as server:
        (scheduler,) = server.process.members("quire-scheduler")
        resource.prlimit(scheduler, resource.RLIMIT_FSIZE, (20_000, 20_000))
        server.generate(api.greedy([1, 2, 3], 200))
        wait_until(lambda: "tracing stops" in server.process.stderr, "a warning")
        assert str(path) in server.process.stderr
        assert server.generate(api.greedy([1, 2, 3], 5)).usage.completion_tokens == 5
    assert len(named(json.loads(path.read_text()), "step")) < 200


def test_an_unwritable_trace_is_named_at_start_up(programs, endless_model, tmp_path):
    path = tmp_path / "absent" / "trace.json"
    assert f"{path}: No such file" in programs.refusal(endless_model, "--trace", path)
