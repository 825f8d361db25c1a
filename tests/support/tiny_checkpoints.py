"""Tiny random checkpoints of every model family, in the Hugging Face format.

The files are the same bit for bit on any machine: random numbers come from SHAKE-256, and
only correctly rounded arithmetic touches them. To write one to a folder:

    python -m tests.support.tiny_checkpoints NAME FOLDER

A new family needs a function that yields its tensors, and an entry in CHECKPOINTS.
"""

import argparse
import hashlib
import json
import math
import struct
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from tests.support import tiny_tokenizer
from tests.support.tiny_tensors import (
    VOCAB_SIZE,
    Checkpoint,
    Config,
    Tensor,
    deepseek_v2_tensors,
    gemma_tensors,
    gpt2_tensors,
    llama_like_tensors,
    multimodal_gemma3_tensors,
    phi3_tensors,
    with_experts,
    with_mixtral_names,
)

MAX_POSITIONS = 2048
EOS_TOKENS = [2, 7]

Floats = npt.NDArray[np.float32]


def _random_words(seed: str, count: int) -> npt.NDArray[np.uint16]:
    return np.frombuffer(hashlib.shake_256(seed.encode()).digest(2 * count), dtype="<u2")


def random_tokens(seed: str, count: int) -> list[int]:
    """Token ids over the whole vocabulary, which depend on `seed` alone."""
    return [int(word) % VOCAB_SIZE for word in _random_words(seed, count)]


def _values(checkpoint_name: str, tensor: Tensor) -> Floats:
    words = _random_words(f"{checkpoint_name}/{tensor.name}", math.prod(tensor.shape))
    unit = (words.astype(np.float64) - 32767.5) / 32768
    return (unit * (tensor.deviation * math.sqrt(3)) + tensor.mean).astype(np.float32)


def _encode(values: Floats, dtype: str) -> bytes:
    if dtype == "BF16":
        return (values.view(np.uint32) >> 16).astype("<u2").tobytes()
    return values.astype({"F16": "<f2", "F32": "<f4"}[dtype]).tobytes()


def _config(family: str, architecture: str, **fields: Any) -> Config:
    return {
        "architectures": [architecture],
        "model_type": family,
        "vocab_size": VOCAB_SIZE,
        "bos_token_id": 1,
        "eos_token_id": EOS_TOKENS[0],
        **fields,
    }


def _llama_like(
    family: str, dtype: str, /, heads: int, kv_heads: int, *, shards: int = 1, **fields: Any
) -> Checkpoint:
    defaults = {
        "hidden_size": 128,
        "intermediate_size": 224,  # Seven units of 32: uneven on 2 to 6 ranks.
        "num_hidden_layers": 2,
        "num_attention_heads": heads,
        "num_key_value_heads": kv_heads,
        "hidden_act": "silu",
        "rms_norm_eps": 1e-5,
        "max_position_embeddings": MAX_POSITIONS,
        "tie_word_embeddings": False,
    }
    config = _config(family, f"{family.capitalize()}ForCausalLM", **(defaults | fields))
    return Checkpoint(config, llama_like_tensors, dtype, shards)


def _gemma3(**fields: Any) -> Checkpoint:
    defaults = {
        "hidden_size": 96,
        "intermediate_size": 160,
        "num_attention_heads": 3,
        "num_key_value_heads": 1,
        "head_dim": 64,
        "query_pre_attn_scalar": 48,
        "hidden_activation": "gelu_pytorch_tanh",
        "rms_norm_eps": 1e-2,  # Large enough to show in which units a norm takes it.
        "max_position_embeddings": MAX_POSITIONS,
        "sliding_window_pattern": 6,
        "rope_theta": 200000.0,
        "rope_local_base_freq": 5000.0,
        "rope_scaling": {"rope_type": "linear", "factor": 8.0},
    }
    config = _config("gemma3_text", "Gemma3ForCausalLM", **(defaults | fields))
    return Checkpoint(config, gemma_tensors, "BF16")


