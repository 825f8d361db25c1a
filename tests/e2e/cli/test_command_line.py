"""`quire generate`, `status` and `bench`, and what all commands share, against real servers."""

import functools
import http.server
import json
import re
import signal
import socket
import threading
from pathlib import Path

import pytest

from tests.e2e.harness import api
from tests.e2e.harness.certificates import make_identity
from tests.e2e.harness.command_line import at_terminal, stdin_from, template_flags
from tests.e2e.harness.process import wait_until
from tests.support import expectations
from tests.support.expectations import TEST_MODEL

PROMPT = "Once upon a time"
ENDLESSLY = ("--max-tokens", 100_000, "--ignore-eos")
COMMANDS = ["serve", "workers", "generate", "chat", "batch", "bench", "status"]
SMALL_LOAD = ("--concurrency", 2, "--input-tokens", 8, "--output-tokens", 4, "--vocab-size", 1000)
# Each finishes soon, given a line on stdin.
CLIENTS = [
    ["generate", PROMPT, "--max-tokens", 2],
    ["chat", "--max-tokens", 2],
    ["batch", "-", "-", "--max-tokens", 2],
    ["bench", *SMALL_LOAD],
    ["status"],
]
each_client = pytest.mark.parametrize("command", CLIENTS, ids=lambda command: command[0])


@pytest.fixture
def quire(programs, tmp_path):
    """Runs a command with a line on stdin."""
    (tmp_path / "stdin").write_text(PROMPT)
    return functools.partial(programs.quire, wrapper=stdin_from(tmp_path / "stdin"))


@pytest.mark.parametrize(
    "command",
    [*(["quire", name] for name in COMMANDS), ["quire-scheduler"], ["quire-worker"]],
    ids=str,
)
def test_help_version_and_mistakes(programs, command):
    def run(flag, exit_code=0):
        with programs.start(*command, flag) as process:
            process.wait(exit_code)
            assert not (process.stdout if exit_code else process.stderr)
            return process.stdout + process.stderr

    help_text = run("--help")
    assert f"Example:\n  {' '.join(command)} " in help_text
    assert re.fullmatch(r"quire \d+\.\d+\.\d+\n", run("--version"))
    assert "--help" in run("--no-such-flag", exit_code=2)
    manual = (Path(__file__).parents[3] / "docs/use/command-line.md").read_text()
    flags = set(re.findall(r"^  (--[\w-]+)", help_text, re.MULTILINE))
    assert not flags - set(re.findall(r"--[\w-]+", manual))


@pytest.mark.parametrize(
    "mistake",
    [
        ["generate", PROMPT, "--raw", "--system", "S"],
        ["generate", PROMPT, "--tls"],
        ["chat", "--system", "\udcff"],
        ["batch", "in", "out", "--encoding", "klingon"],
        ["bench", "--input-tokens", "9-3"],
        ["bench", "--url", "127.0.0.1:0"],
        ["bench", "--url", "http://127.0.0.1:0", "--tp", "2"],
    ],
    ids=ascii,
)
def test_a_mistake_names_its_flag(programs, mistake):
    flag = [word for word in mistake if word.startswith("--")][-1]
    assert flag in programs.quire(*mistake, exit_code=2).stderr


def test_generate_prints_the_answer_and_nothing_else(programs, server):
    flags = ("--max-tokens", 30, "--seed", 3, "--temperature", 0.8, "--top-k", 20)
    output = programs.quire("generate", PROMPT, "--raw", "--server", server.address, *flags)
    request = api.request(PROMPT, max_tokens=30, seed=3, temperature=0.8, top_k=20)
    assert output.stdout == server.generate(request).choices[0].text + "\n"


def test_generate_starts_a_private_server_for_a_hub_model(programs):
    case = expectations.load(TEST_MODEL).cases[0]
    model = ("--model", TEST_MODEL, "--dtype", "f32")
    sampling = ("--temperature", 0, "--max-tokens", len(case.output), "--ignore-eos")
    output = programs.quire("generate", case.prompt_text, "--raw", *model, *sampling)
    assert output.stdout == case.output_text + "\n"


def test_interrupting_generate_takes_its_private_server_down(programs, endless_model):
    with programs.start("quire", "generate", PROMPT, "--model", endless_model, *ENDLESSLY) as run:
        wait_until(lambda: run.stdout, "the answer to begin")
        run.signal(signal.SIGINT)
        run.wait(exit_code=128 + signal.SIGINT)


def test_generate_reports_a_refusal(programs, server):
    output = programs.quire("generate", "", "--raw", "--server", server.address, exit_code=1)
    assert not output.stdout
    assert "prompt" in output.stderr


@each_client
def test_a_server_that_is_not_there_is_named(quire, command):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        output = quire(*command, "--server", address, exit_code=1)
    assert not output.stdout
    assert address in output.stderr


