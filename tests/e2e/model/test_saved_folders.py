"""A folder gets transformers' answers, however it was saved, or is refused by name."""

import json

import pytest

from tests.e2e.harness.hub import mock_hub
from tests.e2e.harness.parity import assert_f32_parity
from tests.support import expectations
from tests.support.saved_folders import DATA, INCOMPLETE, LOADED, REFUSED, SHARDS, WRAPPED
from tests.support.tensor_files import INDEX, SINGLE
from tests.support.tiny_checkpoints import folder_digest

RECORDED = json.loads(DATA.read_text())
F32 = ("--dtype", "f32")
SHARD = "model-00002-of-00003.safetensors"


def assert_transformers_answers(programs, folder, name, *flags):
    recorded = RECORDED["loaded"][name]
    assert folder_digest(LOADED[name].write(folder)) == recorded["digest"]
    with programs.serve(folder, *F32, *flags) as server:
        assert_f32_parity(server, [expectations.Case(**recorded["case"])])
        assert LOADED[name].says in server.process.stderr


@pytest.mark.parametrize("name", LOADED)
def test_what_transformers_loads_gets_its_answers(programs, tmp_path, name):
    assert_transformers_answers(programs, tmp_path, name)


@pytest.mark.parametrize("name", ["trained-head", "trained-head-rows", "mixed-types"])
def test_ranks_agree_with_transformers_too(programs, tmp_path, name):
    assert_transformers_answers(programs, tmp_path, name, "--tp", 3)


@pytest.mark.parametrize("ranks", [1, 3])
def test_a_copy_of_a_tied_matrix_takes_no_memory(programs, models, tmp_path, ranks):
    def weight_bytes(model):
        with programs.serve(model, "--tp", ranks) as server:
            return [rank.weight_bytes for rank in server.status().ranks]

    tied = weight_bytes(models["qwen2"])
    for name in ("copied-head", "copied-head-f32"):
        assert weight_bytes(LOADED[name].write(tmp_path / name)) == tied
    assert weight_bytes(LOADED["trained-head"].write(tmp_path / "trained"))[0] > tied[0]


@pytest.mark.parametrize("name", WRAPPED)
def test_a_model_saved_in_a_wrapper_gets_its_own_answers(programs, tmp_path, name):
    with programs.serve(WRAPPED[name].write(tmp_path), *F32) as server:
        assert_f32_parity(server, expectations.load(WRAPPED[name].base).cases[:2])


@pytest.mark.parametrize("name", REFUSED)
def test_what_changes_transformers_answers_is_otherwise_refused(programs, tmp_path, name):
    assert name in RECORDED["refused"]
    assert REFUSED[name].says in programs.refusal(REFUSED[name].write(tmp_path))


@pytest.mark.parametrize("name", INCOMPLETE)
def test_a_tensor_that_the_answers_depend_on_is_not_skipped(programs, tmp_path, name):
    message = programs.refusal(INCOMPLETE[name].write(tmp_path))
    assert name.removeprefix("base_model.model.") in message


@pytest.mark.parametrize("with_base", [True, False], ids=["beside-a-base", "alone"])
def test_an_adapter_is_refused_with_the_way_to_merge_it(programs, tmp_path, with_base):
    folder = REFUSED["adapter"].write(tmp_path / "model")
    if not with_base:
        (folder / "config.json").unlink()
        (folder / SINGLE).unlink()
    with mock_hub(folder, tmp_path / "cache") as hub:
        for model in (folder, "owner/model"):
            message = programs.refusal(model, env=hub.env)
            assert "adapter_config.json" in message
            assert "merge_and_unload" in message
    assert not [name for name in hub.asked_for if "safetensors" in name]


def test_pickled_weights_are_refused_with_the_way_to_convert_them(programs, models, tmp_path):
    (models.variant("qwen2", tmp_path) / SINGLE).rename(tmp_path / "pytorch_model.bin")
    message = programs.refusal(tmp_path)
    assert "pytorch_model.bin" in message
    assert "save_pretrained" in message


@pytest.mark.parametrize("kept", [0.5, 1], ids=["inserted", "appended"])
def test_a_shard_with_more_bytes_is_refused(programs, models, tmp_path, kept):
    path = models.variant("llama", tmp_path) / SHARD
    whole = path.read_bytes()
    at = int(len(whole) * kept)
    path.write_bytes(whole[:at] + bytes(4096) + whole[at:])
    assert f"{SHARD} is damaged: it is 4096 bytes longer" in programs.refusal(tmp_path)


@pytest.mark.parametrize("name", SHARDS)
def test_a_shard_is_refused_just_when_safetensors_refuses_it(programs, models, tmp_path, name):
    index = models.variant("llama", tmp_path) / INDEX
    (tmp_path / "more.safetensors").write_bytes(SHARDS[name])
    places = json.loads(index.read_text())["weight_map"] | {"extra0": "more.safetensors"}
    index.write_text(json.dumps({"weight_map": places}))
    if RECORDED["valid_shards"][name]:
        with programs.serve(tmp_path) as server:
            assert server.healthy()
    else:
        message = programs.refusal(tmp_path)
        assert "more.safetensors" in message
        assert "lacks" not in message
