"""The clients in examples/, against a real server."""

import sys
from pathlib import Path

import pytest

from tests.e2e.harness import api
from tests.e2e.harness.command_line import rendered, template_flags
from tests.e2e.harness.process import Process

EXAMPLES = Path(__file__).parents[3] / "examples"


@pytest.fixture(scope="module")
def chat_server(programs, models, tmp_path_factory):
    with programs.serve(models["llama"], *template_flags(tmp_path_factory.mktemp("t"))) as server:
        yield server


@pytest.fixture(params=["python", "c++"])
def client(request, programs):
    if request.param == "python":
        return [sys.executable, EXAMPLES / "client.py"]
    return [programs.folder.parent / "test_bin" / "example_client"]


def test_an_example_prints_the_answer(client, chat_server):
    request = api.request(rendered("Why?"), max_tokens=64, temperature=0)
    with Process([*client, chat_server.address, "Why?"], {"no_proxy": "127.0.0.1"}) as run:
        run.wait()
        assert run.stdout == chat_server.generate(request).choices[0].text + "\n"


def test_an_example_reports_a_refusal(client, chat_server):
    with Process([*client, chat_server.address, "?" * 3000], {"no_proxy": "127.0.0.1"}) as run:
        run.wait(exit_code=1)
        assert "no room for output" in run.stderr
