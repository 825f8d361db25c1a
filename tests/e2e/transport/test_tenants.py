"""Each key is a tenant, with its own cache, sessions, label and share of the queue."""

import contextlib
import hashlib
import json

import grpc
import pytest

from tests.e2e.harness import api, http
from tests.e2e.harness.command_line import greedy_flags, greedy_text, json_lines, rows_of
from tests.e2e.harness.metrics import Scrape
from tests.e2e.harness.process import wait_until
from tests.e2e.harness.prometheus import prometheus_scraping
from tests.e2e.harness.server import open_channel
from tests.support.tiny_checkpoints import random_tokens

ALICE, BOB = "alices-secret", "bobs-secret"
SMALL_QUEUE = ("--max-seqs", 2, "--max-waiting", 4)
SHORT = api.greedy([5], 4)


def label_of(key):
    return hashlib.pbkdf2_hmac("sha256", key.encode(), b"quire tenant", 2048, 8).hex()


class Key(grpc.UnaryUnaryClientInterceptor, grpc.UnaryStreamClientInterceptor):
    def __init__(self, key):
        self._metadata = [("authorization", f"Bearer {key}")]

    def intercept_unary_unary(self, continuation, details, request):
        return continuation(details._replace(metadata=self._metadata), request)

    intercept_unary_stream = intercept_unary_unary


@contextlib.contextmanager
def two_tenants(programs, model, folder, *flags, keys=f"{ALICE}\n{BOB}\n"):
    """Yields Alice's and Bob's clients of one server."""
    (folder / "keys").write_text(keys)
    with (
        programs.serve(model, "--api-key-file", folder / "keys", *flags) as server,
        contextlib.ExitStack() as stack,
    ):
        channels = {key: stack.enter_context(open_channel(server.address)) for key in (ALICE, BOB)}
        yield [server.over(grpc.intercept_channel(its, Key(key))) for key, its in channels.items()]


