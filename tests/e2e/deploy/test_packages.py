"""`cmake --install`, the .deb packages and the tarball, used from outside the checkout."""

import re
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from tests.e2e.harness import api
from tests.e2e.harness.server import Programs

pytestmark = pytest.mark.release_only

ROOT = Path(__file__).parents[3]
PROGRAMS = ["quire", "quire-grammar", "quire-scheduler", "quire-worker"]
LLGUIDANCE = Path("lib/quire/libllguidance.so")
# The parts of glibc, and GCC's runtime.
HOST_RUNTIME = re.compile(r"ld-linux|lib(c|dl|m|pthread|resolv|stdc\+\+|gcc_s)\.so")


def output(*command, **options):
    return subprocess.check_output(command, text=True, **options)


@pytest.fixture(scope="module")
def build(programs):
    return programs.folder.parent


@pytest.fixture(scope="module")
def packages(build, tmp_path_factory):
    """With the CUDA module, if it is built. The builder's umask must not show in them."""
    folder = tmp_path_factory.mktemp("packages")
    cuda = ["--cuda"] if (build / "lib/libquire_cuda.so").exists() else []
    script = ROOT / "deploy/packages/make_packages.py"
    output(sys.executable, script, *cuda, build, folder, umask=0o077)
    return folder


@pytest.fixture(scope="module")
def deb(packages):
    (path,) = packages.glob("quire_*.deb")
    return path


@pytest.fixture(scope="module")
def tarball(packages, tmp_path_factory):
    """Unpacked, in a path with a space."""
    folder = tmp_path_factory.mktemp("some where")
    (path,) = packages.glob("*.tar.gz")
    output("tar", "-xpzf", path, "-C", folder)
    (top,) = folder.iterdir()
    assert path.name == f"{top.name}.tar.gz"
    return top


@pytest.fixture(scope="module")
def check_serves(programs, models):
    """Requires the build's own answer, and returns the programs and libraries that gave it."""
    request = api.greedy("Hello", 8)
    constrained = api.with_fields(
        api.request("Hello", max_tokens=20), structured_output={"regex": "[0-9]{3}-ok"}
    )

    def serve(folder, **options):
        outside = ["env", "--chdir=/"]
        with Programs(folder).serve(models["llama"], wrapper=outside, **options) as server:
            answer = server.generate(request)
            assert re.fullmatch("[0-9]{3}-ok", server.generate(constrained).choices[0].text)
            maps = "".join(Path(f"/proc/{id}/maps").read_text() for id in server.process.members())
        return answer, {Path(path) for path in re.findall(r" r-xp [^/\n]*(/.*)", maps)}

    expected, _ = serve(programs.folder)

    def check(folder, **options):
        answer, code = serve(folder, **options)
        assert answer == expected
        assert not [path for path in code if path.is_relative_to(ROOT)]
        return code

    return check


def needed_libraries(*binaries):
    return set(re.findall(r"Shared library: \[(.*)\]", output("readelf", "--dynamic", *binaries)))


def check_needs_only_a_driver_for_cuda(folder, model):
    """The worker gets as far as NVIDIA's runtime, so it found the module and that loaded."""
    message = Programs(folder).refusal(model, "--device", "cuda")
    assert re.search("driver|device", message)
    assert "CUDA module" not in message


def test_no_program_looks_for_libraries_in_the_current_folder(programs):
    dynamic = output("readelf", "--dynamic", *(programs.folder / name for name in PROGRAMS))
    paths = re.findall(r"Library r(?:un)?path: \[(.*)\]", dynamic)
    assert paths
    assert all(entry.startswith(("/", "$ORIGIN")) for path in paths for entry in path.split(":"))


def test_cmake_installs_into_a_prefix(build, check_serves, tmp_path):
    output("cmake", "--install", build, "--prefix", tmp_path)
    assert {tmp_path / "bin" / name for name in PROGRAMS} <= check_serves(tmp_path / "bin")
    assert (tmp_path / "share/quire/proto/quire/v1/inference.proto").exists()


