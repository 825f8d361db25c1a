"""Writes tests/data/generation_configs.json: what transformers makes of settings in model files.

Run it from the root of the checkout, as `python -m tests.oracle.generation_configs`.
"""

import json
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers

from tests.support import tiny_checkpoints, tiny_tokenizer

OUTPUT = Path("tests/data/generation_configs.json")
PROMPT = [tiny_tokenizer.id_of(piece) for piece in (b"on", b"ce", b" ", b"up", b"on")]
LENGTH = 12


def generate(files: dict[str, Any]) -> list[int]:
    """`files` gives fields to add to config.json, and the whole of any generation_config.json."""
    with tempfile.TemporaryDirectory() as name:
        folder = tiny_checkpoints.write_checkpoint("llama", Path(name))
        config = json.loads((folder / "config.json").read_text())
        config |= files.get("config.json", {})
        # transformers' Llama has no text part, so that is given to its GenerationConfig alone.
        outer = {key: value for key, value in config.items() if key != "text_config"}
        (folder / "config.json").write_text(json.dumps(outer))
        (folder / "generation_config.json").unlink()
        if settings := files.get("generation_config.json"):
            (folder / "generation_config.json").write_text(json.dumps(settings))
        model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
        if outer != config:
            model.generation_config = transformers.GenerationConfig.from_model_config(config)
        tokenizer = transformers.PreTrainedTokenizerFast(
            tokenizer_file=str(folder / "tokenizer.json")
        )
        output = model.generate(torch.tensor([PROMPT]), tokenizer=tokenizer)
        return output[0, len(PROMPT) :].tolist()


def main() -> None:
    greedy = {"do_sample": False, "max_new_tokens": LENGTH}
    plain = generate({"generation_config.json": greedy})
    ab, special = tiny_tokenizer.id_of(b"ab"), tiny_tokenizer.SPECIAL_TOKENS[5]
    only_ab = {"sequence_bias": [[[ab], 50.0]]}
    changes = {
        "suppress_tokens": {"suppress_tokens": [plain[0], plain[3], 10**6]},
        "bad_words_ids": {"bad_words_ids": [[plain[1]], [plain[2]]]},
        "the end is no bad word": {"bad_words_ids": [[plain[2]], [9]], "eos_token_id": plain[2]},
        "sequence_bias": {"sequence_bias": [[[plain[0]], -3.0], [[ab], 4.0]]},
        "min_new_tokens": {"min_new_tokens": 5, "eos_token_id": ab, **only_ab},
        "min_length": {"min_length": len(PROMPT) + 3, "eos_token_id": ab, **only_ab},
        "max_length": {"max_length": len(PROMPT) + 3, "max_new_tokens": None},
        "stop_strings": {"stop_strings": ["zzz", "baba"], **only_ab},
        "a stop string before the minimum": {"stop_strings": "ba", "min_new_tokens": 6, **only_ab},
        "a stop string from the prompt on": {"stop_strings": ["upona"], **only_ab},
        "a special stop string": {"stop_strings": [special], "sequence_bias": [[[5], 50.0]]},
    }
    cases = {name: {"generation_config.json": greedy | each} for name, each in changes.items()}
    cases["settings in config.json"] = {"config.json": greedy | changes["suppress_tokens"]}
    cases["text_config"] = {
        "config.json": greedy | {"eos_token_id": None, "text_config": {"eos_token_id": plain[2]}}
    }
    answers = {name: {"files": files, "tokens": generate(files)} for name, files in cases.items()}
    assert all(answer["tokens"] != plain for answer in answers.values())
    data = {
        "transformers": transformers.__version__,
        "settings": sorted(transformers.GenerationConfig().to_dict()),
        "prompt": PROMPT,
        "plain": plain,
        "cases": answers,
    }
    OUTPUT.write_text(json.dumps(data, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
