"""Which tests ./run chooses: it may leave out only what cannot have changed."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

pytestmark = pytest.mark.release_only

ROOT = Path(__file__).parents[3]

# Its header says what a program prints, and whether it passes.
PROGRAM = (
    '#include "common/{0}.h"\n#include <stdio.h>\nint main() {{ puts(SAYS); return FAILS; }}\n'
)
FILES = {
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.25)
        project(small C)
        enable_testing()
        include_directories(.)
        add_subdirectory(common)
        """,
    "common/CMakeLists.txt": """
        foreach(name a b)
          add_executable(${name} ${name}.c)
          add_test(NAME ${name} COMMAND ${name})
          set_property(TEST ${name} PROPERTY LABELS ${name})
        endforeach()
        # As a CUDA source is compiled.
        add_custom_command(OUTPUT empty.c COMMAND touch empty.c empty.d DEPFILE empty.d)
        target_sources(a PRIVATE empty.c)
        """,
    "common/a.c": PROGRAM.format("a"),
    "common/a.h": '#include "common/inner.h"\n',
    "common/inner.h": '#define SAYS ""\n#define FAILS 0\n',
    "common/b.c": PROGRAM.format("b"),
    "common/b.h": '#define SAYS ""\n#define FAILS 0\n',
}


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def select(root, kind, *arguments, build=None, **options):
    command = [sys.executable, root / "tools/select_tests.py", kind, build or root / "build"]
    return subprocess.check_output([*command, *arguments], text=True, **options)


def names(plan):
    return {line.split()[0] for line in plan.splitlines()}


@pytest.fixture(autouse=True)
def _no_passes(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("QUIRE_RERUN", raising=False)


class Project:
    """Two test programs, which the real tools choose from."""

    def __init__(self, root):
        self.root = root
        shutil.copytree(ROOT / "tools", root / "tools")
        (root / "common").mkdir()
        for name, text in FILES.items():
            (root / name).write_text(text)
        self.configure()

    def configure(self, *options):
        subprocess.check_output(["cmake", "-GNinja", "-B", "build", *options], cwd=self.root)

    def edit(self, name, old, new):
        (self.root / name).write_text(FILES[name].replace(old, new))

    def pending(self):
        return names(select(self.root, "unit", "choose"))

    def test(self, meanwhile=lambda: None):
        plan = select(self.root, "unit", "choose")
        meanwhile()
        subprocess.check_output(["ninja"], cwd=self.root / "build")
        run("ctest", "--output-junit", "report.xml", cwd=self.root / "build")
        select(self.root, "unit", "record", self.root / "build/report.xml", input=plan)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "a project")


def test_a_pass_lasts_until_a_header_or_a_flag_changes(project, monkeypatch):
    assert project.pending() == {"a", "b"}
    project.test()
    assert project.pending() == set()
    project.edit("common/inner.h", '""', '"hello"')
    assert project.pending() == {"a"}
    project.test()
    for variable in ["QUIRE_RERUN", "QUIRE_TOOLCHAIN", "QUIRE_SIM_STEPS", "GTEST_FILTER"]:
        with monkeypatch.context() as patch:
            patch.setenv(variable, "1")
            assert project.pending() == {"a", "b"}
    project.configure("-DCMAKE_C_FLAGS=-O1")
    assert project.pending() == {"a", "b"}


def test_clones_share_passes(tmp_path):
    Project(tmp_path / "first").test()
    assert Project(tmp_path / "second").pending() == set()


@pytest.mark.parametrize(("old", "new"), [("FAILS 0", "FAILS 1"), ('""', '"A.B could not run."')])
def test_neither_a_failure_nor_a_skip_is_remembered(project, old, new):
    project.edit("common/inner.h", old, new)
    project.test()
    assert project.pending() == {"a"}


def test_a_file_that_is_edited_during_the_run_leaves_no_pass(project):
    project.edit("common/inner.h", "FAILS 0", "FAILS 1")
    project.test(meanwhile=lambda: project.edit("common/inner.h", "", ""))
    assert project.pending() == {"a"}
    project.edit("common/inner.h", "FAILS 0", "FAILS 1")
    assert project.pending() == {"a"}


def test_a_file_that_comes_with_an_old_time_is_built(project):
    """Or the old program's pass would be remembered for the new source."""

    def build_and_run():
        script = 'ROOT=$PWD; source tools/messages.sh; source tools/build.sh; build release ""'
        subprocess.check_output(["bash", "-c", script], cwd=project.root)
        return run(project.root / "build/common/a").returncode

    assert build_and_run() == 0
    project.edit("common/inner.h", "FAILS 0", "FAILS 1")
    os.utime(project.root / "common/inner.h", (1000, 1000))
    assert build_and_run() == 1


