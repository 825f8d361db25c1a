"""A server has one model from start to end, whatever becomes of its files."""

import json
import os
import shutil
import signal

import grpc
import pytest

from tests.e2e.harness import api
from tests.e2e.harness.hub import FIRST_COMMIT, mock_hub
from tests.e2e.harness.models import edit_json
from tests.e2e.harness.parity import assert_f32_parity
from tests.support import expectations

F32 = ("--dtype", "f32")
NEXT_COMMIT = "d" * 40
CASES = expectations.load("llama").cases[:2]
SHARDS = [f"model-0000{n}-of-00003.safetensors" for n in (1, 2, 3)]


def retrain(folder, tensor="model.layers.0.mlp.up_proj.weight", only_first=False):
    """Flips the signs of a 16-bit tensor in place. The file keeps its size and its mtime."""
    index = json.loads((folder / "model.safetensors.index.json").read_text())
    path = folder / index["weight_map"][tensor]
    before = path.stat()
    content = bytearray(path.read_bytes())
    data = 8 + int.from_bytes(content[:8], "little")
    begin, end = json.loads(content[8:data])[tensor]["data_offsets"]
    for high_byte in range(data + begin + 1, data + (begin + 2 if only_first else end), 2):
        content[high_byte] ^= 0x80
    with path.open("r+b") as file:
        file.write(content)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    return folder


def kill_rank(process, rank):
    os.kill(process.workers(rank)[0], signal.SIGKILL)


def wait_for_recovery(server):
    server.wait_for(lambda now: now.ready and now.totals.recoveries == 1, "the rank to return")


def move_main(hub, folder, cache):
    """Pushes a commit, and updates the cache's `main` as `hf download` does."""
    hub.push(NEXT_COMMIT, folder)
    (cache / "hub/models--owner--model/refs/main").write_text(NEXT_COMMIT)


@pytest.fixture
def model(models, tmp_path):
    return models.variant("llama", tmp_path / "model")


@pytest.fixture
def other(models, tmp_path):
    """The same config and tokenizer, with other weights."""
    return retrain(models.variant("llama", tmp_path / "other"))


def test_the_identity_follows_the_contents_and_nothing_else(programs, model, tmp_path):
    def identity(model, *flags, **options):
        with programs.serve(model, *flags, **options) as server:
            found = server.status().model_identity
            assert found in programs.quire("status", "--server", server.address).stdout
            return found

    first = identity(shutil.copytree(model, tmp_path / "copy"))
    os.utime(model / SHARDS[0], (0, 0))
    assert identity(model, "--tp", 3, "--quantize", "int8") == first
    with mock_hub(model, tmp_path / "cache") as hub:
        assert identity("owner/model", "--tp", 2, env=hub.env) == first

    seen = {"", first}
    for change in [
        lambda: retrain(model, only_first=True),
        lambda: edit_json(model / "config.json", rms_norm_eps=0.01),
        lambda: edit_json(model / "generation_config.json", temperature=0.5),
        lambda: edit_json(model / "tokenizer.json", normalizer={"type": "NFKC"}),
        lambda: (model / "chat_template.jinja").write_text("{{ messages[0].content }}"),
    ]:
        change()
        seen.add(identity(model))
    assert len(seen) == 7


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_rank_with_overwritten_weights_never_joins(programs, models, tmp_path, ranks):
    model = models.variant("llama", tmp_path, max_position_embeddings=2**17)
    with programs.serve(model, "--tp", ranks) as server:
        stream = server.stream(api.greedy([5], None))
        next(stream)
        # One weight, which at two ranks is not even in the share of the rank that dies.
        retrain(model, only_first=True)
        kill_rank(server.process, ranks - 1)
        server.process.wait_for_log("weights differ from those that this server started|epoch 2:")
        assert "epoch 2:" not in server.process.stderr
        assert api.read_to_failure(stream) == grpc.StatusCode.UNAVAILABLE
        server.process.wait(exit_code=1)
        assert "epoch 2:" not in server.process.stderr


def test_a_server_goes_on_once_its_weights_are_back(programs, model, other):
    with programs.scheduler(model) as (server, address):

        def worker(folder):
            return programs.start("quire-worker", folder, "--scheduler", address, *F32)

        with worker(model) as first:
            identity = server.wait_until_ready().model_identity
            first.signal(signal.SIGKILL)
            first.wait(exit_code=-signal.SIGKILL)
        with worker(other) as stranger:
            server.process.wait_for_log("put the model's files back|epoch 2:")
            assert not server.status().ready
            stranger.wait(exit_code=1)
            assert "weights differ" in stranger.stderr
        # The scheduler goes on with the one that it has read, so this does no harm.
        edit_json(model / "generation_config.json", temperature=0.5)
        with worker(model):
            assert server.wait_until_ready().model_identity == identity
            assert_f32_parity(server, CASES)


