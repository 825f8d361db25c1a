"""Reads /metrics."""

import re
import ssl
from typing import Any

from tests.e2e.harness.http import Connection

BLOCK_STATES = ("free", "cached", "pinned", "active")


class Scrape:
    """One answer of /metrics. Calling it sums the series that have these labels."""

    def __init__(self, address: str, tls: ssl.SSLContext | None = None) -> None:
        with Connection(address, tls=tls) as connection:
            response = connection.ask("GET", "/metrics")
        assert response.status == 200
        assert response.headers["content-type"].startswith("text/plain; version=0.0.4")
        self.text = response.body.decode()
        self.types = dict(re.findall(r"^# TYPE (\S+) (\w+)$", self.text, re.MULTILINE))

    def __call__(self, name: str, **labels: Any) -> float:
        found = re.findall(rf"^{name}(\{{.*\}})? (\S+)$", self.text, re.MULTILINE)
        wanted = [f'{label}="{value}"' for label, value in labels.items()]
        values = [float(value) for its, value in found if all(pair in its for pair in wanted)]
        assert values, f"there is no {name} with {labels}"
        return sum(values)
