"""What transformers computes for each model, as stored in tests/data/models/."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from tests.support.tiny_checkpoints import FAMILIES

TEST_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
REAL_MODELS = [TEST_MODEL, "openai-community/gpt2"]
# Those that have F16Expectations.
F16_CHECKPOINTS = [*FAMILIES, "deepseek-v2-large"]

# How far a logprob may be from transformers' when both work in fp32.
F32_TOLERANCE = 2e-3

_FOLDER = Path(__file__).parents[1] / "data" / "models"


@dataclass(frozen=True)
class Case:
    """A prompt and its greedy continuation, which does not stop at end-of-sequence tokens."""

    prompt: list[int]
    output: list[int]
    # In fp32, for every token of the prompt and the output but the first.
    logprobs: list[float]
    # The likeliest few, at each position of the output.
    top_logprobs: list[list[float]]
    # Only for a model with a real tokenizer.
    prompt_text: str | None = None
    output_text: str | None = None


@dataclass(frozen=True)
class Expectations:
    made_with: str
    cases: list[Case]
    # How far transformers in bf16 is from `logprobs`, over all cases.
    bf16_max_error: float
    bf16_rms_error: float
    # Of a generated checkpoint: its digest, and how far each planted fault moves a logprob.
    digest: str | None = None
    fault_effects: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class F16Case(Case):
    """Rounding in f16 changes none of its greedy tokens, and none of its choices of experts."""

    # How far transformers in f16 is from `logprobs` and `top_logprobs`.
    f16_max_error: float
    f16_rms_error: float
    # How far `top_logprobs` move when the 8 tokens that matter least have another prompt's KV.
    wrong_page_effect: float

    @property
    def max_bound(self) -> float:
        return 2 * self.f16_max_error

    @property
    def rms_bound(self) -> float:
        return 2 * self.f16_rms_error


@dataclass(frozen=True)
class F16Expectations:
    """For a back end that has no fp32. The rounding of bf16 can hide a wrong page."""

    made_with: str
    digest: str
    cases: list[F16Case]


def _path(model: str) -> Path:
    return _FOLDER / f"{model.replace('/', '--')}.json"


def load(model: str) -> Expectations:
    """`model` is one of REAL_MODELS or the name of a tiny checkpoint."""
    fields = json.loads(_path(model).read_text(encoding="utf-8"))
    fields["cases"] = [Case(**case) for case in fields["cases"]]
    return Expectations(**fields)


def load_f16(name: str) -> F16Expectations:
    fields = json.loads(_path(f"{name}.f16").read_text(encoding="utf-8"))
    fields["cases"] = [F16Case(**case) for case in fields["cases"]]
    return F16Expectations(**fields)


def save(model: str, expectations: Expectations | F16Expectations) -> None:
    text = json.dumps(asdict(expectations), separators=(",", ":"))
    suffix = ".f16" if isinstance(expectations, F16Expectations) else ""
    _path(model + suffix).write_text(text + "\n", encoding="utf-8")
