"""The GPU check's own logic, against stand-ins for its programs. These tests need no CUDA."""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from tests.gpu_check.driver import figures, report, stages
from tests.gpu_check.driver.runner import time_limit
from tests.gpu_check.driver.session import FAILED, NOT_RUN, PASSED, Findings, Session
from tests.gpu_check.packing import sources
from tests.gpu_check.packing.bundle import Bundle
from tests.gpu_check.parts import benchmarks, suites
from tests.gpu_check.workloads import FULL, Product

pytestmark = pytest.mark.release_only

ROOT = Path(__file__).parents[3]

# As on a device, every test fails once one has failed in the same process.
GOOGLETEST = """
import os, sys, time
names = sys.argv[-1].partition("=")[2].split(":")
if "--gtest_list_tests" in sys.argv:
    print("Suite.", *(f"  {name}" for name in names), sep="\\n")
    sys.exit()
print(*names, file=open("processes", "a"))
spoiled = False
for name in names:
    print(f"[ RUN      ] {name}\\nwords of {name}", flush=True)
    if "Crashes" in name:
        os.kill(os.getpid(), 9)
    if "Hangs" in name:
        os.symlink(f"/proc/{os.getpid()}", "hung")
        time.sleep(600)
    spoiled |= "Fails" in name
    outcome = " FAILED " if spoiled else " SKIPPED" if "Skips" in name else "      OK"
    print(f"[ {outcome} ] {name} (0 ms)", flush=True)
sys.exit(spoiled)
"""

BENCH = """
import sys
print("process", file=open("processes", "a"))
for command in " ".join(sys.argv[1:]).split(" then "):
    tokens = int(command.split()[4])
    if tokens == 2:
        sys.exit("an illegal access")
    print(f'{{"seconds": {tokens}}}', flush=True)
"""


@pytest.fixture
def session(tmp_path):
    (tmp_path / "libexec").mkdir()
    for name, code in {"test": GOOGLETEST, "gpu_bench": BENCH}.items():
        (tmp_path / "libexec" / name).write_text(f"#!{sys.executable} -S\n{code}")
        (tmp_path / "libexec" / name).chmod(0o755)
    return Session(Bundle(tmp_path, "", False, {}), FULL, tmp_path, tmp_path / "findings", 100)


def test_tests_share_a_process_until_one_fails_crashes_or_hangs(session, tmp_path, monkeypatch):
    # Time passes only while a test hangs.
    ticks = []

    def clock():
        ticks.append(10 * (tmp_path / "hung").exists())
        return sum(ticks)

    monkeypatch.setattr(suites, "monotonic", clock)
    expected = {
        **{"A": PASSED, "Skips": NOT_RUN, "B": PASSED, "Fails": FAILED},
        **{"C": PASSED, "Crashes": FAILED, "D": PASSED, "Hangs": FAILED, "E": PASSED},
    }
    suites.run_tests(session, {"test": ":".join(expected)})

    checks = Findings.read(session.findings).checks
    assert {name[len("Suite.") :]: outcome for name, (outcome, _) in checks.items()} == expected
    assert checks["Suite.Fails"][1] == "words of Suite.Fails"
    assert checks["Suite.Crashes"][1] == "words of Suite.Crashes\ntest ended with status -9"
    assert "killed after 50 s without progress" in checks["Suite.Hangs"][1]
    firsts = [line.split()[0] for line in (tmp_path / "processes").read_text().splitlines()]
    assert firsts == ["Suite.A", "Suite.C", "Suite.D", "Suite.E"]


def test_a_program_that_runs_none_of_its_tests_fails(session):
    suites.run_tests(session, {"test": "A:B"}, under=["true"])
    ((outcome, details),) = Findings.read(session.findings).checks.values()
    assert (outcome, details) == (FAILED, "test ended early")


def test_benchmarks_share_a_process_until_one_fails(session, tmp_path):
    shapes = [Product("Some", tokens, 8, 8) for tokens in (1, 2, 3, 4)]
    benchmarks.time_products(replace(session, workloads=replace(FULL, products=shapes)))
    found = Findings.read(session.findings)
    assert found.figures == {
        f"{shape.label}: {setting}": shape.tokens
        for shape in shapes
        for setting in ("Quire", "cuBLAS")
        if shape.tokens != 2
    }
    assert [outcome for outcome, _ in found.checks.values()] == [PASSED, FAILED, PASSED, PASSED] * 2
    assert "an illegal access" in found.checks[f"{shapes[1].label}: Quire"][1]
    assert len((tmp_path / "processes").read_text().splitlines()) == 4


@pytest.mark.parametrize("stage", [*stages.STAGES, None])
def test_every_part_gets_its_reserve_within_the_time_even_if_all_hang(stage):
    parts = stages.choose_parts(stage, [part.name for part in stages.PARTS])
    seconds_left = seconds = stages.default_seconds(stage, parts)
    assert seconds <= (9 if stage else 25) * 60 - 60
    assert sum(part.reserved_seconds for part in parts) <= seconds * 2 / 3
    assert [part.name for part in parts[:2]] == ["device", "ceilings"]
    for index, part in enumerate(parts):
        limit = time_limit(part, parts[index + 1 :], seconds_left)
        assert limit >= part.reserved_seconds - 1e-6
        seconds_left -= limit
    assert seconds_left >= -1e-6


