"""Tiny checkpoints as training tools leave them, and as damage does.

tests/oracle/folder_expectations.py records what transformers and safetensors make of each.
"""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from tests.support import tensor_files
from tests.support.tensor_files import INDEX, SINGLE, Tensors, as_f32
from tests.support.tiny_checkpoints import CHECKPOINTS, write_checkpoint

DATA = Path(__file__).parents[1] / "data" / "saved_folders.json"
ABSENT = object()  # As a field's value, it removes the field.
EMBEDDING, HEAD = "model.embed_tokens.weight", "lm_head.weight"
LAYER = "model.layers.1."


def _one_file(folder: Path, tensors: Tensors) -> None:
    tensor_files.write(folder / SINGLE, tensors)


@dataclass(frozen=True)
class Folder:
    base: str
    config: dict[str, Any] = field(default_factory=dict)
    tensors: Callable[[Tensors], Tensors] = dict
    store: Callable[[Path, Tensors], None] = _one_file
    # What the server's log must hold, whether it serves the folder or refuses it.
    says: str = ""

    def write(self, folder: Path) -> Path:
        write_checkpoint(self.base, folder)
        config = CHECKPOINTS[self.base].config | self.config
        kept = {key: value for key, value in config.items() if value is not ABSENT}
        (folder / "config.json").write_text(json.dumps(kept))
        tensors: Tensors = {}
        for path in sorted(folder.glob("*.safetensors")):
            tensors |= tensor_files.read(path)
            path.unlink()
        (folder / INDEX).unlink(missing_ok=True)
        self.store(folder, self.tensors(tensors))
        return folder


def _adding(*names: str, value: float = 0.5, size: int = 128) -> Callable[[Tensors], Tensors]:
    return lambda tensors: tensors | {name: np.full(size, value, "<f4") for name in names}


def _renaming(pattern: str, replacement: str) -> Callable[[Tensors], Tensors]:
    return lambda tensors: {re.sub(pattern, replacement, k): v for k, v in tensors.items()}


def _with_head(
    change: Callable[[np.ndarray], np.ndarray], name: str = HEAD
) -> Callable[[Tensors], Tensors]:
    def edit(tensors: Tensors) -> Tensors:
        (embedding,) = (v for k, v in tensors.items() if re.search("embed_tokens|wte", k))
        return tensors | {name: change(embedding)}

    return edit


def _reversed(matrix: np.ndarray) -> np.ndarray:
    return matrix[::-1]


def _last_rows_trained(matrix: np.ndarray) -> np.ndarray:
    """They all belong to the last of up to three ranks."""
    return np.concatenate([matrix[:900], matrix[:899:-1]])


def _widening(pattern: str, dtype: str = "<f4") -> Callable[[Tensors], Tensors]:
    return lambda tensors: {
        k: as_f32(v).astype(dtype) if re.search(pattern, k) else v for k, v in tensors.items()
    }


def _resized(tensors: Tensors) -> Tensors:
    rows = {name: as_f32(tensors[name]) for name in (EMBEDDING, HEAD)}
    return tensors | {k: np.concatenate([v, -v[:23]]) for k, v in rows.items()}


def _other_weights(tensors: Tensors) -> Tensors:
    return {name: _reversed(array) for name, array in tensors.items()}


def _shards(folder: Path, shards: dict[str, Tensors], places: dict[str, str]) -> None:
    for file, tensors in shards.items():
        tensor_files.write(folder / file, tensors)
    (folder / INDEX).write_text(json.dumps({"metadata": {}, "weight_map": places}))


def _head_not_in_index(folder: Path, tensors: Tensors) -> None:
    places = {name: "a.safetensors" for name in tensors if name != HEAD}
    _shards(folder, {"a.safetensors": tensors}, places)


def _head_only_in_index(folder: Path, tensors: Tensors) -> None:
    _shards(folder, {"a.safetensors": tensors}, dict.fromkeys([*tensors, HEAD], "a.safetensors"))


def _tensors_in_two_shards(folder: Path, tensors: Tensors) -> None:
    later = _other_weights({k: v for k, v in tensors.items() if k.startswith(LAYER)})
    places = dict.fromkeys(tensors, "a.safetensors") | {min(later): "b.safetensors"}
    _shards(folder, {"a.safetensors": tensors, "b.safetensors": later}, places)


def _file_and_shards(folder: Path, tensors: Tensors) -> None:
    _one_file(folder, tensors)
    places = dict.fromkeys(tensors, "a.safetensors")
    _shards(folder, {"a.safetensors": _other_weights(tensors)}, places)


def _with_adapter_weights(folder: Path, tensors: Tensors) -> None:
    _one_file(folder, tensors)
    lora = f"base_model.model.{LAYER}self_attn.q_proj.lora_"
    pair = {
        f"{lora}A.weight": np.ones((2, 128), "<f4"),
        f"{lora}B.weight": np.ones((1024, 2), "<f4"),
    }
    tensor_files.write(folder / "adapter_model.safetensors", pair)


