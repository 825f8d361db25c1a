"""Tiny checkpoints with other RoPE settings. tests.oracle.rope_expectations has their answers."""

import json
from pathlib import Path

from tests.support.tiny_checkpoints import CHECKPOINTS, write_checkpoint
from tests.support.tiny_tensors import Config

# LongRoPE's original context in all of them, as in the tiny Phi-3.
ORIGINAL = 32


def _factors(pairs: int) -> Config:
    return {
        "short_factor": [1 + pair / 16 for pair in range(pairs)],
        "long_factor": [1.25 + pair * pair / 8 for pair in range(pairs)],
        "original_max_position_embeddings": ORIGINAL,
    }


def _scaling(rope_type: str, pairs: int, **fields: object) -> Config:
    return {"rope_scaling": {"rope_type": rope_type} | _factors(pairs) | fields}


# By name: a checkpoint, and the fields to set in its config.json. None removes a field.
LONG_ROPES: dict[str, tuple[str, Config]] = {
    "longrope-phi3": ("phi3", {}),
    "longrope-llama": ("llama", _scaling("longrope", 32, attention_factor=1.1)),
    "longrope-latent": ("deepseek-v2", _scaling("longrope", 8, factor=2.0)),
    # Its window layers keep a RoPE of their own.
    "longrope-gemma3": ("gemma3", _scaling("longrope", 32)),
}

# Fields that transformers does not read as one would guess.
SPELLINGS: dict[str, tuple[str, Config]] = {
    "phi3-inner-context": (
        "phi3",
        {
            "original_max_position_embeddings": None,
            "rope_scaling": CHECKPOINTS["phi3"].config["rope_scaling"] | _factors(24),
        },
    ),
    "yarn-with-factors": ("llama", _scaling("yarn", 32, factor=4.0)),
    "yarn-null-truncate": (
        "mistral",
        {"rope_scaling": CHECKPOINTS["mistral"].config["rope_scaling"] | {"truncate": None}},
    ),
}


def write_variant(name: str, folder: Path) -> Path:
    base, changes = (LONG_ROPES | SPELLINGS)[name]
    write_checkpoint(base, folder)
    removed = {key for key, value in changes.items() if value is None}
    fields = (CHECKPOINTS[base].config | changes).items()
    config = {key: value for key, value in fields if key not in removed}
    (folder / "config.json").write_text(json.dumps(config), encoding="ascii")
    return folder
