"""Clients that know nothing of Quire: health checkers, reflection and grpcurl."""

import json
import shutil
import subprocess
import threading

import grpc
import pytest
from google.protobuf import descriptor_pool, json_format
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from tests.e2e.harness import api
from tests.e2e.harness.process import PATIENCE_SECONDS, status_number, wait_until
from tests.e2e.harness.server import open_channel
from tests.support.tiny_checkpoints import VOCAB_SIZE

SERVICE = "quire.v1.Inference"


def test_health(server):
    assert server.healthy()
    assert server.healthy(SERVICE)
    with pytest.raises(grpc.RpcError) as failure:
        server.healthy("no.such.Service")
    assert failure.value.code() == grpc.StatusCode.NOT_FOUND


def test_reflection_describes_the_public_api_alone(server):
    database = ProtoReflectionDescriptorDatabase(server.channel)
    assert [name for name in database.get_services() if name.startswith("quire")] == [SERVICE]
    service = descriptor_pool.DescriptorPool(database).FindServiceByName(SERVICE)
    declared = api.pb.DESCRIPTOR.services_by_name["Inference"]
    assert list(service.methods_by_name) == list(declared.methods_by_name)


def test_idle_reflection_calls_cannot_take_a_thread_each(server):
    (scheduler,) = server.process.members("quire-scheduler")
    threads_before = status_number(scheduler, "Threads")
    released = threading.Event()

    def silence():
        released.wait()
        yield from ()

    info = server.channel.stream_stream(
        "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"
    )
    calls = [info(silence()) for _ in range(100)]
    try:
        wait_until(lambda: sum(call.done() for call in calls) >= 100 - 16, "the refusals")
        assert {call.code() for call in calls if call.done()} == {
            grpc.StatusCode.RESOURCE_EXHAUSTED
        }
        assert status_number(scheduler, "Threads") < threads_before + 30
        assert server.healthy()
    finally:
        released.set()
    wait_until(lambda: all(call.done() for call in calls), "the other calls' end")


def test_status_describes_the_model_and_counts_its_work(server):
    before = server.status()
    assert (before.ready, before.model, before.vocab_size) == (True, "tiny", VOCAB_SIZE)
    blocks = before.kv_blocks
    assert blocks.free + blocks.cached + blocks.pinned == blocks.total > 0
    assert before.max_length == min(2**17, blocks.total * blocks.block_size)
    assert before.http_address.startswith("127.0.0.1:")
    (rank,) = before.ranks
    assert rank.connected
    # Two layers of keys and values, in two heads of 64 elements of two bytes.
    assert rank.kv_bytes_per_block == before.kv_blocks.block_size * 2 * 2 * 2 * 64 * 2

    server.generate(api.greedy([10, 11, 12], 5))
    after = server.status()
    assert after.totals.prompt_tokens - before.totals.prompt_tokens == 3
    assert after.totals.generated_tokens - before.totals.generated_tokens == 5


def test_an_old_connection_is_retired_and_its_stream_goes_on(programs, models):
    request = api.greedy([10, 11, 12], 20)
    with (
        programs.serve(models["llama"], "--max-connection-age", 1) as server,
        open_channel(server.address) as channel,
    ):
        alone = server.generate(request)
        states = []
        channel.subscribe(lambda state: states.append(state.name))
        with server.paused():
            stream = server.enqueue(request, server.over(channel).stream)
            wait_until(lambda: states[-2:] == ["READY", "IDLE"], "the server's GOAWAY")
        assert api.join(stream) == alone
        assert server.over(channel).generate(request) == alone


@pytest.fixture
def grpcurl(server):
    if not shutil.which("grpcurl"):
        pytest.skip("grpcurl is not on PATH")

    def call(method, body=None):
        data = [] if body is None else ["-d", json.dumps(body)]
        command = ["grpcurl", "-plaintext", *data, server.address, method]
        return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_SECONDS)

    return call


def test_grpcurl_lists_the_service(grpcurl):
    assert SERVICE in grpcurl("list").stdout.split()
    assert json.loads(grpcurl("grpc.health.v1.Health/Check").stdout) == {"status": "SERVING"}


@pytest.mark.parametrize("method", ["Generate", "GenerateStream"])
def test_grpcurl_generates(server, grpcurl, method):
    body = {"prompt": "Hello", "sampling": {"max_tokens": 12, "temperature": 0}}
    result = grpcurl(f"{SERVICE}/{method}", body)
    assert result.returncode == 0, result.stderr
    messages = json.loads("[" + result.stdout.replace("}\n{", "},{") + "]")
    pieces = [json_format.ParseDict(message, api.pb.GenerateResponse()) for message in messages]
    assert api.join(pieces) == server.generate(api.request(body["prompt"], **body["sampling"]))


def test_grpcurl_shows_a_refusal(grpcurl):
    result = grpcurl(f"{SERVICE}/Generate", {"prompt": "Hello", "sampling": {"top_p": 1.5}})
    assert result.returncode != 0
    assert "InvalidArgument" in result.stderr
    assert "top_p" in result.stderr
