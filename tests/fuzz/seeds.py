"""The inputs that fuzzing starts from: most are derived from the other tests' data."""

import json
import random
import struct
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tests.support.tiny_checkpoints import CHECKPOINTS

ROOT = Path(__file__).resolve().parents[2]
DATA = ROOT / "tests/data"


def _dump(value: Any) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()


def _read_json(name: str) -> Any:
    return json.loads((DATA / name).read_bytes())


def _read_json_lines(name: str) -> list[Any]:
    return [json.loads(line) for line in (DATA / name).read_bytes().splitlines()]


def _conversations() -> dict[str, Any]:
    return _read_json_lines("templates/chats.jsonl")[0]["conversations"]


def _patched(base: Any, patch: Any) -> Any:
    """JSON Merge Patch, in which tokenizers/cases.json is written."""
    if not isinstance(patch, dict):
        return patch
    base = base if isinstance(base, dict) else {}
    merged = base | {key: _patched(base.get(key), value) for key, value in patch.items()}
    return {key: value for key, value in merged.items() if value is not None}


def _tokenizers() -> dict[str, Any]:
    cases = _read_json("tokenizers/cases.json")["cases"]
    return {
        name: _patched(_read_json(f"tokenizers/{case['base']}"), case["patch"])
        for name, case in cases.items()
        if "base" in case
    }


def write_fixtures(build: Path) -> None:
    """What the targets load beside their input."""
    lossless = {"llama3", "phi4", "deepseek", "digits_punctuation", "dialect", "inverted"}
    (build / "tokenizers").mkdir(exist_ok=True)
    for name, tokenizer in _tokenizers().items():
        suffix = ".lossless.json" if name in lossless else ".json"
        (build / "tokenizers" / (name + suffix)).write_bytes(_dump(tokenizer))
    variables = _read_json_lines("templates/language.jsonl")[0] | _conversations()["two_calls"]
    (build / "variables.json").write_bytes(_dump(variables))


def safetensors() -> Iterator[bytes]:
    header = _dump(
        {
            "__metadata__": {"format": "pt"},
            "matrix": {"dtype": "BF16", "shape": [2, 4], "data_offsets": [0, 16]},
            "scalar": {"dtype": "F32", "shape": [], "data_offsets": [16, 20]},
            "empty": {"dtype": "F16", "shape": [0, 3], "data_offsets": [20, 20]},
            "mask": {"dtype": "BOOL", "shape": [4], "data_offsets": [20, 24]},
        }
    )
    yield header
    yield struct.pack("<Q", len(header)) + header + bytes(24)


def model_config() -> Iterator[bytes]:
    for checkpoint in CHECKPOINTS.values():
        yield _dump(checkpoint.config)
    cache = {"type": "float", "num_bits": 8}
    quantization = {"quant_method": "compressed-tensors", "kv_cache_scheme": cache}
    yield _dump(CHECKPOINTS["llama"].config | {"quantization_config": quantization})


def tokenizer_file() -> Iterator[bytes]:
    """With a few tokens each, so that most mutations fall on the pipeline."""
    vocab = ["<unk>", "<s>", "t", "h", "e", "th", "the", "▁", "Ġ", "<0x0A>"]
    model = {"vocab": {token: i for i, token in enumerate(vocab)}, "merges": ["t h", ["th", "e"]]}
    for tokenizer in _tokenizers().values():
        tokenizer["model"] |= model
        tokenizer["added_tokens"] = tokenizer["added_tokens"][-3:]
        yield _dump(tokenizer)


def tokenizer_text() -> Iterator[bytes]:
    texts = _read_json("tokenizers/cases.json")["texts"]
    for choice in range(len(_tokenizers())):
        for text in texts[choice % 3 :: 3]:
            yield bytes([choice]) + text.encode()


def jinja() -> Iterator[bytes]:
    for case in _read_json_lines("templates/language.jsonl")[1:]:
        yield case[0].encode()
    for path in sorted(DATA.glob("templates/*.jinja")):
        yield path.read_bytes()


