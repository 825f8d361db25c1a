"""The GPU check, rehearsed on the emulator from a bundle that is unpacked somewhere else."""

import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from tests.e2e.harness.process import wait_until
from tests.gpu_check.main import PARTS, SECONDS
from tests.gpu_check.runner import time_limit

pytestmark = pytest.mark.release_only

ROOT = Path(__file__).parents[2]
PEER_PARTS = ["pytorch-attention", "transformers-8b", "transformers-1b", "flashinfer"]


@pytest.fixture(scope="module")
def build(programs):
    if not (programs.folder.parent / "test_bin/gpu_bench").exists():
        pytest.skip("this build has no CUDA module")
    return programs.folder.parent


@pytest.fixture(scope="module")
def archive(build, tmp_path_factory):
    path = tmp_path_factory.mktemp("archive") / "gpu-check.tar.gz"
    make = [sys.executable, "-m", "tests.gpu_check.make_bundle", build, path]
    subprocess.run(make, cwd=ROOT, check=True)
    return path


@pytest.fixture
def bundle(archive, tmp_path):
    folder = tmp_path / "some where"
    folder.mkdir()
    subprocess.run(["tar", "-xzf", archive, "-C", folder], check=True)
    return folder / "gpu-check"


@pytest.fixture
def check(build, tmp_path):
    """Runs a command on the emulator, and returns its report and each part's outcome and note."""

    def run(*command, exit_code=0, **variables):
        out = tmp_path / "out"
        host = {"PYTHON": sys.executable, "LD_LIBRARY_PATH": build / "emulator", "OUT": out}
        env = {name: str(value) for name, value in (os.environ | host | variables).items()}
        result = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert result.returncode == exit_code, result.stdout + result.stderr
        report = (out / "gpu-check.md").read_text()
        rows = re.findall(r"^\| (\S+) \| ([\w ]+) \| \d+ \| (.*) \|$", report, re.MULTILINE)
        return report, {name: (outcome, note) for name, outcome, note in rows}

    return run


def replace_program(bundle, name, script):
    (bundle / "libexec" / name).write_text(f"#!/bin/sh\n{script}\n")


def test_the_bundle_is_small_and_has_nothing_of_nvidias(archive, bundle):
    assert archive.stat().st_size < 40_000_000
    with tarfile.open(archive) as members:
        names = {Path(name).name for name in members.getnames()}
    assert not list(filter(re.compile(r"lib(cuda|cublas|nccl|nv|quire_emulator)").match, names))

    binaries = [*(bundle / "libexec").iterdir(), *bundle.glob("lib/**/*.so*")]
    headers = subprocess.check_output(["readelf", "--dynamic", "--sections", *binaries], text=True)
    assert ".symtab" not in headers
    from_the_host = set(re.findall(r"Shared library: \[(?!ld-linux)(.*)\]", headers)) - names
    assert from_the_host == {"libcudart.so.13", "libcublas.so.13", "libnccl.so.2"}


def test_rehearsal(check, bundle):
    # The default is meant for a GPU, and the emulator's speed is not under test.
    report, parts = check(bundle / "run", "--seconds", str(3 * SECONDS))
    assert list(parts) == [part.name for part in PARTS]
    for name, outcome in parts.items():
        if name in PEER_PARTS:
            assert outcome == ("not run", "torch is not installed")
        else:
            assert outcome[0] == "passed", report
    assert parts["kernels"][1] == "2 passed"
    assert "Its timings are not measurements" in report
    targets = re.findall(r"\| (.*?) \| at \w+ ([\d.]+) \| (.*) \|", report)
    assert [(target, outcome) for _, target, outcome in targets] == [
        (target, "not measured") for target in ("85", "70", "300", "6.4", "3", "3")
    ]
    assert ["none" in figure for figure, _, _ in targets] == [False] * 4 + [True] * 2


