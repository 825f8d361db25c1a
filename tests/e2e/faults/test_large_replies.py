"""Replies count against the memory budget, and a reader that falls behind pauses its own."""

import contextlib
import itertools
import json
import resource

import grpc
import pytest

from tests.e2e.harness import api, http
from tests.e2e.harness.caps import MIB, capped
from tests.e2e.harness.command_line import json_lines
from tests.e2e.harness.metrics import Scrape
from tests.e2e.harness.process import wait_until
from tests.e2e.harness.server import open_channel

COMPLETIONS = "/v1/completions"
LIGHT = api.greedy([5, 6], 2)
SCORED = {"prompt": [5], "logprobs": 20, "ignore_eos": True, "temperature": 0}


def post(body):
    return http.encode("POST", COMPLETIONS, body)


def held_bytes(server):
    return Scrape(server.http_address)("quire_client_memory_bytes")


def light_request_steps(server):
    """At most how many steps a light request takes to start, whatever the machine's pace."""
    with server.paused():
        before = server.status().totals.steps
        call = server.enqueue(api.greedy([5, 6], 1))
    call.result()
    return (
        server.wait_for(lambda status: status.totals.steps > before, "a step").totals.steps - before
    )


def wait_until_paused(server, requests):
    """Returns the tokens generated, which can then no longer rise."""
    wait_until(
        lambda: Scrape(server.http_address)("quire_requests_paused") == requests,
        "the unread streams to pause",
    )
    server.generate(LIGHT)  # Steps that were in flight end before this one.
    return server.status().totals.generated_tokens


def test_a_small_request_for_a_vast_reply_is_refused_before_any_work(programs, endless_model):
    body = SCORED | {"prompt": [[5]] * 64, "n": 128, "max_tokens": 256}
    with capped(programs, endless_model) as caps:
        server = caps.server
        error = http.ask(server.http_address, "POST", COMPLETIONS, body).error(400)
        assert (error["code"], error["param"]) == ("request_too_large", "max_tokens")
        routed = api.pb.CallRouteRequest(route=COMPLETIONS, body=json.dumps(body).encode())
        assert server.stub.CallRoute(routed).http_status == 400
        with pytest.raises(grpc.RpcError) as refusal:
            server.generate(api.greedy([5], 2**14, n=128, logprobs=20))
        assert refusal.value.code() == grpc.StatusCode.INVALID_ARGUMENT
        assert "--client-memory" in refusal.value.details()
        assert server.status().totals.steps == 0
        server.generate(LIGHT)


@pytest.mark.release_only
@pytest.mark.parametrize("protocol", ["grpc", "text", "chat"])
def test_the_largest_reply_that_is_accepted_stays_within_the_budget(
    programs, endless_model, tmp_path, protocol
):
    template = tmp_path / "chat.jinja"
    template.write_text("{{ messages[0].content }}")
    flags = ("--client-memory", "128MiB", "--chat-template", template)

    def is_answered(server, tokens):
        settings = {"n": 64, "max_tokens": tokens, "ignore_eos": True}
        if protocol == "grpc":
            code = server.submit(api.request([5], logprobs=20, **settings)).code()
            assert code in (grpc.StatusCode.OK, grpc.StatusCode.INVALID_ARGUMENT)
            return code == grpc.StatusCode.OK
        chat = {
            "messages": [{"role": "user", "content": "a"}],
            "logprobs": True,
            "top_logprobs": 20,
        }
        route, body = (
            (COMPLETIONS, SCORED) if protocol == "text" else ("/v1/chat/completions", chat)
        )
        status = http.ask(server.http_address, "POST", route, body | settings).status
        assert status in (200, 400)
        return status == 200

    with capped(programs, endless_model, *flags) as caps:
        before = caps.resident_bytes()
        tokens = next(each for each in range(1024, 0, -16) if is_answered(caps.server, each))
        assert 256 < tokens < 1024
        assert caps.peak_bytes() - before < 128 * MIB
        wait_until(lambda: caps.resident_bytes() < before + 16 * MIB, "memory to be given back")


def test_a_reply_that_outgrows_what_was_reserved_ends_with_the_cause(programs, endless_model):
    with capped(programs, endless_model, "--client-memory", "4MiB") as caps:
        # Nothing but the bias says that this will not stop early.
        endless = {"ignore_eos": False, "logit_bias": {"70": 100}, "max_tokens": 2**16}
        response = http.ask(caps.server.http_address, "POST", COMPLETIONS, SCORED | endless)
        assert response.error(400)["code"] == "request_too_large"
        assert 256 < caps.server.wait_until_idle().totals.generated_tokens < 2**16


def test_the_small_replies_of_a_list_add_up(programs, endless_model):
    body = {"prompt": [[5]] * 64, "max_tokens": 1000, "logit_bias": {"70": 100}}
    with capped(programs, endless_model, "--client-memory", "2MiB") as caps:
        response = http.ask(caps.server.http_address, "POST", COMPLETIONS, body)
        assert response.error(400)["code"] == "request_too_large"


def refusals(server):
    return Scrape(server.http_address)("quire_requests_total", reason="overloaded")


