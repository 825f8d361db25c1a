"""The GPU check, rehearsed on the emulator from a bundle that is unpacked somewhere else."""

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from tests.e2e.harness.process import wait_until
from tests.gpu_check.driver.stages import PARTS
from tests.gpu_check.packing import sources
from tests.gpu_check.workloads import REHEARSAL

pytestmark = pytest.mark.release_only

ROOT = Path(__file__).parents[3]
PEER_PARTS = ["pytorch-attention", "transformers-8b", "transformers-1b", "flashinfer"]
# The default is meant for a GPU, and the emulator's speed is not under test.
NO_LIMIT = ("--seconds", "1000000")
# The real one needs a driver. This one notes its flags, and runs what follows them.
SANITIZER = """
echo "$@" >>"$0.calls"
while [ "${1#--}" != "$1" ]; do shift 2; done
"$@"
"""


@pytest.fixture(scope="module")
def build(programs):
    if not (programs.folder.parent / "test_bin/gpu_bench").exists():
        pytest.skip("this build has no CUDA module")
    return programs.folder.parent


@pytest.fixture(scope="module")
def archive(build, tmp_path_factory):
    path = tmp_path_factory.mktemp("archive") / "gpu-check.tar.gz"
    digests = path.with_name("digests")
    digests.write_text(json.dumps(sources.digests(ROOT)))
    make = [
        sys.executable,
        "-m",
        "tests.gpu_check.packing.make_bundle",
        "--fast",
        build,
        path,
        digests,
    ]
    subprocess.run(make, cwd=ROOT, check=True)
    return path


@pytest.fixture(scope="module")
def unpacked(archive):
    subprocess.run(["tar", "-xzf", archive, "-C", archive.parent], check=True)
    return archive.with_name("gpu-check")


@pytest.fixture
def bundle(unpacked, tmp_path):
    """Its files are hard links, so a test replaces one rather than writing to it."""
    return shutil.copytree(unpacked, tmp_path / "some where/gpu-check", copy_function=os.link)


@pytest.fixture
def host(build, tmp_path):
    """The environment of a host with emulated GPUs, whose PATH starts with tmp_path/bin."""
    return os.environ | {
        "PYTHON": sys.executable,
        "LD_LIBRARY_PATH": str(build / "emulator"),
        "OUT": str(tmp_path / "out"),
        "PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}",
    }


@pytest.fixture
def check(host, tmp_path):
    """Runs a command on the emulator, and returns its report and each part's outcome and note."""

    def run(*command, exit_code=0, limit=NO_LIMIT, name="gpu-check.md", **variables):
        env = host | {name: str(value) for name, value in variables.items()}
        result = subprocess.run(
            [*command, *limit], cwd=tmp_path, env=env, capture_output=True, text=True
        )
        assert result.returncode == exit_code, result.stdout + result.stderr
        report = (tmp_path / "out" / name).read_text()
        return report, {name: (outcome, note) for name, outcome, _, note in table(report, "Parts")}

    return run


def table(report, title):
    section = report.partition(f"## {title}\n")[2].partition("\n## ")[0]
    return [line[2:-2].split(" | ") for line in section.splitlines() if line[:1] == "|"][2:]


