"""`--trace FILE` loses nothing that FILE held."""

import json

from tests.e2e.harness import api
from tests.e2e.harness.process import wait_until


def steps_in(path):
    return sum(event["name"] == "step" for event in json.loads(path.read_text()))


def test_a_second_server_leaves_a_live_trace_alone(programs, models, tmp_path):
    path = tmp_path / "trace.json"
    with programs.serve(models["llama"], "--trace", path) as server:
        server.generate(api.greedy([1, 2, 3], 5))
        wait_until(lambda: path.read_text().count('"busy_us"') == 5, "the steps to be written")
        for flags in [("--grpc-port", server.address.rpartition(":")[2]), ()]:
            assert f"{path} is in use" in programs.refusal(models["llama"], "--trace", path, *flags)
        server.generate(api.greedy([1, 2, 3], 2))
    assert steps_in(path) == 7
    assert list(tmp_path.iterdir()) == [path]


def test_a_restart_keeps_earlier_traces_that_have_steps(programs, models, server, tmp_path):
    path = tmp_path / "trace.json"
    for tokens in (2, 0, 3, 4):
        with programs.serve(models["llama"], "--trace", path) as restarted:
            if tokens:
                restarted.generate(api.greedy([1, 2, 3], tokens))
    taken = ("--grpc-port", server.address.rpartition(":")[2])
    assert "port is in use" in programs.refusal(models["llama"], "--trace", path, *taken)
    steps = {file.name: steps_in(file) for file in tmp_path.iterdir()}
    assert steps == {"trace.1.json": 2, "trace.2.json": 3, "trace.json": 4}


def test_a_file_that_is_no_trace_is_refused(programs, models, tmp_path):
    path = tmp_path / "results.json"
    path.write_text('[{"name": "mine"}]')
    assert "is not a trace" in programs.refusal(models["llama"], "--trace", path)
    assert path.read_text() == '[{"name": "mine"}]'
