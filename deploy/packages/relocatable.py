"""Makes a folder of programs run on any Linux of its architecture, wherever it is put.

The tarball and the GPU check's bundle both have this layout.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

PROGRAMS = "libexec"
MODULE = "lib/libquire_cuda.so"
# The distribution's libraries, which are always used.
LIBRARIES = "lib/distribution"
# Its glibc and libstdc++, which are used only if the host's are too old: the host's own
# libraries, NVIDIA's among them, may need newer ones than these.
RUNTIME = "lib/runtime"
# A copy of that glibc's loader, and a script for each program that starts it through the loader.
# To such a program the loader is /proc/self/exe, so it finds the scripts as its siblings.
LOADER_PROGRAMS = "libexec-with-runtime"

NVIDIA_LIBRARY = re.compile(r"lib(cuda|cublas|cudnn|nccl|nv)")

_RUNTIME_LIBRARIES = ("libc.so", "libm.so", "libresolv.so", "libstdc++.so", "libgcc_s.so")
# NVIDIA's libraries ask for these, which must be of the same glibc as libc itself.
_GLIBC_STUBS = ("libdl.so.2", "libpthread.so.0", "librt.so.1", "libutil.so.1")
_LOADER_SCRIPT = """#!/bin/sh
here=${{0%/*}}
exec "$here/ld.so" --library-path "$here/../{runtime}:$LD_LIBRARY_PATH" \\
  "$here/../{programs}/{name}" "$@"
"""


def ldd(path: Path, library_path: str = "") -> str:
    env = os.environ | {"LD_LIBRARY_PATH": library_path, "LC_ALL": "C"}
    result = subprocess.run(
        ["ldd", path], env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    return result.stdout


def libraries_in(listing: str) -> dict[str, str]:
    """From ldd's output, each library's name and its path or "not found"."""
    return dict(re.findall(r"^\s*(\S+) => (.*?)(?: \(0x\w+\))?$", listing, re.MULTILINE))


def _libraries_for(top: Path, binaries: list[Path]) -> dict[str, Path]:
    """By its place in the folder, each file of the system that the binaries need."""
    needed: dict[str, str] = {}
    for binary in binaries:
        needed |= libraries_in(ldd(binary, str(top / LIBRARIES)))
    glibc = Path(needed["libc.so.6"]).parent
    files = {f"{RUNTIME}/{name}": glibc / name for name in _GLIBC_STUBS}
    files[f"{LOADER_PROGRAMS}/ld.so"] = next(glibc.glob("ld-linux*.so*"))
    for name, path in needed.items():
        if NVIDIA_LIBRARY.match(name) or name in _GLIBC_STUBS:
            continue
        if not Path(path).is_file():
            sys.exit(f"cannot bundle {name}: {path}")
        if Path(path).resolve().is_relative_to(top.resolve()):
            continue  # It came with the programs.
        folder = RUNTIME if name.startswith(_RUNTIME_LIBRARIES) else LIBRARIES
        files[f"{folder}/{name}"] = Path(path)
    return files


def make_relocatable(top: Path) -> list[Path]:
    """Strips PROGRAMS and any MODULE, and adds every library that they need but NVIDIA's.

    Returns the files that it took from the system.
    """
    programs = sorted((top / PROGRAMS).iterdir())
    binaries = [*programs, *top.glob(MODULE)]
    subprocess.run(["strip", "--strip-unneeded", *binaries], check=True)
    libraries = _libraries_for(top, binaries)
    for place, source in libraries.items():
        (top / place).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, top / place)
    for program in programs:
        script = top / LOADER_PROGRAMS / program.name
        script.write_text(
            _LOADER_SCRIPT.format(name=program.name, runtime=RUNTIME, programs=PROGRAMS)
        )
        script.chmod(0o755)
    return list(libraries.values())
