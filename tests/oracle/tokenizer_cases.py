"""Writes tests/data/tokenizers/: small tokenizers, and what `tokenizers` makes of varied text.

Run it from the root of the checkout. A case is a base (a file trained here, or a model on the
Hub) and a JSON merge patch that changes its pipeline.
"""

import json
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

Json = dict[str, Any]

OUTPUT = Path("tests/data/tokenizers")
HUB_MODELS = {"smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct", "gpt2": "openai-community/gpt2"}

TEXTS = [
    "",
    " ",
    "Good morning, the weather is fine.",
    "  two before, three   within, two after  ",
    "tabs\tand\r\nlines\n\n\n  indented\n",
    "I'm sure they'LL say it'S what we'd've DON'T it'\u017f",
    "1234567 3.14159 x2y \u0663\u0664\u0665\u0666 \u00bd\u2167\u00b2",
    "if (a[i] >= b_c) { return *p++; } // $5 ~`^|",
    "P\u0159\u00edli\u0161 \u017elu\u0165ou\u010dk\u00fd k\u016f\u0148, Stra\u00dfe",
    "e\u0301 a\u0323\u0307 a\u0307\u0323 \u212b \ufb01 \u2460 \uff21 \u0344 =\u0338",
    "\u0130stanbul \u039f\u0394\u039f\u03a3 \u041f\u0440\u0438\u0432\u0435\u0442",
    "\u4f60\u597d\uff0c\u4e16\u754c\u3002\u3053\u3093\u306b\u3061\u306f\u30ab\u30fc",
    "\ud55c\uae00 \u1112\u1161\u11ab \uac00\u11a7",
    "\u0645\u0631\u062d\u0628\u0627 \u05e9\u05c1\u05b8\u05dc \u0928\u092e\u0938\u094d\u0924\u0947",
    "\U0001f642 \U0001f469\u200d\U0001f4bb\U0001f1e8\U0001f1ff \u2764\ufe0f",
    "a\u00a0b\u2003\u2003c\u3000d\u0085e\u2028f\x0b\x0cg",
    "a \u180e\u180e b \u200b c \x1c\x1f d\ufeff",
    "nul\x00 del\x7f soft\u00ad \ufffd \U0010ffff \ue000",
    # Newer than Unicode 14; then newer than the library's normal forms.
    "a\U00031350's \U0002ebf0's \U00011f50\U00011f51's \ua7cb's \U0001fae8's",
    "a\u1df9\u0323 \U00011935\U00011930 \u32ff \U0001e030",
    "\u00b2\u00bd x\n\u2167\u0301 y",
    "\u2581 \u2581\u2581the \u0120the <0x41>",
    "<s>the start</s> and <s> again",
    "<|im_start|>user\nHi<|im_end|>\n<|endoftext|> <|im_",
    "a  <left>  b  <right>  c \u2003<both>\n <both> d<left><right>",
    "word words sword _word word. \u00e9word (word)",
    "The Weather, THE WEATHER <s><s>x <long> <long>er",
]

