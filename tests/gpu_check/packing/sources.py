"""Tells by their contents whether a checkout's sources are those that a bundle was made from.

A checkout may reach the GPU host with other file times and with no .git. This file runs as a
script there, so it imports only the standard library.
"""

import argparse
import hashlib
import json
from pathlib import Path

# At the top of a bundle.
DIGESTS = "sources.json"
# All that the build and make_bundle.py read. Naming them lets a host keep other files beside them.
SOURCES = (
    *("CMakeLists.txt", "CMakePresets.json", "cmake"),
    *("cli", "common", "kernels", "proto", "scheduler", "worker"),
    *("deploy/packages", "examples", "tests"),
)


def _is_source(path: Path) -> bool:
    """Caches and editors' files are not."""
    hidden = any(part.startswith(".") or part == "__pycache__" for part in path.parts)
    return not hidden and not path.name.endswith("~")


def digests(root: Path) -> dict[str, str]:
    paths = (path for name in SOURCES for path in (root / name, *(root / name).rglob("*")))
    return {
        str(path.relative_to(root)): hashlib.sha256(path.read_bytes()).hexdigest()
        for path in paths
        if path.is_file() and _is_source(path.relative_to(root))
    }


def changed(root: Path, bundle: Path) -> list[str]:
    """The files that differ, came or went. All do, if the bundle has no digests."""
    recorded = json.loads((bundle / DIGESTS).read_text()) if (bundle / DIGESTS).exists() else {}
    return sorted({name for name, _ in digests(root).items() ^ recorded.items()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=["list", "changed"])
    parser.add_argument("root", type=Path, help="the checkout")
    parser.add_argument("bundle", type=Path, nargs="?", help="an unpacked bundle, to compare with")
    options = parser.parse_args()
    if options.command == "list":
        print(json.dumps(digests(options.root), indent=0, sort_keys=True))
    elif options.bundle is None:
        parser.error(f"{options.command} needs a bundle")
    else:
        print("\n".join(changed(options.root, options.bundle)))


if __name__ == "__main__":
    main()
