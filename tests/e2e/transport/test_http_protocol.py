"""HTTP itself, over raw sockets: framing, limits, endings and probes."""

import contextlib
import json
import resource
import signal
import socket

import pytest

from tests.e2e.harness import http
from tests.e2e.harness.http import Connection, encode
from tests.e2e.harness.process import status_number, wait_until

COMPLETIONS = "/v1/completions"
SHORT = {"prompt": [5, 6], "max_tokens": 4, "temperature": 0, "ignore_eos": True}
ENDLESS = SHORT | {"max_tokens": 10**6}
STREAM = {"stream": True}
MIB = 2**20


@pytest.fixture
def connection(server):
    with Connection(server.http_address) as connection:
        yield connection


@pytest.fixture(scope="module")
def short_text(shared_server):
    return text_of(http.ask(shared_server.http_address, "POST", COMPLETIONS, SHORT))


def text_of(response):
    assert response.status == 200, response.body
    streamed = response.headers["content-type"] == "text/event-stream"
    return "".join(
        each["choices"][0]["text"] for each in (response.events if streamed else [response.json])
    )


@contextlib.contextmanager
def stalled_stream(server):
    """A stream of some megabytes that nobody reads."""
    large = SHORT | STREAM | {"prompt": [5] * 100, "echo": True, "n": 128, "logprobs": 20}
    with Connection(server.http_address, post(large)) as stalled:
        assert stalled.read_head().status == 200
        server.wait_until_idle()
        yield stalled


def test_a_stalled_reader_holds_nobody_up(server, connection, short_text):
    with stalled_stream(server):
        assert text_of(connection.ask("POST", COMPLETIONS, SHORT | STREAM)) == short_text


def test_a_stalled_reader_is_cut_off_and_an_idle_connection_is_not(programs, endless_model):
    with (
        programs.serve(endless_model, "--stall-timeout", 0.5) as server,
        Connection(server.http_address) as idle,
    ):
        assert idle.ask("GET", "/health").status == 200
        with stalled_stream(server) as stalled:
            # Short of the default, which would close it too.
            wait_until(lambda: "cut off an HTTP client" in server.process.stderr, "it", seconds=50)
            assert b"[DONE]" not in stalled.read_to_end()
        assert idle.ask("GET", "/health").status == 200


def test_one_connection_serves_all_kinds_of_request_in_order(connection, short_text):
    connection.send(
        encode("POST", COMPLETIONS, SHORT | STREAM)
        + b"\r\n"
        + encode("POST", COMPLETIONS, b"{")
        + encode("GET", "/nowhere")
        + encode("HEAD", "/v1/models")
        + encode("GET", "http://test/v1/models?x=1")
        + encode("POST", COMPLETIONS, SHORT, connection="close")
    )
    assert text_of(connection.read()) == short_text
    assert "not valid JSON" in connection.read().error(400)["message"]
    assert "/nowhere" in connection.read().error(404)["message"]
    head, get = connection.read_head(), connection.read()
    assert (head.status, int(head.headers["content-length"])) == (200, len(get.body))
    assert text_of(connection.read()) == short_text
    assert connection.read_to_end() == b""


def test_more_requests_than_can_wait_end_the_connection_cleanly(server, connection, short_text):
    with server.paused():
        connection.send(encode("POST", COMPLETIONS, SHORT) + encode("GET", "/health") * MIB)
    response = connection.read()
    assert (text_of(response), response.headers["connection"]) == (short_text, "close")
    assert connection.read_to_end() == b""


def test_a_chunked_body(connection, short_text):
    body = json.dumps(SHORT).encode()
    chunks = b"".join(b"1\r\n%c\r\n" % byte for byte in body) + b"0\r\n\r\n"
    response = connection.ask("POST", COMPLETIONS, chunks, transfer_encoding="chunked")
    assert text_of(response) == short_text


def test_expect_100_continue(connection, short_text):
    body = json.dumps(SHORT).encode()
    connection.send(encode("POST", COMPLETIONS, content_length=len(body), expect="100-continue"))
    assert connection.read_head().status == 100
    connection.send(body)
    assert text_of(connection.read()) == short_text


