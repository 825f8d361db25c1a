"""gRPC itself, as the server speaks it to grpcio."""

import grpc
import pytest
from grpc_reflection.v1alpha import reflection_pb2

from tests.e2e.harness import api
from tests.e2e.harness.metrics import Scrape
from tests.e2e.harness.process import PATIENCE_SECONDS

SHORT = api.greedy([10, 11, 12], 2)


@pytest.mark.parametrize("compression", [grpc.Compression.Gzip, grpc.Compression.Deflate])
@pytest.mark.parametrize("count", [1000, 300_000])
def test_a_compressed_request_gets_the_same_answer(server, compression, count):
    request = api.pb.DetokenizeRequest(token_ids=[70 + i % 7 for i in range(count)])
    detokenize = server.stub.Detokenize
    assert detokenize(request, compression=compression) == detokenize(request)


def test_a_call_without_a_message_fails(server):
    call = server.channel.stream_unary("/quire.v1.Inference/Generate").future(iter([]))
    assert call.code() == grpc.StatusCode.INTERNAL


def test_large_metadata_is_refused_and_the_connection_goes_on(server):
    call = server.stub.Generate.future(SHORT, metadata=[("padding", "x" * 20_000)])
    assert call.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
    assert server.stub.Generate(SHORT, metadata=[("padding", "x" * 15_000)]).choices


def test_an_error_message_keeps_its_characters(server):
    call = server.stub.CallRoute.future(api.pb.CallRouteRequest(route="/100%41 é"))
    assert '"/100%41 é"' in call.details()


@pytest.mark.parametrize("version", ["v1", "v1alpha"])
def test_reflection_describes_each_service_that_it_lists(server, version):
    request = reflection_pb2.ServerReflectionRequest
    info = server.channel.stream_stream(
        f"/grpc.reflection.{version}.ServerReflection/ServerReflectionInfo",
        request.SerializeToString,
        reflection_pb2.ServerReflectionResponse.FromString,
    )
    (listing,) = info(iter([request(list_services="")]))
    names = [service.name for service in listing.list_services_response.service]
    assert f"grpc.reflection.{version}.ServerReflection" in names
    *files, missing = info(request(file_containing_symbol=name) for name in [*names, "no.Such"])
    assert [len(f.file_descriptor_response.file_descriptor_proto) for f in files] == [1] * 4
    assert missing.error_response.error_code == grpc.StatusCode.NOT_FOUND.value[0]


@pytest.mark.release_only
def test_a_gateway_opens_thousands_of_calls_and_cancels_them_at_once(server):
    with server.paused():
        kept = server.enqueue(SHORT)
        calls = [server.submit(SHORT) for _ in range(3000)]
        server.wait_for(lambda _: server.unfinished() == 3001, "every call")
        for call in calls:
            call.cancel()
        server.wait_for(lambda _: server.unfinished() == 1, "the cancellations")
    assert kept.result(PATIENCE_SECONDS).usage.completion_tokens == 2


@pytest.mark.parametrize(("route", "counted"), [("/v1/completions", 1), ("/tokenize", 0)])
def test_a_refused_route_counts_only_if_it_generates(server, route, counted):
    before = Scrape(server.http_address)("quire_requests_total")
    request = api.pb.CallRouteRequest(route=route, body="{}", fingerprint="another")
    assert server.stub.CallRoute.future(request).code() == grpc.StatusCode.UNAVAILABLE
    assert Scrape(server.http_address)("quire_requests_total") - before == counted
