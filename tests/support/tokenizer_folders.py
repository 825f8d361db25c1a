"""Writes the tokenizer files of a case from tests/oracle/tokenizer_folders.py."""

import copy
import json
from pathlib import Path
from typing import Any

_DATA = Path(__file__).parents[1] / "data" / "tokenizers"
_SPACE = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
_UNSPACE = {"type": "Replace", "pattern": {"String": "▁"}, "content": " "}
_BYTES = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
_DIGITS = {"type": "Digits", "individual_digits": True}
_STRIP = {"type": "Strip", "content": " ", "start": 1, "stop": 0}

# Stages that differ from those of every class of transformers', so that a wrong choice shows.
_KINDS: dict[str, tuple[str, dict[str, Any]]] = {
    "bytes": (
        "byte_level.json",
        {"pre_tokenizer": {"type": "Sequence", "pretokenizers": [_DIGITS, _BYTES]}},
    ),
    "pieces": (
        "sentencepiece.json",
        {
            "normalizer": {
                "type": "Sequence",
                "normalizers": [{"type": "Prepend", "prepend": "▁"}, _SPACE],
            },
            "decoder": {
                "type": "Sequence",
                "decoders": [_UNSPACE, {"type": "ByteFallback"}, {"type": "Fuse"}, _STRIP],
            },
        },
    ),
}


def tokenizer_json(kind: str) -> dict[str, Any]:
    """`kind` is "bytes", as in GPT-2, or "pieces", as in Llama 2."""
    name, stages = _KINDS[kind]
    return dict(json.loads((_DATA / name).read_text())) | copy.deepcopy(stages)


def vocabulary_size(kind: str) -> int:
    return len(tokenizer_json(kind)["model"]["vocab"])


def write(case: dict[str, Any], folder: Path, template: str) -> None:
    tokenizer = tokenizer_json(case["kind"])
    for token_id, token in enumerate(case["added"], vocabulary_size(case["kind"])):
        tokenizer["added_tokens"].append({"id": token_id} | token)
    for name, value in (case["files"] | {"tokenizer": tokenizer}).items():
        (folder / f"{name}.json").write_text(json.dumps(value))
    if "vocab" in case["files"]:  # As a slow tokenizer is saved.
        (folder / "tokenizer.json").unlink()
        (folder / "vocab.json").write_text(json.dumps(tokenizer["model"]["vocab"]))
        merges = (m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"])
        (folder / "merges.txt").write_text("\n".join(["#version: 0.2", *merges, ""]))
    (folder / "chat_template.jinja").write_text(template)