@pytest.mark.release_only
def test_a_queue_that_fills_the_budget_fails_no_running_reply(programs, endless_model, tmp_path):
    rows, tokens = 24, 400  # More tokens than are reserved.
    row = {"prompt": "A", "max_tokens": tokens, "logprobs": 5, "logit_bias": {"70": 100}}
    source = tmp_path / "in"
    source.write_text(json_lines(*[row] * rows))
    with capped(programs, endless_model, "--client-memory", "4MiB", "--max-seqs", 2) as caps:
        programs.quire("batch", source, tmp_path / "out.jsonl", "--server", caps.server.address)
        assert refusals(caps.server) > 0
        assert caps.server.status().totals.generated_tokens == rows * tokens


def test_a_batch_waits_for_memory_that_no_sequence_holds(programs, endless_model, tmp_path):
    source = tmp_path / "in"
    source.write_text(json_lines({"prompt": "A", "max_tokens": 16, "logprobs": 20, "n": 32}))
    unfinished = http.encode("POST", "/tokenize", b" " * MIB)[:-1]
    with capped(programs, endless_model, "--client-memory", "4MiB") as caps:
        server = caps.server
        command = ("batch", source, tmp_path / "out.jsonl", "--server", server.address)
        with http.Connection(server.http_address, unfinished) as upload:
            wait_until(lambda: held_bytes(server) > MIB, "the upload to be counted")
            with programs.start("quire", *command) as job:
                wait_until(lambda: job.require_running() or refusals(server) > 8, "many tries")
                upload.send(b" ")
                job.wait()


@pytest.mark.release_only
def test_the_prefix_cache_keeps_no_long_salt(programs, endless_model):
    requests, salt_bytes = 2000, 1024
    with capped(programs, endless_model, "--block-size", 16, "--num-blocks", 4096) as caps:

        def fill(salts):
            before = caps.resident_bytes()
            with http.Connection(caps.server.http_address) as connection:
                for salt in salts:
                    body = {"prompt": [5] * 17, "max_tokens": 1, "cache_salt": salt}
                    assert connection.ask("POST", COMPLETIONS, body).status == 200
            return caps.resident_bytes() - before

        fill(["warm"] * 10)
        assert fill(f"{i:0{salt_bytes}}" for i in range(requests)) < 2 * requests * salt_bytes
        assert caps.server.status().kv_blocks.cached > requests


def test_large_echoes_share_the_budget_and_give_their_room_back(programs, endless_model):
    # Each takes over half of what one request may.
    vast = post(SCORED | {"prompt": [5] * 150, "echo": True, "n": 128, "stream": True})
    with capped(programs, endless_model, "--client-memory", "160MiB") as caps:
        address = caps.server.http_address

        def status_of(request):
            with http.Connection(address, request) as connection:
                return connection.read_head().status

        with caps.server.paused():
            with http.Connection(address, vast) as first:
                assert first.read_head().status == 200
                with http.Connection(address, vast) as second:
                    assert "--client-memory" in second.read().error(429)["message"]
                assert status_of(post(SCORED | {"echo": True, "stream": True})) == 200
            wait_until(lambda: status_of(vast) == 200, "the room to come back")


@pytest.mark.release_only
@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_unread_streams_pause_and_hold_little(programs, endless_model, protocol):
    flags = ("--stall-timeout", 3600, "--max-seqs", 32)
    with capped(programs, endless_model, *flags) as caps:
        server = caps.server
        with contextlib.ExitStack() as stack:
            body = SCORED | {"n": 8, "max_tokens": 2**16, "stream": True}
            streams = []
            for _ in range(15):
                if protocol == "http":
                    stack.enter_context(http.Connection(server.http_address, post(body)))
                    continue
                # The client's library would otherwise read megabytes ahead.
                channel = open_channel(server.address, **{"http2.bdp_probe": 0})
                client = server.over(stack.enter_context(channel))
                streams.append(client.stream(api.greedy([5], 2**16, n=8, logprobs=20), None))
            generated = wait_until_paused(server, 15)
            assert held_bytes(server) < 15 * 3 * MIB
            assert light_request_steps(server) <= 20
            assert server.status().totals.generated_tokens == generated + 1
        server.wait_until_idle()
        wait_until(lambda: held_bytes(server) < MIB, "the budget to be given back")


def test_a_paused_stream_resumes_with_the_same_bits(programs, endless_model):
    request = api.seeded([5, 6], 600, seed=1, n=8, logprobs=20)
    with (
        capped(programs, endless_model, "--stall-timeout", 3600, "--max-seqs", 8) as caps,
        open_channel(caps.server.address, **{"http2.bdp_probe": 0}) as channel,
    ):
        server = caps.server
        whole = server.generate(request)
        stream = server.over(channel).stream(request)
        first = next(stream)
        wait_until_paused(server, 1)
        # This needs every slot, so the paused choices lose theirs.
        server.generate(api.greedy([7], 4, n=8))
        assert api.join(itertools.chain([first], stream)) == whole


@pytest.mark.release_only
def test_the_budget_follows_the_limit_of_the_process(programs, endless_model):
    with capped(programs, endless_model, memory=1024 * MIB) as caps:

        def limit():
            return Scrape(caps.server.http_address)("quire_client_memory_limit_bytes")

        assert 256 * MIB < limit() < 512 * MIB
        resource.prlimit(caps.server.process.pid, resource.RLIMIT_DATA, (512 * MIB,) * 2)
        wait_until(lambda: limit() < 256 * MIB, "the budget to follow")