def request_json() -> Iterator[bytes]:
    for chat in _conversations().values():
        yield _dump(chat | {"chat_template_kwargs": chat.get("kwargs")})
    yield b'{"prompt": "Hi", "max_tokens": 4, "min_tokens": 2, "n": 2, "best_of": 2, "seed": -1}'
    yield b'{"prompt": [[1, 2], "a"], "echo": true, "logprobs": 2, "max_tokens": 0, "store": false}'
    yield b'{"prompt": [5], "temperature": 0.5, "top_k": -1, "top_p": 0.9, "min_p": 0.1}'
    yield b'{"prompt": "", "repetition_penalty": 2, "presence_penalty": 1, "frequency_penalty": -1}'
    yield b'{"prompt": "a", "stop": ["b"], "stop_token_ids": [7], "logit_bias": {"7": -9, "8": 1}}'
    yield b'{"prompt": "a", "stream": true, "stream_options": {"include_usage": true}, "stop": "b"}'
    yield b'{"messages": [{"role": "user", "content": "a"}], "logprobs": true, "top_logprobs": 3}'
    yield b'{"tokens": [1, 2.0], "skip_special_tokens": true}'
    yield b'{"prompt": "a", "structured_outputs": {"choice": ["b"]}, "allowed_token_ids": [7]}'
    call = {"type": "function_call", "call_id": "1", "name": "f", "namespace": "n"}
    functions = [{"type": "function", "name": "f"}, {"type": "custom", "name": "c"}]
    yield _dump(
        {
            "input": [
                {"role": "user", "content": [{"type": "input_text", "text": "a"}]},
                {"type": "reasoning", "summary": []},
                call | {"arguments": "{}"},
                {"type": "function_call_output", "call_id": "1", "output": "b"},
            ],
            "tools": [{"type": "namespace", "name": "n", "tools": functions}],
            "tool_choice": {"type": "custom", "name": "c", "namespace": "n"},
        }
    )
    thought = {"type": "thinking", "thinking": "Hm.", "signature": ""}
    use = {"type": "tool_use", "id": "1", "name": "f", "input": {}}
    result = {"type": "tool_result", "tool_use_id": "1", "content": "b"}
    yield _dump(
        {
            "max_tokens": 4,
            "system": [{"type": "text", "text": "s"}],
            "messages": [
                {"role": "user", "content": "a"},
                {"role": "assistant", "content": [thought, use]},
                {"role": "user", "content": [result]},
            ],
            "tools": [{"name": "f", "input_schema": {"type": "object"}}],
            "tool_choice": {"type": "any"},
        }
    )


def tool_calls() -> Iterator[bytes]:
    harmony, gemma, glm, qwen, _, deepseek, mistral, _, hermes, llama = range(10)
    arguments = '{"city": "Plzeň \\"}", "at": {"x": [1]}}'
    call = f'{{"name": "f", "arguments": {arguments}}}'
    outputs = [
        (hermes, f"Well.\n<tool_call>\n{call}\n</tool_call>\n<tool_call>{call}</tool_call> Done."),
        (hermes, f"<think>\nHm.\n</think>\n\n<tool_call>[{call}, {call}]</tool_call>"),
        (llama, f'<|python_tag|>{call}; {{"name": "g", "parameters": {{}}}}'),
        (mistral, f"[THINK]Hm.[/THINK][TOOL_CALLS]f[CALL_ID]a1[ARGS]{arguments}"),
        (deepseek, f"<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>f<｜tool▁sep｜>{arguments}"),
        (qwen, "<tool_call><function=f><parameter=city>\nž\n</parameter></function></tool_call>"),
        (glm, "<tool_call>g<arg_key>a</arg_key><arg_value>[1]</arg_value></tool_call>"),
        (gemma, '<|tool_call>call:f{city:<|"|>ž<|"|>,at:[{x:1.5},None]}<tool_call|>'),
        (harmony, f"<|channel|>commentary to=functions.f json<|message|>{arguments}"),
    ]
    for index, text in outputs:
        yield bytes([index, 0]) + text.encode()


