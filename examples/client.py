"""Streams one answer from a Quire server over gRPC.

With a server running, from the root of the checkout:

    python3 -m venv build/client && build/client/bin/pip install grpcio grpcio-tools
    build/client/bin/python examples/client.py 127.0.0.1:50051 "Why is the sky blue?"
"""

import os
import sys
from pathlib import Path

import grpc  # type: ignore[import-untyped]

# gRPC compiles a .proto file that it finds on the import path.
sys.path.append(str(Path(__file__).resolve().parents[1] / "proto"))
messages, services = grpc.protos_and_services("quire/v1/inference.proto")


def main(address: str, question: str) -> None:
    request = messages.GenerateRequest(
        chat={"messages": [{"role": "user", "content": question}]},
        sampling={"max_tokens": 64, "temperature": 0},
    )
    key = os.environ.get("QUIRE_API_KEY")
    metadata = [("authorization", f"Bearer {key}")] if key else []
    with grpc.insecure_channel(address) as channel:
        stub = services.InferenceStub(channel)
        for piece in stub.GenerateStream(request, metadata=metadata):
            for choice in piece.choices:
                print(choice.text, end="", flush=True)
    print()


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit("usage: client.py HOST:PORT QUESTION")
    try:
        main(sys.argv[1], sys.argv[2])
    except grpc.RpcError as error:
        sys.exit(f"error: {error.details()}")