@pytest.fixture(scope="module")
def locked(programs, models, tmp_path_factory):
    """A server with a key and TLS: its address, and the folder of its files."""
    folder = tmp_path_factory.mktemp("locked")
    identity = make_identity(folder, "server")
    make_identity(folder, "stranger")
    (folder / "key").write_bytes(b"right\r\n")
    access = ("--api-key", "right", "--tls-cert", identity.cert, "--tls-key", identity.key)
    with programs.serve(models["llama"], *access, *template_flags(folder)) as server:
        yield server.address, folder


@each_client
def test_every_client_has_a_key_and_tls(quire, locked, command):
    address, folder = locked
    secure = (*command, "--server", address, "--tls-ca", folder / "server.crt")
    assert quire(*secure, "--api-key-file", folder / "key").stdout
    refusal = quire(*secure, "--api-key", "wrong", env={"QUIRE_API_KEY": "right"}, exit_code=1)
    assert "refused the API key" in refusal.stderr
    assert "wrong" not in refusal.stderr


def test_what_access_lacks_is_named(quire, locked):
    address, folder = locked
    trust = ("--tls-ca", folder / "server.crt")
    for flags, cause in [
        (trust, "needs an API key"),
        ((*trust, "--api-key", "two\nlines"), "one line"),
        (("--api-key", "right"), "pass --tls"),
        (("--api-key", "right", "--tls"), "--tls-ca trusts"),
        (("--api-key", "right", "--tls-ca", folder / "stranger.crt"), "--tls-ca trusts"),
        (("--tls-ca", folder / "key"), "no PEM certificate"),
    ]:
        assert cause in quire("status", "--server", address, *flags, exit_code=1).stderr


def test_the_http_port_is_not_taken_for_a_matter_of_tls(quire, server, locked):
    address, folder = locked
    access = ("--tls-ca", folder / "server.crt", "--api-key", "right")
    status = json.loads(quire("status", "--server", address, "--json", *access).stdout)
    for flags in [(server.http_address,), (status["http_address"], *access)]:
        assert "that is an HTTP port" in quire("status", "--server", *flags, exit_code=1).stderr


def test_bench_over_https(quire, locked):
    address, folder = locked
    trust, key = ("--tls-ca", folder / "server.crt"), {"QUIRE_API_KEY": "right"}
    status = json.loads(quire("status", "--server", address, "--json", *trust, env=key).stdout)
    bench = ("bench", "--url", f"https://{status['http_address']}/v1", *SMALL_LOAD)
    assert "4 completed, 0 failed" in quire(*bench, *trust, env=key).stdout
    assert "401" in quire(*bench, *trust, exit_code=1).stderr
    stranger = ("--tls-ca", folder / "stranger.crt")
    assert "--tls-ca" in quire(*bench, *stranger, env=key, exit_code=1).stderr


@pytest.mark.parametrize("flags", [(), ("--api-key", "another")], ids=str)
def test_a_private_server_has_its_clients_key(quire, models, flags):
    command = ("generate", PROMPT, "--model", models["llama"], "--max-tokens", 2, *flags)
    assert quire(*command, env={"QUIRE_API_KEY": "secret"}).stdout


def test_status(programs, server):
    status = server.status()
    assert status.ranks[0].device in programs.quire("status", "--server", server.address).stdout
    report = json.loads(programs.quire("status", "--server", server.address, "--json").stdout)
    assert api.pb.GetStatusResponse(**report) == status


def test_status_draws_the_pool(programs, models):
    with programs.serve(models["llama"], "--num-blocks", 56, "--block-size", 8) as server:
        server.generate(api.greedy([20] * 81, 1))
        pinning = api.greedy([30] * 41, 1)
        pinning.session_id = "kept"
        server.generate(pinning)
        server.wait_until_idle()
        report = programs.quire("status", "--server", server.address).stdout
    assert f"[{'=' * 5}{'+' * 10}{'.' * 41}]" in report
    assert "# 0 active  = 5 pinned  + 10 cached  . 41 free" in report


def test_status_watches(programs, server):
    watch = ("status", "--server", server.address, "--watch", "--interval", 0.02)
    with programs.start("quire", *watch, "--json") as run:

        def running():
            return [json.loads(line)["running_sequences"] for line in run.stdout.split("\n")[:-1]]

        assert wait_until(running, "a first report")[0] == 0
        call = server.submit(api.greedy(PROMPT, None))
        wait_until(lambda: 1 in running(), "the request to be reported")
        call.cancel()
        run.signal(signal.SIGTERM)
        run.wait(-signal.SIGTERM)
    with at_terminal(programs, *watch) as terminal:
        for _ in range(2):
            terminal.expect("\x1b[H\x1b[JServer")
        terminal.expect("tokens/s")
        terminal.type("\x03")
        terminal.wait(-signal.SIGINT)