@pytest.fixture(scope="module")
def tenants(programs, models, tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    with two_tenants(programs, models["llama"], folder, "--block-size", 16, *SMALL_QUEUE) as both:
        yield both


class OverGrpc:
    def __init__(self, server, key):
        self._server = server

    def cached_tokens(self, prompt, **fields):
        request = api.with_fields(api.greedy(prompt, 2), **fields)
        return self._server.submit(request).result().usage.cached_tokens

    def release(self, session_id):
        """None if there was such a session, or else the error."""
        request = api.pb.ReleaseSessionRequest(session_id=session_id)
        call = self._server.stub.ReleaseSession.future(request)
        return call.exception() and (call.code(), call.details())


class OverHttp:
    def __init__(self, server, key):
        self._address, self._key = server.http_address, {"authorization": f"Bearer {key}"}

    def cached_tokens(self, prompt, **fields):
        body = {"prompt": prompt, "max_tokens": 2, "ignore_eos": True} | fields
        response = http.ask(self._address, "POST", "/v1/completions", body, **self._key)
        return response.json["usage"]["prompt_tokens_details"]["cached_tokens"]

    def release(self, session_id):
        response = http.ask(self._address, "DELETE", f"/v1/sessions/{session_id}", **self._key)
        return None if response.status < 300 else response.error(404)


@pytest.mark.parametrize(("protocol", "other"), [(OverGrpc, OverHttp), (OverHttp, OverGrpc)])
def test_only_its_own_key_finds_a_cached_prefix(tenants, protocol, other):
    alice, bob = tenants
    prompt = random_tokens(f"cached {protocol.__name__}", 65)
    assert protocol(alice, ALICE).cached_tokens(prompt) == 0
    assert other(alice, ALICE).cached_tokens(prompt) == 64
    assert protocol(bob, BOB).cached_tokens(prompt, cache_salt=label_of(ALICE)) == 0
    assert protocol(bob, BOB).cached_tokens(prompt) == 0
    assert protocol(bob, BOB).cached_tokens(prompt) == 64


@pytest.mark.parametrize("protocol", [OverGrpc, OverHttp])
def test_a_session_is_hidden_from_other_keys(tenants, protocol):
    server = tenants[0]
    alice, bob = protocol(server, ALICE), protocol(tenants[1], BOB)
    prompt = random_tokens(f"pinned {protocol.__name__}", 65)
    never_used = bob.release("chat")
    assert never_used

    def pinned():
        scrape = Scrape(server.http_address)
        return scrape("quire_tenant_kv_blocks", tenant=label_of(ALICE), state="pinned")

    alice.cached_tokens(prompt, session_id="chat")
    assert bob.release("chat") == never_used
    assert bob.cached_tokens(prompt[:40], session_id="chat") == 0
    assert bob.release("chat") is None
    assert pinned() == 4
    assert alice.release("chat") is None
    assert pinned() == 0


def test_a_tenant_that_fills_the_queue_gives_up_its_newest(tenants):
    alice, bob = tenants
    alone = bob.generate(SHORT)
    body = {"prompt": [5], "max_tokens": 4, "stream": True}
    with contextlib.ExitStack() as stack:

        def stream(key):
            request = http.encode("POST", "/v1/completions", body, authorization=f"Bearer {key}")
            connection = stack.enter_context(http.Connection(alice.http_address, request))
            return connection, connection.read_head()

        with alice.paused():
            # With a connection each, Alice's requests are equals, and she cannot add a seventh.
            streams = [stream(ALICE) for _ in range(6)]
            assert [head.status for _, head in streams] == [200] * 6
            assert stream(ALICE)[1].status == 429
            assert alice.submit(SHORT).code() == grpc.StatusCode.RESOURCE_EXHAUSTED

            calls = [bob.submit(SHORT) for _ in range(3)]
            for connection, head in streams[3:]:
                (event,) = connection.read_body(head).events
                assert event["error"]["code"] == "rate_limit_exceeded"
            # Now each tenant has half.
            assert bob.submit(SHORT).code() == grpc.StatusCode.RESOURCE_EXHAUSTED
            assert stream(ALICE)[1].status == 429
        assert [api.answer(call.result()) for call in calls] == [alone] * 3
        for connection, head in streams[:3]:
            assert connection.read_body(head).events[-1]["choices"][0]["finish_reason"]


def test_a_connection_that_fills_the_queue_gives_way_to_another(tenants):
    alice, _ = tenants
    body, key = {"prompt": [5], "max_tokens": 4}, f"Bearer {ALICE}"
    with http.Connection(alice.http_address) as light:
        with alice.paused():
            calls = [alice.enqueue(SHORT) for _ in range(6)]
            light.send(http.encode("POST", "/v1/completions", body, authorization=key))
            assert calls.pop().code() == grpc.StatusCode.RESOURCE_EXHAUSTED
        assert light.read().status == 200
    assert all(call.result().choices for call in calls)


def test_batch_retries_a_displaced_request(programs, tenants, tmp_path):
    alice, bob = tenants
    prompts = [f"Number {number}" for number in range(6)]
    (tmp_path / "in").write_text(json_lines(*({"prompt": prompt} for prompt in prompts)))
    command = ("batch", tmp_path / "in", tmp_path / "out", "--server", alice.address)

    def refusals():
        return Scrape(alice.http_address)("quire_requests_total", reason="overloaded")

    with contextlib.ExitStack() as stack:
        with alice.paused():
            before = refusals()
            run = programs.start("quire", *command, "--api-key", ALICE, *greedy_flags(4))
            stack.enter_context(run)
            wait_until(lambda: alice.unfinished() == 6, "every row")
            calls = [bob.submit(SHORT) for _ in range(3)]
            wait_until(lambda: refusals() >= before + 3, "three rows to be displaced")
        run.wait()
    assert all(call.result().choices for call in calls)
    expected = [greedy_text(alice, prompt, 4) for prompt in prompts]
    assert [row["text"] for row in rows_of(tmp_path / "out")] == expected


@pytest.mark.parametrize("lines", [[ALICE, BOB], ["# Bob", BOB, "", "unused-secret", ALICE]])
def test_a_label_follows_its_key_and_hides_it(programs, models, tmp_path, lines):
    flags, keys = ("--log-format", "json"), "\r\n".join(lines)
    with two_tenants(programs, models["llama"], tmp_path, *flags, keys=keys) as (alice, bob):
        alice.generate(api.greedy([1, 2, 3], 5))
        bob.generate(api.greedy([1, 2], 7))
        assert bob.submit(api.request([1], top_p=2)).code() == grpc.StatusCode.INVALID_ARGUMENT
        scrape = Scrape(alice.http_address)
        alice.process.wait_for_log('"reason":"invalid"')
        log = alice.process.stderr

    assert "-secret" not in scrape.text + log
    assert label_of("unused-secret") not in scrape.text
    logged = [json.loads(line) for line in log.splitlines()]
    labels = {line["line"]: line["tenant"] for line in logged if line["message"] == "API key"}
    assert labels == {n: label_of(key) for n, key in enumerate(lines, 1) if "secret" in key}
    ended = [line["tenant"] for line in logged if line["message"] == "request ended"]
    assert ended == [label_of(key) for key in (ALICE, BOB, BOB)]
    for key, prompt, generated, requests in [(ALICE, 3, 5, 1), (BOB, 2, 7, 2)]:
        tenant = label_of(key)
        assert scrape("quire_tenant_prompt_tokens_total", tenant=tenant) == prompt
        assert scrape("quire_tenant_generated_tokens_total", tenant=tenant) == generated
        assert scrape("quire_tenant_requests_total", tenant=tenant) == requests
        assert scrape("quire_tenant_requests_total", tenant=tenant, reason="length") == 1


def test_a_request_that_cannot_be_read_counts_for_its_tenant(tenants):
    _, bob = tenants
    bob.generate(SHORT)

    def invalid():
        scrape = Scrape(bob.http_address)
        return scrape("quire_tenant_requests_total", tenant=label_of(BOB), reason="invalid")

    before, key = invalid(), {"authorization": f"Bearer {BOB}"}
    assert http.ask(bob.http_address, "POST", "/v1/completions", b"{", **key).status == 400
    assert bob.submit(api.pb.GenerateRequest()).code() == grpc.StatusCode.INVALID_ARGUMENT
    assert invalid() == before + 2


def test_prometheus_finds_that_the_tenants_add_up(tenants, tmp_path):
    for tenant in tenants:
        tenant.generate(SHORT)
    with prometheus_scraping(tenants[0].http_address, tmp_path) as prometheus:
        for name in ("requests", "prompt_tokens", "prefix_hit_tokens", "generated_tokens"):
            prometheus.wait_for(f"sum(quire_tenant_{name}_total) == sum(quire_{name}_total)")
        stored = prometheus.stored("quire_tenant_sequences_running")
    assert {series["metric"]["tenant"] for series in stored} == {label_of(ALICE), label_of(BOB)}


def test_a_bad_line_is_named_but_not_shown(programs, models, tmp_path):
    (tmp_path / "keys").write_text(f"{ALICE}\n{BOB} # Bob\n")
    error = programs.refusal(models["llama"], "--api-key-file", tmp_path / "keys")
    assert f"{tmp_path / 'keys'}: line 2 " in error
    assert "-secret" not in error
