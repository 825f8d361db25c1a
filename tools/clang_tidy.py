"""Runs clang-tidy on several files at once, and remembers those that passed.

A pass covers clang-tidy's version and configuration, the compiler flags, the source and every
project header that it reaches.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path

import passes
from inputs import ROOT, with_headers
from tidy_headers import Recipe, precompile, recipe_for

CLANG_TIDY = [
    "clang-tidy",
    "--quiet",
    "--extra-arg=-Wno-unknown-warning-option",
    # GCC 12's std::stable_sort calls a function that it has deprecated.
    "--extra-arg=-Wno-deprecated-declarations",
]


@dataclass(frozen=True)
class Source:
    path: Path
    # One for each time that the build compiles it.
    commands: list[list[str]]
    # Itself and the project headers that it reaches, generated ones included.
    inputs: set[Path]

    def recipe(self) -> Recipe:
        return recipe_for(self.commands[0], self.inputs)


def project_include_folders(commands: list[list[str]]) -> list[Path]:
    words = (Path(word.removeprefix("-I")) for command in commands for word in command)
    return [word for word in words if word.is_relative_to(ROOT) and word.is_dir()]


def read_sources(build: Path) -> list[Source]:
    """Every source that the build compiles, but for those that it generates."""
    commands: dict[Path, list[list[str]]] = {}
    for entry in json.loads((build / "compile_commands.json").read_text(encoding="utf-8")):
        path = Path(entry["file"])
        if not path.is_relative_to(build):
            commands.setdefault(path, []).append(shlex.split(entry["command"]))
    return [
        Source(path, its_commands, with_headers([path], project_include_folders(its_commands)))
        for path, its_commands in commands.items()
    ]


def select_sources(sources: list[Source], files: set[Path]) -> list[Source]:
    """The sources among `files`, and those that include a header among them."""
    unreached = files.difference(*(source.inputs for source in sources))
    if unreached:
        names = ", ".join(sorted(os.path.relpath(file) for file in unreached))
        sys.exit(f"clang-tidy cannot check what the build does not compile: {names}")
    return [source for source in sources if source.inputs & files]


def pass_digest(source: Source, version: str) -> str:
    folders = (folder for folder in source.path.parents if folder.is_relative_to(ROOT))
    configs = {config for folder in folders for config in folder.glob(".clang-tidy")}
    return passes.digest(source.inputs | configs, version, CLANG_TIDY, source.commands)


def tool_version() -> str:
    """Leaves out the other lines of `--version`, which name the host's processor."""
    text = subprocess.check_output([CLANG_TIDY[0], "--version"], text=True)
    return next(line for line in text.splitlines() if "version" in line)


def check(source: Source, build: Path, key: str, header: Path | None) -> str | None:
    """Returns the findings, or remembers a pass under `key`."""
    command = [*CLANG_TIDY, "-p", str(build), str(source.path)]
    if header:
        command += ["--extra-arg=-include-pch", f"--extra-arg={header}"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode == 0:
        passes.remember(key)
        return None
    # The header may not suit every command that compiles the source.
    return check(source, build, key, None) if header else result.stdout + result.stderr


def check_all(sources: list[Source], build: Path, jobs: int) -> bool:
    version = tool_version()
    keys = [(source, pass_digest(source, version)) for source in sources]
    pending = [(source, key) for source, key in keys if not passes.has_passed(key)]
    print(f"{len(sources) - len(pending)} of {len(sources)} files passed before", flush=True)

    passed = True
    pool = ThreadPoolExecutor(jobs)
    folder = tempfile.TemporaryDirectory()
    try:
        headers = precompile((source.recipe() for source, _ in pending), Path(folder.name), pool)
        checks = {
            pool.submit(check, source, build, key, headers.get(source.recipe())): source
            for source, key in pending
        }
        for count, done in enumerate(as_completed(checks), start=1):
            print(f"[{count}/{len(checks)}] {checks[done].path.relative_to(ROOT)}", flush=True)
            if (findings := done.result()) is not None:
                print(findings, flush=True)
                passed = False
    finally:
        pool.shutdown(cancel_futures=True)
        folder.cleanup()
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description="Runs clang-tidy, skipping what passed before.")
    parser.add_argument("files", nargs="*", type=Path, help="sources or headers; default: all")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="a configured folder")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    arguments = parser.parse_args()

    build = arguments.build.resolve()
    sources = read_sources(build)
    if arguments.files and not any(file.name == ".clang-tidy" for file in arguments.files):
        sources = select_sources(sources, {file.resolve() for file in arguments.files})
    return 0 if check_all(sources, build, arguments.jobs) else 1


if __name__ == "__main__":
    sys.exit(main())