def _with_adapter(folder: Path, tensors: Tensors) -> None:
    _with_adapter_weights(folder, tensors)
    config = {"peft_type": "LORA", "r": 2, "target_modules": f"{LAYER}self_attn.q_proj"}
    (folder / "adapter_config.json").write_text(json.dumps(config))


_LLAMA = "heads-16-1"
_MULTIMODAL = "gemma3-multimodal"
_TEXT = CHECKPOINTS[_MULTIMODAL].config["text_config"]
_ACTIVATIONS = [
    "gelu",
    "gelu_python",
    "gelu_accurate",
    "gelu_python_tanh",
    "quick_gelu",
    "relu",
    "relu2",
]

# transformers loads these whole, and Quire must give its answers.
LOADED = {
    "trained-head": Folder("qwen2", tensors=_with_head(_reversed), says=HEAD),
    "trained-head-rows": Folder("qwen2", tensors=_with_head(_last_rows_trained)),
    "trained-head-gpt2": Folder("gpt2", tensors=_with_head(_reversed)),
    "trained-head-gemma": Folder("gemma2", tensors=_with_head(_reversed)),
    "trained-head-multimodal": Folder(_MULTIMODAL, tensors=_with_head(_reversed)),
    "trained-head-prefixed": Folder("qwen2", tensors=_with_head(_reversed, f"model.{HEAD}")),
    "head-not-in-index": Folder("qwen2", tensors=_with_head(_reversed), store=_head_not_in_index),
    "copied-head": Folder("qwen2", tensors=_with_head(np.copy)),
    "copied-head-f32": Folder("qwen2", tensors=_with_head(as_f32)),
    "head-only-in-index": Folder("qwen2", store=_head_only_in_index, says=HEAD),
    "two-copies": Folder(_LLAMA, store=_tensors_in_two_shards, says="earlier shards"),
    "file-and-shards": Folder(_LLAMA, store=_file_and_shards, says=f"skipped {INDEX}"),
    "named-file": Folder(_LLAMA, {"transformers_weights": "a.safetensors"}, store=_file_and_shards),
    "named-index": Folder(_LLAMA, {"transformers_weights": INDEX}, store=_file_and_shards),
    "half-an-adapter": Folder(_LLAMA, store=_with_adapter_weights, says="adapter_model"),
    "value-head": Folder(
        _LLAMA,
        tensors=_adding("v_head.summary.weight", "v_head.summary.bias", "score.weight"),
        says="v_head.summary.weight",
    ),
    "buffers": Folder(
        _LLAMA,
        tensors=_adding(
            "model.rotary_emb.inv_freq",
            f"{LAYER}self_attn.rotary_emb.cos_cached",
            f"{LAYER}mlp.up_proj._extra_state",
        ),
        says="rotary_emb.cos_cached",
    ),
    "zero-bias": Folder(
        "qwen3", tensors=_adding(f"{LAYER}self_attn.o_proj.bias", value=0), says="o_proj.bias"
    ),
    "prefix-twice": Folder(_LLAMA, tensors=_renaming("^", "model.")),
    "prefix-on-some": Folder(_LLAMA, tensors=_renaming(r"^model\.layers", "layers")),
    "prefix-twice-multimodal": Folder(
        _MULTIMODAL, tensors=_renaming("^language", "model.language")
    ),
    "mixtral-mlp": Folder("mixtral", tensors=_renaming("block_sparse_moe", "mlp")),
    "mixed-types": Folder("heads-8-2", tensors=_widening("[qv]_proj|up_proj|norm")),
    "mixed-experts": Folder("mixtral", tensors=_widening(r"experts\.2\.")),
    "f64": Folder(_LLAMA, tensors=_widening("", "<f8")),
    "resized": Folder(_LLAMA, {"vocab_size": 1024}, _resized),
    "fsdp-class": Folder(_LLAMA, {"architectures": ["FSDPLlamaForCausalLM"]}),
    "other-class": Folder(_LLAMA, {"architectures": ["LLaMAForCausalLM"]}),
    "headless-class": Folder(
        "qwen2", {"architectures": ["Qwen2Model"]}, _renaming(r"^model\.", "")
    ),
    "ministral": Folder(
        "mistral",
        {
            "model_type": "ministral",
            "architectures": ["MinistralForCausalLM"],
            "layer_types": ["attention", "sliding_attention"],
        },
    ),
    "absent-field": Folder("mixtral", {"num_experts_per_tok": ABSENT}),
    "both-spellings": Folder("gpt2", {"num_attention_heads": 6}),
    "size-as-float": Folder(
        "mistral",
        {"rope_scaling": {"type": "yarn", "factor": 8, "original_max_position_embeddings": 256.0}},
    ),
    "idle-fields": Folder(
        _LLAMA, {"is_causal": True, "per_layer_config": {}, "sliding_window": 2048}
    ),
    "gelu-gpt2": Folder("gpt2", {"activation_function": "gelu"}),
    "gelu-experts": Folder("mixtral", {"hidden_act": "gelu"}),
    **{name: Folder(_LLAMA, {"hidden_act": name}) for name in _ACTIVATIONS},
}

