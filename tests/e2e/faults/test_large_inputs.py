"""What an input takes is counted and bounded, and is dropped when its client leaves."""

import concurrent.futures
import json
import re

import grpc
import pytest

from tests.e2e.harness import api, http
from tests.e2e.harness.caps import MIB, capped
from tests.e2e.harness.metrics import Scrape
from tests.e2e.harness.process import cpu_seconds, frozen, wait_until

pytestmark = pytest.mark.release_only

COMPLETIONS = "/v1/completions"
CHAT = "/v1/chat/completions"
LIGHT = api.greedy([5, 6], 2)
SIZE = 16 * MIB - 4096
BUDGET = 256 * MIB
BUDGET_FLAG = ("--client-memory", "256MiB")
PROSE = "The weather was fine, and 12 of us walked home. "
TEMPLATE = (
    "{% for m in messages %}{{ m.content }}{{ m.tool_calls | default([]) | length }}{% endfor %}"
)


def repeat(unit, size=SIZE):
    return unit * (size // len(unit))


def listed(element, size=SIZE):
    return "[" + repeat(element + ",", size)[:-1] + "]"


def call(server, protocol, path, body):
    """Returns the HTTP status, and the reply's JSON."""
    if protocol == "http":
        response = http.ask(server.http_address, "POST", path, body.encode())
        return response.status, response.json
    reply = server.stub.CallRoute(api.pb.CallRouteRequest(route=path, body=body.encode()))
    return reply.http_status, json.loads(reply.body)


def beside_light_requests(server, job):
    """Does `job` while another client's requests, none of which may fail, are served."""
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        result = pool.submit(job)
        for _ in range(5):
            server.generate(LIGHT)
        return result.result()


def cpu_for(server, job):
    before = cpu_seconds(server.process.pid)
    job()
    return cpu_seconds(server.process.pid) - before


def wait_until_nothing_is_held(server):
    # An open connection holds a little.
    wait_until(
        lambda: Scrape(server.http_address)("quire_client_memory_bytes") < MIB // 2,
        "the inputs' memory to be released",
    )


@pytest.fixture
def start(programs, models, tmp_path):
    (tmp_path / "chat.jinja").write_text(TEMPLATE)
    flags = (*BUDGET_FLAG, "--chat-template", tmp_path / "chat.jinja")
    return lambda: capped(programs, models["llama"], *flags)


def with_arguments(arguments):
    calls = [{"function": {"name": "f", "arguments": arguments}}]
    return json.dumps({"messages": [{"role": "assistant", "tool_calls": calls}]})


def with_kwargs(kwargs):
    messages = [{"role": "user", "content": "a"}]
    return json.dumps({"messages": messages, "chat_template_kwargs": kwargs})


def many_keys():
    return "{" + ",".join(f'"{key:x}":0' for key in range(SIZE // 12)) + "}"


TOO_LARGE = "--client-memory"
# Each shape's route, its body, and words of its refusal.
SHAPES = {
    "numbers": (COMPLETIONS, lambda: f'{{"user":{listed("0")}}}', TOO_LARGE),
    "lists": (COMPLETIONS, lambda: f'{{"prompt":{listed("[[[[0]]]]")}}}', TOO_LARGE),
    "objects": (CHAT, lambda: f'{{"messages":{listed("{}")}}}', TOO_LARGE),
    "keys": (COMPLETIONS, many_keys, "prompt is required"),
    "line breaks": (COMPLETIONS, lambda: repeat("\n") + "x", "not valid JSON"),
    "ids": (COMPLETIONS, lambda: f'{{"prompt":{listed("5")}}}', f"has {SIZE // 2} tokens"),
    "arguments": (CHAT, lambda: with_arguments(f'{{"a":{listed("0")}}}'), TOO_LARGE),
    "kwargs": (CHAT, lambda: with_kwargs({"a": ["<"] * (2 * MIB)}), TOO_LARGE),
    "refused field": (COMPLETIONS, lambda: f'{{"lora":{listed("1e14", 12 * MIB)}}}', "lora"),
    "copied settings": (
        COMPLETIONS,
        lambda: json.dumps({"prompt": ["a"] * 200, "stop": repeat("a")}),
        "stop has a string of",
    ),
}


@pytest.mark.parametrize("protocol", ["http", "route"])
def test_no_shape_of_json_takes_more_than_the_budget(start, protocol):
    with start() as caps:
        server = caps.server
        idle = caps.resident_bytes()
        for shape, (path, make, words) in SHAPES.items():
            status, reply = beside_light_requests(
                server, lambda path=path, make=make: call(server, protocol, path, make())
            )
            assert (status, words in reply["error"]["message"]) == (400, True), (shape, reply)
            assert caps.peak_bytes() - idle < BUDGET, shape
        wait_until_nothing_is_held(server)


def test_json_within_a_grpc_chat_counts_too(start):
    with start() as caps:
        idle = caps.resident_bytes()
        chat = {"messages": [{"role": "user", "content": "a"}], "tools": [listed("0")]}
        with pytest.raises(grpc.RpcError) as refusal:
            caps.server.generate(api.pb.GenerateRequest(chat=chat))
        assert refusal.value.code() == grpc.StatusCode.INVALID_ARGUMENT
        assert TOO_LARGE in refusal.value.details()
        assert caps.peak_bytes() - idle < BUDGET


def refusal_of(server, protocol, prompt):
    if protocol == "grpc":
        with pytest.raises(grpc.RpcError) as refusal:
            server.generate(api.greedy(prompt, 1))
        return refusal.value.details()
    path, body = COMPLETIONS, {"prompt": prompt}
    if protocol == "chat":
        path, body = CHAT, {"messages": [{"role": "user", "content": prompt}]}
    error = http.ask(server.http_address, "POST", path, body).error(400)
    assert error["code"] == "context_length_exceeded", error
    return error["message"]


def count_tokens(server, text, as_chat=False):
    chat = {"messages": [{"role": "user", "content": text}]}
    request = api.pb.TokenizeRequest(**({"chat": chat} if as_chat else {"prompt": text}))
    return len(server.stub.Tokenize(request).token_ids)


@pytest.mark.parametrize("protocol", ["http", "chat", "grpc"])
def test_a_prompt_that_can_never_fit_is_not_tokenized_whole(start, protocol):
    size = SIZE // 2 if protocol == "chat" else SIZE  # Rendering copies a chat's text.
    with start() as caps:
        server = caps.server
        idle = caps.resident_bytes()
        quarter = repeat(PROSE, size // 4)
        whole = 4 * cpu_for(server, lambda: count_tokens(server, quarter, protocol == "chat"))
        for unit in (PROSE, "weather", " "):

            def refuse(unit=unit):
                message = refusal_of(server, protocol, repeat(unit, size))
                assert re.match(r"This model's maximum context .* has at least \d+ tokens", message)

            assert cpu_for(server, lambda: beside_light_requests(server, refuse)) < whole / 2, unit
        assert caps.peak_bytes() - idle < BUDGET / 2


def test_a_prompt_that_is_modestly_too_long_is_counted_exactly(start):
    with start() as caps:
        server = caps.server
        prompt = repeat(PROSE, 12_000)
        assert f"has {count_tokens(server, prompt)} tokens" in refusal_of(server, "http", prompt)


@pytest.mark.parametrize("unit", [PROSE, "weather"], ids=["words", "one word"])
def test_tokenizing_takes_a_small_multiple_of_its_text_and_its_ids(start, unit):
    text = repeat(unit, 4 * MIB)
    with start() as caps:
        address = caps.server.http_address
        idle = caps.resident_bytes()
        body = {"prompt": text, "add_special_tokens": False}
        tokens = http.ask(address, "POST", "/tokenize", body).json["tokens"]
        assert caps.peak_bytes() - idle < 4 * len(text) + 12 * len(tokens)
        assert http.ask(address, "POST", "/detokenize", {"tokens": tokens}).json["prompt"] == text


def test_a_reply_to_detokenize_that_cannot_fit_is_refused(programs, models):
    with capped(programs, models["llama"], "--client-memory", "32MiB") as caps:
        address = caps.server.http_address
        body = {"prompt": "\x01", "add_special_tokens": False}
        escaped = http.ask(address, "POST", "/tokenize", body).json["tokens"][-1]
        body = f'{{"tokens":{listed(str(escaped), 6 * MIB)}}}'.encode()
        error = http.ask(address, "POST", "/detokenize", body).error(400)
        assert error["code"] == "request_too_large"


def test_a_thousand_calls_whose_clients_left_are_not_done(start):
    body = {"prompt": repeat(PROSE, 60_000)}
    request = http.encode("POST", "/tokenize", body)
    with start() as caps:
        server = caps.server
        address = server.http_address

        def do_fifty():
            for _ in range(50):
                assert http.ask(address, "POST", "/tokenize", body).status == 200

        def abandon_a_thousand():
            for _ in range(20):
                # Each client has left before its request is read.
                with frozen(server.process.pid):
                    for _ in range(50):
                        with http.Connection(address, request):
                            pass
                server.generate(LIGHT)
            http.ask(address, "POST", "/tokenize", body)
            wait_until_nothing_is_held(server)

        whole = 20 * cpu_for(server, do_fifty)
        assert cpu_for(server, abandon_a_thousand) < whole / 4


@pytest.mark.parametrize("protocol", ["grpc", "route"])
def test_cancelled_calls_are_dropped_from_the_queue(start, protocol):
    text, count = repeat(PROSE, MIB), 60
    with start() as caps:
        server = caps.server
        method, request = server.stub.Tokenize, api.pb.TokenizeRequest(prompt=text)
        if protocol == "route":
            body = json.dumps({"prompt": text}).encode()
            method = server.stub.CallRoute
            request = api.pb.CallRouteRequest(route="/tokenize", body=body)

        def abandon_all_but_one():
            calls = [method.future(request) for _ in range(count)]
            wait_until(lambda: any(each.done() for each in calls), "the first answer")
            for each in calls:
                each.cancel()
            server.generate(LIGHT)
            method(request)  # It waits behind whatever is still to be done.
            wait_until_nothing_is_held(server)

        whole = count / 4 * cpu_for(server, lambda: [method(request) for _ in range(4)])
        assert cpu_for(server, abandon_all_but_one) < whole / 2
