"""Chooses the suites that ./run is to build and run, and afterwards remembers their passes."""

import argparse
import collections
import difflib
import fnmatch
import os
import sys
from pathlib import Path

import passes
from inputs import ROOT, files_matching
from suites import Suite, cases_of, end_to_end_suites, read_results, unit_suites

KINDS = {"unit": unit_suites, "e2e": end_to_end_suites}
SLOWEST_SHOWN = 6


def changed_files(names: list[str]) -> set[Path]:
    """A file that is gone, or that says how its folder is built, stands for its neighbours."""
    changed = set()
    for name in names:
        path = ROOT / name
        changed.add(path)
        if name.startswith(("cmake/", "CMake")):
            changed |= files_matching("CMakeLists.txt", "cmake", "common")  # All else uses common.
        elif path.name == "CMakeLists.txt":
            changed.update(path.parent.rglob("*"))
        elif not path.exists() and path.parent != ROOT:
            changed.update(path.parent.glob("*"))
    return changed


def choose(suites: list[Suite], arguments: argparse.Namespace) -> None:
    """Prints a line for each suite to run: its name, its key, and the targets that it needs."""
    total = len(suites)
    if arguments.only:
        suites = [suite for suite in suites if suite.name in arguments.only]
    if is_quick := arguments.changed is not None:
        changed = changed_files(arguments.changed.read_text(encoding="utf-8").splitlines())
        suites = [suite for suite in suites if suite.is_reached_by(changed)]
    pending = [
        suite
        for suite in suites
        if os.environ.get("QUIRE_RERUN")
        or not (suite.self_contained or is_quick)
        or not passes.has_passed(suite.key)
    ]
    remembered = len(suites) - len(pending)
    print(f"{len(pending)} of {total} suites to run; {remembered} passed before", file=sys.stderr)
    for suite in pending:
        print(suite.name, suite.key, *suite.targets)


def find(suites: list[Suite], arguments: argparse.Namespace) -> None:
    """Like `choose`, for one name, but with a GoogleTest filter in place of the key."""
    name = arguments.name
    if named := [suite for suite in suites if suite.name == name]:
        print(name, "*", *named[0].targets)
        return
    # The others run these programs again, on the emulator or with a planted bug.
    own = [s for s in suites if s.name in s.targets and not s.name.startswith("planted_")]
    known = {suite.name for suite in suites}
    found = False
    for suite in own:
        cases = cases_of(suite)
        known |= cases
        chosen = [case for case in cases if fnmatch.filter([case, *case.split(".")], name)]
        if chosen:
            patterns = (f"{case}:{case}/*:*/{case}/*" for case in sorted(chosen))
            print(suite.name, ":".join(patterns), *suite.targets)
            found = True
    if not found:
        close = difflib.get_close_matches(name, known)
        hint = f"; the closest: {', '.join(close)}" if close else ""
        sys.exit(f"no file or unit test is named '{name}'{hint}")


def record(suites: list[Suite], arguments: argparse.Namespace) -> None:
    """Reads what `choose` printed, so that a file edited meanwhile leaves no pass."""
    planned = {tuple(line.split()[:2]) for line in sys.stdin}
    seconds: dict[str, float] = collections.defaultdict(float)
    failed = set()
    for result in read_results(arguments.report):
        seconds[result.suite] += result.seconds
        if not result.passed:
            failed.add(result.suite)
    for suite in suites:
        if suite.name in failed:
            passes.forget(suite.key)
        elif suite.name in seconds and (suite.name, suite.key) in planned:
            passes.remember(suite.key)
    slowest = sorted(seconds, key=seconds.__getitem__, reverse=True)[:SLOWEST_SHOWN]
    print("slowest suites:", ", ".join(f"{Path(n).name} {seconds[n]:.0f} s" for n in slowest))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=KINDS)
    parser.add_argument("build", type=Path, help="a configured folder")
    commands = parser.add_subparsers(required=True)
    command = commands.add_parser("choose")
    command.add_argument("--changed", type=Path, help="lists files: take only what they reach")
    command.add_argument("--only", nargs="+", metavar="SUITE")
    command.set_defaults(run=choose)
    command = commands.add_parser("find")
    command.add_argument("name", help="a suite, or a GoogleTest Suite, Test or Suite.Test")
    command.set_defaults(run=find)
    command = commands.add_parser("record")
    command.add_argument("report", type=Path, help="a JUnit file")
    command.set_defaults(run=record)
    arguments = parser.parse_args()
    arguments.run(KINDS[arguments.kind](arguments.build.resolve()), arguments)


if __name__ == "__main__":
    main()
