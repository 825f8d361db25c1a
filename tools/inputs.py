"""Finds the files of the checkout that a source file or a build target is made from."""

import functools
import re
import shlex
import subprocess
from collections.abc import Iterable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
INCLUDE = re.compile(r'^\s*#\s*include\s*"([^"]+)"', re.MULTILINE)
COMPILED = {".c", ".cc", ".cu"}


@functools.cache
def included_files(path: Path, folders: tuple[Path, ...]) -> set[Path]:
    """Ignores conditions, so it may list more than the compiler reads, but never less."""
    names = INCLUDE.findall(path.read_text(encoding="utf-8"))
    candidates = (folder / name for name in names for folder in [path.parent, *folders])
    return {candidate.resolve() for candidate in candidates if candidate.is_file()}


def with_headers(sources: Iterable[Path], folders: Iterable[Path] = (ROOT,)) -> set[Path]:
    """The sources, and all that they include in quotes, from beside them or from `folders`."""
    searched = tuple(folders)
    reached = set(sources)
    unread = list(reached)
    while unread:
        found = included_files(unread.pop(), searched) - reached
        reached |= found
        unread += found
    return reached


@functools.cache
def files_matching(*patterns: str) -> set[Path]:
    """A pattern is a glob from the checkout's root. A folder stands for all that is in it."""
    tops = (top for pattern in patterns for top in ROOT.glob(pattern))
    paths = (path for top in tops for path in [top, *top.rglob("*")])
    return {path for path in paths if "__pycache__" not in path.parts and path.is_file()}


@functools.cache
def ninja_tool(build: Path, *arguments: str) -> list[str]:
    command = ["ninja", "-C", str(build), "-t", *arguments]
    return subprocess.check_output(command, text=True).splitlines()


@functools.cache
def _generated_files(build: Path) -> set[Path]:
    rules = (line.rpartition(": ") for line in ninja_tool(build, "targets", "all"))
    # Sources that CMake reads as it configures are the outputs of phony rules.
    return {build / output for output, _, rule in rules if rule != "phony"}


@functools.cache
def target_inputs(build: Path, target: str) -> set[Path]:
    """Works before the target is built, so a generated file is left to its own inputs."""
    # Ninja quotes names for the shell.
    named = {build / name for name in shlex.split("\n".join(ninja_tool(build, "inputs", target)))}
    written = named - _generated_files(build)
    files = {path for path in written if path.is_relative_to(ROOT) and path.is_file()}
    return files | with_headers(path for path in files if path.suffix in COMPILED)
