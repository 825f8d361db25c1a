"""Clients of the HTTP API: the SDKs, and a socket for what no library would send."""

import json
import socket
import ssl
import struct
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import openai

from tests.e2e.harness.process import PATIENCE_SECONDS

if TYPE_CHECKING:
    import anthropic


def sdk(address: str, api_key: str = "none", scheme: str = "http", **http: Any) -> openai.OpenAI:
    """`http` are options of the SDK's HTTP client."""
    return openai.OpenAI(
        base_url=f"{scheme}://{address}/v1",
        api_key=api_key,
        max_retries=0,
        timeout=PATIENCE_SECONDS,
        http_client=openai.DefaultHttpxClient(trust_env=False, **http),
    )


def anthropic_sdk(address: str, api_key: str = "none") -> "anthropic.Anthropic":
    import anthropic  # It is slow to import, and few tests need it.

    return anthropic.Anthropic(
        base_url=f"http://{address}",
        api_key=api_key,
        max_retries=0,
        timeout=PATIENCE_SECONDS,
        http_client=anthropic.DefaultHttpxClient(trust_env=False),
    )


def encode(method: str, path: str, body: Any = b"", **headers: Any) -> bytes:
    """A request. A body that is not bytes is sent as JSON; `_` in a header's name becomes `-`."""
    if not isinstance(body, bytes):
        body = json.dumps(body).encode()
    if body and "transfer_encoding" not in headers:
        headers = {"content_length": len(body)} | headers
    lines = [f"{name.replace('_', '-')}: {value}\r\n" for name, value in headers.items()]
    return f"{method} {path} HTTP/1.1\r\nHost: test\r\n{''.join(lines)}\r\n".encode() + body


def _strict_json(text: bytes) -> Any:
    def refuse(word: str) -> None:
        raise AssertionError(f"{word} is not JSON")

    return json.loads(text.decode(), parse_constant=refuse)


@dataclass
class Response:
    status: int
    headers: dict[str, str]  # By lower-case name.
    body: bytes = b""

    @property
    def json(self) -> Any:
        assert self.headers["content-type"] == "application/json"
        return _strict_json(self.body)

    def error(self, status: int) -> dict[str, Any]:
        assert self.status == status, self.body
        assert list(self.json["error"]) == ["message", "type", "param", "code"]
        return self.json["error"]

    @property
    def events(self) -> list[Any]:
        """A stream's events before the [DONE] that must end it."""
        assert self.headers["content-type"] == "text/event-stream"
        *events, last, nothing = self.body.split(b"\n\n")
        assert (last, nothing) == (b"data: [DONE]", b"")
        assert all(event.startswith(b"data: ") for event in events)
        return [_strict_json(event[len("data: ") :]) for event in events]


class Connection:
    def __init__(
        self, address: str, first_bytes: bytes = b"", tls: ssl.SSLContext | None = None
    ) -> None:
        host, _, port = address.rpartition(":")
        self._socket = socket.create_connection((host.strip("[]"), int(port)), PATIENCE_SECONDS)
        if tls:
            self._socket = tls.wrap_socket(self._socket, server_hostname=host.strip("[]"))
        self._input = self._socket.makefile("rb")
        self.send(first_bytes)

    def __enter__(self) -> "Connection":
        return self

    def __exit__(self, *exception: Any) -> None:
        self._input.close()
        self._socket.close()

    def send(self, data: bytes) -> None:
        self._socket.sendall(data)

    def reset_on_exit(self) -> None:
        """Makes the connection end with a TCP reset."""
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    def ask(self, method: str, path: str, body: Any = b"", **headers: Any) -> Response:
        self.send(encode(method, path, body, **headers))
        return self.read_head() if method == "HEAD" else self.read()

    def wait_for_input(self) -> None:
        self._input.peek(1)

    def read(self) -> Response:
        return self.read_body(self.read_head())

    def read_head(self) -> Response:
        version, status, _ = self._input.readline().split(b" ", 2)
        assert version == b"HTTP/1.1"
        headers = {}
        while (line := self._input.readline()) != b"\r\n":
            name, value = line.decode().split(":", 1)
            headers[name.lower()] = value.strip()
        return Response(int(status), headers)

    def read_body(self, response: Response) -> Response:
        if response.headers.get("transfer-encoding") != "chunked":
            response.body = self._input.read(int(response.headers.get("content-length", -1)))
            return response
        chunks = []
        while not chunks or chunks[-1]:
            chunks.append(self._input.read(int(self._input.readline(), 16)))
            assert self._input.read(2) == b"\r\n"
        response.body = b"".join(chunks)
        return response

    def read_to_end(self) -> bytes:
        return self._input.read()


def ask(address: str, method: str, path: str, body: Any = b"", **headers: Any) -> Response:
    """One request, on a connection of its own."""
    with Connection(address) as connection:
        return connection.ask(method, path, body, **headers)
