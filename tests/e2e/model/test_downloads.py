"""A hub that limits, refuses, redirects and corrupts: Quire does as huggingface_hub does."""

import json
import signal
import socket
import subprocess
import threading
import time
from dataclasses import replace

import pytest

from tests.e2e.harness.hub import FIRST_COMMIT, Reply, etag, mock_hub
from tests.e2e.harness.process import PATIENCE_SECONDS, wait_until

MODEL = "owner/model"
SHARD = "model-00002-of-00003.safetensors"
PORTS = ("--grpc-port=0", "--http-port=0")


@pytest.fixture
def hub(models, tmp_path):
    with mock_hub(models["llama"], tmp_path / "cache") as running:
        # Some tests hold a download until another process has started.
        running.env["HF_HUB_DOWNLOAD_TIMEOUT"] = str(PATIENCE_SECONDS)
        yield running


@pytest.fixture
def storage(models, tmp_path):
    with mock_hub(models["llama"], tmp_path / "unused") as running:
        yield running


@pytest.fixture
def blobs(tmp_path):
    return tmp_path / "cache/hub/models--owner--model/blobs"


def assert_cache_is_whole(blobs, folder):
    """It has each of the folder's files under its ETag, and nothing else."""
    files = {path.name: path.read_bytes() for path in folder.iterdir()}
    expected = {etag(name, content): content for name, content in files.items()}
    assert sorted(path.name for path in blobs.iterdir()) == sorted(expected)
    assert all((blobs / name).read_bytes() == content for name, content in expected.items())


def with_flock(body, folder):
    """Variables that give a program another flock(), as some network file systems have."""
    source = f"#include <errno.h>\nint flock(int fd, int operation) {{ {body} }}"
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", folder / "flock.so"]
    subprocess.run(command, input=source, text=True, check=True)
    return {"LD_PRELOAD": str(folder / "flock.so"), "ASAN_OPTIONS": "verify_asan_link_order=0"}


def redirect_weights(hub, storage):
    """As the hub does, but with no X-Linked-Size."""

    def redirect(request, reply):
        if not request.name.endswith(".safetensors") or reply.status == 404:
            return reply
        headers = {
            "Location": f"{storage.url}{request.path}?Signature=secret",
            "X-Repo-Commit": FIRST_COMMIT,
            "X-Linked-ETag": reply.headers["ETag"],
        }
        return Reply(302, headers, b"Found. Redirecting")

    hub.tamper = redirect


def test_two_downloads_at_once_where_flock_does_nothing(programs, models, hub, blobs, tmp_path):
    both_midway = threading.Barrier(2, timeout=PATIENCE_SECONDS)

    def meet(request, reply):
        slow = request.name in ("tokenizer.json", SHARD)
        return replace(reply, midway=both_midway.wait) if slow else reply

    hub.tamper = meet
    env = hub.env | with_flock("return 0;", tmp_path)
    with (
        programs.start("quire", "serve", MODEL, *PORTS, env=env) as first,
        programs.start("quire", "serve", MODEL, *PORTS, env=env) as second,
    ):
        for server in (first, second):
            server.wait_for_log("epoch 1:")
        assert_cache_is_whole(blobs, models["llama"])


@pytest.mark.parametrize("error", ["ENOSYS", "ENOLCK", "EOPNOTSUPP"])
def test_a_file_system_without_flock(programs, models, hub, blobs, tmp_path, error):
    env = hub.env | with_flock(f"errno = {error}; return -1;", tmp_path)
    with programs.serve(MODEL, "--tp", 3, env=env):
        assert_cache_is_whole(blobs, models["llama"])


def test_a_config_that_is_altered_in_transit_is_not_cached(programs, models, hub, blobs):
    def alter(request, reply):
        return replace(reply, body=reply.body.replace(b"500000.0", b"100000.0"))

    hub.tamper = alter
    message = programs.refusal(MODEL, env=hub.env)
    assert "config.json" in message
    assert "ETag" in message
    hub.tamper = lambda request, reply: reply
    with programs.serve(MODEL, env=hub.env):
        assert_cache_is_whole(blobs, models["llama"])


def test_killed_downloads_add_up_and_leave_nothing(programs, models, hub, blobs):
    killed = threading.Semaphore(0)
    hub.tamper = lambda request, reply: (
        replace(reply, midway=killed.acquire) if request.name == SHARD else reply
    )

    def partial_sizes():
        try:
            return [path.stat().st_size for path in blobs.glob(f"{shard}*.incomplete")]
        except FileNotFoundError:
            return []

    content = (models["llama"] / SHARD).read_bytes()
    shard, received = etag(SHARD, content), 0
    for _ in range(3):
        received += (len(content) - received) // 2
        with programs.start("quire", "serve", MODEL, *PORTS, env=hub.env) as process:
            wait_until(lambda size=received: partial_sizes() == [size], "one partial file")
            process.signal(signal.SIGKILL)
            process.wait(exit_code=-signal.SIGKILL)
        killed.release()
    killed.release()
    with programs.serve(MODEL, env=hub.env):
        assert_cache_is_whole(blobs, models["llama"])
    last = [request for request in hub.requests if request.name == SHARD][-1]
    assert last.headers["range"] == f"bytes={received}-"


