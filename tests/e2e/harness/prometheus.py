"""A real Prometheus that scrapes a server."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import yaml

from tests.e2e.harness.http import ask
from tests.e2e.harness.process import Process, wait_until


class Prometheus:
    def __init__(self, address: str) -> None:
        self._address = address

    def query(self, expression: str) -> list[Any]:
        response = ask(self._address, "GET", "/api/v1/query?" + urlencode({"query": expression}))
        assert response.status in (200, 503), (
            f"{expression}: {response.body}"
        )  # 503 while it starts.
        return response.json["data"]["result"] if response.status == 200 else []

    def stored(self, selector: str) -> list[Any]:
        """Every sample. The present ones are missing whenever a scrape has timed out."""
        return self.query(f"{selector}[1h]")

    def wait_for(self, expression: str) -> None:
        wait_until(lambda: self.query(expression), expression)


@contextlib.contextmanager
def prometheus_scraping(target: str, folder: Path) -> Iterator[Prometheus]:
    config = {
        "global": {"scrape_interval": "500ms"},
        "scrape_configs": [{"job_name": "llm", "static_configs": [{"targets": [target]}]}],
    }
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    command = [
        "prometheus",
        f"--config.file={folder / 'config.yaml'}",
        f"--storage.tsdb.path={folder / 'data'}",
        "--web.listen-address=127.0.0.1:0",
    ]
    with Process(command) as process:

        def listening() -> re.Match[str] | None:
            process.require_running()
            return re.search(r'msg="Listening on".* address=(\S+)', process.stderr)

        yield Prometheus(wait_until(listening, "Prometheus to listen")[1])
