"""Who may use the gRPC port: API keys and TLS. And what the log keeps of a request."""

import json
import subprocess

import grpc
import pytest

from tests.e2e.harness import api
from tests.e2e.harness.certificates import make_identity
from tests.e2e.harness.hosts import bridged_hosts
from tests.e2e.harness.process import PATIENCE_SECONDS, wait_until

KEY = "open-sesame"
REQUEST = api.greedy("Hello", 3)
CALLS = {
    "Generate": REQUEST,
    "GenerateStream": REQUEST,
    "Tokenize": api.pb.TokenizeRequest(prompt="Hello"),
    "Detokenize": api.pb.DetokenizeRequest(token_ids=[10]),
    "ReleaseSession": api.pb.ReleaseSessionRequest(session_id="nobody's"),
    "GetStatus": api.pb.GetStatusRequest(),
    "CallRoute": api.pb.CallRouteRequest(route="/tokenize", body='{"prompt": "Hello"}'),
}


def code_of(server, method, authorization=None):
    metadata = [] if authorization is None else [("authorization", authorization)]
    try:
        reply = getattr(server.stub, method)(
            CALLS[method], metadata=metadata, timeout=PATIENCE_SECONDS
        )
        if method == "GenerateStream":
            list(reply)
    except grpc.RpcError as error:
        return error.code()
    return grpc.StatusCode.OK


@pytest.fixture(scope="module")
def locked(programs, models):
    with programs.serve(models["llama"], "--api-key", KEY) as server:
        yield server


@pytest.mark.parametrize("method", api.pb.DESCRIPTOR.services_by_name["Inference"].methods_by_name)
def test_every_method_needs_the_key(locked, method):
    for wrong in [None, "", "Bearer ", KEY, f"Basic {KEY}", f"Bearer {KEY}x", f"Bearer {KEY[:-1]}"]:
        assert code_of(locked, method, wrong) == grpc.StatusCode.UNAUTHENTICATED
    served = grpc.StatusCode.NOT_FOUND if method == "ReleaseSession" else grpc.StatusCode.OK
    assert code_of(locked, method, f"Bearer {KEY}") == served
    assert KEY not in locked.process.stderr


def test_health_needs_no_key(locked):
    assert locked.healthy()


@pytest.mark.parametrize("source", ["file", "variable"])
def test_the_key_from_elsewhere(programs, models, tmp_path, source):
    (tmp_path / "key").write_bytes(f"{KEY}\r\n".encode())
    flags = ["--api-key-file", tmp_path / "key"] if source == "file" else []
    env = {"QUIRE_API_KEY": KEY if source == "variable" else "outranked"}
    with programs.serve(models["llama"], *flags, env=env) as server:
        assert code_of(server, "Generate", "Bearer outranked") == grpc.StatusCode.UNAUTHENTICATED
        assert code_of(server, "Generate", f"Bearer {KEY}") == grpc.StatusCode.OK


def test_a_key_that_failed_to_arrive_does_not_leave_the_server_open(programs, models, tmp_path):
    model, file = models["llama"], tmp_path / "key"
    assert str(file) in programs.refusal(model, "--api-key-file", file)
    file.write_text("\n")
    assert f"{file} is empty" in programs.refusal(model, "--api-key-file", file)
    assert "QUIRE_API_KEY is empty" in programs.refusal(model, env={"QUIRE_API_KEY": ""})


@pytest.mark.parametrize(
    ("flags", "warns"),
    [([], False), (["--host", "0.0.0.0"], True), (["--host", "0.0.0.0", "--api-key", KEY], False)],
)
def test_an_open_server_warns(programs, models, flags, warns):
    """It has a host of its own, so that the test opens no port of this one."""
    with (
        bridged_hosts(1) as network,
        programs.serve(models["llama"], *flags, wrapper=network.hosts[0]) as server,
    ):
        assert ("no --api-key" in server.process.stderr) == warns


def test_tls_serves_those_who_trust_its_certificate(programs, models, tmp_path):
    ours, theirs = make_identity(tmp_path, "ours"), make_identity(tmp_path, "theirs")
    flags = ["--tls-cert", ours.cert, "--tls-key", ours.key, "--log-format", "json"]
    with programs.serve(models["llama"], *flags) as server:

        def code_if_trusting(identity):
            trust = grpc.ssl_channel_credentials(identity.cert.read_bytes())
            options = [("grpc.enable_http_proxy", 0)]
            with grpc.secure_channel(server.address, trust, options) as channel:
                return code_of(server.over(channel), "GenerateStream")

        assert code_if_trusting(theirs) == grpc.StatusCode.UNAVAILABLE
        assert code_of(server, "GenerateStream") == grpc.StatusCode.UNAVAILABLE  # Plaintext.
        assert code_if_trusting(ours) == grpc.StatusCode.OK
        # What gRPC itself says of a failed handshake keeps to the log's format.
        lines = [json.loads(line) for line in server.process.stderr.splitlines()]
        assert any(line["message"].startswith("gRPC: ") for line in lines)


def test_bad_tls_files_are_named_at_start_up(programs, models, tmp_path):
    ours, theirs = make_identity(tmp_path, "ours"), make_identity(tmp_path, "theirs")
    encrypted = tmp_path / "encrypted.key"
    encrypt = ["openssl", "pkey", "-aes256", "-passout", "pass:word"]
    subprocess.run([*encrypt, "-in", ours.key, "-out", encrypted], check=True)
    cut = tmp_path / "cut.crt"
    cut.write_text(ours.cert.read_text() + theirs.cert.read_text()[:200])
    for cert, key, named in [
        (cut, ours.key, "--tls-cert cannot be used"),
        (tmp_path / "absent.crt", ours.key, "absent.crt"),
        (ours.key, ours.key, f"{ours.key} holds no PEM certificate"),
        (ours.cert, encrypted, f"{encrypted} holds no unencrypted"),
        (ours.cert, theirs.key, f"{theirs.key} is not the key of"),
    ]:
        assert named in programs.refusal(models["llama"], "--tls-cert", cert, "--tls-key", key)
    assert "--tls-key" in programs.refusal(models["llama"], "--tls-cert", ours.cert)


def test_each_request_is_one_log_line_without_its_text(programs, endless_model):
    private = "my private words"
    with programs.serve(endless_model, "--log-format", "json") as server:
        answered = server.submit(api.greedy(private, 5)).result()
        refused = server.submit(api.request(private, top_p=2))
        assert refused.code() == grpc.StatusCode.INVALID_ARGUMENT
        stream = server.stream(api.greedy(private, None))
        cancelled = next(stream)
        stream.cancel()
        wait_until(lambda: server.process.stderr.count("request ended") == 3, "three lines")
        server.wait_until_idle()
        log = server.process.stderr
    assert "private" not in log
    lines = [json.loads(line) for line in log.splitlines() if "request ended" in line]
    assert [line["reason"] for line in lines] == ["length", "invalid", "cancelled"]
    assert lines[0]["request_id"] == answered.request_id
    assert lines[0]["prompt_tokens"] == answered.usage.prompt_tokens
    assert lines[0]["completion_tokens"] == 5
    assert lines[0]["queue_ms"] <= lines[0]["first_token_ms"] <= lines[0]["total_ms"]
    assert lines[2]["request_id"] == cancelled.request_id
