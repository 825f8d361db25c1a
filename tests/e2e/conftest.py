"""Fixtures of the end-to-end tests, which drive the real programs."""

import os
import signal
from collections.abc import Generator, Iterator
from pathlib import Path

import pytest

# Tests start programs while gRPC has threads running, and no child goes on to use them.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
# A shell starts a background job with SIGINT ignored, and the programs would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
pytest.register_assert_rewrite("tests.e2e.harness")

from tests.e2e.harness.models import Models  # noqa: E402
from tests.e2e.harness.server import Programs, Server, open_channel  # noqa: E402


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--programs", type=Path, help="the programs' folder; default: build/bin")
    parser.addoption(
        "--gpu", choices=["emulator", "hardware"], default="emulator", help="for the CUDA tests"
    )
    parser.addoption("--faults", type=int, help="for each chaos test; default: one of each kind")
    parser.addoption("--fault-seed", type=int, default=1, help="decides their kinds and moments")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """Under CI a test that cannot run fails, unless the processor lacks its instructions."""
    report = yield
    if report.skipped and os.environ.get("CI") == "true":
        *_, reason = report.longrepr
        if not item.get_closest_marker("needs_instructions"):
            report.outcome = "failed"
            report.longrepr = f"Under CI=true every test must run. {reason}"
    return report


def pytest_runtest_setup(item: pytest.Item) -> None:
    for marker in item.iter_markers("needs_instructions"):
        if missing := set(marker.args) - set(Path("/proc/cpuinfo").read_text().split()):
            pytest.skip(f"this processor has no {', '.join(sorted(missing))}")


@pytest.fixture(scope="session")
def programs(pytestconfig: pytest.Config) -> Programs:
    folder = pytestconfig.getoption("--programs") or pytestconfig.rootpath / "build" / "bin"
    if not (folder / "quire").exists():
        pytest.exit(f"there are no programs in {folder}: use ./run test, or --programs=FOLDER")
    return Programs(folder.resolve())


@pytest.fixture(scope="session")
def models(tmp_path_factory: pytest.TempPathFactory) -> Models:
    return Models(tmp_path_factory.mktemp("models"))


@pytest.fixture(scope="session")
def endless_model(models: Models, tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The tiny Llama with so long a context that an unlimited request outlasts any test."""
    return models.variant(
        "llama", tmp_path_factory.mktemp("endless"), max_position_embeddings=2**17
    )


@pytest.fixture(scope="session")
def shared_server(programs: Programs, endless_model: Path) -> Iterator[Server]:
    with programs.serve(endless_model, "--served-model-name", "tiny") as server:
        yield server


@pytest.fixture
def server(shared_server: Server) -> Iterator[Server]:
    """The endless model with default flags. Tests share it, and each must leave it idle.

    Each has its own connection. Closing that ends the calls of a test that failed, which its
    traceback would keep running through the tests that follow.
    """
    with open_channel(shared_server.address) as channel:
        yield shared_server.over(channel)
    shared_server.wait_until_idle()
