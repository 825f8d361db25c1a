"""The test suites of a build: what each needs built, and which files can change its result.

A unit suite is a test that CTest knows. An end-to-end suite is a file of tests/e2e.
"""

import functools
import json
import os
import re
import subprocess
import sys
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import passes
from inputs import ROOT, files_matching, ninja_tool, target_inputs

PROGRAMS = ("quire", "quire-grammar", "quire-scheduler", "quire-worker")
# What decides how any suite is run.
RUNNER = ("tools/test.sh", "tests/support/*.supp")
TEST_DEFINITION = re.compile(r"^TEST(?:_F|_P)?\(\s*(\w+),\s*(\w+)\)", re.MULTILINE)


@dataclass(frozen=True)
class Suite:
    name: str
    targets: tuple[str, ...]
    inputs: set[Path]
    # What else its result depends on.
    settings: object
    # False if files outside `inputs` can fail it too, so that only a quick check may skip it.
    self_contained: bool = True

    @functools.cached_property
    def key(self) -> str:
        return passes.digest(self.inputs, self.name, self.settings, _surroundings())

    def is_reached_by(self, changed: set[Path]) -> bool:
        # A program with cases for both back ends links the CPU's, which its CUDA cases do not test.
        if "gpu_emulator" in self.targets:
            changed = changed - files_matching("kernels/cpu")
        return not self.inputs.isdisjoint(changed)


@functools.cache
def _surroundings() -> object:
    """Tests have cases for each SIMD target that the processor has, and some read variables."""
    flags = re.findall(r"^(?:flags|Features)\s*:(.*)", Path("/proc/cpuinfo").read_text(), re.M)
    read = re.compile("QUIRE_(?!RERUN)|GTEST_|GPU_EMULATOR_|PYTEST_ADDOPTS")
    return flags[:1], {name: value for name, value in os.environ.items() if read.match(name)}


@functools.cache
def _commands_digest(build: Path, target: str) -> str:
    commands = "\n".join(ninja_tool(build, "commands", target))
    # CMake names a custom command's dependency file after a hash of the checkout's path.
    return passes.digest([], re.sub(r"CMakeFiles/d/\w+", "", commands))


def _built_from(build: Path, targets: tuple[str, ...]) -> tuple[set[Path], list[str]]:
    files = {path for target in targets for path in target_inputs(build, target)}
    return files, [_commands_digest(build, target) for target in targets]


@functools.cache
def _test_source(path: Path) -> str:
    is_test = path.is_relative_to(ROOT / "tests") and path.suffix in {".cc", ".h"}
    return path.read_text(encoding="utf-8") if is_test else ""


def _declaring_files(graph: dict[str, Any], node: int | None) -> Iterator[Path]:
    while node is not None:
        yield Path(graph["files"][graph["nodes"][node]["file"]])
        node = graph["nodes"][node].get("parent")


def unit_suites(build: Path) -> list[Suite]:
    listing = json.loads(subprocess.check_output(["ctest", "--show-only=json-v1"], cwd=build))
    suites = []
    for test in listing["tests"]:
        properties = {each["name"]: each["value"] for each in test["properties"]}
        targets = tuple(properties["LABELS"])
        files, commands = _built_from(build, targets)
        files |= files_matching(*RUNNER) | set(map(Path, properties.get("REQUIRED_FILES", [])))
        # They hold its flags, which CTest shows only once the program is built.
        files.update(_declaring_files(listing["backtraceGraph"], test["backtrace"]))
        if any("tests/data" in _test_source(path) for path in files):
            files |= files_matching("tests/data")
        suites.append(Suite(test["name"], targets, files, [properties, commands]))
    return suites


def cases_of(suite: Suite) -> set[str]:
    """The names, as Suite.Test, that a unit suite's sources give to GoogleTest."""
    found = (TEST_DEFINITION.findall(_test_source(path)) for path in suite.inputs)
    return {".".join(name) for names in found for name in names}


def end_to_end_suites(build: Path) -> list[Suite]:
    folder = ROOT / "tests/e2e"
    table = tomllib.loads((folder / "suites.toml").read_text(encoding="utf-8"))
    unlisted = {path.stem: path for path in sorted(folder.rglob("test_*.py"))}
    if stale := table["suites"].keys() - unlisted.keys():
        sys.exit(f"tests/e2e/suites.toml lists files that are not there: {', '.join(stale)}")
    paths = [unlisted.pop(stem) for stem in table["suites"]] + list(unlisted.values())
    # A build may have no CUDA, and then those tests are skipped.
    known = {line.rpartition(": ")[0] for line in ninja_tool(build, "targets", "all")}
    suites = []
    for path in paths:
        entry = table["default"] | table["suites"].get(path.stem, {})
        tested = tuple(target for target in entry["tests"] if target in known)
        needed = tuple(target for target in entry["needs"] if target in known)
        files, commands = _built_from(build, tested)
        files |= {path} | files_matching(*RUNNER, *table["harness"], *entry["reads"])
        name = str(path.relative_to(ROOT))
        settings = [entry, str(build), commands]
        targets = PROGRAMS + tested + needed
        suites.append(Suite(name, targets, files, settings, entry["self_contained"]))
    return suites


@dataclass(frozen=True)
class Result:
    suite: str
    seconds: float
    # Neither failed nor was skipped, but for want of the processor's instructions.
    passed: bool


def read_results(report: Path) -> Iterator[Result]:
    """From CTest's or pytest's JUnit file, which has one case a suite or many."""
    for case in ElementTree.parse(report).iter("testcase"):
        module = case.attrib["classname"] or case.attrib["name"]
        suite = f"{module.replace('.', '/')}.py" if module.startswith("tests.") else module
        skips = [skip.get("message", "") for skip in case.iter("skipped")]
        passed = (
            case.find("failure") is None
            and case.find("error") is None
            and all(skip.startswith("this processor has no") for skip in skips)
            and " could not run." not in case.findtext("system-out", "")
        )
        yield Result(suite, float(case.attrib["time"]), passed)
