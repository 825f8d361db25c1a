"""Packs all that the GPU check needs into one relocatable archive, from a finished build."""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from deploy.packages import relocatable
from tests.gpu_check.packing import bundle, sources
from tests.gpu_check.workloads import FULL

MOST_BYTES = 45_000_000

_ROOT = Path(__file__).parents[3]
_PROGRAMS = [
    *(f"bin/{name}" for name in ("quire", "quire-grammar", "quire-scheduler", "quire-worker")),
    *(f"test_bin/{name}" for name in ("gpu_bench", "step_bench", "api_client", *FULL.filters)),
]
_SOURCES = [
    "deploy/packages/relocatable.py",
    "tests/gpu_check/**/*.py",
    "tests/support/*.py",
    "tests/data/models/*.json",
    "tests/data/sampling_cases.json",
]


def _copy(source: Path, target: Path) -> Path:
    target.parent.mkdir(parents=True, exist_ok=True)
    return Path(shutil.copy(source, target))


def _add_binaries(top: Path, build: Path) -> None:
    for path in _PROGRAMS:
        _copy(build / path, top / relocatable.PROGRAMS / Path(path).name)
    _copy(build / relocatable.MODULE, top / relocatable.MODULE)
    # Neither is there if the build was given a libllguidance.
    for library in build.glob("lib/quire/*.so"):
        _copy(library, top / relocatable.LIBRARIES / library.name)
    for licence in build.glob("llguidance/*/LICENSE"):
        _copy(licence, top / "notices/llguidance")
    relocatable.make_relocatable(top)


def _add_sources(top: Path) -> None:
    for pattern in _SOURCES:
        for path in _ROOT.glob(pattern):
            _copy(path, top / path.relative_to(_ROOT))
    # Otherwise any installed package of the same name would be preferred.
    for package in ("deploy", "tests"):
        (top / package / "__init__.py").touch()
    _copy(Path(__file__).with_name("run"), top / "run")


def _origin() -> str:
    commit = ""
    if shutil.which("git"):
        describe = ["git", "-C", str(_ROOT), "describe", "--always", "--dirty"]
        commit = subprocess.run(describe, capture_output=True, text=True).stdout.strip()
    date = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime())
    return f"made {date} from commit {commit or 'unknown'}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a folder in which target gpu_check is built")
    parser.add_argument("archive", type=Path, help="the .tar.gz to write")
    parser.add_argument("digests", type=Path, help="from `sources.py list`, before that build")
    parser.add_argument("--fast", action="store_true", help="compress less, and sooner")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        top = Path(folder, "gpu-check")
        _add_binaries(top, options.build)
        _add_sources(top)
        _copy(options.digests, top / sources.DIGESTS)
        (top / bundle.ORIGIN).write_text(_origin())
        archive = Path(folder, "archive")
        gzip = "gzip --fast" if options.fast else "gzip"
        subprocess.run(["tar", "-I", gzip, "-cf", archive, "-C", folder, top.name], check=True)
        size = archive.stat().st_size
        if size >= MOST_BYTES:
            sys.exit(f"the bundle has {size:,} bytes, and must stay under {MOST_BYTES:,}")
        shutil.move(archive, options.archive)
    print(f"wrote {options.archive} ({size / 1e6:.1f} MB)", file=sys.stderr)


if __name__ == "__main__":
    main()
