"""Makes tests/data/saved_folders.json and default_configs.json. It needs peft beside transformers:

    python -m tests.oracle.folder_expectations

It fails if a folder that Quire must refuse gets the same answers as its base.
"""

import dataclasses
import json
import tempfile
from pathlib import Path
from typing import Any

import safetensors
import torch
import transformers
from transformers import AutoConfig, AutoModelForCausalLM

from tests.oracle.model_expectations import (
    LEAST_FAULT_EFFECT,
    errors,
    greedy_output,
    load_model,
    random_case,
)
from tests.support.saved_folders import DATA, LOADED, REFUSED, SHARDS, Folder
from tests.support.tiny_checkpoints import CHECKPOINTS, folder_digest

PROMPT_LENGTH = 60  # Past the tiny Mistral's window.


def answers(folder: Folder, path: Path) -> dict[str, Any]:
    case = random_case(load_model(folder.write(path)), PROMPT_LENGTH)
    return {"digest": folder_digest(path), "case": dataclasses.asdict(case)}


def effect(folder: Folder, path: Path) -> str:
    """How transformers treats the folder, beside its base."""
    case = random_case(load_model(Folder(folder.base).write(path / "base")), PROMPT_LENGTH)
    folder.write(path / "changed")
    try:
        model = AutoModelForCausalLM.from_pretrained(path / "changed", dtype=torch.float32)
        if errors(model, case).max() > LEAST_FAULT_EFFECT:
            return "other logits"
        if greedy_output(model, case.prompt) != case.output:
            return "other tokens while decoding"
    except Exception as error:
        return f"raises {type(error).__name__}"
    raise ValueError(f"{folder} gives its base's answers")


def is_valid(shard: bytes, path: Path) -> bool:
    path.write_bytes(shard)
    try:
        with safetensors.safe_open(path, "pt"):
            return True
    except safetensors.SafetensorError:
        return False


def default_configs() -> dict[str, Any]:
    """Each family's config with every default written out, but for fields that are null."""
    families = {each.config["model_type"] for each in CHECKPOINTS.values()} | {"ministral"}
    configs = {family: AutoConfig.for_model(family).to_diff_dict() for family in sorted(families)}
    configs["deepseek_v2"]["num_experts_per_tok"] = 6  # It has no default.
    return {
        family: {key: value for key, value in config.items() if value is not None}
        for family, config in configs.items()
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary, torch.no_grad():
        root = Path(temporary)
        record = {
            "made_with": f"transformers {transformers.__version__}, "
            f"safetensors {safetensors.__version__}",
            "refused": {name: effect(each, root / name) for name, each in REFUSED.items()},
            "valid_shards": {name: is_valid(each, root / "shard") for name, each in SHARDS.items()},
            "loaded": {name: answers(each, root / name) for name, each in LOADED.items()},
        }
    for path, value in (
        (DATA, record),
        (DATA.with_name("default_configs.json"), default_configs()),
    ):
        path.write_text(json.dumps(value, separators=(",", ":")) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