def test_a_server_runs_on_the_bundles_own_glibc(check, bundle, tmp_path):
    trace = {"LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": tmp_path / "loaded"}
    _, parts = check(bundle / "run", "--own-runtime", "--only", "quire-1b", **trace)
    assert parts["quire-1b"][0] == "passed"

    traces = [path.read_text() for path in tmp_path.glob("loaded.*")]
    (worker,) = [text for text in traces if re.search("calling init: .*libquire_cuda", text)]
    for name in ("libc.so.6", "libstdc++.so.6", "libgrpc.so"):
        path = re.findall(f"calling init: (.*{re.escape(name)})", worker)[-1]
        assert path.startswith(str(bundle))


def test_failing_parts_do_not_stop_the_others(check, bundle):
    replace_program(bundle, "kernels_test", "echo cannot list the tests >&2; kill -SEGV $$")
    replace_program(bundle, "sampling_test", "exit 0")
    expected = bundle / "tests/data/models/llama.json"
    shutil.copy(expected.with_name("heads-16-1.json"), expected)

    only = ["kernels", "sampling", "parity-no-graphs", "attention"]
    report, parts = check(bundle / "run", "--only", *only, exit_code=1)
    assert [parts[name][0] for name in only] == ["FAILED", "FAILED", "FAILED", "passed"]
    assert "**Failed: kernels, sampling, parity-no-graphs.**" in report
    assert "cannot list the tests" in report
    assert "sampling_test has no tests" in report
    assert "transformers" in report.partition("## Failures in parity-no-graphs")[2]


def test_with_no_gpu_it_says_so_and_stops(check, bundle):
    replace_program(bundle, "gpu_bench", "echo no NVIDIA driver is installed >&2; exit 1")
    report, parts = check(bundle / "run", "--only", "device", "kernels", exit_code=1)
    assert parts["device"][0] == "FAILED"
    assert "no NVIDIA driver is installed" in report
    assert "Not reached: kernels." in report


def test_a_hung_part_is_killed_and_the_report_so_far_is_there_meanwhile(check, bundle, tmp_path):
    hang = f'cp "$OUT/gpu-check.md" "{tmp_path}/so-far"; echo $$ >"{tmp_path}/pid"; exec sleep 600'
    replace_program(bundle, "kernels_test", hang)
    only = ["device", "kernels", "flashinfer"]
    _, parts = check(bundle / "run", "--only", *only, "--seconds", "15", exit_code=1)
    assert "stopped at its limit" in parts["kernels"][1]
    assert parts["flashinfer"][0] == "not run"
    assert "Not reached: kernels, flashinfer." in (tmp_path / "so-far").read_text()

    command = Path(f"/proc/{int((tmp_path / 'pid').read_text())}/cmdline")
    wait_until(lambda: not (command.exists() and command.read_text()), "the hung program to end")


def test_run_uses_a_bundle_without_installing_or_building(check, archive, tmp_path):
    checkout = tmp_path / "checkout"
    shutil.copytree(ROOT / "tools", checkout / "tools")
    shutil.copy(ROOT / "run", checkout)
    (checkout / "build").mkdir()
    shutil.copy(archive, checkout / "build")
    traps = tmp_path / "traps"
    traps.mkdir()
    for name in ("apt-get", "dpkg-query", "cmake", "ninja"):
        (traps / name).write_text(f'#!/bin/sh\ntouch "{tmp_path}/sprung"\nexit 1\n')
        (traps / name).chmod(0o755)

    path = f"{traps}:{os.environ['PATH']}"
    _, parts = check(checkout / "run", "gpu-check", "--only", "device", PATH=path)
    assert parts == {"device": ("passed", "2 passed")}
    assert not (tmp_path / "sprung").exists()


def test_every_part_gets_its_reserve_in_under_eight_minutes_even_if_all_hang():
    seconds_left = SECONDS
    for index, part in enumerate(PARTS):
        limit = time_limit(part, PARTS[index + 1 :], seconds_left)
        assert limit >= part.reserved_seconds - 1e-6
        seconds_left -= limit
    assert SECONDS - seconds_left < 8 * 60 - 20