def test_serving_does_not_read_the_files(programs, model):
    with programs.serve(model, "--tp", 2, *F32) as server:
        retrain(model)
        os.truncate(model / SHARDS[0], 0)
        assert_f32_parity(server, CASES)


def test_ranks_with_different_weights_form_no_first_epoch(programs, model, other):
    with programs.scheduler(model, "--tp", 2) as (server, address):

        def worker(folder, rank):
            flags = ("--scheduler", address, "--rank", rank, *F32)
            return programs.start("quire-worker", folder, *flags)

        with worker(model, 0):
            server.wait_for(lambda now: now.ranks[0].device, "rank 0 to load")
            with worker(other, 1) as stranger:
                server.process.wait_for_log("differ from those that rank 0 has|epoch 1:")
                assert not server.status().ready
                stranger.wait(exit_code=1)
            with worker(model, 1):
                server.wait_until_ready()
                assert_f32_parity(server, CASES)


def test_weights_do_not_join_the_tokenizer_of_another_model(programs, model, other):
    edit_json(other / "tokenizer.json", normalizer={"type": "NFKC"})
    with programs.scheduler(model) as (server, address):
        shutil.copytree(other, model, dirs_exist_ok=True)
        with programs.start("quire-worker", model, "--scheduler", address) as worker:
            server.process.wait_for_log("tokenizer.json of .* is not the one|epoch 1:")
            assert not server.status().ready
            worker.wait(exit_code=1)


def test_a_worker_needs_no_tokenizer(programs, model, tmp_path):
    (shutil.copytree(model, tmp_path / "copy") / "tokenizer.json").unlink()
    with (
        programs.scheduler(model) as (server, address),
        programs.start("quire-worker", tmp_path / "copy", "--scheduler", address, *F32),
    ):
        server.wait_until_ready()
        assert_f32_parity(server, CASES)


def test_a_new_scheduler_gets_the_weights_that_are_there_now(programs, other, tmp_path):
    socket = f"unix:{tmp_path / 's'}"
    with programs.start("quire-worker", other, "--scheduler", socket, *F32) as worker:
        for _ in range(2):
            with programs.scheduler(other, worker_listen=socket) as (server, _):
                server.wait_until_ready()
                server.process.signal(signal.SIGKILL)
                server.process.wait(exit_code=-signal.SIGKILL)
        assert worker.stderr.count("weights in") == 1, "unchanged weights are kept"
        retrain(other)  # Which makes it the usual model again.
        with programs.scheduler(other, worker_listen=socket) as (server, _):
            server.wait_until_ready()
            assert_f32_parity(server, CASES)


def test_a_shard_that_is_overwritten_during_the_load_is_named(programs, model, other, tmp_path):
    snapshot = tmp_path / "cache/hub/models--owner--model/snapshots" / FIRST_COMMIT

    def overwrite_the_first(request, reply):
        if request.name == SHARDS[2]:
            shutil.copyfile(other / SHARDS[0], snapshot / SHARDS[0])
            os.utime(snapshot / SHARDS[0], (1, 1))
        return reply

    with mock_hub(model, tmp_path / "cache") as hub:
        hub.tamper = overwrite_the_first
        message = programs.refusal("owner/model", env=hub.env)
    assert f"{SHARDS[0]} changed while the model was being loaded" in message


@pytest.mark.parametrize("config", [{}, {"model_type": "mamba"}], ids=["weights", "config"])
def test_a_restarted_rank_loads_the_commit_that_was_resolved(
    programs, model, other, tmp_path, config
):
    if config:
        edit_json(other / "config.json", **config)
    with (
        mock_hub(model, tmp_path / "cache") as hub,
        programs.serve("owner/model", "--tp", 2, *F32, env=hub.env) as server,
    ):
        move_main(hub, other, tmp_path / "cache")
        kill_rank(server.process, 1)
        wait_for_recovery(server)
        assert_f32_parity(server, CASES)


def test_workers_on_another_host_load_the_schedulers_commit(programs, model, other, tmp_path):
    with (
        mock_hub(model, tmp_path / "cache") as hub,
        programs.scheduler("owner/model", "--tp", 2, env=hub.env) as (server, address),
    ):
        hub.push(NEXT_COMMIT, other)
        elsewhere = hub.env | {"HF_HUB_CACHE": str(tmp_path / "elsewhere")}
        flags = ("owner/model", "--scheduler", address, *F32)
        with programs.start("quire", "workers", *flags, "--ranks", "0-1", env=elsewhere) as workers:
            server.wait_until_ready()
            assert_f32_parity(server, CASES)
            kill_rank(workers, 0)
            wait_for_recovery(server)
            assert_f32_parity(server, CASES)
        with programs.start("quire-worker", *flags, "--revision", NEXT_COMMIT, env=hub.env) as odd:
            odd.wait(exit_code=1)
            assert f"the scheduler serves {FIRST_COMMIT}" in odd.stderr
