"""A GPT-2 checkpoint that recites: the token at each position is fixed, whatever came before.

Its layer is all zeros, and each position's embedding is a large copy of the next token's. So the
length of a prompt picks the script that follows it.
"""

import json
import re
import struct
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tests.support import tiny_tokenizer

END = 2  # The end-of-sequence token.
FAULT = -1  # In a script: the logits from this point on are not finite.

_WIDTH = 64
_POSITIONS = 4096
_FILLER = tiny_tokenizer.id_of(b".")


def spell(text: str, markers: Sequence[str] = ()) -> list[int]:
    """A token for each byte, and for each of the checkpoint's `markers`."""
    ids = {marker: tiny_tokenizer.SIZE + index for index, marker in enumerate(markers)}
    pieces = re.findall("|".join([*map(re.escape, markers), "."]), text, re.DOTALL)
    tokens = []
    for piece in pieces:
        if piece in ids:
            tokens.append(ids[piece])
        else:
            tokens += [tiny_tokenizer.id_of(bytes([byte])) for byte in piece.encode()]
    return tokens


def _tensors(scripts: dict[int, list[int]], vocab_size: int) -> dict[str, np.ndarray]:
    # Of equal length and zero mean, so that each is most like itself even after a LayerNorm.
    signs = np.tile([1.0, -1.0], (vocab_size, _WIDTH // 2))
    embeddings = np.random.default_rng(0).permuted(signs, axis=1)
    tape = np.full(_POSITIONS + 1, _FILLER)
    for start, tokens in scripts.items():
        tape[start : start + len(tokens)] = tokens
    positions = np.where(tape[1:, None] == FAULT, np.nan, 100 * embeddings[tape[1:]])

    tensors = {"wte.weight": embeddings, "wpe.weight": positions}
    for norm in ("h.0.ln_1", "h.0.ln_2", "ln_f"):
        tensors |= {f"{norm}.weight": np.full(_WIDTH, 4.0), f"{norm}.bias": np.zeros(_WIDTH)}
    for name, parts in (("attn.c_attn", 3), ("attn.c_proj", 1), ("mlp.c_fc", 1), ("mlp.c_proj", 1)):
        tensors[f"h.0.{name}.weight"] = np.zeros((_WIDTH, parts * _WIDTH))
        tensors[f"h.0.{name}.bias"] = np.zeros(parts * _WIDTH)
    return tensors


def write_checkpoint(
    folder: Path, scripts: dict[int, list[int]], markers: Sequence[str] = (), special: bool = True
) -> Path:
    """`scripts` gives the tokens that follow a prompt of each length. Elsewhere it says dots.

    `markers` become added tokens.
    """
    vocab_size = tiny_tokenizer.SIZE + len(markers)
    tokenizer = tiny_tokenizer.tokenizer_json()
    added = tokenizer["added_tokens"]
    for token_id, marker in enumerate(markers, tiny_tokenizer.SIZE):
        added.append(added[0] | {"id": token_id, "content": marker, "special": special})
    header, data = {}, bytearray()
    for name, values in _tensors(scripts, vocab_size).items():
        offsets = [len(data), len(data) + 4 * values.size]
        header[name] = {"dtype": "F32", "shape": values.shape, "data_offsets": offsets}
        data += values.astype("<f4").tobytes()
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    config = {
        "architectures": ["GPT2LMHeadModel"],
        "model_type": "gpt2",
        "vocab_size": vocab_size,
        "eos_token_id": END,
        "n_embd": _WIDTH,
        "n_inner": _WIDTH,
        "n_head": 1,
        "n_layer": 1,
        "n_positions": _POSITIONS,
        "activation_function": "gelu_new",
        "layer_norm_epsilon": 1e-5,
    }
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return folder