LLAMA3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_LEAD, _SUFFIX = r"[^\r\n\p{L}\p{N}]?", "(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
PHI4_WORDS = (
    f"{_LEAD}{_UPPER}*{_LOWER}+{_SUFFIX}|{_LEAD}{_UPPER}+{_LOWER}*{_SUFFIX}"
    r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
# One after another. The published class of letters has more ranges of the same kinds.
DEEPSEEK_SPLITS = [
    "[\r\n]",
    "\\s?[A-Za-z\u00b5\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u01ba\u03a3-\u03f5\U00010400-\U0001044f]+",
    "\\s?[!-/:-~\uff01-\uff0f\uff1a-\uff5e\u2018-\u201f\u3000-\u3002]+",
    r"\s+$",
    "[\u4e00-\u9fa5\u0800-\u4e00\uac00-\ud7ff]+",
]
BEHAVIORS = ["Removed", "Isolated", "MergedWithPrevious", "MergedWithNext", "Contiguous"]


def sequence(field: str, *members: Json) -> Json:
    return {"type": "Sequence", field: list(members)}


def split(pattern: Json, behavior: str = "Isolated", invert: bool = False) -> Json:
    return {"type": "Split", "pattern": pattern, "behavior": behavior, "invert": invert}


def replace(pattern: Json, content: str) -> Json:
    return {"type": "Replace", "pattern": pattern, "content": content}


def byte_level(prefix: bool = False, regex: bool = False) -> Json:
    return {
        "type": "ByteLevel",
        "add_prefix_space": prefix,
        "trim_offsets": True,
        "use_regex": regex,
    }


def before_bytes(*steps: Json) -> Json:
    return {"pre_tokenizer": sequence("pretokenizers", *steps, byte_level())}


def metaspace(scheme: str, splits: bool) -> Json:
    return {"type": "Metaspace", "replacement": "\u2581", "prepend_scheme": scheme, "split": splits}


def template(*names: str) -> Json:
    items = [{"Sequence" if n == "A" else "SpecialToken": {"id": n, "type_id": 0}} for n in names]
    specials = {n: {"id": n, "ids": [i], "tokens": [n]} for i, n in [(1, "<s>"), (2, "</s>")]}
    return {"type": "TemplateProcessing", "single": items, "pair": [], "special_tokens": specials}


def added(content: str, *flags: str) -> Json:
    names = ["single_word", "lstrip", "rstrip", "normalized", "special"]
    return {"id": 0, "content": content} | {name: name in flags for name in names}


def train(pre_tokenizer: pre_tokenizers.PreTokenizer, alphabet: list[str], size: int) -> Json:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizer
    trainer = trainers.BpeTrainer(
        vocab_size=size,
        special_tokens=["<unk>", "<s>", "</s>"],
        initial_alphabet=alphabet,
        show_progress=False,
    )
    # The later texts stay unseen, to need unknown tokens and byte fallback.
    tokenizer.train_from_iterator(TEXTS if alphabet else TEXTS[:11], trainer)
    trained: Json = json.loads(tokenizer.to_str())
    return trained | {"pre_tokenizer": None}


def make_bases() -> dict[str, Json]:
    # Tokens are trained across words, so that a wrong split changes the ids.
    whole_text = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    byte = train(whole_text, pre_tokenizers.ByteLevel.alphabet(), 900)
    byte["decoder"] = byte_level()
    # No merge leads to this one.
    byte["model"]["vocab"].setdefault("\u0120indented", len(byte["model"]["vocab"]))

    piece = train(pre_tokenizers.Metaspace(split=False), [], 300)
    model = piece["model"]
    for value in range(256):
        model["vocab"][f"<0x{value:02X}>"] = len(model["vocab"])
    model["merges"] = [" ".join(pair) for pair in model["merges"]]
    model |= {"unk_token": "<unk>", "fuse_unk": True, "byte_fallback": True}
    return {"byte_level.json": byte, "sentencepiece.json": piece}


def added_tokens() -> list[Json]:
    return [
        added("<s>", "special"),
        added("<left>", "lstrip"),
        added("<right>", "rstrip", "special"),
        added("<both>", "lstrip", "rstrip"),
        added("word", "single_word"),
        added("Weather", "normalized"),
        added("<long>"),
        added("<long>er"),
        added("\n\n"),
    ]


def byte_level_patches() -> dict[str, Json]:
    gpt2 = {"pre_tokenizer": byte_level(regex=True)}
    patches: dict[str, Json] = {
        "llama3": before_bytes(split({"Regex": LLAMA3_WORDS}))
        | {
            "model": {"ignore_merges": True},
            "post_processor": sequence("processors", byte_level(), template("<s>", "A")),
        },
        "qwen": before_bytes(split({"Regex": LLAMA3_WORDS.replace("{1,3}", "")}))
        | {"normalizer": {"type": "NFC"}},
        "phi4": before_bytes(split({"Regex": PHI4_WORDS}, "Removed", invert=True)),
        "deepseek": before_bytes(
            *(split({"Regex": pattern}) for pattern in DEEPSEEK_SPLITS),
            {"type": "Digits", "individual_digits": True},
        )
        | {"normalizer": sequence("normalizers"), "post_processor": byte_level(True, True)},
        "roberta": {
            "pre_tokenizer": byte_level(prefix=True, regex=True),
            "post_processor": {"type": "BertProcessing", "cls": ["<s>", 1], "sep": ["</s>", 2]},
        },
        "added_tokens": gpt2
        | {"normalizer": {"type": "Lowercase"}, "added_tokens": added_tokens()},
        "digits_punctuation": before_bytes(
            {"type": "Digits", "individual_digits": False},
            {"type": "Punctuation", "behavior": "Contiguous"},
        ),
        "whitespace": before_bytes({"type": "Whitespace"}) | {"decoder": None},
        "whitespace_split": before_bytes({"type": "WhitespaceSplit"}),
        "dialect": before_bytes(split({"Regex": r"\p{Han}+|^\w{,2}|[^(\s|[.,\u3002])]\h|\S$"})),
        "inverted": before_bytes(split({"Regex": r"\p{L}*"}, "MergedWithNext", invert=True)),
    }
    for form in ["NFD", "NFKC", "NFKD"]:
        patches[form.lower()] = gpt2 | {"normalizer": {"type": form}}
    for behavior in BEHAVIORS:
        patches[f"split_{behavior}"] = before_bytes(split({"String": " "}, behavior))
    return patches


def sentencepiece_patches() -> dict[str, Json]:
    to_marks = replace({"String": " "}, "\u2581")
    decoders = [replace({"String": "\u2581"}, " "), {"type": "ByteFallback"}, {"type": "Fuse"}]
    strip = {"type": "Strip", "content": " ", "start": 1, "stop": 0}
    llama2 = {
        "normalizer": sequence("normalizers", {"type": "Prepend", "prepend": "\u2581"}, to_marks),
        "post_processor": template("<s>", "A"),
        "decoder": sequence("decoders", *decoders, strip),
    }
    patches: dict[str, Json] = {
        "llama2": llama2,
        "phi3": llama2 | {"added_tokens": added_tokens()},
        "mistral": llama2 | {"normalizer": None, "pre_tokenizer": metaspace("first", False)},
        "gemma": {
            "normalizer": to_marks,
            "pre_tokenizer": split({"String": " "}, "MergedWithPrevious"),
            "post_processor": template("<s>", "A", "</s>"),
            "decoder": sequence("decoders", *decoders),
        },
        "stripped": llama2
        | {
            "normalizer": sequence(
                "normalizers",
                replace({"Regex": " {2,}"}, " "),
                {"type": "Strip", "strip_left": True, "strip_right": True},
            ),
            "pre_tokenizer": metaspace("first", True),
        },
    }
    for scheme in ["always", "first", "never"]:
        patches[f"metaspace_{scheme}"] = {
            "pre_tokenizer": metaspace(scheme, True),
            "decoder": metaspace(scheme, True),
            "model": {"byte_fallback": False, "fuse_unk": scheme == "always"},
        }
    return patches


def expectations(description: Json, texts: list[str]) -> Json:
    tokenizer = Tokenizer.from_str(json.dumps(description))
    ids = [tokenizer.encode(text).ids for text in texts]
    decoded = [tokenizer.decode(tokens, skip_special_tokens=True) for tokens in ids]
    return {
        "ids": ids,
        # Null where it is the text itself.
        "decoded": [None if new == old else new for new, old in zip(decoded, texts, strict=True)],
        "last_plain_ids": tokenizer.encode(texts[-1], add_special_tokens=False).ids,
        "last_decoded_with_special": tokenizer.decode(ids[-1], skip_special_tokens=False),
    }


def compact(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def write_cases(folder: Path, texts: list[str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    cases: dict[str, Json] = {}
    for name, model in HUB_MODELS.items():
        description = json.loads(Path(hf_hub_download(model, "tokenizer.json")).read_bytes())
        cases[name] = {"hub_model": model} | expectations(description, texts)
    styles = [byte_level_patches(), sentencepiece_patches()]
    for (file, base), patches in zip(make_bases().items(), styles, strict=True):
        (folder / file).write_text(compact(base) + "\n", encoding="utf-8")
        for name, patch in patches.items():
            patched = base | patch | {"model": base["model"] | patch.get("model", {})}
            cases[name] = {"base": file, "patch": patch} | expectations(patched, texts)
    rows = ",\n".join(f"{compact(name)}:{compact(case)}" for name, case in cases.items())
    document = f'{{"texts":{compact(texts)},\n"cases":{{\n{rows}\n}}}}\n'
    (folder / "cases.json").write_text(document, encoding="utf-8")


def write_long_word(folder: Path) -> None:
    """The ids of a megabyte of letters, which the test makes in the same way, as a checksum."""
    state, letters = 1, []
    for _ in range(1 << 20):
        state = state * 48271 % 2147483647
        letters.append("etaoinshrdlu"[state % 12])
    ids = Tokenizer.from_pretrained(HUB_MODELS["smollm2"]).encode("".join(letters)).ids
    checksum = 0
    for token in ids:
        checksum = (checksum * 31 + token) % 2**32
    (folder / "long_word.json").write_text(
        compact({"count": len(ids), "checksum": checksum}) + "\n"
    )


if __name__ == "__main__":
    write_cases(OUTPUT, TEXTS)
    write_long_word(OUTPUT)
