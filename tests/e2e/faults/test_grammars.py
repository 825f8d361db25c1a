"""No grammar ends a process, or takes the server from other requests."""

import concurrent.futures
import contextlib
import os
import re
import signal
from pathlib import Path

import pytest

from tests.e2e.harness import api, http
from tests.e2e.harness.caps import capped
from tests.e2e.harness.process import frozen

PLAIN = api.greedy([5, 6], 2)
TEXT = {"type": "string"}


def chain(link, count):
    return "".join(link.format(i, i + 1) + "\n" for i in range(count))


def ambiguous(rules):
    """After a first character, each rule is any two of them."""
    pairs = " | ".join(f"r{a} r{b}" for a in range(rules) for b in range(rules))
    return 'start: "!" r0 "\\u0001"~500\n' + chain(f"r{{0}}: /[a-z ]/ | {pairs}", rules)


# In llguidance each of these overflows the stack, panics, or takes seconds or gigabytes.
UNCOMPILABLE = {
    "a chain of terminals": {"grammar": f'start: T0\n{chain("T{}: T{}", 40000)}T40000: "a"'},
    "a chain of rules": {
        "grammar": "start: r0\n" + chain('r{}: "a" r{} | "b"', 30000) + 'r30000: "c"'
    },
    "doubling terminals": {"grammar": f'start: T0\n{chain("T{0}: T{1} T{1}", 40)}T40: "a"'},
    "nested brackets": {"grammar": "start: " + "(" * 50000 + '"a"' + ")" * 50000},
    "a special token": {"grammar": "start: <|end|>"},
    "many options": {"regex": "a?" * 50000},
    "nested groups": {"regex": "(" * 5000 + "a" + ")*b" * 5000},
    "a chain of references in Lark": {
        "grammar": 'start: %json {"$ref": "#/$defs/0", "$defs": {'
        + chain('"{}": {{"$ref": "#/$defs/{}"}},', 20000)
        + '"20000": {}}}'
    },
    "products of alternatives": {
        "json": {
            "allOf": [
                {"anyOf": [{"properties": {f"{name}{i}": TEXT}} for name in "abc"]}
                for i in range(30)
            ]
        }
    },
}


def complete(server, shape, **fields):
    body = {"prompt": "Hello", "max_tokens": 40, "seed": 1, "structured_outputs": shape} | fields
    return http.ask(server.http_address, "POST", "/v1/completions", body)


def check_constrains(server, digits=3):
    """Each number of digits is another grammar."""
    pattern = f"[0-9]{{{digits}}}"
    response = complete(server, {"regex": pattern})
    assert response.status == 200, response.body
    assert re.fullmatch(pattern, response.json["choices"][0]["text"])


@pytest.fixture(scope="module")
def service(programs, models):
    json_log = ("--log-format", "json")
    with capped(programs, models["llama"], *json_log, worker_flags=json_log) as started:
        yield started
        # Rust writes its panics and its last words to stderr.
        for process in (started.server.process, started.worker):
            assert all(line.startswith("{") for line in process.stderr.splitlines())


@pytest.fixture
def server(service):
    """Afterwards the same worker still gives the same answers."""
    expected = service.server.generate(PLAIN)
    yield service.server
    service.worker.require_running()
    assert service.server.generate(PLAIN) == expected
    check_constrains(service.server)
    service.server.wait_until_idle()


@pytest.mark.parametrize("name", UNCOMPILABLE)
def test_a_grammar_that_would_break_the_compiler_is_refused(server, name):
    error = complete(server, UNCOMPILABLE[name]).error(400)
    assert error["param"].startswith("structured_outputs")
    assert len(error["message"]) < 5000


@pytest.mark.parametrize(
    "shape",
    [{"grammar": ambiguous(10)}, {"regex": r"(([a-z]{1,300} ?){1,300}){1,300}\x01{500}"}],
    ids=["an ambiguous grammar", "nested counts"],
)
def test_a_grammar_that_is_too_costly_to_follow_fails_alone(server, shape):
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        costly = pool.submit(complete, server, shape, max_tokens=200, n=4)
        check_constrains(server)
        assert "cannot be followed" in costly.result().error(400)["message"]


@pytest.mark.parametrize(
    ("shape", "pattern"),
    [
        ({"regex": "a{4000000000}"}, "a+"),
        ({"grammar": 'start: "a"~1000000000'}, "a+"),
        ({"json": {"type": "array", "items": {"const": 1}, "minItems": 10**9}}, r"\[[1,\s]+"),
    ],
)
def test_a_huge_count_costs_nothing_or_is_refused(server, shape, pattern):
    response = complete(server, shape)
    if response.status != 400:
        assert re.fullmatch(pattern, response.json["choices"][0]["text"])


def test_a_nul_does_not_cut_a_grammar_short(server):
    for shape in ({"choice": ["a\0b"]}, {"regex": "a\0b"}):
        assert complete(server, shape).json["choices"][0]["text"] == "a\0b"


def test_a_checker_that_is_killed_is_replaced(server):
    check_constrains(server, digits=4)
    checkers = server.process.members("quire-grammar")
    assert checkers
    for pid in checkers:
        os.kill(pid, signal.SIGKILL)
    check_constrains(server, digits=5)


def test_a_stuck_checker_delays_only_new_grammars(server):
    check_constrains(server, digits=6)
    with concurrent.futures.ThreadPoolExecutor(1) as pool, contextlib.ExitStack() as stack:
        for pid in server.process.members("quire-grammar"):
            stack.enter_context(frozen(pid))
        new = pool.submit(check_constrains, server, digits=7)
        check_constrains(server, digits=6)
        server.generate(PLAIN)
        assert not new.done()
    new.result()


def test_the_checker_starts_when_it_is_needed_and_inherits_no_socket(programs, models):
    with capped(programs, models["llama"]) as started:
        process = started.server.process
        started.server.generate(PLAIN)
        assert not process.members("quire-grammar")
        check_constrains(started.server)
        # On a slow host the grammar moves to the slow thread, which has a checker of its own.
        checkers = process.members("quire-grammar")
        assert checkers
        for checker in checkers:
            # It has none of the scheduler's ports or connections, but only its own socket.
            files = [str(path.readlink()) for path in Path(f"/proc/{checker}/fd").iterdir()]
            assert sum(name.startswith("socket:") for name in files) == 1
