"""Precompiled headers for clang-tidy, which spends a third of its time parsing libraries.

A source gets only those headers that it reaches by itself, so a missing include is still found.
"""

import collections
import functools
import re
import shutil
import subprocess
from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path

HEAVY_HEADERS = (
    "absl/status/statusor.h",
    "fmt/core.h",
    "filesystem",
    "gtest/gtest.h",
    "gmock/gmock.h",
    "grpcpp/grpcpp.h",
)
# Fewer sources would not repay precompiling.
MIN_SOURCES = 4
INCLUDE = re.compile(r'^#include [<"]([^>"]+)', re.MULTILINE)
# The flags on which clang requires a header and its source to agree, or which these libraries read.
LANGUAGE_FLAG = re.compile(r"-(std=|f|m|pthread|DNDEBUG|DFMT_|DGTEST_)")


@dataclass(frozen=True)
class Recipe:
    headers: tuple[str, ...]
    flags: tuple[str, ...]


@functools.cache
def _included_names(path: Path) -> set[str]:
    return set(INCLUDE.findall(path.read_text(encoding="utf-8")))


def recipe_for(command: list[str], inputs: Iterable[Path]) -> Recipe:
    reached = {name for path in inputs for name in _included_names(path)}
    # Of the optimising level, a header sees only whether there is one.
    level = ["-O0", *(word for word in command if word.startswith("-O"))][-1]
    flags = [*filter(LANGUAGE_FLAG.match, command), "-O0" if level == "-O0" else "-O2"]
    return Recipe(tuple(name for name in HEAVY_HEADERS if name in reached), tuple(flags))


def _compiler() -> Path | None:
    """The one that was installed with clang-tidy: another version's headers would not load."""
    folder = Path(shutil.which("clang-tidy") or "").resolve().parent
    return next(folder.glob("clang++*"), None)


def precompile(recipes: Iterable[Recipe], folder: Path, pool: Executor) -> dict[Recipe, Path]:
    """Leaves out those that are seldom wanted, or that do not compile."""
    compiler = _compiler()
    counts = collections.Counter(recipe for recipe in recipes if recipe.headers and compiler)
    common = [recipe for recipe, count in counts.items() if count >= MIN_SOURCES]
    outputs = {recipe: folder / f"{number}.pch" for number, recipe in enumerate(common)}

    def compiles(recipe: Recipe) -> bool:
        header = outputs[recipe].with_suffix(".hpp")
        header.write_text("".join(f"#include <{name}>\n" for name in recipe.headers))
        command = [str(compiler), *recipe.flags, "-fpch-instantiate-templates", str(header)]
        command += ["-o", str(outputs[recipe])]
        return subprocess.run(command, capture_output=True, check=False).returncode == 0

    made = zip(common, pool.map(compiles, common), strict=True)
    return {recipe: outputs[recipe] for recipe, succeeded in made if succeeded}
