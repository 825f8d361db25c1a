"""A model's settings for generation are honoured as in transformers, or refused by name."""

import json
from pathlib import Path

import pytest

from tests.e2e.harness import api
from tests.e2e.harness.models import edit_json
from tests.support.tiny_checkpoints import EOS_TOKENS

ORACLE = json.loads((Path(__file__).parents[2] / "data/generation_configs.json").read_text())
PROMPT, PLAIN = ORACLE["prompt"], ORACLE["plain"]

HONOURED = """
    bad_words_ids do_sample eos_token_id max_length max_new_tokens min_length min_new_tokens min_p
    repetition_penalty sequence_bias stop_strings suppress_tokens temperature top_k top_p
"""
REFUSED = {
    "bad_words_ids": [[5, 6]],
    "begin_suppress_tokens": [5],
    "cache_implementation": "quantized",
    "constraints": [{}],
    "dola_layers": "high",
    "encoder_no_repeat_ngram_size": 2,
    "encoder_repetition_penalty": 1.5,
    "epsilon_cutoff": 0.001,
    "eta_cutoff": 0.001,
    "exponential_decay_length_penalty": [5, 1.5],
    "force_words_ids": [[5]],
    "forced_bos_token_id": 0,
    "forced_eos_token_id": 0,
    "guidance_scale": 2.0,
    "max_time": 1.0,
    "no_repeat_ngram_size": 3,
    "num_beams": 4,
    "num_return_sequences": 2,
    "penalty_alpha": 0.6,
    "sequence_bias": [[[5, 6], 1.0]],
    "token_healing": True,
    "top_h": 0.4,
    "typical_p": 0.9,
    "watermarking_config": {"bias": 2.0},
}
# These tune a refused setting, speed, or what `generate` returns beside its tokens.
WITHOUT_EFFECT = """
    _from_model_config assistant_confidence_threshold assistant_early_exit assistant_lookbehind
    assistant_ensemble_weight bos_token_id cache_config compile_config continuous_batching_config
    decoder_start_token_id disable_compile diversity_penalty early_stopping is_assistant
    length_penalty low_memory max_cache_len max_matching_ngram_size num_assistant_tokens
    num_assistant_tokens_schedule num_beam_groups output_attentions output_hidden_states
    output_logits output_scores pad_token_id prefill_chunk_size prompt_lookup_num_tokens
    remove_invalid_values renormalize_logits return_dict_in_generate speculation_type
    target_lookbehind transformers_version use_cache use_mtp
"""


def tokens_of(server, **sampling):
    return list(server.generate(api.request(PROMPT, **sampling)).choices[0].token_ids)


def with_settings(models, folder, **settings):
    model = models.variant("llama", folder)
    edit_json(model / "generation_config.json", **settings)
    return model


def test_every_setting_of_transformers_is_accounted_for():
    assert {*HONOURED.split(), *REFUSED, *WITHOUT_EFFECT.split()} == set(ORACLE["settings"])


@pytest.mark.parametrize("name", ORACLE["cases"])
def test_transformers_answer(programs, models, tmp_path, name):
    files, expected = ORACLE["cases"][name].values()
    model = models.variant("llama", tmp_path, **files.get("config.json", {}))
    (model / "generation_config.json").unlink()
    if settings := files.get("generation_config.json"):
        (model / "generation_config.json").write_text(json.dumps(settings))
    with programs.serve(model, "--dtype", "f32") as server:
        assert tokens_of(server) == expected


@pytest.mark.parametrize("name", REFUSED)
def test_a_setting_that_quire_lacks_is_named(programs, models, tmp_path, name):
    error = programs.refusal(with_settings(models, tmp_path, **{name: REFUSED[name]}))
    assert f"generation_config.json: {name}" in error
    assert "--generation-config" in error


def test_a_refused_setting_in_config_json_can_be_replaced(programs, models, tmp_path):
    model = models.variant("llama", tmp_path / "model", num_beams=4)
    (model / "generation_config.json").unlink()
    assert "config.json: num_beams" in programs.refusal(model)
    replacement = tmp_path / "mine.json"
    replacement.write_text('{"do_sample": false, "max_new_tokens": 3}')
    with programs.serve(model, "--dtype", "f32", "--generation-config", replacement) as server:
        assert tokens_of(server) == PLAIN[:3]


def test_a_replacement_keeps_the_models_end_tokens(programs, models, tmp_path):
    model = models.variant("llama", tmp_path / "model")
    (model / "generation_config.json").write_text(json.dumps({"eos_token_id": [PLAIN[2]]}))
    (replacement := tmp_path / "mine.json").write_text('{"do_sample": false}')
    with programs.serve(model, "--dtype", "f32", "--generation-config", replacement) as server:
        assert tokens_of(server) == PLAIN[: PLAIN.index(PLAIN[2]) + 1]


def test_settings_that_ask_for_nothing_load(programs, models, tmp_path):
    """Old versions of transformers wrote out every default."""
    settings = dict.fromkeys(ORACLE["settings"]) | {
        "begin_suppress_tokens": [],
        "cache_implementation": "hybrid",
        "do_sample": False,
        "encoder_no_repeat_ngram_size": 0,
        "guidance_scale": 1,
        "length_penalty": 2.0,
        "max_length": 20,
        "min_length": 0,
        "no_repeat_ngram_size": 0,
        "num_beams": 1,
        "num_return_sequences": 1,
        "of_some_trainer": [1],
        "token_healing": False,
        "typical_p": 0.5,  # Only for sampling.
    }
    with programs.serve(with_settings(models, tmp_path, **settings), "--dtype", "f32") as server:
        assert tokens_of(server, max_tokens=len(PLAIN)) == PLAIN
        assert len(tokens_of(server, min_tokens=30, logit_bias={EOS_TOKENS[0]: 100})) > 30


def test_a_request_overrides_lengths_but_not_bans(programs, models, tmp_path):
    end = {EOS_TOKENS[0]: 100}
    model = with_settings(models, tmp_path, min_new_tokens=5, max_length=8, suppress_tokens=[500])
    with programs.serve(model) as server:
        assert len(tokens_of(server, logit_bias=end, max_tokens=9)) == 6
        assert len(tokens_of(server, logit_bias=end, max_tokens=2)) == 2
        assert len(tokens_of(server, logit_bias=end, min_tokens=0)) == 1
        for temperature in (0, 1e-30, 1, 100):
            sampling = {"temperature": temperature, "top_k": 2, "repetition_penalty": 0.1}
            assert 500 not in tokens_of(server, logit_bias={500: 100}, max_tokens=20, **sampling)


@pytest.mark.parametrize(("stored", "meant"), [(None, 1), (0, 1), (3, 3)])
def test_a_request_may_sample_from_a_greedy_model(programs, models, tmp_path, stored, meant):
    model = with_settings(models, tmp_path, do_sample=False, temperature=stored)
    common = {"max_tokens": len(PLAIN), "seed": 1}
    with programs.serve(model, "--dtype", "f32") as server:
        assert tokens_of(server, **common) == PLAIN
        sampled = tokens_of(server, temperature=meant, **common)
        assert tokens_of(server, do_sample=True, **common) == sampled != PLAIN
