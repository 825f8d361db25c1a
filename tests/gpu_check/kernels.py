"""The parts that reach the CUDA back end directly: its test suites, and its benchmarks."""

import os
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

from tests.gpu_check.session import FAILED, FINDS_A_GPU, CheckError, Session, UnavailableError
from tests.gpu_check.workloads import BLOCK_SIZE

# Each has a CUDA context of its own.
_MOST_PROCESSES = 8


def _cuda_version(number: int) -> str:
    return f"{number // 1000}.{number % 1000 // 10}"


def describe_device(session: Session) -> None:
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


def _list_tests(session: Session, program: str) -> list[str]:
    chosen = f"--gtest_filter={session.workloads.filters[program]}"
    listing = session.run(program, "--gtest_list_tests", chosen)
    suites = re.findall(r"^(\S+\.).*\n((?:  .*\n)+)", listing, re.MULTILINE)
    if not suites:
        raise CheckError(f"{program} has no tests for {chosen}")
    return [suite + line.split()[0] for suite, lines in suites for line in lines.splitlines()]


def run_suites(session: Session, *programs: str) -> None:
    """Gives each test a process, since one bad access fails every later CUDA call of its own."""

    def run_test(program: str, name: str) -> None:
        with session.check(name):
            output = session.run(program, f"--gtest_filter={name}")
            if "[  SKIPPED ]" in output:
                raise UnavailableError("the test skipped itself")
            if "[  PASSED  ] 1 test." not in output:
                raise CheckError(output)

    with ThreadPoolExecutor(min(_MOST_PROCESSES, len(os.sched_getaffinity(0)))) as pool:
        for program in programs:
            try:
                for name in _list_tests(session, program):
                    pool.submit(run_test, program, name)
            except CheckError as error:
                session.outcome(program, FAILED, str(error))


def time_attention(session: Session) -> None:
    sizes = session.workloads
    with session.check("Copy"):
        timed = session.run_json(
            "gpu_bench", "copy", sizes.rounds, sizes.copy_repeats, sizes.copy_mebibytes
        )
        # Each byte is read and written.
        session.figure("copy bandwidth", 2 * sizes.copy_mebibytes * 2**20 / timed["seconds"])
    for key, shape in sizes.attention.items():
        with session.check(shape.label):
            timed = session.run_json(
                *("gpu_bench", "attention", sizes.rounds, shape.repeats, shape.layers),
                *(shape.seqs, shape.q_len, shape.kv_len),
                *(shape.q_heads, shape.kv_heads, shape.head_dim, BLOCK_SIZE),
                *(shape.kv_bits, shape.window, shape.latent_dim),
            )
            session.figure(f"Quire {key}", timed["seconds"])


def time_experts(session: Session) -> None:
    for shape in session.workloads.experts:
        with session.check(shape.label):
            timed = session.run_json(
                *("gpu_bench", "experts", session.workloads.rounds, 1, shape.layers, shape.tokens),
                *(shape.count, shape.top_k, shape.hidden, shape.width),
            )
            session.figure(shape.label, timed["seconds"])
            session.figure(f"{shape.label} bytes", timed["active_experts"] * shape.bytes_an_expert)