@pytest.mark.parametrize(
    ("method", "headers"),
    [("HEAD", {"Retry-After": "4"}), ("GET", {"RateLimit": '"resolvers";r=0;t=4'})],
)
def test_a_rate_limit_is_waited_out(programs, hub, method, headers):
    refusals = []

    def limit(request, reply):
        now = time.monotonic()
        if request.method != method or (refusals and now > refusals[0] + 4):
            return reply
        refusals.append(now)
        return Reply(429, headers)

    hub.tamper = limit
    with programs.serve(MODEL, env=hub.env) as server:
        assert len(refusals) == 1
        assert "HTTP 429; trying again in 5 s" in server.process.stderr


@pytest.mark.parametrize(
    ("status", "words", "advice"),
    [
        (401, 'User Access Token "laptop" is expired', "the token in HF_TOKEN"),
        (401, "Invalid credentials in Authorization header", "the token in HF_TOKEN"),
        (403, "Access to this resource is disabled.", "HTTP 403"),
    ],
)
def test_a_refusal_is_given_in_the_hubs_words(programs, hub, status, words, advice):
    hub.tamper = lambda request, reply: Reply(status, {"X-Error-Message": words})
    message = programs.refusal(MODEL, env=hub.env | {"HF_TOKEN": "hf_secret"})
    assert words in message
    assert advice in message
    assert "spelling" not in message
    assert "hf_secret" not in message


@pytest.mark.parametrize(
    "refusal",
    [
        Reply(403, {"X-Error-Message": "Request has expired"}),
        Reply(403, {}, json.dumps({"error": "Request has expired"}).encode()),
        Reply(403, {}, b"<Error><Message>Request has expired</Message></Error>\x1b[2J"),
    ],
    ids=["header", "json", "xml"],
)
def test_a_refusal_by_storage_is_not_blamed_on_the_name(programs, hub, storage, refusal):
    redirect_weights(hub, storage)
    storage.tamper = lambda request, reply: refusal
    message = programs.refusal(MODEL, env=hub.env)
    assert f"{storage.url}, which answered HTTP 403" in message
    assert "Request has expired" in message
    assert not [words for words in ("spelling", "Signature", "\x1b") if words in message]


def test_a_redirect_with_no_size_to_storage_that_refuses_head(
    programs, models, hub, storage, blobs
):
    redirect_weights(hub, storage)
    storage.tamper = lambda request, reply: Reply(403) if request.method == "HEAD" else reply
    with programs.serve(MODEL, env=hub.env | {"HF_TOKEN": "hf_secret"}):
        assert_cache_is_whole(blobs, models["llama"])
    assert all(request.headers["authorization"] == "Bearer hf_secret" for request in hub.requests)
    assert not [request for request in storage.requests if "authorization" in request.headers]


def test_no_token_is_sent_where_that_is_disabled(programs, hub, tmp_path):
    (tmp_path / "token").write_text("hf_saved")
    tokens = {"HF_TOKEN": "hf_secret", "HF_TOKEN_PATH": str(tmp_path / "token")}
    with programs.serve(MODEL, env=hub.env | tokens | {"HF_HUB_DISABLE_IMPLICIT_TOKEN": "1"}):
        assert not [request for request in hub.requests if "authorization" in request.headers]


def as_if_never_asked_for_rare_files(programs, hub, tmp_path):
    """Fills the cache, and gives the model's identity."""
    with programs.serve(MODEL, env=hub.env) as server:
        identity = server.status().model_identity
    for name in ("adapter_config.json", "added_tokens.json", "special_tokens_map.json"):
        (record,) = tmp_path.glob(f"cache/hub/*/.no_exist/*/{name}")
        record.unlink()
    return identity


def test_a_model_in_use_needs_no_network_and_no_token(programs, hub, tmp_path):
    identity = as_if_never_asked_for_rare_files(programs, hub, tmp_path)
    hub.tamper = lambda request, reply: Reply(401, {"X-Error-Code": "GatedRepo"})
    with socket.socket() as closed_port:
        closed_port.bind(("127.0.0.1", 0))
        for url in (hub.url, f"http://127.0.0.1:{closed_port.getsockname()[1]}"):
            with programs.serve(MODEL, env=hub.env | {"HF_ENDPOINT": url}) as server:
                assert server.status().model_identity == identity


def test_a_busy_hub_is_no_reason_to_do_without_a_file(programs, models, hub, tmp_path):
    as_if_never_asked_for_rare_files(programs, hub, tmp_path)
    hub.commits[FIRST_COMMIT] = models.variant("llama", tmp_path / "adapted")
    (hub.commits[FIRST_COMMIT] / "adapter_config.json").write_text("{}")
    asked = set()

    def busy_at_first(request, reply):
        is_new = request.name not in asked
        asked.add(request.name)
        return Reply(429, {"Retry-After": "0"}) if is_new else reply

    hub.tamper = busy_at_first
    assert "describes an adapter" in programs.refusal(MODEL, env=hub.env)
