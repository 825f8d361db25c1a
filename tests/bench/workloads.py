"""The loads that speed is measured on, as `quire bench` sends them."""

import json
import subprocess
from dataclasses import dataclass
from typing import Any


class MeasurementError(Exception):
    """A measurement could not be made, or would not be of the load that was asked for."""


@dataclass(frozen=True)
class Workload:
    """One request a stream, all sent at once. Lengths are spread evenly over their ranges."""

    title: str
    streams: int
    input_tokens: tuple[int, int]
    output_tokens: tuple[int, int]
    shared_prefix: int = 0

    def flags(self) -> list[str]:
        return [
            f"--concurrency={self.streams}",
            f"--requests={self.streams}",
            f"--shared-prefix={self.shared_prefix}",
            "--input-tokens={}-{}".format(*self.input_tokens),
            "--output-tokens={}-{}".format(*self.output_tokens),
        ]

    def output_lengths(self) -> list[int]:
        least, most = self.output_tokens
        last = self.streams - 1
        shares = [index / last for index in range(self.streams)] if last else [0.5]
        return [int(least + share * (most - least) + 0.5) for share in shares]


WORKLOADS = {
    "one": Workload("One stream", 1, (128, 128), (128, 128)),
    "many": Workload("32 streams", 32, (128, 128), (128, 128)),
    "long": Workload("Long context", 1, (4096, 4096), (128, 128)),
    "chat": Workload("Chat", 16, (16, 136), (32, 212), shared_prefix=1000),
}


def run_json(*command: object, timeout: float | None = None) -> Any:
    words = [str(word) for word in command]
    try:
        result = subprocess.run(words, capture_output=True, text=True, timeout=timeout)
    except subprocess.TimeoutExpired:
        raise MeasurementError(f"not done after {timeout:g} s") from None
    except OSError as error:
        raise MeasurementError(str(error)) from None
    if result.returncode != 0:
        reason = result.stderr.strip().rpartition("\n")[2]
        raise MeasurementError(reason or f"{words[0]} exited with {result.returncode}")
    return json.loads(result.stdout)
