"""The Markdown report, and the log beside it."""

import platform
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from deploy.packages.relocatable import NVIDIA_LIBRARY
from tests.gpu_check.bundle import ORIGIN, Bundle
from tests.gpu_check.runner import Result
from tests.gpu_check.session import NOT_RUN, PASSED, UNFINISHED
from tests.gpu_check.workloads import REHEARSAL, Workloads

REPORT = "gpu-check.md"
LOG = "gpu-check.log"

_REHEARSAL_NOTE = (
    "**This was a rehearsal at tiny sizes. Its timings are not measurements**: they say nothing "
    "about the speed of any GPU."
)
_ATTENTION_LIBRARIES = ("Quire", "SDPA flash", "SDPA cuDNN", "FlashInfer")
# The log has the rest.
_MOST_FAILURES_OF_A_PART = 4
_MOST_LINES = 25
_MOST_LOG_CHARACTERS = 1_000_000

Results = dict[str, Result]
Figures = dict[str, float]


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        texts = (" ".join(cell.replace("|", r"\|").split()) for cell in cells)
        return f"| {' | '.join(texts)} |"

    return "\n".join([line(header), "|---" * len(header) + "|", *map(line, rows)])


def _ratio(top: float | None, bottom: float | None, scale: float = 1) -> float | None:
    return scale * top / bottom if top is not None and bottom else None


def _number(value: float | None) -> str:
    if value is None:
        return "none"
    return f"{value:,.0f}" if value >= 1000 else f"{value:.3g}"


def _verdict(results: Results) -> str:
    def named(*outcomes: str) -> str:
        return ", ".join(name for name, result in results.items() if result.outcome in outcomes)

    failed = {result.outcome for result in results.values() if result.failed} - {UNFINISHED}
    groups = {"Failed": named(*failed), "Not reached": named(UNFINISHED)}
    sentences = [f"**{label}: {names}.**" for label, names in groups.items() if names]
    sentences = sentences or ["**Every part that ran passed.**"]
    if skipped := named(NOT_RUN):
        sentences.append(f"Not run: {skipped}.")
    return " ".join(sentences)


def _host(bundle: Bundle, results: Results) -> str:
    facts = {name: fact for r in results.values() for name, fact in r.findings.facts.items()}
    runtime = "the bundle's" if bundle.own_runtime else "the host's"
    facts["Bundle"] = (bundle.root / ORIGIN).read_text()
    facts["System"] = f"{platform.platform()}, Python {platform.python_version()}"
    facts["glibc and libstdc++"] = runtime
    facts |= {
        name: path for name, path in bundle.module_libraries.items() if NVIDIA_LIBRARY.match(name)
    }
    return _table(["", ""], facts.items())


def _decode_share(sizes: Workloads, figures: Figures, library: str, key: str) -> float | None:
    """The rate at which it reads K and V, as a percentage of the copy's."""
    rate = _ratio(sizes.attention[key].kv_bytes, figures.get(f"{library} {key}"))
    return _ratio(rate, figures.get("copy bandwidth"), 100)


def _speed_up(figures: Figures, key: str, streams: int) -> float | None:
    load = f"{key} x{streams}"
    return _ratio(figures.get(f"Quire {load}"), figures.get(f"transformers {load}"))


def _targets(sizes: Workloads, figures: Figures) -> Iterator[Sequence[str]]:
    def row(label: str, value: float | None, bound: str, target: float) -> Sequence[str]:
        if value is None or sizes == REHEARSAL:
            outcome = "not measured"
        else:
            met = value >= target if bound == "at least" else value <= target
            outcome = "met" if met else "MISSED"
        return label, _number(value), f"{bound} {target:g}", outcome

    for key, target in (("wide", 85), ("long", 70)):
        label = f"{sizes.attention[key].label}, % of copy bandwidth"
        yield row(label, _decode_share(sizes, figures, "Quire", key), "at least", target)
    prefill = sizes.attention["prefill"]
    rate = _ratio(prefill.flops, figures.get("Quire prefill"), 1e-12)
    yield row(f"{prefill.label}, TFLOP/s", rate, "at least", 300)
    label = f"{sizes.models['8b'].label}, one stream, ms a token"
    yield row(label, figures.get("Quire 8b token ms"), "at most", 6.4)
    for key, model in sizes.models.items():
        label = f"{model.label}, {sizes.streams} streams, times `generate_batch`"
        yield row(label, _speed_up(figures, key, sizes.streams), "at least", 3)


def _attention(sizes: Workloads, figures: Figures) -> Iterator[Sequence[str]]:
    for key, shape in sizes.attention.items():
        times = [figures.get(f"{library} {key}") for library in _ATTENTION_LIBRARIES]
        yield f"{shape.label}, microseconds", *(_number(_ratio(time, 1e-6)) for time in times)
        unit, work = ("GB/s", shape.kv_bytes / 1e9)
        if shape.q_len > 1:
            unit, work = ("TFLOP/s", shape.flops / 1e12)
        yield f"{shape.label}, {unit}", *(_number(_ratio(work, time)) for time in times)


