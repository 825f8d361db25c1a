"""A Hugging Face hub on loopback, which serves one folder as every repository."""

import contextlib
import hashlib
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Hub:
    env: dict[str, str]  # Points a program at it, with an empty cache.
    asked_for: set[str]  # The names of files, whether it has them or not.


@contextlib.contextmanager
def mock_hub(folder: Path, cache: Path) -> Iterator[Hub]:
    asked_for: set[str] = set()

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self) -> bytes:
            name = self.path.split("/", 5)[-1]  # After /OWNER/MODEL/resolve/REVISION/.
            asked_for.add(name)
            found = (folder / name).is_file()
            body = (folder / name).read_bytes() if found else b""
            self.send_response(200 if found else 404)
            if not found:
                self.send_header("X-Error-Code", "EntryNotFound")
            self.send_header("X-Repo-Commit", "c" * 40)
            self.send_header("ETag", f'"{hashlib.sha256(body).hexdigest()}"')
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            return body

        def do_GET(self) -> None:
            with contextlib.suppress(ConnectionError):  # The client may have given up.
                self.wfile.write(self.do_HEAD())

        def log_message(self, *_: Any) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        env = {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(cache),
            "HF_HUB_CACHE": str(cache / "hub"),
            "HF_HUB_OFFLINE": "0",
            "no_proxy": "127.0.0.1",
        }
        try:
            yield Hub(env, asked_for)
        finally:
            server.shutdown()