def test_http_1_0_gets_a_stream_without_chunks(connection, short_text):
    request = encode("POST", COMPLETIONS, SHORT | STREAM, connection="keep-alive")
    connection.send(request.replace(b"HTTP/1.1", b"HTTP/1.0"))
    response = connection.read()
    assert "transfer-encoding" not in response.headers
    assert text_of(response) == short_text


@pytest.mark.parametrize(
    ("method", "path", "allowed"),
    [
        ("GET", COMPLETIONS, "POST"),
        ("POST", "/health", "GET, HEAD"),
        ("GET", "/v1/sessions/a", "DELETE"),
    ],
)
def test_a_wrong_method(connection, method, path, allowed):
    response = connection.ask(method, path)
    assert allowed in response.error(405)["message"]
    assert response.headers["allow"] == allowed


def post(body=b"", **headers):
    return encode("POST", COMPLETIONS, body, **headers)


REFUSALS = {
    "not HTTP": (b"\x16\x03\x01 hello\r\n\r\n", 400, "not valid HTTP"),
    "HTTP/2": (b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", 400, "not valid HTTP"),
    "negative length": (post(content_length=-1), 400, "Content-Length"),
    "two framings": (post(content_length=1, transfer_encoding="chunked"), 400, "Transfer-Enc"),
    "unknown framing": (post(b"{}", transfer_encoding="gzip"), 400, "chunked"),
    "bad chunk": (post(b"xyz\r\n", transfer_encoding="chunked"), 400, "chunk"),
    "compressed": (post(b"x", content_encoding="gzip"), 415, "Content-Encoding"),
    "odd expectation": (post(b"{}", expect="more"), 417, "100-continue"),
    "long header": (post(cookie="x" * 2**16), 431, "64.0 KiB"),
    "body announced": (post(content_length=16 * MIB + 1, expect="100-continue"), 413, "16.0 MiB"),
    "body sent": (post(b" " * (16 * MIB + 1)), 413, "16.0 MiB"),
    "a probe's body": (encode("GET", "/health", b" " * MIB), 413, "only a POST"),
    "no such page": (encode("POST", "/v1/embeddings", b"GET /health HTTP/1.1\r\n\r\n"), 404, "emb"),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_a_request_that_is_not_read_to_its_end_is_refused_and_closed(connection, case):
    request, status, words = REFUSALS[case]
    connection.send(request)
    assert words in connection.read().error(status)["message"]
    assert connection.read_to_end() == b""


@pytest.mark.parametrize("path", [COMPLETIONS, "/v1/chat/completions", "/tokenize", "/detokenize"])
def test_bad_bodies(connection, path):
    for body, words in [
        (b"", "not valid JSON"),
        (b'{"prompt": "\xff"}', "UTF-8"),
        (b'{"prompt": "\\ud800"}', "surrogate"),
        (b'{"temperature": NaN}', "not valid JSON"),
        (b"[]", "object"),
        (b"{}", "required"),
        (b"[" * 200_000, "depth is 64"),
    ]:
        assert words in connection.ask("POST", path, body).error(400)["message"]


@pytest.mark.release_only
def test_the_largest_body_with_a_word_of_a_megabyte(connection):
    body = json.dumps({"prompt": "a" * MIB}).encode().ljust(16 * MIB)
    assert connection.ask("POST", "/tokenize", body).json["count"] == MIB // 2


@pytest.mark.parametrize("stream", [False, True])
def test_a_closed_connection_stops_generation(server, stream):
    before = server.status().totals
    request = post(ENDLESS | {"prompt": [[5], [6]], "n": 2, "stream": stream})
    with Connection(server.http_address, request):
        server.wait_for(lambda now: now.running_sequences == 4, "all choices to run")
    after = server.wait_until_idle().totals
    assert after.cancelled_sequences == before.cancelled_sequences + 4


def test_a_closed_connection_is_noticed_before_any_token(server):
    with server.paused():
        with Connection(server.http_address, post(ENDLESS | STREAM)) as connection:
            assert connection.read_head().status == 200
            wait_until(server.unfinished, "the request to be counted")
        wait_until(lambda: server.unfinished() == 0, "the request to be cancelled")


@pytest.mark.release_only
def test_2000_open_streams_take_little_memory_and_no_threads(programs, endless_model, short_text):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with programs.serve(endless_model) as server, contextlib.ExitStack() as stack:
        (scheduler,) = server.process.members("quire-scheduler")
        address, threads = server.http_address, status_number(scheduler, "Threads")
        with server.paused():
            request = post(SHORT | STREAM)
            streams = [stack.enter_context(Connection(address, request)) for _ in range(2000)]
            heads = [stream.read_head() for stream in streams]
            assert status_number(scheduler, "Threads") < threads + 20
        assert set(map(text_of, map(Connection.read_body, streams, heads))) == {short_text}
        assert status_number(scheduler, "VmHWM") < 100 * 1024


def test_beyond_max_connections_only_probes_are_answered(programs, endless_model):
    with programs.serve(endless_model, "--max-connections", 1) as server:
        address = server.http_address
        with server.paused(), contextlib.ExitStack() as stack:

            def start_stream():
                stream = stack.enter_context(Connection(address, post(SHORT | STREAM)))
                return stream.read_head().status == 200

            wait_until(start_stream, "the idle gRPC connection to give way")
            refusal = http.ask(address, "POST", COMPLETIONS, SHORT)
            assert "--max-connections" in refusal.error(503)["message"]
            assert http.ask(address, "GET", "/health").status == 200
        wait_until(lambda: http.ask(address, "GET", "/v1/models").status == 200, "a free place")


# The sanitizers need descriptors of their own.
@pytest.mark.release_only
def test_accepting_goes_on_after_descriptors_ran_out(programs, endless_model):
    with programs.serve(endless_model) as server:
        (scheduler,) = server.process.members("quire-scheduler")
        address = server.http_address
        usual = resource.prlimit(scheduler, resource.RLIMIT_NOFILE)
        resource.prlimit(scheduler, resource.RLIMIT_NOFILE, (3, usual[1]))
        with Connection(address, encode("GET", "/health")) as connection:
            server.process.wait_for_log("cannot accept HTTP")
            resource.prlimit(scheduler, resource.RLIMIT_NOFILE, usual)
            assert connection.read().status == 200


def test_a_port_in_use_is_an_error(programs, endless_model):
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as other:
        port = other.getsockname()[1]
        message = programs.refusal(endless_model, "--http-port", port)
    assert f"127.0.0.1:{port}: the port is in use" in message


def test_without_workers_it_is_alive_and_not_ready(programs, endless_model):
    with programs.scheduler(endless_model) as (server, _), Connection(server.http_address) as one:
        assert one.ask("GET", "/health").status == 200
        assert one.ask("GET", "/ready").error(503)["type"] == "server_error"
        assert "not ready" in one.ask("POST", COMPLETIONS, SHORT | STREAM).error(503)["message"]


def test_draining_lets_open_responses_finish(programs, endless_model, short_text):
    with programs.serve(endless_model) as server, contextlib.ExitStack() as stack:
        address = server.http_address
        assert http.ask(address, "GET", "/ready").status == 200
        stack.enter_context(Connection(address))  # An idle one holds nothing up.
        with server.paused():
            whole, stream = (
                stack.enter_context(Connection(address, post(SHORT | {"stream": streamed})))
                for streamed in (False, True)
            )
            wait_until(lambda: server.unfinished() == 2, "both to be admitted")
            server.process.signal(signal.SIGTERM)
            wait_until(lambda: http.ask(address, "GET", "/ready").status == 503, "the drain")
            assert http.ask(address, "GET", "/health").status == 200
            http.ask(address, "POST", COMPLETIONS, SHORT).error(503)
        response = whole.read()
        assert (text_of(response), response.headers["connection"]) == (short_text, "close")
        assert text_of(stream.read()) == short_text
        server.process.wait()


def test_stopping_at_once_ends_a_stream_with_an_error(programs, endless_model):
    with (
        programs.serve(endless_model) as server,
        Connection(server.http_address, post(ENDLESS | STREAM)) as connection,
    ):
        head = connection.read_head()
        server.process.signal(signal.SIGINT)
        assert connection.read_body(head).events[-1]["error"]["type"] == "server_error"
        server.process.wait()
