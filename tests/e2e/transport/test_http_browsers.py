"""Which web pages may use the server, and the headers that the Fetch standard asks for."""

import grpc
import pytest

from tests.e2e.harness import api, http
from tests.e2e.harness.process import PATIENCE_SECONDS

PATH = "/v1/completions"
BODY = {"prompt": "hi", "max_tokens": 2}
APP = "https://app.example"
KEY = {"authorization": "Bearer secret"}
# As OpenAI's JavaScript package asks for them.
SDK_HEADERS = "authorization,content-type,x-stainless-arch,x-stainless-retry-count"


def ask(server, method="POST", path=PATH, body=BODY, host="localhost:8000", **headers):
    wire = http.encode(method, path, body, **headers)
    wire = wire.replace(b"Host: test", f"Host: {host}".encode(), 1)
    with http.Connection(server.http_address, wire) as connection:
        return connection.read()


def preflight(server, origin, path=PATH, method="POST"):
    asks = {"access_control_request_method": method, "access_control_request_headers": SDK_HEADERS}
    return ask(server, "OPTIONS", path, b"", origin=origin, **asks)


def listed(response, header):
    return {each.strip().lower() for each in response.headers[header].split(",")}


@pytest.fixture(scope="module")
def keyless(programs, models):
    origins = ["HTTPS://App.Example:443/", "http://[0:0:0:0:0:0:0:1]:3000", "app://obsidian.md"]
    flags = [f"--cors-origin={origin}" for origin in origins]
    flags += ["--allowed-host", "Quire.Test", "--allowed-host", "other.test"]
    with programs.serve(models["llama"], *flags) as server:
        yield server


@pytest.fixture(scope="module")
def keyed(programs, models, tmp_path_factory):
    with programs.serve(models["llama"], "--cors-origin", APP, "--api-key", "secret") as server:
        status = server.stub.GetStatus(api.pb.GetStatusRequest(), metadata=list(KEY.items()))
        server.http_address = status.http_address
        yield server


@pytest.mark.parametrize(
    ("origin", "host", "status"),
    [
        (None, "anything.example", 200),
        ("http://localhost:8000", "localhost:8000", 200),
        ("http://localhost", "LOCALHOST:80", 200),
        ("https://localhost", "localhost", 200),
        ("http://127.0.0.2:8000", "127.0.0.2:8000", 200),
        ("http://[::1]:8000", "[::1]:8000", 200),
        ("http://evil.example", "localhost:8000", 403),
        ("http://localhost:3000", "localhost:8000", 403),
        ("http://localhost", "localhost:8000", 403),
        ("http://localhost:8000", "localhost", 403),
        ("https://localhost", "localhost:80", 403),
        ("ftp://localhost:8000", "localhost:8000", 403),
        ("http://localhost:8000@evil.example", "localhost:8000", 403),
        ("null", "localhost:8000", 403),
        ("null", "null", 403),
        ("", "", 403),
        # Names that their owner has pointed at loopback.
        ("http://evil.example:8000", "evil.example:8000", 403),
        ("http://localhost.evil.example", "localhost.evil.example", 403),
        ("http://127.0.0.1.evil.example", "127.0.0.1.evil.example", 403),
    ],
)
def test_by_default_only_the_servers_own_local_origin_passes(server, origin, host, status):
    response = ask(server, host=host, **({} if origin is None else {"origin": origin}))
    assert response.status == status
    assert "access-control-allow-origin" not in response.headers


def test_every_route_is_guarded_and_the_refusal_names_the_flag(server):
    for method, path in [("GET", "/metrics"), ("DELETE", "/v1/sessions/a"), ("POST", "/tokenize")]:
        assert "--cors-origin" in ask(server, method, path, b"", origin=APP).error(403)["message"]
    assert preflight(server, APP).status == 403
    rebound = ask(server, origin="http://a.example", host="a.example")
    assert "--allowed-host" in rebound.error(403)["message"]


@pytest.mark.parametrize(
    ("origin", "host", "status", "readable"),
    [
        (APP, "anything.example", 200, True),
        ("http://[::1]:3000", "localhost:8000", 200, True),
        ("app://obsidian.md", "localhost:8000", 200, True),
        ("http://app.example", "localhost:8000", 403, False),
        ("https://app.example:8443", "localhost:8000", 403, False),
        ("https://app.example.evil.example", "localhost:8000", 403, False),
        ("http://quire.test:8000", "quire.test:8000", 200, False),
        ("https://other.test", "other.test", 200, False),
        ("http://quire.test:3000", "quire.test:8000", 403, False),
        ("http://evil.example", "quire.test", 403, False),
    ],
)
def test_the_flags_let_in_what_they_name(keyless, origin, host, status, readable):
    response = ask(keyless, origin=origin, host=host)
    assert response.status == status
    assert response.headers.get("access-control-allow-origin") == (origin if readable else None)
    assert "origin" in listed(response, "vary")


def test_a_preflight_needs_no_key(keyed):
    for path, method in [(PATH, "POST"), ("/v1/sessions/a", "DELETE"), ("/nowhere", "GET")]:
        response = preflight(keyed, APP, path, method)
        assert (response.status, response.headers["access-control-allow-origin"]) == (200, APP)
        assert method.lower() in listed(response, "access-control-allow-methods")
        assert listed(response, "access-control-allow-headers") >= set(SDK_HEADERS.split(","))
    assert ask(keyed, "OPTIONS", body=b"").status == 405


def test_a_listed_page_can_read_streams_and_errors(keyed):
    responses = [
        ask(keyed, body=BODY | {"stream": True}, origin=APP, **KEY),
        ask(keyed, body=BODY | {"top_p": 2}, origin=APP, **KEY),
        ask(keyed, origin=APP),
        ask(keyed, path="/nowhere", origin=APP),
        ask(keyed, body=b"", origin=APP, content_length=2**30, **KEY),
    ]
    assert [response.status for response in responses] == [200, 400, 401, 404, 413]
    for response in responses:
        assert response.headers["access-control-allow-origin"] == APP
        exposed = listed(response, "access-control-expose-headers")
        assert exposed >= {"x-request-id", "x-ignored-fields", "retry-after"}


def test_with_a_key_any_host_will_do_but_not_any_origin(keyed):
    assert ask(keyed, origin="https://a.example", host="a.example", **KEY).status == 200
    assert ask(keyed, origin="https://b.example", host="a.example", **KEY).status == 403


def test_a_star_lets_every_page_in(programs, models):
    with programs.serve(models["llama"], "--cors-origin", "*") as server:
        for origin in (APP, "null"):
            assert ask(server, origin=origin).headers["access-control-allow-origin"] == origin


def test_the_grpc_port_is_guarded_too(keyless):
    for origin, code in [(APP, grpc.StatusCode.OK), ("null", grpc.StatusCode.PERMISSION_DENIED)]:
        metadata = [("origin", origin)]
        call = keyless.stub.Generate.future(api.greedy("hi", 1), PATIENCE_SECONDS, metadata)
        assert call.code() == code


@pytest.mark.parametrize(
    ("flag", "value"),
    [
        ("--cors-origin", "app.example"),
        ("--cors-origin", "https://app.example/chat"),
        ("--cors-origin", "https://*.example"),
        ("--cors-origin", "null"),
        ("--allowed-host", "http://quire.test"),
    ],
)
def test_a_value_that_could_never_match_is_a_usage_error(programs, models, flag, value):
    assert f"{flag} must be" in programs.refusal(models["llama"], flag, value, exit_code=2)
