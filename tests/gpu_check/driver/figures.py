"""The report's tables of timings, with each figure beside its shares of the card's ceilings."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from tests.gpu_check.workloads import REHEARSAL, Model, Step, Work, Workloads

# The names of the ceilings, which are in bytes and in operations a second.
BANDWIDTH = "copy bandwidth"
ARITHMETIC = "bf16 arithmetic"
# With their values of QUIRE_CUDA_DEPENDENT_LAUNCH.
LAUNCH_SETTINGS = {"dependent launch on": "1", "dependent launch off": "0"}
# With their values of QUIRE_CUDA_FUSED_PRODUCT.
PRODUCT_SETTINGS = {"Quire": "1", "cuBLAS": "0"}

_ATTENTION_LIBRARIES = ("Quire", "SDPA flash", "SDPA cuDNN", "FlashInfer")
_SHARES = ("% of bandwidth", "% of arithmetic")

# What the parts found, by name.
Figures = dict[str, float]


@dataclass(frozen=True)
class Section:
    title: str
    text: str
    header: Sequence[str]
    rows: list[Sequence[str]]


@dataclass(frozen=True)
class _Timing:
    label: str
    work: Work
    seconds: float | None
    # What to show in place of its microseconds.
    shown: float | None = None


def _ratio(top: float | None, bottom: float | None, scale: float = 1) -> float | None:
    return scale * top / bottom if top is not None and bottom else None


def _number(value: float | None) -> str:
    if value is None:
        return "none"
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _shares(timing: _Timing, figures: Figures) -> list[float | None]:
    amounts = {BANDWIDTH: timing.work.bytes, ARITHMETIC: timing.work.flops or None}
    return [
        _ratio(_ratio(amount, timing.seconds), figures.get(ceiling), 100)
        for ceiling, amount in amounts.items()
    ]


def _section(
    title: str, text: str, timings: Iterable[_Timing], figures: Figures, unit: str = "Microseconds"
) -> Section:
    def row(timing: _Timing) -> Sequence[str]:
        of_bandwidth, of_arithmetic = _shares(timing, figures)
        values = [
            timing.shown or _ratio(timing.seconds, 1e-6),
            *(_ratio(timing.work.bytes, timing.seconds, 1e-9), of_bandwidth),
            *(_ratio(timing.work.flops or None, timing.seconds, 1e-12), of_arithmetic),
        ]
        return timing.label, *map(_number, values)

    header = ["", unit, "GB/s", _SHARES[0], "TFLOP/s", _SHARES[1]]
    return Section(title, text, header, [row(timing) for timing in timings if timing.seconds])


def _attention(sizes: Workloads, figures: Figures, library: str, key: str) -> _Timing:
    shape = sizes.attention[key]
    return _Timing(f"{shape.label}: {library}", shape.work, figures.get(f"{library} {key}"))


def _experts(sizes: Workloads, figures: Figures) -> Iterator[_Timing]:
    for shape in sizes.experts:
        weights = figures.get(f"{shape.label} active experts", 0) * shape.bytes_an_expert
        yield _Timing(shape.label, Work(weights, shape.flops), figures.get(shape.label))


def _products(sizes: Workloads, figures: Figures) -> Iterator[_Timing]:
    for shape in sizes.products:
        for setting in PRODUCT_SETTINGS:
            label = f"{shape.label}: {setting}"
            yield _Timing(label, shape.work, figures.get(label))


def _step(sizes: Workloads, figures: Figures, step: Step, setting: str) -> _Timing:
    label = f"{step.label}; {setting}"
    return _Timing(label, sizes.models["8b"].step_work(step.chunks), figures.get(label))


def _load_work(sizes: Workloads, model: Model, streams: int) -> Work:
    lengths = range(sizes.input_tokens, sizes.input_tokens + sizes.output_tokens - 1)
    decodes = (model.step_work([(1, cached)] * streams) for cached in lengths)
    return sum(decodes, model.step_work([(sizes.input_tokens, 0)] * streams))


def _load(sizes: Workloads, figures: Figures, library: str, key: str, streams: int) -> _Timing:
    model, rate = sizes.models[key], figures.get(f"{library} {key} x{streams}")
    label = f"{model.label}, {streams} at once, output tokens/s: {library}"
    seconds = _ratio(streams * sizes.output_tokens, rate)
    return _Timing(label, _load_work(sizes, model, streams), seconds, rate)


def _latency(sizes: Workloads, figures: Figures, key: str, name: str) -> _Timing:
    model, milliseconds = sizes.models[key], figures.get(f"Quire {key} {name} ms")
    chunks = {
        "token": (1, sizes.input_tokens + sizes.output_tokens // 2),
        "first token": (sizes.input_tokens, 0),
    }
    label = f"{model.label}, 1 at once, ms for a {name}: Quire"
    return _Timing(label, model.step_work([chunks[name]]), _ratio(milliseconds, 1e3), milliseconds)


def _serving(sizes: Workloads, figures: Figures) -> Iterator[_Timing]:
    for key in sizes.models:
        for streams in (1, sizes.streams):
            for library in ("Quire", "transformers"):
                yield _load(sizes, figures, library, key, streams)
        for name in ("token", "first token"):
            yield _latency(sizes, figures, key, name)


def _targets(sizes: Workloads, figures: Figures) -> Iterator[Sequence[str]]:
    def row(
        label: str, value: float | None, timing: _Timing, bound: str, target: float
    ) -> Sequence[str]:
        if value is None or sizes == REHEARSAL:
            outcome = "not measured"
        else:
            met = value >= target if bound == "at least" else value <= target
            outcome = "met" if met else "MISSED"
        numbers = map(_number, [value, *_shares(timing, figures)])
        return label, *numbers, f"{bound} {target:g}", outcome

    for key, target in (("wide", 90), ("long", 70)):
        timing = _attention(sizes, figures, "Quire", key)
        label = f"{sizes.attention[key].label}, % of copy bandwidth"
        yield row(label, _shares(timing, figures)[0], timing, "at least", target)
    timing = _attention(sizes, figures, "Quire", "prefill")
    rate = _ratio(timing.work.flops, timing.seconds, 1e-12)
    yield row(f"{sizes.attention['prefill'].label}, TFLOP/s", rate, timing, "at least", 550)
    for key, milliseconds in (("8b", 5.6), ("1b", 1.2)):
        timing = _latency(sizes, figures, key, "token")
        label = f"{sizes.models[key].label}, one stream, ms a token"
        yield row(label, timing.shown, timing, "at most", milliseconds)
    for step in sizes.steps:
        if step.cached:
            timing = _step(sizes, figures, step, next(iter(LAUNCH_SETTINGS)))
            yield row(f"{step.label}, ms", _ratio(timing.seconds, 1e-3), timing, "at most", 8)
    for key, model in sizes.models.items():
        timing = _load(sizes, figures, "Quire", key, sizes.streams)
        speed_up = _ratio(timing.shown, figures.get(f"transformers {key} x{sizes.streams}"))
        label = f"{model.label}, {sizes.streams} streams, times `generate_batch`"
        yield row(label, speed_up, timing, "at least", 3)


def _ceilings(sizes: Workloads, figures: Figures) -> Iterator[Sequence[str]]:
    if BANDWIDTH in figures:
        label = f"Bandwidth, GB/s read plus written: a copy of {sizes.copy_mebibytes:,} MiB"
        yield label, _number(figures[BANDWIDTH] / 1e9)
    if ARITHMETIC in figures:
        label = f"Arithmetic, TFLOP/s in bf16 through cuBLAS: {sizes.large_product.label}"
        yield label, _number(figures[ARITHMETIC] / 1e12)


def sections(sizes: Workloads, figures: Figures) -> Iterator[Section]:
    yield Section(
        "Ceilings",
        "Measured in this run. Every share below is of one of them.",
        ["", "Here"],
        list(_ceilings(sizes, figures)),
    )
    yield Section(
        "Targets",
        "",
        ["", "Here", *_SHARES, "Target on an H100", "Outcome"],
        list(_targets(sizes, figures)),
    )
    heads = sizes.attention["wide"]
    yield _section(
        "Attention",
        f"One layer in bf16, with {heads.q_heads} query and {heads.kv_heads} kv-heads of size "
        f"{heads.head_dim}, unless a row says otherwise. Only K and V count as bytes.",
        (
            _attention(sizes, figures, library, key)
            for key in sizes.attention
            for library in _ATTENTION_LIBRARIES
        ),
        figures,
    )
    yield _section(
        "Products",
        "In bf16, by outputs x inputs. Quire too leaves large batches to cuBLAS.",
        _products(sizes, figures),
        figures,
    )
    yield _section(
        "Sampler",
        "Its bytes are one reading of the logits. It multiplies no matrices.",
        (_Timing(shape.label, shape.work, figures.get(shape.label)) for shape in sizes.sampling),
        figures,
    )
    yield _section(
        "Experts",
        "One layer in bf16, without its router. Only the chosen experts' weights count as bytes.",
        _experts(sizes, figures),
        figures,
    )
    yield _section(
        "Steps",
        f"{sizes.models['8b'].label}: a worker's whole step, with random bf16 weights. Before "
        "sm_90 there is no dependent launch, whatever the setting.",
        (_step(sizes, figures, step, each) for step in sizes.steps for each in LAUNCH_SETTINGS),
        figures,
    )
    yield _section(
        "Serving",
        f"Random bf16 weights; {sizes.input_tokens} tokens in and {sizes.output_tokens} out.",
        _serving(sizes, figures),
        figures,
        unit="Here",
    )
