"""A bad request gets a status that names the cause, and disturbs no other."""

import json
import math
import struct

import grpc
import pytest

from tests.e2e.harness import api
from tests.support.tiny_checkpoints import VOCAB_SIZE, random_tokens

NEIGHBOUR = api.seeded(random_tokens("neighbour", 40), 20, seed=9)

BAD_FIELDS = [
    ("max_tokens", 0),
    ("max_tokens", -3),
    ("temperature", -0.5),
    ("temperature", math.nan),
    ("temperature", math.inf),
    ("top_k", -2),
    ("top_p", 1.5),
    ("top_p", math.nan),
    ("min_p", -0.1),
    ("repetition_penalty", 0),
    ("presence_penalty", 2.5),
    ("frequency_penalty", -math.inf),
    ("logit_bias", {VOCAB_SIZE: 1}),
    ("logit_bias", {-1: 1}),
    ("logit_bias", {5: 101}),
    ("logit_bias", {5: math.nan}),
    ("n", 0),
    ("n", 2**31 - 1),
    ("min_tokens", -1),
    ("min_tokens", 11),
    ("stop", [""]),
    ("stop_token_ids", [VOCAB_SIZE]),
    ("logprobs", 21),
    ("logprobs", -2),
    ("prompt_logprobs", 21),
]
BAD_REQUESTS = [
    *(
        pytest.param(
            api.request("hi", **{"max_tokens": 10, field: value}), field, id=f"{field}={value}"
        )
        for field, value in BAD_FIELDS
    ),
    pytest.param(api.pb.GenerateRequest(), "prompt", id="no-input"),
    pytest.param(api.request(""), "prompt", id="empty-prompt"),
    pytest.param(api.request([]), "tokens", id="no-tokens"),
    pytest.param(api.request([5, VOCAB_SIZE]), str(VOCAB_SIZE), id="id-past-the-vocabulary"),
    pytest.param(api.request([5, -1]), "-1", id="negative-id"),
    pytest.param(api.request([5] * 2**17), "max_model_len", id="prompt-fills-the-context"),
    pytest.param(api.request("hi", stop=["x"] * 65), "stop has 65", id="stop-strings"),
    *(
        pytest.param(
            api.pb.GenerateRequest(prompt="hi", **{field: "x" * size}), field, id=f"long-{field}"
        )
        for field, size in [("cache_salt", 1025), ("session_id", 257)]
    ),
]


@pytest.mark.parametrize(("bad", "named"), BAD_REQUESTS)
def test_refused_by_name_beside_a_stream(server, bad, named):
    alone = server.generate(NEIGHBOUR)
    with server.paused():
        neighbour = server.enqueue(NEIGHBOUR, server.stream)
        for call in (server.submit(bad), server.stream(bad)):
            assert call.code() == grpc.StatusCode.INVALID_ARGUMENT
            assert named in call.details()
    assert api.join(neighbour) == alone


def test_what_the_server_would_ignore_is_refused(programs, models):
    with programs.serve(models["llama"], "--no-prefix-cache") as server:
        for fields, flag in [
            ({"session_id": "s"}, "--no-prefix-cache"),
            ({"priority": 1}, "--policy"),
        ]:
            call = server.submit(api.pb.GenerateRequest(prompt="hi", **fields))
            assert call.code() == grpc.StatusCode.FAILED_PRECONDITION
            assert flag in call.details()


def test_a_message_over_16_mib_is_refused(server):
    assert server.submit(api.request("x" * 2**24)).code() == grpc.StatusCode.RESOURCE_EXHAUSTED


@pytest.mark.parametrize("token", [-1, VOCAB_SIZE])
def test_detokenize_refuses_an_id_outside_the_vocabulary(server, token):
    call = server.stub.Detokenize.future(api.pb.DetokenizeRequest(token_ids=[token]))
    assert call.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert "token_ids" in call.details()


@pytest.mark.parametrize(
    "method",
    ["Generate", "GenerateStream", "Tokenize", "Detokenize", "ReleaseSession", "CallRoute"],
)
def test_bytes_that_are_no_message_are_refused(server, method):
    call = server.channel.unary_unary(f"/quire.v1.Inference/{method}").future(b"\x0a\x7f\xff")
    assert call.code() != grpc.StatusCode.OK
    assert server.generate(NEIGHBOUR).usage.completion_tokens == 20


def poison_embedding(model, token):
    """Fills one row of a bf16 checkpoint's embedding with NaN."""
    name = "model.embed_tokens.weight"
    index = json.loads((model / "model.safetensors.index.json").read_text())
    with (model / index["weight_map"][name]).open("r+b") as file:
        (header_bytes,) = struct.unpack("<Q", file.read(8))
        entry = json.loads(file.read(header_bytes))[name]
        row = b"\xc0\x7f" * entry["shape"][1]
        file.seek(entry["data_offsets"][0] + token * len(row), 1)
        file.write(row)


@pytest.mark.parametrize("ranks", [1, 2])
def test_non_finite_logits_fail_that_request_alone(programs, models, tmp_path, ranks):
    poison = 3
    model = models.variant("llama", tmp_path)
    poison_embedding(model, poison)
    with programs.serve(model, "--tp", ranks, "--num-blocks", 8) as server:
        alone = server.generate(NEIGHBOUR)
        with server.paused():
            # This takes both steps in flight, so the other two share the next.
            first = server.enqueue(api.greedy([5], 2))
            poisoned = server.enqueue(api.greedy([poison] * 100, 10))
            neighbour = server.enqueue(NEIGHBOUR)
        assert first.code() == grpc.StatusCode.OK
        assert poisoned.code() == grpc.StatusCode.INTERNAL
        assert api.answer(neighbour.result()) == alone
        assert server.wait_until_idle().totals.failed_sequences == 1
        # These get the blocks that are now full of NaN.
        assert server.generate_together([NEIGHBOUR] * 4) == [alone] * 4