def _experts(sizes: Workloads, figures: Figures) -> Iterator[Sequence[str]]:
    for shape in sizes.experts:
        time = figures.get(shape.label)
        bandwidth = _ratio(figures.get(f"{shape.label} bytes"), time, 1e-9)
        values = _ratio(time, 1e-6), bandwidth, _ratio(shape.flops, time, 1e-12)
        yield shape.label, *map(_number, values)


def _serving(sizes: Workloads, figures: Figures) -> Iterator[Sequence[str]]:
    for key, model in sizes.models.items():
        for streams in (1, sizes.streams):
            rates = [figures.get(f"{name} {key} x{streams}") for name in ("Quire", "transformers")]
            label = f"{model.label}, {streams} at once, output tokens/s"
            yield label, *map(_number, [*rates, _speed_up(figures, key, streams)])
        for name in ("token", "first token"):
            value = figures.get(f"Quire {key} {name} ms")
            yield f"{model.label}, 1 at once, ms for a {name}", _number(value), "", ""


def _excerpt(text: str) -> str:
    lines = [line[:300] for line in text.strip().splitlines()]
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES // 2 : -_MOST_LINES // 2] = ["..."]
    return "\n".join(f"    {line}" for line in lines)


def _failures(results: Results) -> Iterator[str]:
    for part, result in results.items():
        checks = result.findings.checks.items()
        failed = [(name, check) for name, check in checks if check[0] not in (PASSED, NOT_RUN)]
        if not (result.failed and (failed or result.log)):
            continue
        yield f"## Failures in {part}"
        yield "\n".join(f"- {name}: {outcome}" for name, (outcome, _) in failed)
        for name, (_, details) in failed[:_MOST_FAILURES_OF_A_PART]:
            yield f"{name}:\n\n{_excerpt(details)}" if details else ""
        # The log repeats the failures above, but may also hold a server's reason.
        if result.log:
            yield f"From {LOG}:\n\n{_excerpt(result.log)}"


def _notes(results: Results) -> Iterator[Sequence[str]]:
    for part, result in results.items():
        for name, (outcome, details) in result.findings.checks.items():
            if details and outcome in (PASSED, NOT_RUN) and result.outcome != NOT_RUN:
                yield part, name, outcome, details


def render(bundle: Bundle, sizes: Workloads, results: Results) -> str:
    figures = {key: value for r in results.values() for key, value in r.findings.figures.items()}
    parts = [(name, r.outcome, f"{r.seconds:.0f}", r.note) for name, r in results.items()]
    heads = sizes.attention["wide"]
    blocks = [
        "# Quire GPU check",
        _REHEARSAL_NOTE if sizes == REHEARSAL else "",
        _verdict(results),
        _host(bundle, results),
        "## Parts",
        _table(["Part", "Outcome", "Seconds", "Checks"], parts),
        "## Targets",
        _table(["", "Here", "Target on an H100", "Outcome"], _targets(sizes, figures)),
        "## Attention",
        f"One layer in bf16, with {heads.q_heads} query and {heads.kv_heads} kv-heads of size "
        f"{heads.head_dim}, unless a row says otherwise. Other libraries run only the plain rows. "
        "Copy bandwidth in GB/s, read plus written: "
        f"{_number(_ratio(figures.get('copy bandwidth'), 1e9))}.",
        _table(["", *_ATTENTION_LIBRARIES], _attention(sizes, figures)),
        "## Experts",
        "One layer in bf16, without its router. Only the chosen experts' weights count as bytes.",
        _table(["", "Microseconds", "GB/s", "TFLOP/s"], _experts(sizes, figures)),
        "## Serving",
        f"Random bf16 weights; {sizes.input_tokens} tokens in and {sizes.output_tokens} out.",
        _table(["", "Quire", "`generate_batch`", "Ratio"], _serving(sizes, figures)),
        "## Notes",
        "Parity errors are multiples of transformers' own error in bf16, and may be 2 at most.",
        _table(["Part", "Check", "Outcome", "Details"], _notes(results)),
        *_failures(results),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def write(folder: Path, bundle: Bundle, sizes: Workloads, results: Results) -> None:
    """Replaces both files whole, so that they are never seen half written."""
    logs = (f"==== {name}\n{r.log[-_MOST_LOG_CHARACTERS:]}" for name, r in results.items())
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in ((REPORT, render(bundle, sizes, results)), (LOG, "\n".join(logs))):
        draft = folder / f"{name}.new"
        draft.write_text(text, encoding="utf-8")
        draft.replace(folder / name)