def _gemma2() -> Checkpoint:
    fields = {
        "architectures": ["Gemma2ForCausalLM"],
        "model_type": "gemma2",
        "num_hidden_layers": 4,
        "sliding_window": 40,
        # Near the size of the logits, so that the caps bend most of them.
        "attn_logit_softcapping": 8.0,
        "final_logit_softcapping": 6.0,
    }
    gemma3 = _gemma3(**fields)
    own = ("sliding_window_pattern", "rope_local_base_freq")
    return replace(gemma3, config={k: v for k, v in gemma3.config.items() if k not in own})


def _phi3(heads: int, kv_heads: int, pairs: int, rope: Config, **fields: Any) -> Checkpoint:
    factors = {
        "short_factor": [1 + pair / 16 for pair in range(pairs)],
        "long_factor": [1.25 + pair * pair / 8 for pair in range(pairs)],
    }
    llama = _llama_like(
        "phi3", "BF16", heads, kv_heads, rope_scaling=rope | factors, pad_token_id=None, **fields
    )
    return replace(llama, tensors=phi3_tensors)


def _deepseek_v2(heads: int, **fields: Any) -> Checkpoint:
    defaults = {
        "architectures": ["DeepseekV2ForCausalLM"],
        "rms_norm_eps": 0.1,  # Large enough to show that the latent norms have their own.
        "first_k_dense_replace": 1,
        "moe_intermediate_size": 48,
        "num_experts_per_tok": 3,
        # Low, or one near-tie that 16 bits route the other way would outweigh all rounding.
        "routed_scaling_factor": 0.3,
    }
    llama = _llama_like("deepseek_v2", "BF16", heads, heads, **(defaults | fields))
    return replace(llama, tensors=deepseek_v2_tensors)


def _mixtral() -> Checkpoint:
    """It leaves RoPE's base to the default, which is not Llama's."""
    count, inner = 6, 104
    dense = _llama_like(
        "mixtral",
        "BF16",
        heads=4,
        kv_heads=2,
        intermediate_size=inner,
        num_local_experts=count,
        num_experts_per_tok=2,
        sliding_window=56,
    )
    return with_mixtral_names(with_experts(dense, range(2), count, inner))


def _qwen3_moe(
    sparse: Iterable[int], count: int, *, fused: bool = False, **fields: Any
) -> Checkpoint:
    inner = 48
    fields |= {"architectures": ["Qwen3MoeForCausalLM"], "moe_intermediate_size": inner}
    # As transformers 5 and 4 spell it.
    fields["num_local_experts" if fused else "num_experts"] = count
    dense = _llama_like("qwen3_moe", "BF16", heads=4, kv_heads=2, hidden_size=96, **fields)
    return with_experts(dense, sparse, count, inner, fused=fused)


