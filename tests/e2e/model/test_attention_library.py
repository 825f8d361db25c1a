"""libquire_attention as it is installed, used from outside the checkout."""

import math
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.e2e.harness.gpu import Gpus

pytestmark = pytest.mark.release_only

ROOT = Path(__file__).parents[3]
STRICT_C = "-std=c99 -pedantic -Wall -Wextra -Werror"
SERVER_LIBRARIES = "grpc|protobuf|boost|prometheus|pcre|utf8proc"

# Prints the code and message of creating a CUDA context, from another folder.
CREATE_ON_CUDA = """
import ctypes, os, struct
library = ctypes.CDLL("lib/libquire_attention.so")
os.chdir("/")
library.quire_attention_last_error.restype = ctypes.c_char_p
options, context = struct.pack("N4i2P", 40, 1, 0, 0, 0, 0, 0), ctypes.c_void_p()
code = library.quire_attention_context_create(options, ctypes.byref(context))
print(code, library.quire_attention_last_error().decode())
library.quire_attention_context_destroy(context)
"""

# The same on the CPU, with too little address space for its threads' stacks.
CREATE_WITHOUT_THREADS = """
import ctypes, resource, struct
library = ctypes.CDLL("lib/libquire_attention.so")
resource.setrlimit(resource.RLIMIT_AS, (2**28, 2**28))
options, context = struct.pack("N4i2P", 40, 0, 0, 1024, 0, 0, 0), ctypes.c_void_p()
print(library.quire_attention_context_create(options, ctypes.byref(context)))
"""

# Doubles a row by merging it with itself, between two copies on the caller's stream. Only that
# stream orders them.
MERGE_ON_A_STREAM = """
import ctypes, struct
from ctypes import byref, c_size_t, c_void_p
library, cuda = ctypes.CDLL("lib/libquire_attention.so"), ctypes.CDLL("libcudart.so.13")
stream, row, context = c_void_p(), c_void_p(), c_void_p()
host, size = (ctypes.c_float * 8)(*range(8)), c_size_t(32)
assert cuda.cudaStreamCreateWithFlags(byref(stream), 1) == cuda.cudaMalloc(byref(row), size) == 0
options = struct.pack("N4i2P", 40, 1, 0, 0, 0, stream.value, 0)
assert library.quire_attention_context_create(options, byref(context)) == 0
merge = struct.pack("N2i", 208, 1, 0) + 3 * (struct.pack("P3iq", row.value, 1, 1, 8, 8) + bytes(32))
assert cuda.cudaMemcpyAsync(row, host, size, 1, stream) == 0
assert library.quire_attention_merge(context, merge) == 0
assert cuda.cudaMemcpyAsync(host, row, size, 2, stream) == cuda.cudaStreamSynchronize(stream) == 0
library.quire_attention_context_destroy(context)
assert cuda.cudaStreamDestroy(stream) == 0
print(*host)
"""


def output(*command, env=None, **options):
    return subprocess.check_output(command, text=True, env=os.environ | (env or {}), **options)


@pytest.fixture(scope="module")
def build(pytestconfig):
    return (pytestconfig.getoption("--programs") or ROOT / "build/bin").resolve().parent


def install(build, component, prefix):
    output("cmake", "--install", build, "--component", component, "--prefix", prefix)


@pytest.fixture(scope="module")
def prefix(build, tmp_path_factory):
    """Installed, and then moved."""
    folder = tmp_path_factory.mktemp("attention")
    install(build, "attention", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture
def example(tmp_path):
    return Path(shutil.copytree(ROOT / "examples/attention", tmp_path / "example"))


def check_decodes(program, env=None):
    rows = [list(map(float, line.split())) for line in output(program, env=env).splitlines()]
    assert len(rows) == 4
    for length, row in enumerate(rows, 1):
        weights = [math.exp(n) * (n <= length) for n in (1, 2, 3, 4)]
        assert row == pytest.approx([weight / sum(weights) for weight in weights], abs=2e-6)
    assert str(ROOT) not in output("ldd", program, env=env)


def test_a_c_program_builds_with_the_cmake_package(prefix, example):
    options = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DCMAKE_C_FLAGS={STRICT_C}"]
    output("cmake", "-GNinja", "-S", example, "-B", example / "build", *options)
    output("cmake", "--build", example / "build")
    check_decodes(example / "build/decode")


def test_a_c_program_builds_with_pkg_config(prefix, example):
    search = {"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
    flags = output("pkg-config", "--cflags", "--libs", "quire-attention", env=search).split()
    output("cc", *STRICT_C.split(), "decode.c", *flags, "-o", "decode", cwd=example)
    check_decodes(example / "decode", env={"LD_LIBRARY_PATH": str(prefix / "lib")})


def test_the_numpy_example_agrees_with_numpy(prefix, example):
    said = output(sys.executable, example / "from_numpy.py", prefix / "lib/libquire_attention.so")
    differences = [float(line.split()[-1]) for line in said.splitlines()]
    assert len(differences) == 2
    assert all(difference < 1e-5 for difference in differences)


def test_it_exports_its_header_and_nothing_else(prefix):
    header = (prefix / "include/quire_attention.h").read_text()
    declared = re.findall(r"\b(quire_attention_\w+)\(", header)
    symbols = output("nm", "-Dj", "--defined-only", prefix / "lib/libquire_attention.so.1").split()
    assert {*symbols} - {"QUIRE_ATTENTION_1"} == {f"{name}@@QUIRE_ATTENTION_1" for name in declared}


def test_it_loads_no_library_of_the_servers_or_nvidias(prefix):
    loaded = output("ldd", prefix / "lib/libquire_attention.so")
    assert "libc.so" in loaded
    assert not re.findall(f"{SERVER_LIBRARIES}|curl|ssl|crypto|gloo|cuda|cublas|nccl", loaded)


def test_its_own_build_needs_none_of_the_servers_libraries(tmp_path):
    hidden = ["gRPC", "Protobuf", "Boost", "prometheus-cpp"]
    options = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{package}=ON" for package in hidden]
    options += ["--no-warn-unused-cli", "-DQUIRE_SERVER=OFF"]
    output("cmake", "-GNinja", "-S", ROOT, "-B", tmp_path, *options)
    commands = output("ninja", "-C", tmp_path, "-t", "commands", "all")
    assert "-o lib/libquire_attention.so" in commands
    assert not re.findall(f"{SERVER_LIBRARIES}|gloo", commands.replace(str(ROOT), ""), re.I)


def test_a_lack_of_threads_is_an_error_code(prefix):
    assert output(sys.executable, "-c", CREATE_WITHOUT_THREADS, cwd=prefix) == "3\n"


def test_it_finds_the_cuda_module_beside_itself(build, tmp_path):
    def create():
        env = Gpus(["0"], build / "emulator").env()
        return output(sys.executable, "-c", CREATE_ON_CUDA, cwd=tmp_path, env=env)

    install(build, "attention", tmp_path)
    assert create().startswith(f"2 there is no CUDA module at {tmp_path}/lib/libquire_cuda.so")
    if not (build / "lib/libquire_cuda.so").exists():
        pytest.skip("this build has no CUDA module")
    install(build, "cuda", tmp_path)
    assert create() == "0 \n"


def test_it_works_on_the_callers_stream(build):
    if not (build / "lib/libquire_cuda.so").exists():
        pytest.skip("this build has no CUDA module")
    env = Gpus(["0"], build / "emulator").env()
    said = output(
        sys.executable, "-c", MERGE_ON_A_STREAM, cwd=build, env=env, stderr=subprocess.STDOUT
    )
    assert said.split() == [str(2.0 * n) for n in range(8)]
