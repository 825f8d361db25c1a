"""Writes a checkpoint of Llama-3.2-1B's shape with random bf16 weights, 2.5 GB in all.

Its speed is the real model's, and it needs no licence. From the root of the checkout:

    build/venv/bin/python -m tests.bench.random_llama TOKENIZER_FOLDER FOLDER
"""

import argparse
import json
import shutil
from pathlib import Path

import numpy as np

from tests.gpu_check.parts.random_model import safetensors_header, shard_shapes
from tests.gpu_check.workloads import FULL, Model

MODEL = FULL.models["1b"]
DEVIATION = 0.02


def write_weights(path: Path, model: Model) -> None:
    """Matrices are normal, and norms are 1. One tensor is in memory at a time."""
    shapes = {name: shape for shard in shard_shapes(model) for name, shape in shard.items()}
    random = np.random.default_rng(0)
    with path.open("wb") as file:
        file.write(safetensors_header(shapes))
        for shape in shapes.values():
            if len(shape) == 1:
                values = np.ones(shape, np.float32)
            else:
                values = random.standard_normal(shape, np.float32)
                values *= DEVIATION
            file.write(values.view("<u2")[..., 1::2].tobytes())  # The upper halves.


def write_tokenizer(source: Path, folder: Path, size: int) -> None:
    """Adds words that no merge leads to, so that every id has text for a server to stream."""
    tokenizer = json.loads((source / "tokenizer.json").read_text(encoding="utf-8"))
    vocabulary = tokenizer["model"]["vocab"]
    first = 1 + max(*vocabulary.values(), *(added["id"] for added in tokenizer["added_tokens"]))
    vocabulary |= {f"filler{token}": token for token in range(first, size)}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    if (source / "tokenizer_config.json").exists():
        shutil.copyfile(source / "tokenizer_config.json", folder / "tokenizer_config.json")


def write_checkpoint(tokenizer: Path, folder: Path, model: Model = MODEL) -> None:
    source = json.loads((tokenizer / "config.json").read_text())
    special = {key: source[key] for key in ("bos_token_id", "eos_token_id")}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(model.config | special, indent=1))
    (folder / "generation_config.json").write_text(json.dumps(special))
    write_tokenizer(tokenizer, folder, model.vocab)
    write_weights(folder / "model.safetensors", model)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tokenizer", type=Path, help="a model's folder, to take a BPE from")
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    write_checkpoint(arguments.tokenizer, arguments.folder)
