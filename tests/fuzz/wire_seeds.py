"""Seeds for the targets that read a client's bytes: HTTP/1.1, HTTP/2 and gRPC's messages."""

import gzip
import struct
import zlib
from collections.abc import Iterator

from tests.fuzz.seeds import protobuf

# The three bytes of a Manner: paces that split the input, and then each mishap.
_MANNERS = [bytes([pace, 0, 0]) for pace in (1, 2, 5, 6)] + [bytes([3, i, 9]) for i in range(1, 5)]


def _in_each_manner(scripts: list[bytes]) -> Iterator[bytes]:
    return (manner + script for script in scripts for manner in _MANNERS)


def http_framing() -> Iterator[bytes]:
    def request(line: str, *fields: str, body: str = "") -> bytes:
        return "\r\n".join([line, *fields, "", body]).encode()

    key, chunked = "Authorization: k", "Transfer-Encoding: chunked"
    sized = request("POST /later HTTP/1.1", key, "Host: a", "Content-Length: 2", body="{}")
    chunks = '2;a="b"\r\n{"\r\nA\r\nprompt":1}\r\n0\r\nHost: b\r\n\r\n'
    stream = request("POST /stream HTTP/1.1", key, chunked, "Expect: 100-continue", body=chunks)
    probe = request("GET /health HTTP/1.1", "X-Request-Id: é 1", "Content-Length: 1", body="x")
    browser = ("Origin: null", "Access-Control-Request-Method: POST", "Content-Encoding: identity")
    return _in_each_manner(
        [
            sized + b"\r\n" + stream + probe,
            request("HEAD / HTTP/1.1", key) + request("OPTIONS * HTTP/1.1", *browser) + sized,
            request("POST /stream HTTP/1.0", key, "Connection: keep-alive") + sized,
            request("POST / HTTP/1.1", "Content-Length: 300", body="x" * 300) + sized,
            request("POST / HTTP/1.1", key, chunked, body=f"12c\r\n{'x' * 300}\r\n0\r\n\r\n"),
            request("POST / HTTP/1.1", key, chunked, body=f"1;{'x' * 390}\r\nx\r\n0\r\n\r\n"),
            request("GET / HTTP/1.1", key, "Connection: close", f"Host: {'x' * 330}") + sized,
            request("POST / HTTP/1.1", key + "f", "Content-Length: 1", body="x") + sized,
        ]
    )


_DATA, _HEADERS, _RESET, _SETTINGS, _PING, _GO_AWAY, _WINDOW, _CONTINUATION = 0, 1, 3, 4, 6, 7, 8, 9
_END_STREAM, _END_HEADERS, _PADDED = 1, 4, 8


def _frame(kind: int, flags: int, stream: int, payload: bytes = b"") -> bytes:
    """In the form that the target reads."""
    return bytes([kind, flags, stream]) + payload + b"\xfe\xed"


def _header_block(path: str, **more: str) -> bytes:
    fields = {":method": "POST", ":scheme": "http", ":path": path, ":authority": "a"}
    fields |= {"content-type": "application/grpc"} | more
    return "".join(f"{name.replace('_', '-')}={value}\n" for name, value in fields.items()).encode()


def _message(body: bytes, compressed: bool = False) -> bytes:
    return struct.pack(">BI", compressed, len(body)) + body


