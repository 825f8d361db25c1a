"""A Hugging Face hub on loopback, which serves the same commits as every repository."""

import contextlib
import hashlib
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

FIRST_COMMIT = "c" * 40


@dataclass(frozen=True)
class Request:
    method: str
    path: str  # /OWNER/MODEL/resolve/REVISION/NAME
    headers: dict[str, str]  # By lower-case name.

    @property
    def name(self) -> str:
        return self.path.split("/", 5)[-1].partition("?")[0]


@dataclass
class Reply:
    status: int
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes = b""
    midway: Callable[[], Any] = lambda: None  # Called when half of the body has been sent.


def etag(name: str, content: bytes) -> str:
    """As on the hub: the SHA-256 of a file in LFS, and git's blob id of any other."""
    if name.endswith(".safetensors"):
        return hashlib.sha256(content).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


@dataclass
class Hub:
    commits: dict[str, Path]
    main: str = FIRST_COMMIT
    url: str = ""
    env: dict[str, str] = field(default_factory=dict)  # Points a program at it, with a new cache.
    requests: list[Request] = field(default_factory=list)
    # Lets a test replace each reply before it is sent.
    tamper: Callable[[Request, Reply], Reply] = lambda request, reply: reply

    @property
    def asked_for(self) -> set[str]:
        """The names of files, whether it has them or not."""
        return {request.name for request in self.requests}

    def push(self, commit: str, folder: Path) -> None:
        self.commits[commit] = folder
        self.main = commit

    def answer(self, request: Request) -> Reply:
        self.requests.append(request)
        return self.tamper(request, self._usual_reply(request))

    def _usual_reply(self, request: Request) -> Reply:
        revision = request.path.split("/")[4]
        commit = self.main if revision == "main" else revision
        if commit not in self.commits:
            return Reply(404, {"X-Error-Code": "RevisionNotFound"})
        path = self.commits[commit] / request.name
        if not path.is_file():
            return Reply(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        content = path.read_bytes()
        headers = {"X-Repo-Commit": commit, "ETag": f'"{etag(request.name, content)}"'}
        if "range" not in request.headers:
            return Reply(200, headers, content)
        first = int(request.headers["range"].removeprefix("bytes=").removesuffix("-"))
        headers["Content-Range"] = f"bytes {first}-{len(content) - 1}/{len(content)}"
        return Reply(206, headers, content[first:])


@contextlib.contextmanager
def mock_hub(folder: Path, cache: Path) -> Iterator[Hub]:
    hub = Hub({FIRST_COMMIT: folder})

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self) -> Reply:
            headers = {name.lower(): value for name, value in self.headers.items()}
            reply = hub.answer(Request(self.command, self.path, headers))
            self.send_response(reply.status)
            for name, value in reply.headers.items():
                self.send_header(name, value)
            self.send_header("Content-Length", str(len(reply.body)))
            self.end_headers()
            return reply

        def do_GET(self) -> None:
            with contextlib.suppress(ConnectionError):  # The client may have given up.
                reply = self.do_HEAD()
                half = len(reply.body) // 2
                self.wfile.write(reply.body[:half])
                reply.midway()
                self.wfile.write(reply.body[half:])

        def log_message(self, *_: Any) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        hub.url = f"http://127.0.0.1:{server.server_port}"
        hub.env = {
            "HF_ENDPOINT": hub.url,
            "HF_HOME": str(cache),
            "HF_HUB_CACHE": str(cache / "hub"),
            "HF_HUB_OFFLINE": "0",
            "HF_TOKEN": "",
            "no_proxy": "127.0.0.1",
        }
        try:
            yield hub
        finally:
            server.shutdown()
