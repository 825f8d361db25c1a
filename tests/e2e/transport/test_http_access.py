"""The API key and TLS on the HTTP port."""

import re
import ssl
import subprocess
from dataclasses import dataclass
from pathlib import Path

import openai
import pytest

from tests.e2e.harness import http
from tests.e2e.harness.certificates import make_identity
from tests.e2e.harness.process import wait_until

# The SDK calls text completions deprecated.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")

KEY = "the-right-key"
SHORT = {"model": "tiny", "prompt": [5, 6], "max_tokens": 4, "temperature": 0}


@dataclass(frozen=True)
class Guarded:
    address: str
    certificate: Path

    def sdk(self, key=KEY, trusting=None):
        context = ssl.create_default_context(cafile=trusting or self.certificate)
        return http.sdk(self.address, key, "https", verify=context)


@pytest.fixture(scope="module")
def guarded(programs, endless_model, tmp_path_factory):
    identity = make_identity(tmp_path_factory.mktemp("tls"), "server")
    flags = ("--api-key", KEY, "--tls-cert", identity.cert, "--tls-key", identity.key)
    with programs.serve(endless_model, "--served-model-name", "tiny", *flags) as server:
        address = server.process.wait_for_log(r"HTTP clients on (\S+)\n")[1]
        yield Guarded(address, identity.cert)


def test_the_right_key_and_certificate_get_the_same_answers(guarded, server):
    # Megabytes each way, so that records are split and writes block.
    large = SHORT | {
        "prompt": [5] * 100,
        "echo": True,
        "n": 64,
        "logprobs": 20,
        "user": "x" * 2**21,
    }
    with guarded.sdk() as secure, http.sdk(server.http_address) as plain:
        answers = [
            client.completions.with_raw_response.create(**large).http_response.json()["choices"]
            for client in (secure, plain)
        ]
        assert answers[0] == answers[1]
        chunks = secure.completions.create(stream=True, **SHORT)
        text = "".join(chunk.choices[0].text for chunk in chunks)
        assert text == plain.completions.create(**SHORT).choices[0].text


@pytest.mark.parametrize("key", ["wrong", KEY[:-1], KEY + "x"])
def test_a_wrong_key_is_turned_away_from_all_but_probes(guarded, key):
    root = f"https://{guarded.address}"
    with guarded.sdk(key) as client:
        for ask in (
            lambda: client.completions.create(**SHORT),
            lambda: client.chat.completions.create(model="tiny", messages=[]),
            client.models.list,
            lambda: client.models.retrieve("tiny"),
            lambda: client.delete("/sessions/a", cast_to=object),
            lambda: client.post(f"{root}/tokenize", body={"prompt": "a"}, cast_to=object),
            lambda: client.post(f"{root}/detokenize", body={"tokens": [5]}, cast_to=object),
        ):
            with pytest.raises(openai.AuthenticationError) as refusal:
                ask()
            assert refusal.value.code == "invalid_api_key"
            assert refusal.value.response.headers["www-authenticate"] == "Bearer"
        assert client.get(f"{root}/health", cast_to=object) == {"status": "alive"}
        assert client.get(f"{root}/ready", cast_to=object) == {"status": "ready"}
        assert "quire_kv_blocks" in client.get(f"{root}/metrics", cast_to=str)


def test_no_key_is_turned_away(guarded):
    with guarded.sdk() as client, pytest.raises(openai.AuthenticationError):
        client.models.list(extra_headers={"Authorization": openai.omit})


def test_a_client_that_does_not_trust_the_certificate_gets_nowhere(guarded, tmp_path):
    other = make_identity(tmp_path, "other").cert
    with guarded.sdk(trusting=other) as client, pytest.raises(openai.APIConnectionError) as failure:
        client.models.list()
    assert "CERTIFICATE_VERIFY_FAILED" in str(failure.value.__cause__)


def test_a_chain_and_its_key_may_come_through_pipes(programs, models, tmp_path):
    """A pipe can be read only once, and the client knows only the root."""
    root = issuer = make_identity(tmp_path, "root")
    chain = ""
    for name in ("intermediate", "server"):
        own = make_identity(tmp_path, name)
        subject = [
            "-key",
            own.key,
            "-subj",
            f"/CN={name}",
            "-addext",
            "subjectAltName=IP:127.0.0.1",
        ]
        sign = ["openssl", "req", "-x509", "-CA", issuer.cert, "-CAkey", issuer.key]
        chain = subprocess.check_output([*sign, *subject], text=True) + chain
        issuer = own
    script = 'exec "$@" --tls-cert <(echo "$CHAIN") --tls-key <(cat "$KEY_FILE")'
    env = {"CHAIN": chain, "KEY_FILE": str(own.key)}
    wrapper = ["bash", "-c", script, "bash"]
    with programs.serve(models["llama"], wrapper=wrapper, env=env) as server:
        address = server.process.wait_for_log(r"HTTP clients on (\S+)\n")[1]
        with Guarded(address, root.cert).sdk() as client:
            assert client.models.list().data


def test_plaintext_gets_no_answer_and_does_no_harm(guarded):
    with http.sdk(guarded.address, KEY) as client, pytest.raises(openai.APIConnectionError):
        client.models.list()
    with guarded.sdk() as client:
        assert client.models.retrieve("tiny").id == "tiny"


def test_a_closed_tls_connection_stops_generation(guarded):
    with guarded.sdk() as client:

        def running():
            metrics = client.get(f"https://{guarded.address}/metrics", cast_to=str)
            return float(re.findall(r"^quire_requests_running (\S+)", metrics, re.MULTILINE)[0])

        endless = {"ignore_eos": True, "max_tokens": 10**6}
        with client.completions.create(stream=True, extra_body=endless, **SHORT):
            wait_until(running, "the request to run")
        wait_until(lambda: not running(), "the request to be cancelled")