def grpc_framing() -> Iterator[bytes]:
    def head(stream: int, path: str, **more: str) -> bytes:
        return _frame(_HEADERS, _END_HEADERS, stream, _header_block(path, **more))

    def call(stream: int, path: str, data: bytes, **more: str) -> bytes:
        return head(stream, path, **more) + _frame(_DATA, _END_STREAM, stream, data)

    key, hello = {"authorization": "Bearer sesame"}, _message(b"h\xc3\xa9llo %\n")
    health = "/grpc.health.v1.Health/"
    reflection = "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo"
    questions = _message(b"\x3a\x00") + _message(b"\x22\x15grpc.health.v1.Health")
    block = _header_block("/t/Echo", x_request_id="a b", grpc_timeout="9S", **key)
    small_window = _frame(_SETTINGS, 0, 0, struct.pack(">HI", 4, 20))
    zipped = _message(gzip.compress(b"a" * 99, mtime=0), compressed=True)
    deflated = _message(zlib.compress(b"ab"), compressed=True)
    scripts = [
        call(1, "/t/Echo", hello, **key) + call(3, "/t/Stream", hello, **key),
        _frame(_HEADERS, 0, 1, block[:13])
        + _frame(_CONTINUATION, _END_HEADERS, 1, block[13:])
        + _frame(_DATA, _PADDED, 1, b"\2" + hello[:3] + b"\0\0")
        + _frame(_DATA, _END_STREAM, 1, hello[3:]),
        small_window
        + call(1, "/t/Stream", hello, grpc_timeout="1M", **key)
        + call(3, "/t/Stream", hello, **key)
        + _frame(_WINDOW, 0, 1, struct.pack(">I", 500))
        + call(5, "/t/Stream", hello, **key)
        + _frame(_WINDOW, 0, 5, struct.pack(">I", 1))
        + _frame(_WINDOW, 0, 5, struct.pack(">I", 2000))
        + _frame(_RESET, 0, 3, struct.pack(">I", 8)),
        call(1, "/t/Echo", zipped, grpc_encoding="gzip", **key)
        + call(3, "/t/Echo", deflated, grpc_encoding="deflate", **key),
        call(1, health + "Check", _message(b"")) + call(3, health + "Watch", _message(b"\n\1x")),
        call(1, health + "Watch", _message(b"")) + call(3, reflection, questions),
        call(1, "/t/Echo", hello) + call(3, "/t/Echo", hello, origin="http://a", **key),
        b"".join(head(stream, "/t/Echo", **key) for stream in range(1, 13, 2))
        + _frame(_PING, 0, 0, bytes(8))
        + _frame(_GO_AWAY, 0, 0, bytes(8)),
    ]
    return _in_each_manner([_frame(_SETTINGS, 0, 0) + script for script in scripts])


def grpc_messages() -> Iterator[bytes]:
    knobs = "temperature: 0.5 top_k: -1 top_p: 0.9 min_p: 0.1 seed: -1 do_sample: true"
    penalties = "repetition_penalty: 2 presence_penalty: 1 frequency_penalty: -1"
    lists = 'stop: ["a", "b"] stop_token_ids: [7] logit_bias { key: 7 value: -9 }'
    call = """tool_calls { id: "c" name: "f" arguments: '{"a": [1]}' }"""
    tool = """'{"type": "function", "function": {"name": "f", "parameters": {}}}'"""
    user = 'messages { role: "user" content: "a" name: "b" }'
    requests = [
        'prompt: "Hi" sampling { max_tokens: 4 min_tokens: 2 n: 2 text_offsets: true }',
        "tokens { ids: [1, 2] } sampling { logprobs: 2 prompt_logprobs: 20 max_tokens: 0 }",
        f'prompt: "a" sampling {{ {knobs} {penalties} }} add_special_tokens: false',
        f'prompt: "a" sampling {{ {lists} }} priority: -1 cache_salt: "s" session_id: "i"',
        f"""chat {{ {user} chat_template_kwargs: '{{"a": [[], {{}}, 0]}}' tools: {tool} }}""",
        f'chat {{ {user} messages {{ role: "assistant" reasoning_content: "r" {call} }} '
        'messages { role: "tool" tool_call_id: "c" content: "1" } continue_final_message: true }',
        f"chat {{ {'messages { tool_calls {} } ' * 50} }}",
    ]
    for text in requests:
        yield protobuf("v1/inference", "v1.GenerateRequest", text)
    yield protobuf("v1/inference", "v1.TokenizeRequest", f"chat {{ {user} }}")
    yield protobuf("v1/inference", "v1.DetokenizeRequest", f"token_ids: {[1] * 500}")
    yield protobuf("v1/inference", "v1.CallRouteRequest", 'route: "/" body: "{}" defaults: "{}"')
