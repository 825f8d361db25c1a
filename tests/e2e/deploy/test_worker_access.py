"""Who may join a scheduler, what probes see of workers, and the requests printed for pasting."""

import json
import re
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from google.protobuf import json_format

from tests.e2e.harness import api
from tests.e2e.harness.certificates import make_identity
from tests.e2e.harness.probes import probe, probe_port
from tests.e2e.harness.process import PATIENCE_SECONDS, wait_until

REQUEST = api.greedy([5], 4)
NO_SECRET = ["env", "--unset=QUIRE_WORKER_SECRET"]
WORKERS = [("quire-worker",), ("quire", "workers", "--ranks", 0)]


def refusal(programs, *command, **options):
    with programs.start(*command, **options) as process:
        process.wait(exit_code=1)
        return process.stderr


def test_a_scheduler_on_a_port_needs_a_secret(programs, models):
    flags = ("--worker-listen", "127.0.0.1:0", "--grpc-port", 0, "--http-port", 0)
    said = refusal(programs, "quire-scheduler", models["llama"], *flags, wrapper=NO_SECRET)
    assert "--worker-secret-file" in said


@pytest.mark.parametrize("command", WORKERS, ids=lambda command: command[0])
def test_only_the_right_secret_joins(programs, models, tmp_path, command):
    model, right, wrong = models["llama"], tmp_path / "right", tmp_path / "wrong"
    right.write_text("swordfish\n")
    wrong.write_text("swordfis\n")
    with programs.scheduler(model, "--worker-secret-file", right) as (server, address):
        worker = (*command, model, "--scheduler", address)
        assert "wrong secret" in refusal(programs, *worker, "--worker-secret-file", wrong)
        assert "no secret" in refusal(programs, *worker, wrapper=NO_SECRET)
        assert not server.status().ranks[0].connected
        with programs.start(*worker, "--worker-secret-file", right) as joined:
            server.wait_until_ready()
            assert len(server.generate(REQUEST).choices[0].token_ids) == 4
            assert "swordfish" not in Path(f"/proc/{joined.workers(0)[0]}/cmdline").read_text()
            assert "swordfis" not in server.process.stderr + joined.stderr


def test_a_worker_trusts_only_a_certificate_that_it_was_given(programs, models, tmp_path):
    model = models["llama"]
    own, other = make_identity(tmp_path, "own", "IP:127.0.0.1"), make_identity(tmp_path, "other")
    tls = ("--worker-tls-cert", own.cert, "--worker-tls-key", own.key)
    with programs.scheduler(model, *tls) as (server, address):
        worker = ("quire-worker", model, "--scheduler", address)
        said = refusal(programs, *worker, "--scheduler-ca", other.cert, "--log-format", "json")
        # What gRPC itself says of a failed handshake keeps to the log's format.
        messages = [json.loads(line)["message"] for line in said.splitlines()]
        assert any(message.startswith("gRPC: ") for message in messages)
        assert "not trusted" in messages[-1]
        assert "no PEM certificate" in refusal(programs, *worker, "--scheduler-ca", own.key)
        unnamed = ("--scheduler", address.replace("127.0.0.1", "localhost"))
        assert "not trusted" in refusal(programs, *worker, *unnamed, "--scheduler-ca", own.cert)
        with programs.start(*worker) as plaintext:
            plaintext.wait_for_log("waiting for the scheduler.*--scheduler-ca")
        assert not server.status().ranks[0].connected
        with programs.start(*worker, "--scheduler-ca", own.cert):
            server.wait_until_ready()
            assert len(server.generate(REQUEST).choices[0].token_ids) == 4


@pytest.mark.parametrize("command", WORKERS, ids=lambda command: command[0])
def test_a_worker_is_alive_at_once_and_ready_without_its_peers(programs, models, tmp_path, command):
    model, address = models["llama"], f"unix:{tmp_path / 's'}"
    command = (*command, model, "--scheduler", address, "--health-port")
    with programs.start(*command, 0) as worker:
        port = probe_port(worker)
        assert "--health-port" in refusal(programs, *command, port)
        silent = [socket.create_connection(("127.0.0.1", port)) for _ in range(100)]
        silent[-1].sendall(b"x" * 10_000)
        assert [probe(port, path) for path in ("/health", "/ready", "/x")] == [200, 503, 404]
        for connection in silent:
            connection.close()
        with programs.scheduler(model, "--tp", 2, worker_listen=address) as (server, _):
            wait_until(lambda: probe(port, "/ready") == 200, "the worker to be ready")
            assert not server.status().ready
            server.process.signal(signal.SIGTERM)
            server.process.wait()
            worker.wait()


def test_a_probe_gets_one_reply_with_the_status_that_http_prescribes(programs, models, tmp_path):
    flags = ("--scheduler", f"unix:{tmp_path / 's'}", "--health-port", 0)
    statuses = {
        b"GET /health HTTP/1.0\r\n\r\n": 200,
        b"HEAD /ready?verbose HTTP/1.1\r\nHost: a\r\n\r\n": 503,
        b"POST /health HTTP/1.1\r\nContent-Length: 5\r\n\r\n": 501,
        b"GET /health\r\n\r\n": 400,
        b"GET /health SMTP\r\n\r\n": 400,
    }
    with programs.start("quire-worker", models["llama"], *flags) as worker:
        address = ("127.0.0.1", probe_port(worker))
        for request, status in statuses.items():
            with socket.create_connection(address, PATIENCE_SECONDS) as connection:
                connection.sendall(request[:7])
                assert probe(address[1], "/health") == 200
                connection.sendall(request[7:])
                reply = connection.makefile("rb").read()
            assert reply.startswith(b"HTTP/1.1 %d " % status)
            assert reply.endswith(b"\r\n\r\n")


@pytest.mark.parametrize("access", ["open", "key", "key-file-and-tls", "tenants"])
def test_the_requests_that_serve_prints_work_as_pasted(programs, models, tmp_path, access):
    key_file, identity = tmp_path / "it's the key", make_identity(tmp_path, "server")
    key_file.write_text("# Two\nmarlin\nswordfish\n" if access == "tenants" else "swordfish\n")
    tls = ("--tls-cert", identity.cert, "--tls-key", identity.key)
    flags = {
        "open": (),
        "key": ("--api-key", "swordfish"),
        "key-file-and-tls": ("--api-key-file", key_file, *tls),
        "tenants": ("--api-key-file", key_file),
    }[access]
    with programs.serve(models["llama"], "--served-model-name", "a\"b'c", *flags) as server:
        printed = server.process.stdout
        (scheduler,) = server.process.members("quire-scheduler")
        assert "swordfish" not in printed + Path(f"/proc/{scheduler}/cmdline").read_text()
        exported = "export QUIRE_API_KEY=swordfish; " * ("export QUIRE_API_KEY" in printed)
        from_quire, from_curl, from_grpcurl = (
            subprocess.check_output(["sh", "-c", exported + line], timeout=PATIENCE_SECONDS)
            for line in re.findall(r"^  (\S.*)", printed, re.MULTILINE)
        )
        assert from_quire
        assert json.loads(from_curl)["usage"]["completion_tokens"] > 0
        assert json_format.Parse(from_grpcurl, api.pb.GenerateResponse()).usage.completion_tokens