# One of each family, with the features that set the family apart. Their configs also differ in
# how they spell RoPE, the number type and the head size.
FAMILIES = {
    "llama": _llama_like(
        "llama",
        "BF16",
        heads=6,
        kv_heads=2,
        shards=3,
        hidden_size=192,
        head_dim=64,
        torch_dtype="bfloat16",
        rope_theta=500000.0,
        rope_scaling={
            "rope_type": "llama3",
            "factor": 8.0,
            "low_freq_factor": 1.0,
            "high_freq_factor": 4.0,
            "original_max_position_embeddings": 256,
        },
    ),
    "qwen2": _llama_like(
        "qwen2",
        "F16",
        heads=5,
        kv_heads=1,
        hidden_size=320,
        num_hidden_layers=3,
        dtype="float16",
        tie_word_embeddings=True,
        rope_theta=1000000.0,
        use_sliding_window=True,
        sliding_window=100,
        max_window_layers=1,
    ),
    "qwen3": _llama_like(
        "qwen3",
        "F32",
        heads=6,
        kv_heads=3,
        head_dim=128,
        rope_parameters={"rope_type": "default", "rope_theta": 50000.0},
        use_sliding_window=False,
        sliding_window=16,
        max_window_layers=0,
    ),
    "gpt2": Checkpoint(
        _config(
            "gpt2",
            "GPT2LMHeadModel",
            n_embd=192,
            n_inner=352,
            n_head=3,
            n_layer=2,
            n_positions=MAX_POSITIONS,
            activation_function="gelu_new",
            layer_norm_epsilon=1e-5,
        ),
        gpt2_tensors,
        "F32",
    ),
    "mistral": _llama_like(
        "mistral",
        "BF16",
        heads=4,
        kv_heads=2,
        head_dim=64,
        sliding_window=48,
        rope_theta=20000.0,
        rope_scaling={"type": "yarn", "factor": 8.0, "original_max_position_embeddings": 256},
    ),
    "mixtral": _mixtral(),
    "qwen3-moe": _qwen3_moe(
        [0, 2],
        count=12,
        num_hidden_layers=3,
        mlp_only_layers=[1],
        head_dim=32,
        num_experts_per_tok=3,
        norm_topk_prob=True,
    ),
    "gemma3": _gemma3(num_hidden_layers=7, sliding_window=40),
    "gemma2": _gemma2(),
    # Every prompt is past the original context, so transformers too uses the long factors.
    "phi3": replace(
        _phi3(
            heads=4,
            kv_heads=2,
            pairs=24,
            rope={"type": "longrope"},
            hidden_size=256,
            partial_rotary_factor=0.75,
            original_max_position_embeddings=32,
            sliding_window=75,
            tie_word_embeddings=True,
        ),
        prompt_lengths=(33, 40, 1230),
    ),
    "deepseek-v2": _deepseek_v2(
        heads=4,
        q_lora_rank=None,
        kv_lora_rank=80,
        qk_nope_head_dim=24,
        qk_rope_head_dim=16,
        v_head_dim=40,
        n_routed_experts=8,
        n_shared_experts=2,
        rope_theta=10000.0,
        rope_scaling={
            "type": "yarn",
            "factor": 8.0,
            "original_max_position_embeddings": 256,
            "mscale": 1.0,
            "mscale_all_dim": 0.707,
        },
    ),
}

# Head counts that are awkward to tile or to share out, named by query and kv-heads.
SHAPES = {
    "heads-28-4": _llama_like("qwen2", "BF16", 28, 4, head_dim=64, intermediate_size=352),
    "heads-8-2": _llama_like("qwen3", "BF16", 8, 2, head_dim=64, attention_bias=True),
    "heads-12-2": _llama_like("llama", "BF16", 12, 2, head_dim=80, hidden_size=96),
    "heads-16-1": _llama_like("llama", "BF16", 16, 1, head_dim=64),
}

