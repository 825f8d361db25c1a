"""The tensors of each family's tiny checkpoints: names, shapes and the spread of their values."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

VOCAB_SIZE = 1001

# Attention scores get a standard deviation near 3, the square of this. Each query then leans on
# a few keys, so reading a wrong page changes the answer instead of being averaged away.
_QK_GAIN = 1.7
_LOGIT_DEVIATION = 2.5
# In 16 bits, near-ties give a few tokens another expert. With these gains on the routed experts'
# results, that moves a logprob about as far as other rounding does at its worst, while a fault in
# routing, which moves every token, still stands out. Renormalised weights are larger, up to
# 1 / top_k at a tie, so their gain is for each chosen expert.
_EXPERT_GAIN = 0.4
_RENORMALISED_GAIN = 0.05

Config = dict[str, Any]


@dataclass(frozen=True)
class Tensor:
    """A tensor of uniform random values."""

    name: str
    shape: tuple[int, ...]
    deviation: float
    mean: float = 0.0


@dataclass(frozen=True)
class Checkpoint:
    config: Config
    tensors: Callable[[Config], Iterator[Tensor]]
    dtype: str  # As safetensors spells it.
    shards: int = 1
    # Of the prompts that it is checked on, where the usual ones will not do.
    prompt_lengths: tuple[int, ...] = ()


def _linear(
    name: str, inputs: int, outputs: int, *, gain: float = 1.0, bias: bool = False
) -> Iterator[Tensor]:
    yield Tensor(f"{name}.weight", (outputs, inputs), gain / math.sqrt(inputs))
    if bias:
        yield Tensor(f"{name}.bias", (outputs,), 0.4)


def _norm(name: str, size: int, mean: float = 1.0) -> Tensor:
    return Tensor(f"{name}.weight", (size,), 0.2, mean)


def _final_norm(name: str, size: int) -> Tensor:
    """Its signs are mixed, or a model with tied embeddings would only repeat its input."""
    return Tensor(f"{name}.weight", (size,), _LOGIT_DEVIATION / math.sqrt(size))


def _gated_mlp(name: str, hidden: int, inner: int, gain: float = 1.0) -> Iterator[Tensor]:
    yield from _linear(f"{name}.gate_proj", hidden, inner)
    yield from _linear(f"{name}.up_proj", hidden, inner)
    yield from _linear(f"{name}.down_proj", inner, hidden, gain=gain)


def _experts(
    block: str, count: int, hidden: int, inner: int, *, fused: bool, gain: float = _EXPERT_GAIN
) -> Iterator[Tensor]:
    """Published checkpoints have tensors for each expert, and transformers 5 two for them all."""
    yield from _linear(f"{block}.gate", hidden, count)
    if fused:
        down_deviation = gain / math.sqrt(inner)
        yield Tensor(
            f"{block}.experts.gate_up_proj", (count, 2 * inner, hidden), 1 / math.sqrt(hidden)
        )
        yield Tensor(f"{block}.experts.down_proj", (count, hidden, inner), down_deviation)
        return
    for expert in range(count):
        yield from _gated_mlp(f"{block}.experts.{expert}", hidden, inner, gain)


def _llama_like_layer(config: Config, layer: str) -> Iterator[Tensor]:
    hidden, inner = config["hidden_size"], config["intermediate_size"]
    head_dim = config.get("head_dim") or hidden // config["num_attention_heads"]
    q_size = config["num_attention_heads"] * head_dim
    kv_size = config["num_key_value_heads"] * head_dim
    out_bias = config.get("attention_bias", False)
    qkv_bias = out_bias or config["model_type"] == "qwen2"
    attention = f"{layer}.self_attn"

    yield _norm(f"{layer}.input_layernorm", hidden)
    yield from _linear(f"{attention}.q_proj", hidden, q_size, gain=_QK_GAIN, bias=qkv_bias)
    yield from _linear(f"{attention}.k_proj", hidden, kv_size, gain=_QK_GAIN, bias=qkv_bias)
    yield from _linear(f"{attention}.v_proj", hidden, kv_size, bias=qkv_bias)
    yield from _linear(f"{attention}.o_proj", q_size, hidden, bias=out_bias)
    if config["model_type"] in ("qwen3", "qwen3_moe"):
        yield _norm(f"{attention}.q_norm", head_dim, _QK_GAIN)
        yield _norm(f"{attention}.k_norm", head_dim, _QK_GAIN)
    yield _norm(f"{layer}.post_attention_layernorm", hidden)
    yield from _gated_mlp(f"{layer}.mlp", hidden, inner)


def llama_like_tensors(config: Config) -> Iterator[Tensor]:
    hidden = config["hidden_size"]
    yield Tensor("model.embed_tokens.weight", (VOCAB_SIZE, hidden), 1.0)
    for index in range(config["num_hidden_layers"]):
        yield from _llama_like_layer(config, f"model.layers.{index}")
    yield _final_norm("model.norm", hidden)
    if not config["tie_word_embeddings"]:
        yield Tensor("lm_head.weight", (VOCAB_SIZE, hidden), 1.0)


def gemma_tensors(config: Config, prefix: str = "model") -> Iterator[Tensor]:
    """Gemma adds 1 to every norm's weights, and multiplies the embedding by sqrt(hidden)."""
    hidden, head_dim = config["hidden_size"], config.get("head_dim", 256)
    yield Tensor(f"{prefix}.embed_tokens.weight", (VOCAB_SIZE, hidden), 1 / math.sqrt(hidden))
    for index in range(config["num_hidden_layers"]):
        layer = f"{prefix}.layers.{index}"
        shared = _llama_like_layer(config | {"head_dim": head_dim}, layer)
        yield from (tensor for tensor in shared if "layernorm" not in tensor.name)
        if config["model_type"] != "gemma2":
            yield _norm(f"{layer}.self_attn.q_norm", head_dim, 0.5)
            yield _norm(f"{layer}.self_attn.k_norm", head_dim, 0.5)
        yield _norm(f"{layer}.input_layernorm", hidden, 0.0)
        yield _norm(f"{layer}.pre_feedforward_layernorm", hidden, 0.0)
        # Small outputs, or so many layers would turn any rounding into noise.
        yield _norm(f"{layer}.post_attention_layernorm", hidden, -0.7)
        yield _norm(f"{layer}.post_feedforward_layernorm", hidden, -0.7)
    yield Tensor(f"{prefix}.norm.weight", (hidden,), _LOGIT_DEVIATION, -1.0)


