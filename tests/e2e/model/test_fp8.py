"""--kv-dtype fp8: half the bytes, nearly the same answers, and a checkpoint's own scales."""

import json
import math
import struct

import numpy as np
import pytest

from tests.e2e.harness import api
from tests.e2e.harness.scoring import distance, perplexity, prompt_scores
from tests.support.expectations import TEST_MODEL
from tests.support.tiny_checkpoints import random_tokens

FP8 = ("--kv-dtype", "fp8")
PROBE = api.greedy(random_tokens("fp8 probe", 290), 12, logprobs=2, prompt_logprobs=0)
INDEX = "model.safetensors.index.json"
# What llm-compressor writes when it quantises the cache alone.
CALIBRATED = {
    "quant_method": "compressed-tensors",
    "kv_cache_scheme": {"type": "float", "num_bits": 8, "strategy": "tensor", "dynamic": False},
}


def add_tensors(model, tensors):
    """Gives a sharded checkpoint one more shard, of f32."""
    header, data = {}, b""
    for name, value in tensors.items():
        array = np.asarray(value, dtype="<f4")
        offsets = [len(data), len(data) + array.nbytes]
        header[name] = {"dtype": "F32", "shape": array.shape, "data_offsets": offsets}
        data += array.tobytes()
    text = json.dumps(header).encode()
    (model / "more.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)
    index = json.loads((model / INDEX).read_text())
    index["weight_map"] |= dict.fromkeys(tensors, "more.safetensors")
    (model / INDEX).write_text(json.dumps(index))
    return model


def scaled(models, folder, *layers, **config):
    """The tiny Llama, with a dictionary of scales for each of its two layers."""
    tensors = {
        f"model.layers.{index}.self_attn.{name}": value
        for index, scales in enumerate(layers)
        for name, value in scales.items()
    }
    return add_tensors(models.variant("llama", folder, **config), tensors)


def scores(programs, model, *flags, request=PROBE):
    return prompt_scores(programs, model, request, *flags)


@pytest.fixture(scope="module")
def exact(programs, models):
    return scores(programs, models["llama"], "--kv-dtype", "f32")


@pytest.fixture(scope="module")
def unscaled(programs, models):
    return scores(programs, models["llama"], *FP8)


def test_a_block_takes_half_the_bytes(programs, models):
    def block_bytes(dtype):
        with programs.serve(models["llama"], "--kv-dtype", dtype) as server:
            (rank,) = server.status().ranks
            assert f"kv {dtype}" in rank.device
            return rank.kv_bytes_per_block

    assert 2 * block_bytes("fp8") == block_bytes("bf16") > 0


@pytest.mark.release_only
def test_perplexity_rises_by_under_two_percent(programs, record_property):
    wide, narrow = perplexity(programs, TEST_MODEL), perplexity(programs, TEST_MODEL, *FP8)
    record_property("perplexities", (wide, narrow))
    assert wide < 30
    assert narrow != wide
    assert narrow < 1.02 * wide


def test_scales_apply_on_the_way_in_and_out(programs, models, tmp_path, exact, unscaled):
    """Scales that suit the values change how they round, and not how far."""
    layers = {"k_scale": 0.11, "v_scale": 0.037}, {"k_scale": [0.052], "v_scale": [0.3]}
    model = scaled(models, tmp_path, *layers, quantization_config=CALIBRATED)
    got = scores(programs, model, *FP8, "--tp", 2)
    assert distance(got, exact) < 1.5 * distance(unscaled, exact)
    assert distance(got, unscaled) > 0.5 * distance(unscaled, exact)


def test_each_scale_reaches_its_own_cache(programs, models, tmp_path, exact, unscaled):
    """Under so large a scale all rounds to zero, and with no values the keys do not matter."""
    huge = 1e9

    def with_last_layer(name, **scales):
        return scores(programs, scaled(models, tmp_path / name, {}, scales), *FP8)

    no_keys = with_last_layer("k", k_scale=huge)
    no_values = with_last_layer("v", v_scale=huge)
    assert np.array_equal(with_last_layer("kv", kv_scale=huge), no_values)
    for a, b in [(no_keys, exact), (no_values, exact), (no_keys, no_values)]:
        assert distance(a, b) > 2 * distance(unscaled, exact)


def test_spellings_mean_the_same(programs, models, tmp_path, unscaled):
    plain = [{"k_scale": 0.3, "v_scale": 0.07}] * 2
    others = [
        {"attn.k_scale": 0.3, "kv_scale": 0.07, "q_scale": 5, "prob_scale": 5},
        {"k_proj.k_scale": 0.3, "v_proj.v_scale": 0.07},
    ]
    expected = scores(programs, scaled(models, tmp_path / "plain", *plain), *FP8)
    got = scores(programs, scaled(models, tmp_path / "others", *others), *FP8)
    assert np.array_equal(got, expected)
    assert not np.array_equal(got, unscaled)


def test_other_types_ignore_scales(programs, models, tmp_path, exact):
    model = scaled(models, tmp_path, {"k_scale": 1e9}, {"v_scale": -1})
    assert np.array_equal(scores(programs, model, "--kv-dtype", "f32"), exact)


@pytest.mark.parametrize(
    ("value", "words"),
    [(0, "is 0"), (-2, "is -2"), (math.nan, "is nan"), (math.inf, "is inf"), ([1, 2], "shape [2]")],
)
def test_a_bad_scale_is_named(programs, models, tmp_path, value, words):
    message = programs.refusal(scaled(models, tmp_path, {}, {"v_scale": value}), *FP8)
    assert "model.layers.1.self_attn.v_scale" in message
    assert words in message


def test_a_scale_of_no_layer_is_named(programs, models, tmp_path):
    model = scaled(models, tmp_path, {}, {}, {"k_scale": 1})
    assert "model.layers.2.self_attn.k_scale" in programs.refusal(model, *FP8)


def test_answers_do_not_change_by_one_bit(programs, models, tmp_path):
    model = scaled(models, tmp_path, {"kv_scale": 0.3}, {"k_scale": 0.07})
    with programs.serve(model, *FP8, "--threads", 1) as server:
        alone = api.answer(server.generate(PROBE))
    crowd = [api.seeded(random_tokens(f"crowd {i}", 3 + 9 * i), 20, seed=i) for i in range(4)]
    # Blocks of 7 tokens are not stored as tiles.
    for block_size, batch_tokens in [(7, 33), (64, 100)]:
        flags = ("--block-size", block_size, "--max-batch-tokens", batch_tokens, "--max-seqs", 8)
        with programs.serve(model, *FP8, "--threads", 3, *flags) as server:
            assert api.answer(server.generate_together([*crowd, PROBE])[-1]) == alone
