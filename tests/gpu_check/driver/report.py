"""The Markdown report, and the log beside it."""

import itertools
import platform
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from deploy.packages.relocatable import NVIDIA_LIBRARY
from tests.gpu_check.driver import figures
from tests.gpu_check.driver.runner import Result
from tests.gpu_check.driver.session import NOT_RUN, PASSED, UNFINISHED
from tests.gpu_check.driver.stages import TWO_RANK_PARTS
from tests.gpu_check.packing.bundle import ORIGIN, Bundle
from tests.gpu_check.workloads import REHEARSAL, Workloads

_REHEARSAL_NOTE = (
    "**This was a rehearsal at tiny sizes. Its timings are not measurements**: they say nothing "
    "about the speed of any GPU."
)
# The log has the rest.
_MOST_FAILURES_OF_A_PART = 4
_MOST_LINES = 25
_MOST_LOG_CHARACTERS = 1_000_000

Results = dict[str, Result]


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        texts = (" ".join(cell.replace("|", r"\|").split()) for cell in cells)
        return f"| {' | '.join(texts)} |"

    return "\n".join([line(header), "|---" * len(header) + "|", *map(line, rows)])


def verdict(results: Results) -> str:
    def named(*outcomes: str) -> str:
        return ", ".join(name for name, result in results.items() if result.outcome in outcomes)

    failed = {result.outcome for result in results.values() if result.failed} - {UNFINISHED}
    groups = {"Failed": named(*failed), "Not reached": named(UNFINISHED)}
    sentences = [f"**{label}: {names}.**" for label, names in groups.items() if names]
    sentences = sentences or ["**Every part that ran passed.**"]
    if skipped := named(NOT_RUN):
        sentences.append(f"Not run: {skipped}.")
    return " ".join(sentences)


def _nccl_caveat(results: Results) -> str:
    why = "A group of one tests no NCCL kernel, since NCCL returns at once from its in-place calls."
    if any(results[name].outcome == PASSED for name in TWO_RANK_PARTS if name in results):
        return f"{why} Only the parts on two ranks do."
    return f"**No NCCL kernel has passed a test here.** {why} That takes two GPUs."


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


def _timings(sizes: Workloads, results: Results) -> Iterator[str]:
    found = {key: value for r in results.values() for key, value in r.findings.figures.items()}
    for section in figures.sections(sizes, found):
        if section.rows:
            yield from (f"## {section.title}", section.text, _table(section.header, section.rows))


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
            yield f"From the log:\n\n{_excerpt(result.log)}"


def _notes(results: Results) -> Iterator[Sequence[str]]:
    for part, result in results.items():
        for name, (outcome, details) in result.findings.checks.items():
            if details and outcome in (PASSED, NOT_RUN) and result.outcome != NOT_RUN:
                yield part, name, outcome, details


def render(bundle: Bundle, sizes: Workloads, results: Results) -> str:
    parts = [(name, r.outcome, f"{r.seconds:.0f}", r.note) for name, r in results.items()]
    blocks = [
        "# Quire GPU check",
        _REHEARSAL_NOTE if sizes == REHEARSAL else "",
        verdict(results),
        _nccl_caveat(results),
        _host(bundle, results),
        "## Parts",
        _table(["Part", "Outcome", "Seconds", "Checks"], parts),
        *_timings(sizes, results),
        "## Notes",
        "Parity errors are multiples of transformers' own in that type, and may be 2 at most.",
        _table(["Part", "Check", "Outcome", "Details"], _notes(results)),
        *_failures(results),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def keep_earlier(path: Path) -> None:
    """Renames an earlier report and its log, which took time on a GPU, with a free number."""
    files = [file for file in (path, path.with_suffix(".log")) if file.exists()]
    for number in itertools.count(1):
        names = [file.with_suffix(f".{number}{file.suffix}") for file in files]
        if not any(name.exists() for name in names):
            break
    for file, name in zip(files, names, strict=True):
        file.rename(name)


def write(path: Path, bundle: Bundle, sizes: Workloads, results: Results) -> None:
    """Replaces the report and its log whole, so that they are never seen half written."""
    logs = (f"==== {name}\n{r.log[-_MOST_LOG_CHARACTERS:]}" for name, r in results.items())
    path.parent.mkdir(parents=True, exist_ok=True)
    texts = {path: render(bundle, sizes, results), path.with_suffix(".log"): "\n".join(logs)}
    for file, text in texts.items():
        draft = file.with_name(f"{file.name}.new")
        draft.write_text(text, encoding="utf-8")
        draft.replace(file)
