"""The fuzz targets. Each is the program of that name in targets/."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from tests.fuzz import seeds, wire_seeds


@dataclass(frozen=True)
class Target:
    seeds: Callable[[], Iterator[bytes]]  # Its name is the target's.
    quick_runs: int
    max_bytes: int
    # Patterns of the sources whose string literals are the dictionary.
    sources: tuple[str, ...] = ()
    # No input is longer than a few kilobytes, so more than this is out of all proportion.
    max_allocation_mb: int = 32

    @property
    def name(self) -> str:
        return self.seeds.__name__

    @property
    def memory_flag(self) -> str:
        return f"-malloc_limit_mb={self.max_allocation_mb}"

    def dictionary(self) -> str:
        """In libFuzzer's format."""
        words = {"\\xef\\xbb\\xbf"}
        for pattern in self.sources:
            paths = list(seeds.ROOT.glob(pattern))
            assert paths, f"no source matches {pattern}"
            for path in paths:
                code = re.sub(r"#include.*", "", path.read_text(encoding="utf-8"))
                words.update(re.findall(r'"([!#-\[\]-~]{2,40})"', code))
        return "".join(f'"{word}"\n' for word in sorted(words))


_CONFIG = ("model_config.cc", "families/*.cc")
_REQUEST = (
    *(f"api/anthropic/{name}.cc" for name in ("history", "requests", "tools")),
    *(f"api/dialect/{name}.cc" for name in ("settings", "shape", "tool_choice")),
    *(f"api/responses/{name}.cc" for name in ("input", "request", "tools")),
    "api/openai/requests.cc",
    "api/openai/request_fields.cc",
    "text/chat/chat_*.cc",
)
_TOKENIZER = (
    "*tokenizer.cc",
    "*_json.cc",
    "added_tokens.cc",
    "components.cc",
    "decoder.cc",
    "normalizer.cc",
    "pattern.cc",
    "post_processor.cc",
    "regex_dialect.cc",
)

TARGETS = {
    target.name: target
    for target in [
        Target(seeds.safetensors, 3000, 4096, ("worker/model/checkpoint/safetensors_header.cc",)),
        Target(seeds.model_config, 2000, 4096, tuple(f"worker/model/{name}" for name in _CONFIG)),
        Target(
            seeds.tokenizer_file,
            1000,
            8192,
            tuple(f"scheduler/text/tokenizer/{name}" for name in _TOKENIZER),
        ),
        Target(seeds.tokenizer_text, 3000, 256),
        Target(seeds.jinja, 5000, 2048, ("scheduler/text/jinja/*.cc",)),
        Target(seeds.request_json, 2000, 4096, tuple(f"scheduler/{name}" for name in _REQUEST)),
        Target(
            seeds.tool_calls,
            5000,
            512,
            ("scheduler/text/output/output_parser.cc", "scheduler/text/output/argument_reader.cc"),
        ),
        # The checker allows a grammar this much.
        Target(seeds.grammars, 1000, 1024, ("scheduler/text/grammar/*.cc",), max_allocation_mb=128),
        Target(seeds.step_plans, 5000, 1024),
        # Protobuf reserves up to 50 MB for a damaged length. Only a trusted worker can send one.
        Target(seeds.step_results, 1000, 512, max_allocation_mb=64),
        Target(wire_seeds.http_framing, 2000, 1024, ("scheduler/api/http/wire_format.cc",)),
        Target(wire_seeds.grpc_framing, 2000, 2048, ("scheduler/api/grpc/grpc_headers.cc",)),
        Target(wire_seeds.grpc_messages, 2000, 4096),
    ]
}