# transformers finds none of their tensors. The right answers are those of the base.
WRAPPED = {
    "compiled": Folder("qwen2", tensors=_renaming("^", "_orig_mod.")),
    "ddp": Folder("qwen2", tensors=_renaming("^", "module._orig_mod.")),
    "peft": Folder("qwen2", tensors=_renaming("^", "base_model.model.")),
    "trl": Folder("qwen2", tensors=_renaming("^", "pretrained_model.")),
    "fsdp": Folder(
        "qwen2",
        tensors=_renaming(
            r"layers\.\d\.", r"\g<0>_fsdp_wrapped_module._checkpoint_wrapped_module."
        ),
    ),
}

# transformers does not give these the answers of the base, and Quire does not implement them.
REFUSED = {
    "bidirectional": Folder(_LLAMA, {"is_causal": False}, says="is_causal"),
    "bidirectional-gpt2": Folder("gpt2", {"is_causal": False}, says="is_causal"),
    "bidirectional-null": Folder("mistral", {"is_causal": None}, says="is_causal"),
    "bidirectional-nested": Folder(
        _MULTIMODAL, {"text_config": _TEXT | {"is_causal": False}}, says="text_config.is_causal"
    ),
    "per-layer": Folder(
        _LLAMA, {"per_layer_config": {"1": {"rms_norm_eps": 0.5}}}, says="per_layer_config"
    ),
    "stray-window": Folder(_LLAMA, {"sliding_window": 8}, says="sliding_window"),
    "stray-window-gpt2": Folder("gpt2", {"sliding_window": 8}, says="sliding_window"),
    "stray-window-latent": Folder("deepseek-v2", {"sliding_window": 8}, says="sliding_window"),
    "chunks": Folder(_LLAMA, {"attention_chunk_size": 8}, says="attention_chunk_size"),
    "shared-kv": Folder(_LLAMA, {"kv_sharing_modes": ["own", "reuse"]}, says="kv_sharing_modes"),
    "other-config": Folder(
        _LLAMA, {"configuration_files": ["config.4.0.0.json"]}, says="configuration_files"
    ),
    "named-file-absent": Folder(
        _LLAMA, {"transformers_weights": "b.safetensors"}, says="transformers_weights"
    ),
    "adapter": Folder(_LLAMA, store=_with_adapter, says="adapter_config.json"),
}

# transformers skips their extra tensors, and so runs a model that nobody trained.
INCOMPLETE = {
    name: Folder(_LLAMA, tensors=_adding(name), says=name)
    for name in (
        f"{LAYER}self_attn.q_proj.lora_A.default.weight",
        f"base_model.model.{LAYER}mlp.up_proj.base_layer.weight",
        "prompt_encoder.default.embedding.weight",
        f"{LAYER}mlp.up_proj.weight_scale",
        f"{LAYER}self_attn.o_proj.bias",
        f"{LAYER}self_attn.q_norm.weight",
        "model.norm.bias",
        "lm_head.bias",
    )
}


def _shard(data: int, *spans: tuple[int, int], **entries: Any) -> bytes:
    header = {
        f"extra{i}": {"dtype": "U8", "shape": [end - start], "data_offsets": [start, end]}
        for i, (start, end) in enumerate(spans)
    }
    return tensor_files.join(header | entries, bytes(data))


def _typed(dtype: str, count: int, size: int) -> bytes:
    return _shard(size, extra={"dtype": dtype, "shape": [count], "data_offsets": [0, size]})


# Whole files, of tensors that no model needs.
SHARDS = {
    "exact": _shard(8, (4, 8), (0, 4)),
    "no-tensors": _shard(0),
    "longer": _shard(9, (0, 8)),
    "shorter": _shard(7, (0, 8)),
    "only-data": _shard(8),
    "hole": _shard(9, (0, 4), (5, 9)),
    "hole-at-start": _shard(8, (4, 8)),
    "overlap": _shard(8, (0, 5), (4, 8)),
    "same-bytes": _shard(8, (0, 8), (0, 8)),
    "empty-between": _shard(8, (0, 4), (4, 8), (4, 4), (4, 4), (8, 8)),
    "empty-inside": _shard(8, (0, 8), (4, 4)),
    "metadata-null": _shard(0, __metadata__=None),
    "metadata-number": _shard(0, __metadata__={"step": 5}),
    "metadata-list": _shard(0, __metadata__=[]),
    "spaces": tensor_files.join(b" {}\n  ", b""),
    "nul": tensor_files.join(b"{}\0\0", b""),
    "byte-order-mark": tensor_files.join(b"\xef\xbb\xbf{}", b""),
    "complex": _typed("C64", 1, 8),
    "exponents": _typed("F8_E8M0", 2, 2),
    "four-bits": _typed("F4", 4, 2),
    "half-a-byte": _typed("F4", 3, 1),
}