def test_status_of_a_server_without_workers(programs, models):
    with programs.scheduler(models["llama"]) as (server, _):
        output = programs.quire("status", "--server", server.address, exit_code=3)
    assert "not ready" in output.stdout


@pytest.fixture(params=["grpc", "http"])
def bench(request, programs, server):
    """Gives the report of a load on the shared server."""
    where = ("--server", server.address)
    if request.param == "http":
        where = ("--url", f"http://{server.http_address}", "--vocab-size", 1000)
    return lambda *load: json.loads(programs.quire("bench", *where, "--json", *load).stdout)


@pytest.mark.parametrize("arrivals", [("--concurrency", 4), ("--rate", 200)], ids=str)
def test_bench_reports_the_load_that_the_server_saw(bench, server, arrivals):
    load = ("--requests", 12, "--input-tokens", 20, "--output-tokens", 9, *arrivals)
    before = server.status().totals
    report = bench(*load)
    after = server.status().totals

    assert (report["completed"], report["failed"]) == (12, 0)
    assert (report["input_tokens"], report["output_tokens"]) == (12 * 20, 12 * 9)
    assert after.prompt_tokens - before.prompt_tokens == 13 * 20  # One request warms up.
    assert report["output_tokens_per_second"] == pytest.approx(12 * 9 / report["wall_seconds"])
    for latency in (report["time_to_first_token_ms"], report["inter_token_ms"]):
        assert 0 <= latency["p50"] <= latency["p90"] <= latency["p99"]
        assert 0 < latency["p99"] <= 1000 * report["wall_seconds"]


def test_bench_can_leave_out_the_warm_up(bench, server):
    before = server.status().totals.prompt_tokens
    bench("--requests", 2, "--input-tokens", 20, "--output-tokens", 2, "--no-warm-up")
    assert server.status().totals.prompt_tokens - before == 2 * 20


def test_bench_starts_a_private_server(programs, models):
    load = ("--concurrency", 2, "--input-tokens", 8, "--output-tokens", 4)
    output = programs.quire("bench", "--model", models["gpt2"], "--tp", 2, *load)
    assert "4 completed, 0 failed" in output.stdout


def test_bench_meets_the_prefix_cache_only_when_told_to(bench):
    load = (
        "--requests",
        3,
        "--concurrency",
        1,
        "--input-tokens",
        "40-60",
        "--output-tokens",
        "2-6",
    )
    first = bench(*load)
    assert (first["input_tokens"], first["output_tokens"]) == (40 + 50 + 60, 2 + 4 + 6)
    assert (first["cached_tokens"], bench(*load)["cached_tokens"]) == (0, 0)
    assert bench(*load, "--prompt-seed", first["prompt_seed"])["cached_tokens"] == 3 * 32
    for _ in range(2):
        shared = bench(*load, "--shared-prefix", 64)
        assert (shared["input_tokens"], shared["cached_tokens"]) == (150 + 3 * 64, 2 * 64)


class PlainServer(http.server.BaseHTTPRequestHandler):
    """Knows none of vLLM's extensions. The model's name says how it ends its answers."""

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        chunks = [{"choices": [{"text": "a", "finish_reason": None}]}] * min(asked["max_tokens"], 5)
        if asked["model"] == "failing":
            chunks.append({"error": {"message": "out of memory"}})
        if asked["model"] != "cut":
            chunks.append({"choices": [{"text": "", "finish_reason": "stop"}]})
        if asked["model"] == "adding":
            usage = {"prompt_tokens": len(asked["prompt"]) + 1, "completion_tokens": 3}
            chunks.append({"choices": [], "usage": usage})
        self.send_response(200)
        self.end_headers()
        self.wfile.write("".join(f"data: {json.dumps(chunk)}\r\n\r\n" for chunk in chunks).encode())


def test_bench_is_honest_about_another_server(programs):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), PlainServer) as peer:
        threading.Thread(target=peer.serve_forever, args=[0.01]).start()
        try:
            url = f"http://127.0.0.1:{peer.server_port}/v1/completions"
            bench = ("bench", "--url", url, "--requests", 2, "--output-tokens", "3-8", "--json")
            output = programs.quire(*bench, "--model", "plain")
            adding = programs.quire(*bench, "--model", "adding")
            for model, cause in [("failing", "out of memory"), ("cut", "ends an answer")]:
                assert cause in programs.quire(*bench, "--model", model, exit_code=1).stderr
        finally:
            peer.shutdown()
    report = json.loads(output.stdout)
    assert (report["output_tokens"], report["short_answers"]) == (3 + 5, 1)
    assert report["cached_tokens"] is None
    assert "ignore_eos" in output.stderr
    assert (report["altered_prompts"], json.loads(adding.stdout)["altered_prompts"]) == (0, 2)
    assert "another length for 2 prompts" in adding.stderr
