"""The part that names the card and the versions."""

import shutil
import subprocess

from tests.gpu_check.driver.session import FINDS_A_GPU, Session


def _cuda_version(number: int) -> str:
    return f"{number // 1000}.{number % 1000 // 10}"


def describe(session: Session) -> None:
    with session.check(FINDS_A_GPU):
        gpu = session.run_json("gpu_bench", "devices")
        session.fact(
            "GPU",
            f"{gpu['name']} (sm_{gpu['architecture']}, {gpu['multiprocessors']} multiprocessors, "
            f"{gpu['bytes'] / 2**30:.1f} GiB); {gpu['count']} visible",
        )
        driver, runtime = _cuda_version(gpu["driver"]), _cuda_version(gpu["runtime"])
        session.fact("CUDA", f"runtime {runtime}; the driver supports {driver}")
    with session.check("the programs start"):
        session.fact("Quire", session.run("quire", "--version").strip())
    if shutil.which("nvidia-smi"):
        fields = "--query-gpu=name,driver_version,power.limit,clocks.max.sm,memory.used"
        result = subprocess.run(
            ["nvidia-smi", fields, "--format=csv"], capture_output=True, text=True
        )
        session.fact("nvidia-smi", "; ".join(result.stdout.splitlines()))