def multimodal_gemma3_tensors(config: Config) -> Iterator[Tensor]:
    """Two tensors stand for the half that sees."""
    yield from gemma_tensors(config["text_config"], "language_model.model")
    width = config["vision_config"]["hidden_size"]
    yield _norm("vision_tower.vision_model.post_layernorm", width)
    yield _norm("multi_modal_projector.mm_soft_emb_norm", width)


def phi3_tensors(config: Config) -> Iterator[Tensor]:
    """Each of Llama's groups of projections is one tensor."""
    hidden, inner = config["hidden_size"], config["intermediate_size"]
    heads = config["num_attention_heads"]
    qkv_size = (heads + 2 * config["num_key_value_heads"]) * hidden // heads
    for tensor in llama_like_tensors(config):
        module = tensor.name.rsplit(".", 2)[0]
        if ".q_proj" in tensor.name:
            # LongRoPE's attention factor makes up the rest of the usual gain.
            yield from _linear(f"{module}.qkv_proj", hidden, qkv_size, gain=1.25)
        elif ".gate_proj" in tensor.name:
            yield from _linear(f"{module}.gate_up_proj", hidden, 2 * inner)
        elif not tensor.name.endswith(("k_proj.weight", "v_proj.weight", "up_proj.weight")):
            yield tensor