def test_the_deb_is_small_and_serves(deb, check_serves, tmp_path):
    assert deb.stat().st_size < 15_000_000
    output("dpkg-deb", "--extract", deb, tmp_path)
    assert {tmp_path / "usr/bin" / name for name in PROGRAMS} <= check_serves(tmp_path / "usr/bin")
    assert "Apache License" in (tmp_path / "usr/share/doc/quire/copyright").read_text()
    assert list(tmp_path.rglob("*.so")) == [tmp_path / "usr" / LLGUIDANCE]
    assert "MIT License" in (tmp_path / "usr/share/doc/quire/notices/llguidance").read_text()
    for line in output("dpkg-deb", "--contents", deb).splitlines():
        assert re.match(r"(drwxr-xr-x|-rwxr-xr-x|-rw-r--r--) root/root", line)


def test_the_deb_depends_on_the_package_of_every_library_that_it_needs(deb, programs):
    depends = re.findall(r"(?:^|, )([^ ,\n]+)", output("dpkg-deb", "--field", deb, "Depends"))
    assert "ca-certificates" in depends
    assert not [name for name in depends if re.search("cuda|cublas|nccl|-dev$", name)]
    installed = output("dpkg-query", "--show", "--showformat=${Package} ${Provides}\n")
    names = [re.split("[ ,]+", line) for line in installed.splitlines()]
    providers = [
        own_and_provided[0] for own_and_provided in names if {*depends} & {*own_and_provided}
    ]
    files = output("dpkg-query", "--listfiles", *providers).splitlines()
    needed = needed_libraries(*(programs.folder / name for name in PROGRAMS))
    assert needed
    assert needed - {LLGUIDANCE.name} <= {Path(file).name for file in files}


def test_the_tarball_serves_with_its_own_libraries(tarball, check_serves, tmp_path):
    (tmp_path / "quire").symlink_to(tarball / "bin/quire")
    code = check_serves(tmp_path)
    from_the_host = {path.name for path in code if not path.is_relative_to(tarball)}
    assert "libc.so.6" in from_the_host
    assert all(map(HOST_RUNTIME.match, from_the_host)), from_the_host


def test_the_tarball_suggests_its_launcher_and_not_the_bare_program(tarball, models):
    with Programs(tarball / "bin").serve(models["llama"]) as server:
        assert f"  '{tarball}/bin/quire' generate " in server.process.stdout


def test_the_tarball_needs_no_library_of_a_host_whose_runtime_will_not_do(
    tarball, check_serves, tmp_path
):
    (tmp_path / "libstdc++.so.6").symlink_to(tarball / "lib/runtime/libgcc_s.so.1")
    code = check_serves(tarball / "bin", env={"LD_LIBRARY_PATH": str(tmp_path)})
    assert tarball / "lib/runtime/libc.so.6" in code
    assert all(path.is_relative_to(tarball) for path in code), code


def test_the_tarball_is_for_any_user_and_has_a_notice_for_each_library(tarball):
    assert all(path.stat().st_mode & stat.S_IROTH for path in tarball.rglob("*"))
    notices = tarball / "share/doc/quire/notices"
    listed = re.findall(r"^(\S+) \(source: ", (notices / "README").read_text(), re.MULTILINE)
    assert all((notices / package).stat().st_size for package in listed)
    covered = {Path(file).name for file in output("dpkg-query", "-L", *listed).splitlines()}
    bundled = {path.name for path in tarball.glob("lib/*/*")}
    assert len(bundled) > 20
    assert bundled - covered == {LLGUIDANCE.name}
    assert "MIT License" in (notices / "llguidance").read_text()


def test_the_cuda_module_is_a_package_of_its_own(packages, deb, tarball, models, tmp_path):
    cuda_debs = list(packages.glob("quire-cuda_*.deb"))
    if not cuda_debs:
        pytest.skip("this build has no CUDA module")
    version = output("dpkg-deb", "--field", deb, "Version").strip()
    assert f"quire (= {version})" in output("dpkg-deb", "--field", *cuda_debs, "Depends")
    for path in (deb, *cuda_debs):
        output("dpkg-deb", "--extract", path, tmp_path)
    for folder in (tmp_path / "usr/bin", tarball / "bin"):
        check_needs_only_a_driver_for_cuda(folder, models["llama"])
