"""The kernels' tests under NVIDIA's compute-sanitizer, which sees the machine code."""

import os
import shutil

from tests.gpu_check.driver.session import CheckError, Session, UnavailableError
from tests.gpu_check.packing.bundle import toolkit_folders
from tests.gpu_check.parts import suites

_FLAGS = ("--error-exitcode", "87", "--print-limit", "10")
# Races and barriers within cuBLAS are not ours to mend, but an access out of bounds may be.
_OWN_KERNELS = ("--kernel-name", "kernel_substring=quire")
_TOOL_FLAGS = {
    # Tests make calls fail on purpose, and the back end checks every call's result.
    "memcheck": ("--report-api-errors", "no"),
    "racecheck": _OWN_KERNELS,
    "synccheck": _OWN_KERNELS,
}


def run_tool(session: Session, tool: str) -> None:
    folders = [*os.get_exec_path(), *(str(root / "bin") for root in toolkit_folders())]
    sanitizer = shutil.which("compute-sanitizer", path=os.pathsep.join(folders))
    if sanitizer is None:
        raise UnavailableError("compute-sanitizer is not installed")
    under = (sanitizer, "--tool", tool, *_FLAGS, *_TOOL_FLAGS[tool])

    # Some sandboxes refuse it the device. This copy runs no kernel of ours, so cannot be at fault.
    try:
        session.run("gpu_bench", "copy", 1, 1, 1, under=under)
    except CheckError as error:
        print(error)
        words = " ".join(word for word in str(error).split() if word.strip("="))
        raise UnavailableError(f"compute-sanitizer does not work here: {words[:300]}") from error
    suites.run_tests(session, session.workloads.sanitizer_filters, under)