def test_a_timed_part_brings_the_ceilings_with_it():
    assert [part.name for part in stages.choose_parts(None, ["steps"])] == ["ceilings", "steps"]
    assert [part.name for part in stages.choose_parts(None, ["kernels"])] == ["kernels"]


def test_shares_are_of_the_measured_ceilings():
    found = {
        figures.BANDWIDTH: 3e12,
        figures.ARITHMETIC: 800e12,
        "Quire wide": 500e-6,
        "Attention out, 4,096 x 4,096, batch of 4,096: cuBLAS": 200e-6,
        "Decode 1 x 1,024; dependent launch off": 10e-3,
        "Quire 8b x1": 100,
    }
    rows = {section.title: section.rows for section in figures.sections(FULL, found)}
    # 64 x 4,096 tokens of 4 KiB are 1 GiB, and a key takes 32 heads 4 x 128 operations each.
    assert rows["Attention"][0][1:] == ("500", "2,147", "71.6", "8.59", "1.07")
    assert rows["Targets"][0][1:] == ("71.6", "71.6", "1.07", "at least 90", "MISSED")
    # 2 x 4,096^3 operations; two operands of 32 MiB, and a result of 64.
    assert rows["Products"][0][1:] == ("200", "671", "22.4", "687", "85.9")
    # Llama-3.1-8B has 7.505 billion weights beside its embedding table, and 128 KiB a token.
    assert rows["Steps"][0][1:4] == ("10,000", "1,514", "50.5")
    assert rows["Serving"][0][1:4] == ("100", "1,503", "50.1")


def test_the_digests_cover_every_folder_that_cmake_builds():
    folders = re.findall(r"add_subdirectory\((\w+)", (ROOT / "CMakeLists.txt").read_text())
    assert "kernels" in folders
    assert set(folders) <= set(sources.SOURCES)


class Checkout:
    """Has the real ./run and one source file. Its bundle prints that file, as it was built."""

    def __init__(self, root):
        self.root = root
        self.source = root / "kernels/kernel.cu"
        shutil.copytree(ROOT / "tools", root / "tools")
        shutil.copy(ROOT / "run", root)
        for folder in ("kernels", "tests/gpu_check/packing", "build/venv/bin"):
            (root / folder).mkdir(parents=True)
        shutil.copy(sources.__file__, root / "tests/gpu_check/packing")
        self.source.write_text("first")
        with (root / "tools/gpu_check.sh").open("a") as script:
            script.write("""
install_developer_packages() { :; }
has_cuda_module() { [[ -f $ROOT/build/build.ninja ]]; }
build() {
  echo "$2" >"$ROOT/build/build.ninja"
  touch_backdated_sources "$ROOT/build"
  cp --update "$ROOT/kernels/kernel.cu" "$ROOT/build/built"
}
""")
        packer = root / "build/venv/bin/python"
        packer.write_text(f"""#!/bin/sh -e
mkdir -p build/new/gpu-check && cd build/new/gpu-check
cp "$5" {sources.DIGESTS}
printf '#!/bin/sh\\necho %s' "$(cat "$3/built")" >run && chmod +x run
tar -czf "$4" -C .. gpu-check
""")
        packer.chmod(0o755)

    def check(self):
        env = os.environ | {"PYTHON": sys.executable}
        command = [self.root / "run", "gpu-check"]
        return subprocess.run(command, env=env, capture_output=True, text=True)


@pytest.fixture
def checkout(tmp_path):
    checkout = Checkout(tmp_path)
    first = checkout.check()
    assert first.stdout == "first\n", first.stderr
    assert "QUIRE_CUDA_MODULE" in (tmp_path / "build/build.ninja").read_text()
    return checkout


def test_a_change_makes_a_new_bundle_even_with_an_old_file_time(checkout):
    os.utime(checkout.root / "build/built", (2000, 2000))
    checkout.source.write_text("second")
    os.utime(checkout.source, (1000, 1000))
    result = checkout.check()
    assert result.stdout == "second\n"
    assert "1 changed, such as kernels/kernel.cu; making it again" in result.stderr
    assert checkout.check().stderr == ""


@pytest.mark.parametrize("change", ["echo second >kernel.cu", "rm kernel.cu", "touch kernel.cuh"])
def test_a_host_that_cannot_build_refuses_a_bundle_of_other_sources(checkout, change):
    (checkout.root / "build/build.ninja").unlink()
    harmless = "touch kernel.cu .kernel.cu.swp ../notes.txt; mkdir __pycache__; touch __pycache__/a"
    subprocess.run(harmless, shell=True, cwd=checkout.source.parent, check=True)
    assert checkout.check().stdout == "first\n"

    subprocess.run(change, shell=True, cwd=checkout.source.parent, check=True)
    result = checkout.check()
    assert (result.returncode, result.stdout) == (1, "")
    assert "made from other sources: 1 changed, such as kernels/kernel.cu" in result.stderr
    assert "./run gpu-check --bundle" in result.stderr


def test_earlier_reports_are_kept(tmp_path):
    for run in "abc":
        report.keep_earlier(tmp_path / "gpu-check.md")
        for suffix in ("md", "log"):
            (tmp_path / f"gpu-check.{suffix}").write_text(run)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        f"gpu-check{number}.{suffix}": run
        for number, run in [(".1", "a"), (".2", "b"), ("", "c")]
        for suffix in ("md", "log")
    }
