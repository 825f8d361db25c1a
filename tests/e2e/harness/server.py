"""Starts the real programs, and talks to them as a client would."""

import contextlib
import functools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from tests.e2e.harness import api
from tests.e2e.harness.process import PATIENCE_SECONDS, Process, frozen, wait_until

# Starting may include a download.
_START_SECONDS = 800
_CALL_SECONDS = 5 * PATIENCE_SECONDS

# Services that a test starts apart share this, unless it says otherwise.
_WORKER_SECRET = {"QUIRE_WORKER_SECRET": "known only to these tests"}


def open_channel(
    address: str, credentials: grpc.ChannelCredentials | None = None, **options: int
) -> grpc.Channel:
    """A connection of its own. `options` are gRPC's, without their prefix."""
    defaults = {
        "enable_http_proxy": 0,
        "use_local_subchannel_pool": 1,
        "max_receive_message_length": -1,
        "initial_reconnect_backoff_ms": 100,
        "max_reconnect_backoff_ms": 100,
    }
    named = [(f"grpc.{name}", value) for name, value in (defaults | options).items()]
    if credentials is None:
        return grpc.insecure_channel(address, named)
    return grpc.secure_channel(address, credentials, named)


class Server:
    """A client of a running server. `process` is its `quire serve`, or its scheduler."""

    def __init__(self, process: Process, address: str, channel: grpc.Channel) -> None:
        self.process = process
        self.worker_process = process  # Another, if the services were started apart.
        self.address = address
        self.channel = channel
        self.stub = api.services.InferenceStub(channel)

    @functools.cached_property
    def http_address(self) -> str:
        """HOST:PORT of the HTTP API."""
        return self.status().http_address

    def over(self, channel: grpc.Channel) -> "Server":
        """A second client of the same server."""
        other = Server(self.process, self.address, channel)
        other.worker_process = self.worker_process
        return other

    def generate(self, request: Any) -> Any:
        return api.answer(self.submit(request).result())

    def submit(self, request: Any, timeout: float = _CALL_SECONDS) -> Any:
        """Starts an unstreamed call, and returns its future. Dropping that cancels the call."""
        return self.stub.Generate.future(request, timeout=timeout)

    def stream(self, request: Any, timeout: float | None = _CALL_SECONDS) -> Any:
        return self.stub.GenerateStream(request, timeout=timeout)

    def generate_together(self, requests: Sequence[Any]) -> list[Any]:
        """Answers requests that have all arrived, in order, before any of them advances."""
        with self.paused():
            calls = [self.enqueue(request) for request in requests]
        return [api.answer(call.result()) for call in calls]

    def enqueue(self, request: Any, start: Callable[[Any], Any] | None = None) -> Any:
        """While paused, starts a call and waits until the scheduler holds it."""
        before = self.unfinished()
        call = (start or self.submit)(request)
        wait_until(lambda: self.unfinished() > before or call.done(), "the request to arrive")
        return call

    def status(self) -> Any:
        request = api.pb.GetStatusRequest()
        return self.stub.GetStatus(request, timeout=PATIENCE_SECONDS, wait_for_ready=True)

    def healthy(self, service: str = "") -> bool:
        request = health_pb2.HealthCheckRequest(service=service)
        response = health_pb2_grpc.HealthStub(self.channel).Check(request, timeout=PATIENCE_SECONDS)
        return response.status == health_pb2.HealthCheckResponse.SERVING

    def unfinished(self) -> int:
        status = self.status()
        return status.running_sequences + status.waiting_sequences

    def wait_for(self, condition: Callable[[Any], bool], what: str) -> Any:
        """Returns the first status that meets `condition`."""

        def poll() -> Any:
            self.process.require_running()
            status = self.status()
            return status if condition(status) else None

        return wait_until(poll, what)

    def wait_until_ready(self) -> Any:
        return self.wait_for(lambda status: status.ready, "the ranks to join")

    def wait_until_idle(self) -> Any:
        """Waits until no sequence is left and no block is active."""

        def idle(status: Any) -> bool:
            blocks = status.kv_blocks
            assert blocks.free + blocks.cached + blocks.pinned + blocks.active == blocks.total
            return not (status.running_sequences or status.waiting_sequences or blocks.active)

        return self.wait_for(idle, "every sequence to end and free its blocks")

    def paused(self) -> contextlib.AbstractContextManager[None]:
        """Freezes a worker, so that a test can arrange the scheduler's state without a race."""
        return frozen(self.worker_process.members("quire-worker")[0])


@dataclass(frozen=True)
class Output:
    stdout: str
    stderr: str


@dataclass(frozen=True)
class Programs:
    """The programs of one build. A `wrapper` is a command that sets something up and execs."""

    folder: Path

    def start(
        self,
        program: str,
        *arguments: Any,
        wrapper: Sequence[Any] = (),
        env: dict[str, str] | None = None,
    ) -> Process:
        if {"--scheduler", "--worker-listen"} & set(arguments):
            env = _WORKER_SECRET | (env or {})
        return Process([*wrapper, self.folder / program, *arguments], env)

    def quire(self, *arguments: Any, exit_code: int = 0, **options: Any) -> Output:
        with self.start("quire", *arguments, **options) as process:
            process.wait(exit_code)
            return Output(process.stdout, process.stderr)

    def refusal(self, model: Any, *flags: Any, exit_code: int = 1, **options: Any) -> str:
        """What `quire serve` says when it fails to start, as it must."""
        with self._start_serve(model, flags, options) as process:
            wait_until(lambda: process.stdout or not process.members(), "the server to give up")
            assert not process.stdout
            process.wait(exit_code)
            return process.stderr

    @contextlib.contextmanager
    def serve(self, model: Any, *flags: Any, **options: Any) -> Iterator[Server]:
        with self._start_serve(model, flags, options) as process:

            def announcement() -> re.Match[str] | None:
                process.require_running()
                return re.search(r"^Quire is ready on (\S+)\n", process.stdout, re.MULTILINE)

            address = wait_until(announcement, "the server to be ready", _START_SECONDS)[1]
            with open_channel(address) as channel:
                yield Server(process, address, channel)

    @contextlib.contextmanager
    def scheduler(
        self, model: Any, *flags: Any, worker_listen: str = "127.0.0.1:0", **options: Any
    ) -> Iterator[tuple[Server, str]]:
        """A scheduler that has no workers yet, and the address for them to dial."""
        flags = ("--worker-listen", worker_listen, "--grpc-port=0", "--http-port=0", *flags)
        with self.start("quire-scheduler", model, *flags, **options) as process:

            def announcement() -> re.Match[str] | None:
                process.require_running()
                return re.search(
                    r"clients on ([^\s,]+).* for workers on ([^\s\"]+)", process.stderr
                )

            address, for_workers = wait_until(announcement, "the scheduler to listen").groups()
            with open_channel(address) as channel:
                yield Server(process, address, channel), for_workers

    def _start_serve(self, model: Any, flags: Sequence[Any], options: dict[str, Any]) -> Process:
        ports = [f"{port}=0" for port in ("--grpc-port", "--http-port") if port not in flags]
        return self.start("quire", "serve", model, *ports, *flags, **options)
