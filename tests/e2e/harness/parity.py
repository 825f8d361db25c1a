"""Compares a server's answers with those of transformers."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from tests.e2e.harness import api
from tests.e2e.harness.server import Server
from tests.support.expectations import F32_TOLERANCE, Case, Expectations, F16Case


def _assert_close(actual: Any, expected: Any) -> None:
    np.testing.assert_allclose(actual, expected, rtol=0, atol=F32_TOLERANCE)


def assert_f32_parity(server: Server, cases: list[Case]) -> None:
    calls = [
        server.submit(
            api.greedy(
                case.prompt_text or case.prompt,
                len(case.output),
                logprobs=len(case.top_logprobs[0]),
                prompt_logprobs=0,
            )
        )
        for case in cases
    ]
    for case, call in zip(cases, calls, strict=True):
        response = call.result()
        (choice,) = response.choices
        positions = [*response.prompt_logprobs, *choice.logprobs]
        assert list(choice.token_ids) == case.output
        assert [position.token_id for position in positions] == (case.prompt + case.output)[1:]
        _assert_close([position.logprob for position in positions], case.logprobs)
        tops = [[other.logprob for other in position.top] for position in choice.logprobs]
        _assert_close(tops, case.top_logprobs)
        if case.output_text is not None:
            assert choice.text == case.output_text


def assert_f16_parity(server: Server, case: F16Case) -> None:
    """One request scores the prompt and decodes, so the prompt is computed once."""
    sampling = {"logprobs": len(case.top_logprobs[0]), "prompt_logprobs": 0}
    response = server.generate(api.greedy(case.prompt, len(case.output), **sampling))
    (choice,) = response.choices
    assert list(choice.token_ids) == case.output
    scores = [position.logprob for position in response.prompt_logprobs]
    tops = [[other.logprob for other in position.top] for position in choice.logprobs]
    on_prompt = np.subtract(scores, case.logprobs[: -len(case.output)])
    for errors in (on_prompt, np.subtract(tops, case.top_logprobs)):
        assert np.abs(errors).max() <= case.max_bound
        assert np.sqrt(np.square(errors).mean()) <= case.rms_bound


def prompt_errors(server: Server, case: Case, length: int | None = None) -> list[float]:
    """Scores a case's tokens, or the first `length`, as one prompt."""
    tokens = (case.prompt + case.output)[:length]
    response = server.generate(api.greedy(tokens, 1, prompt_logprobs=0))
    scores = zip(response.prompt_logprobs, case.logprobs[: len(tokens) - 1], strict=True)
    return [position.logprob - logprob for position, logprob in scores]


def _errors_while_decoding(server: Server, case: Case) -> list[float]:
    """Where rounding changes a greedy token, it goes on from transformers' token."""
    expected = case.logprobs[-len(case.output) :]
    errors: list[float] = []
    while (done := len(errors)) < len(case.output):
        rest = case.output[done:]
        stream = server.stream(api.greedy(case.prompt + case.output[:done], len(rest), logprobs=5))
        positions = (each for piece in stream for part in piece.choices for each in part.logprobs)
        for position, token in zip(positions, rest, strict=True):
            top = {other.token_id: other.logprob for other in position.top}
            assert token in top, f"output token {len(errors)} is not among the likeliest"
            errors.append(top[token] - expected[len(errors)])
            if position.token_id != token:
                stream.cancel()
                break
    return errors


def decode_errors(server: Server, cases: list[Case]) -> list[float]:
    """Scores the cases' outputs by generating them, all at once."""
    with ThreadPoolExecutor(len(cases)) as pool:
        each = pool.map(lambda case: _errors_while_decoding(server, case), cases)
        return [error for errors in each for error in errors]


def assert_errors_within_twice_bf16(errors: list[float], expected: Expectations) -> None:
    assert np.abs(errors).max() <= 2 * expected.bf16_max_error
    assert np.sqrt(np.square(errors).mean()) <= 2 * expected.bf16_rms_error


def assert_within_twice_bf16_error(server: Server, expected: Expectations) -> None:
    """Scores transformers' own output, since rounding may change a greedy token."""
    errors = [error for case in expected.cases for error in prompt_errors(server, case)]
    assert_errors_within_twice_bf16(errors, expected)