def grammars() -> Iterator[bytes]:
    text = {"type": "string", "minLength": 1, "maxLength": 3}
    node = {"type": "object", "properties": {"a": text, "next": {"$ref": "#"}}, "required": ["a"]}
    schemas = [
        node | {"additionalProperties": False},
        {"type": "array", "prefixItems": [{"enum": [1, "é", None]}], "items": text, "maxItems": 2},
        {"anyOf": [{"type": "integer", "minimum": -5, "multipleOf": 3}, {"const": {"a": []}}]},
        {"allOf": [{"$ref": "#/$defs/t"}, {"pattern": "^[a-c]+$"}], "$defs": {"t": text}},
        {"oneOf": [{"type": "number", "exclusiveMaximum": 0.5}, text | {"format": "date"}]},
    ]
    inputs = [
        *({"schema": schema} for schema in schemas),
        {"parameters": node},
        {"parameters": node, "strict": True, "marked": True},
        {"parameters": node, "argument": "a"},
        {"regex": r"(?i)[a-c]{2,3}(\d|é)+?/\."},
        {"choice": ["yes", "", 'a"\\\n']},
        {"lark": 'start: item ("," item)*\nitem: N | "(" start ")"\nN: /[0-9]+/\n%ignore " "'},
        {"lark": 'start: a %json {"type": "null"}\na[lazy]: /.*;/'},
    ]
    yield from map(_dump, inputs)


def protobuf(file: str, message: str, text: str) -> bytes:
    """The wire form of a message that is written as text."""
    command = ["protoc", f"--encode=quire.{message}", f"quire/{file}.proto"]
    return subprocess.check_output(command, cwd=ROOT / "proto", input=text.encode())


def _plan(text: str) -> bytes:
    return protobuf("worker_protocol/worker", "worker_protocol.Plan", text)


def step_plans() -> Iterator[bytes]:
    def start(slot: int, length: int, computed: int, sampling: str) -> str:
        return (
            f"starts {{ slot: {slot} generation: {length} tokens: {list(range(length))} "
            f"prompt_length: {length} computed_tokens: {computed} "
            f"sampling {{ repetition_penalty: 1 top_p: 1 {sampling} }} }} "
        )

    def blocks(slot: int, count: int) -> str:
        return (
            f"edit_slots: {[slot] * 2 * count} edit_groups: {[0] * count + [1] * count} "
            f"edit_indices: {[*range(count)] * 2} edit_blocks: {[*range(2 * count)]} "
        )

    def chunks(slots: list[int], tokens: list[int], yields: int = 1) -> str:
        return f"chunk_slots: {slots} chunk_tokens: {tokens} chunk_yields: {[yields] * len(slots)} "

    lists = "bias_tokens: [3, 49] bias_values: [1, -2] min_tokens: 2 stop_tokens: [2, 7]"
    epochs = [
        [start(0, 3, 0, lists) + blocks(0, 2) + chunks([0], [3]), *[chunks([0], [1])] * 3],
        [
            start(1, 6, 0, "logprobs: 20 prompt_logprobs: 2") + blocks(1, 2) + chunks([1], [4], 0),
            start(3, 2, 1, "prompt_logprobs: -1") + blocks(3, 1) + chunks([3, 1], [1, 2]),
            "step: 1 " + chunks([1, 3], [1, 1]),
        ],
        [  # To the end of the context, giving up a block that has left the window.
            start(2, 21, 16, "logprobs: -1") + blocks(2, 6) + chunks([2], [5]),
            "edit_slots: 2 edit_groups: 1 edit_indices: 0 edit_blocks: -1 " + chunks([2], [1]),
        ],
    ]
    for plans in epochs:
        yield b"\xfe\xed".join(map(_plan, plans))


def step_results() -> Iterator[bytes]:
    """Any bytes are a script."""
    for seed in range(20):
        yield random.Random(seed).randbytes(300)
