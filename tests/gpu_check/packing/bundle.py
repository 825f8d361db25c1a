"""How the bundle's programs find their libraries on another host."""

import contextlib
import os
import re
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from deploy.packages.relocatable import (
    LIBRARIES,
    LOADER_PROGRAMS,
    MODULE,
    PROGRAMS,
    ldd,
    libraries_in,
)

ORIGIN = "origin.txt"


def toolkit_folders() -> list[Path]:
    """Where a CUDA Toolkit may be, likeliest first."""
    toolkits = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH")]
    if nvcc := shutil.which("nvcc"):
        toolkits.append(str(Path(nvcc).resolve().parents[1]))
    toolkits += ["/usr/local/cuda", *map(str, sorted(Path("/usr/local").glob("cuda-13*")))]
    return [Path(root) for root in toolkits if root]


def _nvidia_folders() -> list[Path]:
    """PyTorch's packages first, so that both sides of a comparison have the same cuBLAS."""
    folders = [folder for site in sys.path for folder in sorted(Path(site).glob("nvidia/*/lib"))]
    folders += [root / lib for root in toolkit_folders() for lib in ("lib64", "lib")]
    wanted = ("libcudart.so.13", "libcublas.so.13", "libnccl.so.2")
    return [path for path in folders if any((path / name).exists() for name in wanted)]


@dataclass(frozen=True)
class Bundle:
    """An unpacked bundle, set up for this host."""

    root: Path
    library_path: str
    own_runtime: bool
    # What the CUDA module will load.
    module_libraries: dict[str, str]

    @classmethod
    def open(cls, root: Path, own_runtime: bool) -> "Bundle":
        folders = [root / LIBRARIES, os.environ.get("LD_LIBRARY_PATH"), *_nvidia_folders()]
        library_path = ":".join(dict.fromkeys(str(folder) for folder in folders if folder))
        listings = dict.fromkeys([root / MODULE, *(root / PROGRAMS).iterdir()], "")
        with contextlib.suppress(FileNotFoundError):  # With no ldd, trust the host's runtime.
            listings = {path: ldd(path, library_path) for path in listings}
        too_old = re.compile(r"version `(GLIBC|CXXABI|GCC).*not found|libstdc\S+ => not found")
        own_runtime = own_runtime or any(map(too_old.search, listings.values()))
        return cls(root, library_path, own_runtime, libraries_in(listings[root / MODULE]))

    @property
    def emulated(self) -> bool:
        return "libquire_emulator.so" in self.module_libraries

    def program(self, name: str) -> Path:
        return self.root / (LOADER_PROGRAMS if self.own_runtime else PROGRAMS) / name

    def environment(self) -> dict[str, str]:
        """For the bundle's programs only. PyTorch must not see its libraries."""
        return os.environ | {"LD_LIBRARY_PATH": self.library_path}