@pytest.fixture
def reached(programs, tmp_path):
    """The suites of the real build that a change to a file reaches."""

    def choose(kind, changed):
        (tmp_path / "changed").write_text(changed + "\n")
        flags = ("choose", "--changed", tmp_path / "changed")
        return select(ROOT, kind, *flags, build=programs.folder.parent)

    return choose


def test_a_change_in_the_core_reaches_its_tests_and_builds_no_cuda(reached):
    units, end_to_end = (reached(kind, "scheduler/core/sequence.h") for kind in ("unit", "e2e"))
    assert {"scheduler_core_test", "scheduler_engine_test", "simulation_test"} <= names(units)
    assert not {"kernels_test", "common_test"} & names(units)
    assert "tests/e2e/api/test_prefix_cache.py" in names(end_to_end)
    assert not re.search("cuda|emulator", units + end_to_end)


def test_a_change_in_a_cpu_kernel_builds_no_cuda(reached):
    units, end_to_end = (reached(kind, "kernels/cpu/matmul/dot-inl.h") for kind in ("unit", "e2e"))
    assert {"kernels_test", "attention_library_test"} <= names(units)
    assert "tests/e2e/model/test_parity.py" in names(end_to_end)
    assert not re.search("cuda|emulator", units + end_to_end)


def test_a_change_in_a_cuda_header_reaches_the_emulated_tests(programs, reached):
    if not (programs.folder.parent / "kernels/cuda/quire_cuda.cuda").exists():
        pytest.skip("this build has no CUDA module")
    units, end_to_end = (reached(kind, "kernels/cuda/fp8.cuh") for kind in ("unit", "e2e"))
    assert {"kernels_test_cuda", "cuda_backend_test"} <= names(units)
    assert not {"kernels_test", "emulator_runtime_test"} & names(units)
    assert "tests/e2e/model/test_cuda.py" in names(end_to_end)


def test_a_targets_inputs_hold_all_that_the_compiler_read(programs):
    """A header that the scan missed would let a pass outlive its change."""
    build = programs.folder.parent
    script = (
        "import sys, inputs, pathlib\n"
        "print(*inputs.target_inputs(pathlib.Path(sys.argv[1]), 'all'), sep='\\n')"
    )
    found = run(sys.executable, "-c", script, build, cwd=ROOT / "tools").stdout.splitlines()
    logged = re.findall(r"^    (.+)", run("ninja", "-C", build, "-t", "deps").stdout, re.MULTILINE)
    read = {Path(os.path.normpath(build / name)) for name in set(logged)}
    ours = {path for path in read if path.is_relative_to(ROOT) and not path.is_relative_to(build)}
    assert ROOT / "common/step/plan.h" in ours
    assert not {path for path in ours if path.exists()} - set(map(Path, found))


def test_every_pattern_of_the_table_matches_a_file():
    table = tomllib.loads((ROOT / "tests/e2e/suites.toml").read_text())
    read = [pattern for suite in table["suites"].values() for pattern in suite.get("reads", [])]
    assert [pattern for pattern in table["harness"] + read if not any(ROOT.glob(pattern))] == []


def test_a_unit_test_is_found_by_its_name(programs):
    build = programs.folder.parent
    suite, pattern, *_ = select(ROOT, "unit", "find", "AFullDevShmShows*", build=build).split()
    assert suite == "collective_test"
    assert "ConnectTest.AFullDevShmShowsAtStartUp" in pattern.split(":")
    missing = run(sys.executable, ROOT / "tools/select_tests.py", "unit", build, "find", "cli_tst")
    assert missing.returncode != 0
    assert "cli_test" in missing.stderr


def test_under_ci_an_end_to_end_test_that_cannot_run_fails():
    def without_helm(ci):
        command = [sys.executable, "-m", "pytest", "-x", "-pno:cacheprovider"]
        command += ["tests/e2e/deploy/test_chart.py", "-k", "not version"]
        return run(*command, cwd=ROOT, env=os.environ | {"PATH": "", "CI": ci})

    assert without_helm("").returncode == 0
    failed = without_helm("true")
    assert failed.returncode == 1
    assert "helm is not installed" in failed.stdout


def test_under_ci_a_unit_test_that_cannot_run_fails(tmp_path):
    (tmp_path / "skips.cc").write_text(
        '#include "gtest/gtest.h"\n'
        'TEST(A, Lacks) { GTEST_SKIP() << "needs a privilege"; }\n'
        'TEST(A, Excused) { GTEST_SKIP() << "not applicable"; }\n'
    )
    sources = ["skips.cc", ROOT / "tests/support/test_main.cc"]
    subprocess.check_output(["c++", "-std=c++20", *sources, "-lgmock", "-lgtest"], cwd=tmp_path)

    def status(case, ci):
        return run(tmp_path / "a.out", f"--gtest_filter=A.{case}", env={"CI": ci}).returncode

    assert [status("Lacks", ""), status("Lacks", "true"), status("Excused", "true")] == [0, 1, 0]
