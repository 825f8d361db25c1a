"""Checkpoints of a real model's size, written in seconds by repeating one random block."""

import json
import math
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from tests.gpu_check.workloads import ELEMENT_BYTES, Model
from tests.support import tiny_tokenizer

# A prime, so that no two rows of a matrix are the same.
_BLOCK_ELEMENTS = 2_000_003
_DEVIATION = 0.02
_WRITERS = 8

Shapes = dict[str, tuple[int, ...]]


def _layer(model: Model, index: int) -> Shapes:
    hidden, inner = model.hidden, model.intermediate
    kv_size = hidden // model.q_heads * model.kv_heads
    shapes: Shapes = {
        "input_layernorm": (hidden,),
        "self_attn.q_proj": (hidden, hidden),
        "self_attn.k_proj": (kv_size, hidden),
        "self_attn.v_proj": (kv_size, hidden),
        "self_attn.o_proj": (hidden, hidden),
        "post_attention_layernorm": (hidden,),
        "mlp.gate_proj": (inner, hidden),
        "mlp.up_proj": (inner, hidden),
        "mlp.down_proj": (hidden, inner),
    }
    return {f"model.layers.{index}.{name}.weight": shape for name, shape in shapes.items()}


def shard_shapes(model: Model) -> list[Shapes]:
    table = (model.vocab, model.hidden)
    return [
        {"model.embed_tokens.weight": table, "model.norm.weight": (model.hidden,)},
        *([] if model.tied else [{"lm_head.weight": table}]),
        *(_layer(model, index) for index in range(model.layers)),
    ]


def _as_bf16(values: np.ndarray) -> memoryview:
    return memoryview((values.astype(np.float32).view(np.uint32) >> 16).astype("<u2").tobytes())


def safetensors_header(shapes: Shapes) -> bytes:
    header = {}
    end = 0
    for name, shape in shapes.items():
        start, end = end, end + math.prod(shape) * ELEMENT_BYTES
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    return struct.pack("<Q", len(text)) + text


def _write_shard(path: Path, shapes: Shapes, block: memoryview) -> None:
    with path.open("wb") as file:
        file.write(safetensors_header(shapes))
        for shape in shapes.values():
            pattern = block if len(shape) == 2 else _as_bf16(np.ones(shape))
            size = math.prod(shape) * ELEMENT_BYTES
            for offset in range(0, size, len(pattern)):
                file.write(pattern[: size - offset])


def write_model(model: Model, folder: Path) -> Path:
    shards = {
        f"model-{index:03}.safetensors": shapes for index, shapes in enumerate(shard_shapes(model))
    }
    weight_map = {name: file for file, shapes in shards.items() for name in shapes}
    folder.mkdir()
    for name, value in {
        "config.json": model.config,
        "tokenizer.json": tiny_tokenizer.tokenizer_json(),
        "model.safetensors.index.json": {"metadata": {}, "weight_map": weight_map},
    }.items():
        (folder / name).write_text(json.dumps(value))

    block = _as_bf16(np.random.default_rng(0).normal(0, _DEVIATION, _BLOCK_ELEMENTS))
    with ThreadPoolExecutor(_WRITERS) as pool:
        list(pool.map(lambda file: _write_shard(folder / file, shards[file], block), shards))
    return folder
