"""Real servers on the GPU, and their speed with random weights of a real model's shape."""

import contextlib
import json
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tests.gpu_check.driver.session import CheckError, Session
from tests.gpu_check.parts.random_model import write_model


@contextlib.contextmanager
def serve(session: Session, model: Path, *flags: Any) -> Iterator[str]:
    """Yields the address of a server that must start, and must stop cleanly."""
    ports = ("--grpc-port", 0, "--http-port", 0)
    flags = ("--device", "cuda", *ports, *flags, *session.workloads.server_flags)
    with session.start("quire", "serve", model, *flags) as process:
        assert process.stdout is not None
        try:
            # NCCL's own log, if it is turned on, goes to stdout too.
            ready = next((line for line in process.stdout if "is ready on" in line), None)
            if ready is None:
                raise CheckError("the server did not start; the log says why")
            yield ready.split()[-1]
        finally:
            process.terminate()
            process.communicate()
    if process.returncode != 0:
        raise CheckError(f"the server ended with status {process.returncode}")


def stream(session: Session, address: str, request: dict[str, Any]) -> list[Any]:
    """The pieces of an answer. Protobuf's JSON leaves out fields that are zero or empty."""
    lines = session.run("api_client", address, json.dumps(request)).splitlines()
    return [json.loads(line) for line in lines]


def _bench(session: Session, address: str, streams: int) -> Any:
    """The second of two loads, since cuBLAS loads a kernel when a shape first needs it."""
    sizes = session.workloads
    for seed in (1, 2):
        figures = session.run_json(
            *("quire", "bench", "--json", "--server", address, "--seed", seed),
            *("--concurrency", streams, "--requests", streams),
            *("--input-tokens", sizes.input_tokens, "--output-tokens", sizes.output_tokens),
        )
    print(figures)
    return figures


def time_model(session: Session, key: str) -> None:
    sizes = session.workloads
    with session.check(sizes.models[key].label) as notes:
        start = time.monotonic()
        folder = write_model(sizes.models[key], session.scratch / "model")
        written = time.monotonic()
        notes.append(f"weights written in {written - start:.1f} s")
        # Loads with one seed share prompts, and a cached prompt would cost no prefill.
        with serve(session, folder, "--no-prefix-cache") as address:
            notes.append(f"ready in {time.monotonic() - written:.1f} s")
            one = _bench(session, address, 1)
            # On a busy host, a rehearsal's few tokens may all come in one message, with no gap.
            gaps = one["inter_token_ms"] or {"p50": 1000 / one["output_tokens_per_second"]}
            session.figure(f"Quire {key} token ms", gaps["p50"])
            session.figure(f"Quire {key} first token ms", one["time_to_first_token_ms"]["p50"])
            session.figure(f"Quire {key} x1", one["output_tokens_per_second"])
            many = _bench(session, address, sizes.streams)
            session.figure(f"Quire {key} x{sizes.streams}", many["output_tokens_per_second"])
            if (idle := many["worker_idle_share"]) is not None:
                notes.append(f"worker idle {idle:.1%} with {sizes.streams} streams")
