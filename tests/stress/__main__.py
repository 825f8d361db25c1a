"""Soaks a server in load, abuse and faults, or measures its scaling or its fairness.

It prints its figures as tables, and exits with 1 if a check fails.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from tests.e2e.harness.models import Models
from tests.e2e.harness.server import Programs
from tests.stress import fairness, scaling, soak
from tests.stress.cap import raise_own_descriptor_limit
from tests.support.expectations import TEST_MODEL


def positive(text):
    if not 0 < float(text) < 1e6:
        raise ValueError(text)
    return float(text)


def main():
    parser = argparse.ArgumentParser(prog="./run stress", description=__doc__)
    parser.add_argument("--minutes", type=positive, default=30, help="of the soak; default 30")
    parser.add_argument("--rate", type=positive, default=15, help="visits a second; default 15")
    parser.add_argument("--seed", type=int, default=1, help="decides the requests and faults")
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--scaling", action="store_true", help="measure growth instead")
    instead.add_argument("--fairness", action="store_true", help="measure waits instead")
    parser.add_argument("--programs", type=Path, default=Path("build/bin"), help="their folder")
    options = parser.parse_args()
    raise_own_descriptor_limit()

    programs = Programs(options.programs.resolve())
    with tempfile.TemporaryDirectory() as folder:
        models = Models(Path(folder))
        if options.scaling:
            report = scaling.run(programs, models, Path(folder))
        elif options.fairness:
            report = fairness.run(programs, TEST_MODEL, seconds=10, seed=options.seed)
        else:
            report = soak.run(programs, models, 60 * options.minutes, options.rate, options.seed)
    print(report)
    sys.exit(bool(report.failures))


if __name__ == "__main__":
    main()
