"""Gives an engine that has no server the routes that `quire bench --url` uses, on loopback.

Run it with the Python that has the engine. To cost the engine as little as it can, it has one
thread, streams ids without text, and is always greedy:

    python tests/bench/peer_adapter.py openvino|transformers MODEL --port N [NAME=VALUE...]

The settings are OpenVINO's SchedulerConfig fields and (in capitals) its properties, or the fields
of transformers' ContinuousBatchingConfig.
"""

import argparse
import contextlib
import http.client
import itertools
import json
import select
import socket
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

# Prompts that agree on this many first tokens count as sharing a prefix.
PREFIX_TOKENS = 32

Progress = tuple[int, list[int], bool]  # A request, its new tokens, and whether it has ended.


class Engine(Protocol):
    def add(self, request: int, prompt: list[int], tokens: int) -> None: ...

    def advance(self) -> Iterator[Progress]: ...


class OpenVino:
    def __init__(self, model: str, settings: dict[str, Any]) -> None:
        import openvino_genai

        scheduler = openvino_genai.SchedulerConfig()
        for name in filter(str.islower, settings):
            setattr(scheduler, name, settings[name])
        properties = {name: str(value) for name, value in settings.items() if name.isupper()}
        self._pipeline = openvino_genai.ContinuousBatchingPipeline(
            model, scheduler, "CPU", properties
        )
        self._handles: dict[int, Any] = {}

    def add(self, request: int, prompt: list[int], tokens: int) -> None:
        import numpy as np
        import openvino
        import openvino_genai

        config = openvino_genai.GenerationConfig(max_new_tokens=tokens, ignore_eos=True)
        ids = openvino.Tensor(np.array([prompt], np.int64))
        self._handles[request] = self._pipeline.add_request(request, ids, config)

    def advance(self) -> Iterator[Progress]:
        self._pipeline.step()
        for request, handle in list(self._handles.items()):
            tokens = []
            while handle.can_read():
                for output in handle.read().values():
                    tokens += output.generated_ids
            ended = handle.get_status().name != "RUNNING"
            if ended:
                del self._handles[request]
            yield request, tokens, ended


class Transformers:
    """The manager behind `generate_batch`, which steps on a thread of its own."""

    def __init__(self, model: str, settings: dict[str, Any]) -> None:
        import transformers

        loaded = transformers.AutoModelForCausalLM.from_pretrained(model, dtype="auto")
        self._manager = loaded.init_continuous_batching(
            transformers.GenerationConfig(do_sample=False, eos_token_id=-1),
            transformers.ContinuousBatchingConfig(**settings),
        )
        self._manager.start()
        self._sent: dict[int, int] = {}

    def add(self, request: int, prompt: list[int], tokens: int) -> None:
        self._sent[request] = 0
        self._manager.add_request(prompt, str(request), tokens, streaming=True, eos_token_id=-1)

    def advance(self) -> Iterator[Progress]:
        if result := self._manager.get_result(timeout=0.1):
            request = int(result.request_id)
            tokens = result.generated_tokens[self._sent[request] :]
            self._sent[request] += len(tokens)
            yield request, tokens, result.is_finished()
        elif not self._manager.is_running():
            raise RuntimeError("transformers' generation thread has ended")


@dataclass
class Stream:
    connection: socket.socket
    prompt: list[int]
    wanted: int
    admitted: bool = False
    made: int = 0

    def send(self, data: Any) -> None:
        with contextlib.suppress(OSError):
            self.connection.sendall(f"data: {json.dumps(data)}\n\n".encode())


class Adapter:
    def __init__(self, engine: Engine, listener: socket.socket) -> None:
        self._engine = engine
        self._listener = listener
        self._numbers = itertools.count()
        self._streams: dict[int, Stream] = {}

    def serve(self) -> None:
        while True:
            while select.select([self._listener], [], [], 0 if self._streams else None)[0]:
                self._accept()
            self._admit()
            for request, tokens, ended in self._engine.advance():
                self._deliver(request, tokens, ended)

    def _accept(self) -> None:
        connection, _ = self._listener.accept()
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with contextlib.suppress(OSError), connection.makefile("rb") as reader:
            route = reader.readline().split()[:2]
            body = reader.read(int(http.client.parse_headers(reader).get("Content-Length", 0)))
            if route == [b"POST", b"/v1/completions"]:
                asked = json.loads(body)
                connection.sendall(b"HTTP/1.0 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
                stream = Stream(connection, asked["prompt"], asked["max_tokens"])
                self._streams[next(self._numbers)] = stream
                return
            if route == [b"GET", b"/v1/models"]:
                connection.sendall(b'HTTP/1.0 200 OK\r\n\r\n{"data": [{"id": "model"}]}')
            else:
                connection.sendall(b"HTTP/1.0 404 Not Found\r\n\r\n")
        connection.close()

    def _admit(self) -> None:
        """A prefix cache only has what is computed, so the first of a prefix goes ahead alone."""
        for request, stream in self._streams.items():
            if not stream.admitted:
                prefix = stream.prompt[:PREFIX_TOKENS]
                first = next(
                    s for s in self._streams.values() if s.prompt[:PREFIX_TOKENS] == prefix
                )
                if first is stream or first.made:
                    stream.admitted = True
                    self._engine.add(request, stream.prompt, stream.wanted)

    def _deliver(self, request: int, tokens: list[int], ended: bool) -> None:
        stream = self._streams[request]
        stream.made += len(tokens)
        if ended:
            usage = {"prompt_tokens": len(stream.prompt), "completion_tokens": stream.made}
            choice = {"token_ids": tokens, "finish_reason": "length"}
            stream.send({"choices": [choice], "usage": usage})
            self._streams.pop(request).connection.close()
        elif tokens:
            stream.send({"choices": [{"token_ids": tokens}]})


def parse_setting(text: str) -> tuple[str, Any]:
    name, value = text.split("=", 1)
    with contextlib.suppress(ValueError):
        return name, json.loads(value)
    return name, value


def main() -> None:
    engines = {"openvino": OpenVino, "transformers": Transformers}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", choices=engines)
    parser.add_argument("model")
    parser.add_argument("settings", nargs="*", type=parse_setting)
    parser.add_argument("--port", type=int, required=True)
    options = parser.parse_intermixed_args()
    engine = engines[options.engine](options.model, dict(options.settings))
    Adapter(engine, socket.create_server(("127.0.0.1", options.port), backlog=1024)).serve()


if __name__ == "__main__":
    main()
