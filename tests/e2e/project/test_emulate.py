"""./run emulate: what the command sees, and how it ends."""

import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
EMULATE = [ROOT / "run", "emulate"]
FAULT_STATUS = 86

pytestmark = [
    pytest.mark.release_only,
    pytest.mark.skipif(not (ROOT / "build/emulator").is_dir(), reason="no emulator is built"),
]


def cuda_program(code):
    return [sys.executable, "-c", f"from ctypes import *; cuda = CDLL('libcudart.so.13'); {code}"]


COUNTS_DEVICES = cuda_program("n = c_int(); cuda.cudaGetDeviceCount(byref(n)); print(n.value)")
FAULTS = cuda_program("cuda.cudaFree(c_void_p(8))")


@pytest.fixture(autouse=True)
def _all_devices(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


def emulate(*command, **options):
    return subprocess.run(
        [*EMULATE, *command], capture_output=True, text=True, check=False, **options
    )


def test_a_child_process_sees_four_devices():
    result = emulate("sh", "-c", f"{shlex.join(COUNTS_DEVICES)} && true")
    assert (result.returncode, result.stdout) == (0, "4\n")


def test_the_command_keeps_its_input_folder_and_status(tmp_path):
    result = emulate("sh", "-c", "cat; pwd; exit 3", input="in\n", cwd=tmp_path)
    assert (result.returncode, result.stdout) == (3, f"in\n{tmp_path}\n")


def test_a_fault_fails_the_command():
    result = emulate(*FAULTS)
    assert result.returncode == FAULT_STATUS
    assert result.stderr.count("gpu-emulator: cudaFree: ") == 1


def test_a_fault_counts_though_its_status_and_message_are_dropped():
    result = emulate("sh", "-c", f"{shlex.join(FAULTS)} 2>/dev/null || true")
    assert result.returncode == FAULT_STATUS
    assert "gpu-emulator: cudaFree: " in result.stderr


@pytest.mark.parametrize("sent", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_reaches_the_command(sent):
    script = "trap 'exit 5' TERM INT; echo ready; while sleep 0.05; do :; done"
    with subprocess.Popen(
        [*EMULATE, "sh", "-c", script],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    ) as process:
        assert process.stdout.readline() == b"ready\n"
        process.send_signal(sent)
        assert process.wait() == 5


@pytest.fixture
def unbuilt(tmp_path):
    """The ./run of a checkout that has built nothing. Its builds copy from this one's."""
    shutil.copytree(ROOT / "tools", tmp_path / "tools")
    with (tmp_path / "tools/emulate.sh").open("a") as script:
        script.write(f"""
install_packages() {{ :; }}
ninja() {{ :; }}
build() {{
  local target
  echo "$2" >>"$ROOT/options"
  mkdir -p "$ROOT"/build/{{bin,lib}}
  for target in "${{@:3}}"; do
    case $target in
      gpu_emulator) ln -s "{ROOT}/build/emulator" "$ROOT/build" ;;
      quire_cuda) cp "{ROOT}/build/lib/libquire_cuda.so" "$ROOT/build/lib" ;;
      quire) cp "{ROOT}/build/bin/quire" "$ROOT/build/bin" ;;
      quire-*)
        cp "{ROOT}/build/bin/$target" "$ROOT/build/bin"
        ln -sfn "{ROOT}/build/lib/quire" "$ROOT/build/lib/quire" ;;
    esac
  done
}}
""")
    return Path(shutil.copy(ROOT / "run", tmp_path))


def test_serving_builds_the_programs_and_the_module_and_needs_no_path(unbuilt, models, tmp_path):
    flags = ["--device", "cuda", "--grpc-port", "0", "--http-port", "0"]
    command = [unbuilt, "emulate", "quire", "serve", models["llama"], *flags]
    log = tmp_path / "log"
    with (
        log.open("w") as stderr,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stderr, text=True) as process,
    ):
        first_line = process.stdout.readline()
        process.terminate()
        process.communicate()
    assert first_line.startswith("Quire is ready on"), log.read_text()
    assert process.returncode == 0
    assert "captured 3 CUDA graphs" in log.read_text()  # For 4 sequences, not a GPU's default.
    assert (tmp_path / "build/lib/libquire_cuda.so").exists()
    assert "QUIRE_CUDA_MODULE" not in (tmp_path / "options").read_text()


def test_another_command_builds_only_the_emulator(unbuilt, tmp_path):
    subprocess.run([unbuilt, "emulate", "true", "/home/quire/demo"], check=True)
    assert (tmp_path / "build/emulator").exists()
    assert not list(tmp_path.glob("build/[bl]i?/*"))


def test_a_command_is_needed():
    result = emulate()
    assert result.returncode == 2
    assert "needs a command" in result.stderr