def _latent_attention(config: Config, attention: str) -> Iterator[Tensor]:
    hidden, heads = config["hidden_size"], config["num_attention_heads"]
    latent, rank = config["kv_lora_rank"], config["q_lora_rank"]
    key, rotary, value = (config[f"{part}_head_dim"] for part in ("qk_nope", "qk_rope", "v"))
    gain = 1.3  # With mscale_all_dim's, about the usual.
    if rank is None:
        yield from _linear(f"{attention}.q_proj", hidden, heads * (key + rotary), gain=gain)
    else:
        yield from _linear(f"{attention}.q_a_proj", hidden, rank, gain=0.5)
        yield _norm(f"{attention}.q_a_layernorm", rank)
        yield from _linear(f"{attention}.q_b_proj", rank, heads * (key + rotary), gain=gain)
    yield from _linear(f"{attention}.kv_a_proj_with_mqa", hidden, latent + rotary, gain=gain)
    yield _norm(f"{attention}.kv_a_layernorm", latent)
    yield from _linear(f"{attention}.kv_b_proj", latent, heads * (key + value), gain=gain)
    yield from _linear(f"{attention}.o_proj", heads * value, hidden)


def deepseek_v2_tensors(config: Config) -> Iterator[Tensor]:
    hidden, inner = config["hidden_size"], config["moe_intermediate_size"]
    dense = tuple(f"model.layers.{index}." for index in range(config["first_k_dense_replace"]))
    for tensor in llama_like_tensors(config):
        sparse = ".mlp." in tensor.name and not tensor.name.startswith(dense)
        if not sparse and "self_attn" not in tensor.name:
            yield tensor
    for index in range(config["num_hidden_layers"]):
        yield from _latent_attention(config, f"model.layers.{index}.self_attn")
        if index >= config["first_k_dense_replace"]:
            block = f"model.layers.{index}.mlp"
            yield from _experts(block, config["n_routed_experts"], hidden, inner, fused=False)
            shared = config["n_shared_experts"] * inner
            yield from _gated_mlp(f"{block}.shared_experts", hidden, shared)


def with_experts(
    checkpoint: Checkpoint, layers: Iterable[int], count: int, inner: int, *, fused: bool = False
) -> Checkpoint:
    """Puts routed experts in place of those layers' MLPs."""
    blocks = tuple(f"model.layers.{index}.mlp" for index in layers)

    def tensors(config: Config) -> Iterator[Tensor]:
        yield from (each for each in checkpoint.tensors(config) if not each.name.startswith(blocks))
        renormalised = config["model_type"] == "mixtral" or config.get("norm_topk_prob")
        gain = _RENORMALISED_GAIN * config["num_experts_per_tok"] if renormalised else _EXPERT_GAIN
        for block in blocks:
            yield from _experts(block, count, config["hidden_size"], inner, fused=fused, gain=gain)

    return replace(checkpoint, tensors=tensors)


def with_mixtral_names(checkpoint: Checkpoint) -> Checkpoint:
    names = {"mlp": "block_sparse_moe", "gate_proj": "w1", "up_proj": "w3", "down_proj": "w2"}

    def tensors(config: Config) -> Iterator[Tensor]:
        for tensor in checkpoint.tensors(config):
            parts = (names.get(part, part) for part in tensor.name.split("."))
            yield replace(tensor, name=".".join(parts))

    return replace(checkpoint, tensors=tensors)


def gpt2_tensors(config: Config) -> Iterator[Tensor]:
    hidden, inner = config["n_embd"], config["n_inner"]
    yield Tensor("transformer.wte.weight", (VOCAB_SIZE, hidden), 1.0)
    yield Tensor("transformer.wpe.weight", (config["n_positions"], hidden), 0.5)
    for index in range(config["n_layer"]):
        layer = f"transformer.h.{index}"
        for norm in ("ln_1", "ln_2"):
            yield _norm(f"{layer}.{norm}", hidden)
            yield Tensor(f"{layer}.{norm}.bias", (hidden,), 0.1)
        for name, inputs, outputs, gain in (
            ("attn.c_attn", hidden, 3 * hidden, _QK_GAIN),
            ("attn.c_proj", hidden, hidden, 0.6),
            ("mlp.c_fc", hidden, inner, 1.0),
            ("mlp.c_proj", inner, hidden, 1.0),
        ):
            # GPT-2 stores a matrix transposed.
            yield Tensor(f"{layer}.{name}.weight", (inputs, outputs), gain / math.sqrt(inputs))
            yield Tensor(f"{layer}.{name}.bias", (outputs,), 0.2)
    yield _final_norm("transformer.ln_f", hidden)
    yield Tensor("transformer.ln_f.bias", (hidden,), 0.02)