VARIANTS = {
    # Its context is the original one, so it has the short factors.
    "phi3-short": _phi3(
        heads=2,
        kv_heads=2,
        pairs=48,
        rope={"type": "su", "factor": 32.0},
        hidden_size=192,
        max_position_embeddings=320,
        original_max_position_embeddings=320,
    ),
    # Low-rank queries, groups of experts, and heads of the published sizes.
    "deepseek-v2-large": _deepseek_v2(
        heads=2,
        q_lora_rank=48,
        kv_lora_rank=512,
        qk_nope_head_dim=128,
        qk_rope_head_dim=64,
        v_head_dim=128,
        n_routed_experts=12,
        n_shared_experts=1,
        topk_method="group_limited_greedy",
        n_group=4,
        topk_group=2,
        rope_scaling={"rope_type": "linear", "factor": 4.0},
    ),
    "gemma3-5-to-1": _gemma3(num_hidden_layers=6, sliding_window=64),
    # Its weights are not renormalised, and max_window_layers spares no layer the window.
    "qwen3-moe-fused": _qwen3_moe(
        [1],
        count=5,
        fused=True,
        decoder_sparse_step=2,
        num_experts_per_tok=2,
        use_sliding_window=True,
        sliding_window=40,
        max_window_layers=1,
    ),
    # It leaves much to defaults, as published ones do. Its 13 window and 2 full layers make groups
    # of two, one of them short.
    "gemma3-multimodal": Checkpoint(
        {
            "architectures": ["Gemma3ForConditionalGeneration"],
            "model_type": "gemma3",
            "text_config": {
                "model_type": "gemma3_text",
                "vocab_size": VOCAB_SIZE,
                "hidden_size": 48,
                "intermediate_size": 64,
                "num_hidden_layers": 15,
                "num_attention_heads": 2,
                "num_key_value_heads": 1,
                "attention_bias": True,
                "max_position_embeddings": MAX_POSITIONS,
                "sliding_window": 24,
                "layer_types": [
                    "full_attention" if index in (1, 12) else "sliding_attention"
                    for index in range(15)
                ],
                "rope_parameters": {
                    "full_attention": {
                        "rope_type": "yarn",
                        "factor": 4.0,
                        "original_max_position_embeddings": 512,
                        "beta_fast": 8,
                        "beta_slow": 2,
                        "mscale": 2.0,
                        "mscale_all_dim": 0.5,
                    },
                    "sliding_attention": {"rope_type": "linear", "factor": 2.0, "rope_theta": 3e3},
                },
            },
            "vision_config": {
                "model_type": "siglip_vision_model",
                "hidden_size": 8,
                "intermediate_size": 8,
                "num_hidden_layers": 1,
                "num_attention_heads": 1,
            },
        },
        multimodal_gemma3_tensors,
        "BF16",
    ),
}

CHECKPOINTS = FAMILIES | SHAPES | VARIANTS


def _write_json(path: Path, value: Any) -> None:
    path.write_text(json.dumps(value, indent=1), encoding="ascii")


def _write_safetensors(path: Path, name: str, tensors: list[Tensor], dtype: str) -> None:
    header: dict[str, Any] = {"__metadata__": {"format": "pt"}}
    data = bytearray()
    for tensor in tensors:
        start = len(data)
        data += _encode(_values(name, tensor), dtype)
        offsets = [start, len(data)]
        header[tensor.name] = {"dtype": dtype, "shape": tensor.shape, "data_offsets": offsets}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def _write_weights(folder: Path, name: str, checkpoint: Checkpoint) -> None:
    tensors = list(checkpoint.tensors(checkpoint.config))
    if checkpoint.shards == 1:
        _write_safetensors(folder / "model.safetensors", name, tensors, checkpoint.dtype)
        return
    weight_map = {}
    for shard in range(checkpoint.shards):
        file = f"model-{shard + 1:05}-of-{checkpoint.shards:05}.safetensors"
        share = tensors[shard :: checkpoint.shards]
        _write_safetensors(folder / file, name, share, checkpoint.dtype)
        weight_map |= {tensor.name: file for tensor in share}
    _write_json(folder / "model.safetensors.index.json", {"metadata": {}, "weight_map": weight_map})


def write_checkpoint(name: str, folder: Path) -> Path:
    """Writes the checkpoint of that name, with its tokenizer, and returns `folder`."""
    checkpoint = CHECKPOINTS[name]
    folder.mkdir(parents=True, exist_ok=True)
    _write_json(folder / "config.json", checkpoint.config)
    _write_json(folder / "generation_config.json", {"eos_token_id": EOS_TOKENS})
    _write_json(folder / "tokenizer.json", tiny_tokenizer.tokenizer_json())
    _write_weights(folder, name, checkpoint)
    return folder


def folder_digest(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(folder.iterdir()):
        digest.update(path.name.encode() + hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Writes a tiny random checkpoint.")
    parser.add_argument("name", choices=CHECKPOINTS)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    write_checkpoint(arguments.name, arguments.folder)
