"""Remembers that a check passed, under a digest of all that it read.

The digest holds no path of the checkout, so clones share passes. It does not hold the system's
headers and libraries either, but their versions, which ./run puts in QUIRE_TOOLCHAIN.
"""

import functools
import hashlib
import json
import os
from collections.abc import Iterable
from pathlib import Path

from inputs import ROOT


@functools.cache
def _content_digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def digest(files: Iterable[Path], *facts: object) -> str:
    """Of the files' names and contents, and of other facts, which JSON must be able to hold."""
    contents = {str(path): _content_digest(path) for path in files}
    toolchain = os.environ.get("QUIRE_TOOLCHAIN")
    described = json.dumps([contents, facts, toolchain], sort_keys=True, ensure_ascii=False)
    return hashlib.sha256(described.replace(str(ROOT), "").encode()).hexdigest()


def _record(key: str) -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "quire/passes" / key


def has_passed(key: str) -> bool:
    return _record(key).exists()


def remember(key: str) -> None:
    _record(key).parent.mkdir(parents=True, exist_ok=True)
    _record(key).touch()


def forget(key: str) -> None:
    _record(key).unlink(missing_ok=True)
