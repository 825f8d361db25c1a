"""The parts depend on each other one way only. docs/internals/architecture.md gives the reasons."""

import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]

# What each part may include beside itself. The generated headers are under quire/.
MAY_INCLUDE = {
    "common": [],
    "proto": ["common", "quire/worker_protocol"],
    "kernels": ["common"],
    "worker/model": ["common", "kernels"],
    "worker/runtime": ["common", "kernels", "worker/model", "proto", "quire/worker_protocol"],
    "worker": ["common", "kernels"],
    "scheduler/core": ["common"],
    "scheduler/text": ["common"],
    "scheduler/engine": ["common", "scheduler/core", "proto", "quire/worker_protocol"],
    "scheduler/api": [
        "common",
        "scheduler/core",
        "scheduler/text",
        "scheduler/engine",
        "proto/support",
        "quire/rpc",
        "quire/v1",
    ],
    "scheduler": ["common", "proto/support"],
    "cli": ["common", "quire/rpc", "quire/v1"],
}
PROJECT_FOLDERS = {part.split("/")[0] for part in MAY_INCLUDE} | {"quire", "tests"}

THREADS = r"thread|mutex|condition_variable|atomic|future|semaphore|latch|barrier|synchronization"
CLOCKS = r"chrono|time|clock"
SOCKETS = r"socket|netinet|netdb|unistd|poll|curl|boost"
PROTOBUF = r"grpc|protobuf|\.pb\.h"


def sources(part):
    suffixes = (".h", ".cc", ".cu", ".cuh")
    found = [path for path in (ROOT / part).rglob("*") if path.suffix in suffixes]
    assert found, f"{part} has no sources"
    return found


def includes(path):
    return re.findall(r'^\s*#\s*include\s*[<"]([^>"]+)', path.read_text(), re.MULTILINE)


def reachable_includes(part):
    """Every header that the part includes, itself or through other headers of the project."""
    reached = set()
    unread = sources(part)
    while unread:
        names = set(includes(unread.pop())) - reached
        reached |= names
        unread += [ROOT / name for name in names if (ROOT / name).is_file()]
    return reached


def part_of(path):
    """The innermost part that holds the file."""
    return max((part for part in MAY_INCLUDE if path.is_relative_to(ROOT / part)), key=len)


@pytest.mark.parametrize("part", MAY_INCLUDE)
def test_includes_run_one_way(part):
    allowed = tuple(f"{other}/" for other in [part, *MAY_INCLUDE[part]])
    wrong = [
        f"{path.relative_to(ROOT)} includes {name}"
        for path in sources(part)
        if part_of(path) == part
        for name in includes(path)
        if ".." in name or (name.split("/")[0] in PROJECT_FOLDERS and not name.startswith(allowed))
    ]
    assert not wrong


def test_the_scheduling_core_has_no_thread_clock_or_socket():
    forbidden = re.compile(f"{THREADS}|{CLOCKS}|{SOCKETS}")
    assert not list(filter(forbidden.search, reachable_includes("scheduler/core")))


def test_every_lock_is_one_that_lint_can_check():
    unchecked = re.compile(
        r"\bstd::(\w*mutex|condition_variable\w*|lock_guard|(unique|scoped|shared)_lock)\b"
        r"|\bpthread_(mutex|rwlock|spinlock)_t\b"
        r"|\babsl::Mutex\b"  # ThreadSanitizer cannot see into the distribution's build of it.
        r"|NO_THREAD_SAFETY_ANALYSIS"
    )
    wrong = [
        f"{path.relative_to(ROOT)} uses {found[0]}"
        for folder in sorted(PROJECT_FOLDERS - {"quire"})
        for path in sources(folder)
        if path != ROOT / "common/mutex.h" and (found := unchecked.search(path.read_text()))
    ]
    assert not wrong


@pytest.mark.parametrize(
    "part", ["common", "kernels", "worker/model", "scheduler/core", "scheduler/text"]
)
def test_generated_types_stay_at_the_edges(part):
    assert not list(filter(re.compile(PROTOBUF).search, reachable_includes(part)))


@pytest.mark.parametrize("part", ["worker", "scheduler", "cli"])
def test_only_the_cuda_module_needs_the_cuda_toolkit(part):
    toolkit = re.compile(r"^(kernels/cuda/|cuda|cublas|nccl|nvtx)")
    assert not list(filter(toolkit.search, reachable_includes(part)))


@pytest.mark.parametrize("transport", ["http", "grpc"])
@pytest.mark.parametrize("dialect", ["dialect", "openai", "responses", "anthropic"])
def test_a_dialect_knows_no_transport(dialect, transport):
    reached = reachable_includes(f"scheduler/api/{dialect}")
    assert not [name for name in reached if name.startswith(f"scheduler/api/{transport}/")]


def test_the_engine_hides_its_protocol_from_the_api():
    assert not [name for name in reachable_includes("scheduler/api") if "worker_protocol" in name]


@pytest.mark.parametrize(
    ("program", "own", "foreign"),
    [
        ("quire-scheduler", "scheduler", ["kernels", "worker"]),
        ("quire-worker", "kernels", ["scheduler"]),
        ("quire", "cli", ["kernels", "worker", "scheduler"]),
    ],
)
def test_a_program_links_only_its_own_parts(programs, program, own, foreign):
    path = programs.folder / program
    symbols = subprocess.check_output(["nm", "--demangle", path], text=True)
    namespaces = set(re.findall(r"\bquire::(\w+)::", symbols))
    assert own in namespaces
    assert not namespaces.intersection(foreign)

    headers = subprocess.check_output(["readelf", "--dynamic", path], text=True)
    libraries = re.findall(r"Shared library: \[(.*)\]", headers)
    unwanted = "libcu(da|blas)|nccl" + ("|hwy|gloo" if "kernels" in foreign else "")
    assert libraries
    assert not list(filter(re.compile(unwanted).search, libraries))