def write_script(path, script):
    path.parent.mkdir(exist_ok=True)
    path.unlink(missing_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


def replace_program(bundle, name, script):
    write_script(bundle / "libexec" / name, script)


def wrap_program(bundle, name, script):
    """The script runs before the program."""
    (bundle / "libexec" / name).rename(bundle / "libexec" / f"real-{name}")
    replace_program(bundle, name, f'{script}\nexec "${{0%/*}}/real-{name}" "$@"')


def test_the_bundle_is_small_and_has_nothing_of_nvidias(archive, bundle):
    assert archive.stat().st_size < 45_000_000
    with tarfile.open(archive) as members:
        names = {Path(name).name for name in members.getnames()}
    assert not list(filter(re.compile(r"lib(cuda|cublas|nccl|nv|quire_emulator)").match, names))

    binaries = [*(bundle / "libexec").iterdir(), *bundle.glob("lib/**/*.so*")]
    headers = subprocess.check_output(["readelf", "--dynamic", "--sections", *binaries], text=True)
    assert ".symtab" not in headers
    from_the_host = set(re.findall(r"Shared library: \[(?!ld-linux)(.*)\]", headers)) - names
    assert from_the_host == {"libcudart.so.13", "libcublas.so.13", "libnccl.so.2"}


def test_rehearsal(check, bundle, tmp_path):
    write_script(tmp_path / "bin/compute-sanitizer", SANITIZER)
    wrap_program(bundle, "step_bench", f'echo $QUIRE_CUDA_DEPENDENT_LAUNCH >>"{tmp_path}/settings"')
    report, parts = check(bundle / "run")
    assert list(parts) == [part.name for part in PARTS]
    for name, outcome in parts.items():
        if name in PEER_PARTS:
            assert outcome == ("not run", "torch is not installed")
        else:
            assert outcome[0] == "passed", report
    assert "constrained answers" in report
    assert parts["kernels"][1] == parts["racecheck"][1] == "2 passed"
    assert "Its timings are not measurements" in report
    assert "A group of one tests no NCCL kernel" in report
    assert "No NCCL kernel has passed" not in report
    assert (tmp_path / "settings").read_text().split() == ["1", "0"]
    calls = (tmp_path / "bin/compute-sanitizer.calls").read_text()
    tools = re.findall(r"--tool (\w+) --error-exitcode [1-9].*kernels_test", calls)
    assert tools == ["memcheck", "synccheck", "racecheck"]

    targets = table(report, "Targets")
    assert [(row[-2].split()[-1], row[-1]) for row in targets] == [
        (target, "not measured") for target in ("90", "70", "550", "5.6", "1.2", "8", "3", "3")
    ]
    assert ["none" in row[1] for row in targets] == [False] * 6 + [True] * 2
    timings = {
        "Attention": len(REHEARSAL.attention),
        "Products": 2 * len(REHEARSAL.products),
        "Sampler": len(REHEARSAL.sampling),
        "Experts": len(REHEARSAL.experts),
        "Steps": 2 * len(REHEARSAL.steps),
        "Serving": 4 * len(REHEARSAL.models),
    }
    for title, count in timings.items():
        shares = [(row[3] != "none", row[5] != "none") for row in table(report, title)]
        assert shares == [(True, title != "Sampler")] * count, report


def test_a_stage_has_its_own_report_which_says_what_one_gpu_leaves_untested(check, bundle):
    only = ["kernels", "parity-2-ranks"]
    report, parts = check(
        *(bundle / "run", "--stage", "3", "--only", *only),
        name="gpu-check-3.md",
        CUDA_VISIBLE_DEVICES="0",
    )
    assert parts == {"parity-2-ranks": ("not run", "needs 2 GPUs, and the host has 1")}
    assert "**No NCCL kernel has passed a test here.** A group of one tests no" in report


def test_a_server_runs_on_the_bundles_own_glibc(check, bundle, tmp_path):
    trace = {"LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": tmp_path / "loaded"}
    _, parts = check(bundle / "run", "--own-runtime", "--only", "quire-1b", **trace)
    assert parts["quire-1b"][0] == "passed"

    traces = [path.read_text() for path in tmp_path.glob("loaded.*")]
    with_module = [text for text in traces if re.search("calling init: .*libquire_cuda", text)]
    (worker,) = [text for text in with_module if "quire-worker" in text]
    for name in ("libc.so.6", "libstdc++.so.6", "libgrpc.so"):
        path = re.findall(f"calling init: (.*{re.escape(name)})", worker)[-1]
        assert path.startswith(str(bundle))


def test_failing_parts_do_not_stop_the_others(check, bundle):
    replace_program(bundle, "kernels_test", "echo cannot list the tests >&2; kill -SEGV $$")
    replace_program(bundle, "sampling_test", "exit 0")
    expected = bundle / "tests/data/models/llama.json"
    expected.with_name("heads-16-1.json").replace(expected)

    only = ["kernels", "sampling", "parity-no-graphs", "attention"]
    report, parts = check(bundle / "run", "--only", *only, exit_code=1)
    assert [parts[name][0] for name in only] == ["FAILED", "FAILED", "FAILED", "passed"]
    assert "**Failed: kernels, sampling, parity-no-graphs.**" in report
    assert "cannot list the tests" in report
    assert "sampling_test has no tests" in report
    assert "transformers" in report.partition("## Failures in parity-no-graphs")[2]


def test_a_sanitizers_finding_fails_its_part_but_its_refusal_does_not(check, bundle, tmp_path):
    verdicts = """
case "$*" in *synccheck*) echo "========= Error: Device not supported"; exit 1;; esac
case "$*" in *kernels_test*) trap 'echo "========= Race reported"; exit 87' EXIT;; esac
"""
    write_script(tmp_path / "bin/compute-sanitizer", verdicts + SANITIZER)
    report, parts = check(bundle / "run", "--only", "synccheck", "racecheck", exit_code=1)
    assert parts["synccheck"][0] == "not run"
    assert "does not work here: Error: Device not supported" in parts["synccheck"][1]
    assert parts["racecheck"] == ("FAILED", "2 passed, 1 failed")
    assert "Race reported" in report.partition("## Failures in racecheck")[2]


def test_with_no_gpu_it_says_so_and_stops(check, bundle):
    replace_program(bundle, "gpu_bench", "echo no NVIDIA driver is installed >&2; exit 1")
    report, parts = check(bundle / "run", "--only", "device", "kernels", exit_code=1)
    assert parts["device"][0] == "FAILED"
    assert "no NVIDIA driver is installed" in report
    assert "Not reached: kernels." in report


def test_a_hung_part_is_stopped_at_its_limit_and_the_next_is_tried(check, bundle):
    replace_program(bundle, "kernels_test", "exec sleep 600")
    only = ["kernels", "flashinfer"]
    report, parts = check(bundle / "run", "--only", *only, limit=("--seconds", "1"), exit_code=1)
    assert "stopped at its limit" in parts["kernels"][1]
    assert "Not reached" not in report


def test_the_report_so_far_is_there_while_a_part_hangs_and_stopping_kills_it(
    host, bundle, tmp_path
):
    pid = tmp_path / "pid"
    replace_program(bundle, "kernels_test", f'echo $$ >"{pid}"; exec sleep 600')
    run = [bundle / "run", "--only", "device", "kernels", "sampling", *NO_LIMIT]
    with subprocess.Popen(run, env=host) as process:
        try:
            hung = int(wait_until(lambda: pid.exists() and pid.read_text(), "the part to hang"))
            so_far = (tmp_path / "out/gpu-check.md").read_text()
        finally:
            process.terminate()
    assert "Not reached: kernels, sampling." in so_far
    assert table(so_far, "Parts")[0][:2] == ["device", "passed"]

    def is_running():
        try:
            return bool(Path(f"/proc/{hung}/cmdline").read_text())
        except (FileNotFoundError, ProcessLookupError):
            return False

    wait_until(lambda: not is_running(), "the hung program to end")


def test_run_uses_a_bundle_of_the_same_sources_without_installing_or_building(
    check, archive, tmp_path
):
    checkout = tmp_path / "checkout"
    for name in [*sources.digests(ROOT), "run"]:  # With new file times, and no .git.
        (checkout / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, checkout / name)
    shutil.copytree(ROOT / "tools", checkout / "tools")
    (checkout / "build").mkdir()
    shutil.copy(archive, checkout / "build")
    for name in ("apt-get", "dpkg-query", "cmake", "ninja"):
        write_script(tmp_path / "bin" / name, f'touch "{tmp_path}/sprung"; exit 1')

    _, parts = check(checkout / "run", "gpu-check", "--only", "device")
    assert parts == {"device": ("passed", "2 passed")}
    assert not (tmp_path / "sprung").exists()
