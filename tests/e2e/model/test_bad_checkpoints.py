"""A model or a flag that cannot work is refused at start-up, by name."""

import pytest

from tests.e2e.harness import api
from tests.e2e.harness.hub import mock_hub
from tests.e2e.harness.models import edit_json
from tests.e2e.harness.parity import assert_f32_parity
from tests.support import expectations
from tests.support.tiny_checkpoints import CHECKPOINTS

SHARD = "model-00002-of-00003.safetensors"
LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 1234567\n"


def cut_in_half(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


DAMAGE = {
    "missing": lambda path: path.unlink(),
    "empty": lambda path: path.write_bytes(b""),
    "cut-off": cut_in_half,
    "lfs-pointer": lambda path: path.write_text(LFS_POINTER),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize(
    "file", [SHARD, "model.safetensors.index.json", "config.json", "tokenizer.json"]
)
def test_a_damaged_file_is_named(programs, models, tmp_path, file, damage):
    DAMAGE[damage](models.variant("llama", tmp_path) / file)
    message = programs.refusal(tmp_path, "--tp", 2)
    assert file in message
    assert ("LFS" in message) == (damage == "lfs-pointer")


@pytest.mark.parametrize(
    ("config", "named"),
    [
        ({"model_type": "mamba", "architectures": ["MambaForCausalLM"]}, "mamba"),
        ({"hidden_act": "tanh"}, "hidden_act"),
        ({"rope_scaling": {"rope_type": "spiral", "factor": 2}}, "spiral"),
        ({"hidden_size": "wide"}, "hidden_size"),
        ({"num_key_value_heads": 4}, "num_key_value_heads"),
        ({"num_hidden_layers": 3}, "model.layers.2."),
        ({"num_hidden_layers": 1}, "model.layers.1."),
        ({"intermediate_size": 256}, "mlp."),
    ],
    ids=lambda value: value if isinstance(value, str) else "config",
)
def test_a_config_that_cannot_be_followed_is_named(programs, models, tmp_path, config, named):
    assert named in programs.refusal(models.variant("llama", tmp_path, **config))


@pytest.mark.parametrize(
    ("config", "named", "supported"),
    [
        (
            {"model_type": "deepseek_v3", "architectures": ["DeepseekV3ForCausalLM"]},
            "DeepseekV3ForCausalLM",
            ["DeepseekV2ForCausalLM", "Gemma2ForCausalLM", "Phi3ForCausalLM", "LlamaForCausalLM"],
        ),
        ({"rope_scaling": {"type": "dynamic"}}, "dynamic", ["linear, llama3, longrope, yarn"]),
        ({"quantization_config": {"quant_method": "gptq"}}, "gptq", ["bf16, f16 or f32"]),
        ({"quantization": {"bits": 4}}, "quantization", ["bf16, f16 or f32"]),
        ({"compression_config": {"config_groups": {"all": {}}}}, "compression_config", ["bf16"]),
    ],
    ids=["architecture", "rope", "gptq", "mlx", "compressed"],
)
def test_what_is_not_supported_is_refused_before_any_weight_is_asked_for(
    programs, models, tmp_path, config, named, supported
):
    with mock_hub(models.variant("llama", tmp_path / "model", **config), tmp_path / "cache") as hub:
        refused, listed = programs.refusal("owner/model", env=hub.env).split("(supported: ", 1)
    assert named in refused
    assert all(each in listed for each in supported)
    assert "config.json" in hub.asked_for
    assert not [name for name in hub.asked_for if "safetensors" in name]


def test_what_is_supported_is_downloaded(programs, models, tmp_path):
    with mock_hub(models["llama"], tmp_path) as hub, programs.serve("owner/model", env=hub.env):
        assert SHARD in hub.asked_for


def test_a_nested_field_is_named_with_its_path(programs, models, tmp_path):
    text = CHECKPOINTS["gemma3-multimodal"].config["text_config"] | {"final_logit_softcapping": 30}
    model = models.variant("gemma3-multimodal", tmp_path, text_config=text)
    assert "text_config.final_logit_softcapping" in programs.refusal(model)


def test_an_unknown_tokenizer_component_is_named(programs, models, tmp_path):
    edit_json(models.variant("llama", tmp_path) / "tokenizer.json", normalizer={"type": "Rot13"})
    assert "Rot13" in programs.refusal(tmp_path)


def test_a_missing_folder_is_named(programs, tmp_path):
    assert str(tmp_path / "absent") in programs.refusal(tmp_path / "absent")


@pytest.mark.parametrize(
    ("flag", "value", "exit_code"),
    [
        ("--tp", 7, 1),
        ("--num-blocks", 2**31 - 1, 1),
        ("--kv-memory", 100, 1),
        ("--max-model-len", 5000, 1),
        ("--simd", "mmx", 1),
        ("--device", "cuda", 1),
        ("--block-size", 0, 2),
        ("--dtype", "int3", 2),
    ],
)
def test_a_flag_that_cannot_work_is_named(programs, models, flag, value, exit_code):
    assert flag in programs.refusal(models["llama"], flag, value, exit_code=exit_code)


def test_what_does_not_change_the_maths_is_ignored(programs, models, tmp_path):
    model = models.variant("llama", tmp_path, torch_dtype=None, some_future_field=[1])
    (model / "consolidated.safetensors").write_text("not a checkpoint")
    (model / "generation_config.json").unlink()
    edit_json(model / "tokenizer.json", truncation={"max_length": 2}, padding={"pad_id": 0})
    with programs.serve(model, "--dtype", "f32") as server:
        assert_f32_parity(server, expectations.load("llama").cases[:2])
        assert len(server.stub.Tokenize(api.pb.TokenizeRequest(prompt="12345")).token_ids) == 5


def test_a_config_that_only_mentions_compression_is_served(programs, models, tmp_path):
    pruned = {"sparsity_config": {"format": "dense", "sparsity_structure": "2:4"}}
    model = models.variant("llama", tmp_path / "m", compression_config=pruned, quantization=False)
    with programs.serve(model) as server:
        assert server.status().ranks[0].weight_bytes > 0
