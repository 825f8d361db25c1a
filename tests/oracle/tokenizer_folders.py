"""Writes what transformers' AutoTokenizer makes of whole folders, for the tests to compare with.

Run it from the root of the checkout: python -m tests.oracle.tokenizer_folders. For a longer run,
write to another file and name it to the tests in QUIRE_TOKENIZER_FOLDERS.
"""

import argparse
import json
import random
import tempfile
from pathlib import Path
from typing import Any

from transformers import AutoTokenizer

from tests.support import tokenizer_folders

Json = dict[str, Any]

TEXTS = [
    "Good morning,  12 days\n\n3 e\u0301 it'S",
    " the <s>the</s> the <unk>",
    "a <new> b<new>c <NEW>  <other>  d <last> <eos><|endoftext|>the<pad>",
]
TEMPLATE = (
    "{{ bos_token }}|{{ eos_token }}|{{ pad_token }}|{{ my_token }}|{{ messages[0].content }}"
)
CHAT = [{"role": "system", "content": "the <new></s> the"}]


def token(content: str, **flags: bool) -> Json:
    names = ("special", "normalized", "lstrip", "rstrip", "single_word")
    return {"content": content} | dict.fromkeys(names, False) | flags


def folder(family: str, kind: str, config: Json | None, **files: Any) -> Json:
    """`files` are named without ".json"; `added` are further tokens of tokenizer.json."""
    added = files.pop("added", [])
    files |= {} if config is None else {"tokenizer_config": config}
    return {"family": family, "kind": kind, "added": added, "files": files}


def chosen_folders() -> dict[str, Json]:
    llama = {"tokenizer_class": "LlamaTokenizerFast"}
    listed = {"1": token("<s>", special=True), "901": token("<new>", lstrip=True)}
    return {
        "split_special_tokens": folder("llama", "bytes", {"split_special_tokens": True}),
        "infinity": folder(
            "llama", "bytes", {"model_max_length": float("inf"), "eos_token": "</s>"}
        ),
        "added_tokens_decoder": folder("llama", "bytes", {"added_tokens_decoder": listed}),
        "named_but_absent": folder("llama", "bytes", {"pad_token": "<pad>", "my_token": "<new>"}),
        "named_and_added": folder("llama", "bytes", {"pad_token": "<new>"}, added=[token("<new>")]),
        "additional": folder("llama", "bytes", {"additional_special_tokens": ["<other>", "<new>"]}),
        "older_files": folder(
            "llama",
            "bytes",
            {"eos_token": "</s>"},
            special_tokens_map={"eos_token": {"content": "<eos>", "rstrip": True}},
            added_tokens={"<new>": 902, "<other>": 901},
        ),
        "gpt2_class": folder("llama", "bytes", {"tokenizer_class": "GPT2Tokenizer"}),
        "prefix_space": folder("gpt2", "bytes", {"add_prefix_space": True}),
        "qwen2_whatever_it_says": folder("qwen2", "bytes", llama),
        "slow_qwen2": folder("qwen2", "bytes", {"added_tokens_decoder": listed}, vocab=True),
        "slow_gpt2": folder(
            "gpt2", "bytes", {"add_bos_token": True, "bos_token": "<s>"}, vocab=True
        ),
        "llama_class": folder("llama", "pieces", llama),
        "llama_legacy": folder("llama", "pieces", llama | {"legacy": True}),
        "llama_no_prefix": folder("llama", "pieces", llama | {"add_prefix_space": False}),
        "mistral_as_its_file": folder("mistral", "pieces", llama),
        "gemma_class": folder("gemma2", "pieces", None),
        "code_llama": folder("llama", "pieces", {"tokenizer_class": "CodeLlamaTokenizer"}),
        **{
            name: folder("llama", "bytes", {"tokenizer_class": name, "add_prefix_space": True})
            for name in (
                "CodeGenTokenizer",
                "CohereTokenizer",
                "GPTNeoXTokenizer",
                "Qwen3_5Tokenizer",
            )
        },
    }


def random_folder(chance: random.Random) -> Json:
    def some(options: dict[str, list[Any]]) -> Json:
        return {k: chance.choice(values) for k, values in options.items() if chance.random() < 0.3}

    def tokens() -> list[Json]:
        flags = ("special", "normalized", "lstrip", "rstrip")
        return [
            token(content, **{flag: chance.random() < 0.3 for flag in flags})
            for content in chance.sample(["<new>", "<other>", "<last>"], chance.randrange(4))
        ]

    kind = chance.choice(["bytes", "pieces"])
    families = ["qwen2", "qwen3", "gpt2"] if kind == "bytes" else ["gemma2"]
    classes = ["GPT2Tokenizer", "Qwen2TokenizerFast"] if kind == "bytes" else ["GemmaTokenizer"]
    first_id = tokenizer_folders.vocabulary_size(kind)
    names: dict[str, list[Any]] = {
        "bos_token": ["<s>", None],
        "eos_token": ["</s>", "<eos>", "<last>"],
        "pad_token": ["<pad>", "<unk>", "<other>"],
        "additional_special_tokens": [["<other>"], ["<last>", "<new>"]],
    }
    config = some(
        names
        | {
            "legacy": [True, False],
            "add_prefix_space": [True, False],
            "add_bos_token": [True, False],
            "split_special_tokens": [True, False, False],
            "my_token": ["<new>"],
            "extra_special_tokens": [{}, ["<new>"], {"my_token": "<last>"}],
            "added_tokens_decoder": [{str(first_id + i): t for i, t in enumerate(tokens())}],
        }
    )
    if chance.random() < 0.8:
        config["tokenizer_class"] = chance.choice(
            [*classes, "LlamaTokenizer", "PreTrainedTokenizerFast"]
        )
    files = some({"special_tokens_map": [some(names)], "added_tokens": [{"<last>": first_id + 3}]})
    family = chance.choice([*families, "llama", "llama", "mistral", "phi3"])
    return folder(family, kind, config, added=tokens(), **files)


def expectations(case: Json) -> Json:
    with tempfile.TemporaryDirectory() as path:
        tokenizer_folders.write(case, Path(path), TEMPLATE)
        Path(path, "config.json").write_text(json.dumps({"model_type": case["family"]}))
        tokenizer = AutoTokenizer.from_pretrained(path)
    ids = [tokenizer.encode(text) for text in TEXTS]
    return {
        "ids": ids,
        "decoded": [tokenizer.decode(ids[-1], skip_special_tokens=skip) for skip in (False, True)],
        "chat": tokenizer.apply_chat_template(CHAT, return_dict=False),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default="tests/data/tokenizers/folders.jsonl")
    parser.add_argument("--generated", type=int, default=12, help="how many random folders")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    chance = random.Random(options.seed)
    cases = chosen_folders() | {
        f"random_{index}": random_folder(chance) for index in range(options.generated)
    }
    # The first line is the input.
    rows = [{"texts": TEXTS, "template": TEMPLATE, "chat": CHAT}]
    rows += [{"name": name, **case, **expectations(case)} for name, case in cases.items()]
    options.output.write_text("".join(json.dumps(row) + "\n" for row in rows))


if __name__ == "__main__":
    main()
