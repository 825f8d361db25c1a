"""./run's dispatch, and the memory of the clang-tidy driver."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.release_only

ROOT = Path(__file__).parents[3]


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def test_run_works_through_a_link_from_anywhere(tmp_path):
    (tmp_path / "link").symlink_to(ROOT / "run")
    result = run("./link", "help", cwd=tmp_path)
    assert (result.returncode, result.stderr) == (0, "")
    assert "generate PROMPT" in result.stdout


def test_run_names_an_unknown_command():
    result = run(ROOT / "run", "sevre")
    assert (result.returncode, result.stdout) == (2, "")
    assert "sevre" in result.stderr


def make_project(root, flags=""):
    files = {
        ".clang-tidy": "{Checks: '-*,modernize-use-nullptr', WarningsAsErrors: '*', "
        "HeaderFilterRegex: '.*'}",
        "part/a.cc": '#include "part/outer.h"\n#ifdef BAD\nint* bad = 0;\n#endif\n',
        "part/outer.h": '#include "part/inner.h"\n',
        "part/inner.h": "extern int* Pointer;\n",
        "build/compile_commands.json": json.dumps(
            [
                {
                    "directory": f"{root}/build",
                    "command": f"c++ -I{root} {flags} -c {root}/part/a.cc",
                    "file": f"{root}/part/a.cc",
                }
            ]
        ),
    }
    shutil.copytree(ROOT / "tools", root / "tools", dirs_exist_ok=True)
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


@pytest.fixture
def tidy(tmp_path, monkeypatch):
    if not shutil.which("clang-tidy"):
        pytest.skip("clang-tidy is not installed; ./run test installs it")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return lambda root, *files: run(sys.executable, root / "tools/clang_tidy.py", *files)


def test_clones_share_a_pass(tidy, tmp_path):
    assert "0 of 1 files passed before" in tidy(make_project(tmp_path / "first")).stdout
    assert "1 of 1 files passed before" in tidy(make_project(tmp_path / "second")).stdout


@pytest.mark.parametrize("changed", ["header", "flags", "config"])
def test_a_change_ends_a_pass_and_a_failure_is_not_remembered(tidy, tmp_path, changed):
    root = make_project(tmp_path / "project")
    assert tidy(root).returncode == 0
    if changed == "header":
        (root / "part/inner.h").write_text("int* pointer = 0;\n")
    elif changed == "flags":
        make_project(root, flags="-DBAD")
    else:
        config = root / ".clang-tidy"
        config.write_text(config.read_text().replace("-*", "-*,*-non-const-global-variables"))
    assert tidy(root).returncode == 1
    assert "error:" in tidy(root, root / "part/inner.h").stdout
