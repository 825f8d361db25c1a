"""Servers on the GPU against what transformers computes in fp32 for the tiny checkpoints."""

import fnmatch
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from tests.gpu_check.driver.session import CheckError, Session, UnavailableError
from tests.gpu_check.parts import constraints
from tests.gpu_check.parts.serving import serve, stream
from tests.support import expectations, tiny_checkpoints
from tests.support.expectations import F16_CHECKPOINTS, Case

# Starting takes most of a server's time here, so several share the GPU, with small pools.
_SERVERS_AT_ONCE = 4
_SMALL_POOL = ("--num-blocks", 512, "--max-seqs", 16)


def _generate(session: Session, address: str, prompt: list[int], **sampling: int) -> list[Any]:
    """The pieces of a greedy answer."""
    sampling |= {"temperature": 0, "ignore_eos": True}
    return stream(session, address, {"tokens": {"ids": prompt}, "sampling": sampling})


def _logprobs(positions: list[Any]) -> list[float]:
    return [float(position.get("logprob", 0)) for position in positions]


def _prefill_errors(session: Session, address: str, case: Case) -> list[float]:
    """Of scoring transformers' own prompt and output."""
    pieces = _generate(session, address, case.prompt + case.output, max_tokens=1, prompt_logprobs=0)
    scores = _logprobs([score for piece in pieces for score in piece.get("promptLogprobs", [])])
    return [score - expected for score, expected in zip(scores, case.logprobs, strict=True)]


def _decode_errors(session: Session, address: str, case: Case) -> list[float]:
    """Of the likeliest tokens in each decode step, until rounding changes a greedy token."""
    sampling = {"max_tokens": len(case.output), "logprobs": len(case.top_logprobs[0])}
    pieces = _generate(session, address, case.prompt, **sampling)
    choices = [choice for piece in pieces for choice in piece.get("choices", [])]
    positions = [position for choice in choices for position in choice.get("logprobs", [])]
    if len(positions) != len(case.output):
        raise CheckError(f"got {len(positions)} tokens for {len(case.output)}")

    errors: list[float] = []
    for index in range(1, len(positions)):  # The prefill gave the first.
        if positions[index - 1].get("tokenId", 0) != case.output[index - 1]:
            break
        pairs = zip(_logprobs(positions[index]["top"]), case.top_logprobs[index], strict=True)
        errors += [actual - expected for actual, expected in pairs]
    return errors


def _compare(session: Session, address: str, name: str, notes: list[str]) -> None:
    expected = expectations.load(name)
    longest = session.workloads.longest_prompt
    cases = [case for case in expected.cases if len(case.prompt) <= longest]
    with ThreadPoolExecutor(len(cases)) as pool:  # At once, so that steps have several rows.
        decode = np.concatenate(
            list(pool.map(lambda c: _decode_errors(session, address, c), cases))
        )
        prefill = np.concatenate(
            list(pool.map(lambda c: _prefill_errors(session, address, c), cases))
        )
    if decode.size == 0:
        raise CheckError("every answer differs from transformers' in its first token")

    ratios = {
        "prefill max": np.abs(prefill).max() / expected.bf16_max_error,
        "prefill rms": np.sqrt(np.square(prefill).mean()) / expected.bf16_rms_error,
        f"decode max over {decode.size} logprobs": np.abs(decode).max() / expected.bf16_max_error,
    }
    notes.append(", ".join(f"{label} {ratio:.2f}" for label, ratio in ratios.items()))
    if not all(ratio <= 2 for ratio in ratios.values()):
        raise CheckError("an error is more than twice that of transformers in bf16")


def _compare_in_f16(session: Session, address: str, name: str, notes: list[str]) -> None:
    """Unlike the bounds of bf16, these cannot hide a wrong KV page."""
    shortest, *others = expectations.load_f16(name).cases  # A rehearsal too takes the first.
    longest = session.workloads.longest_prompt
    within_bounds = True
    for case in [shortest, *(case for case in others if len(case.prompt) <= longest)]:
        decode = _decode_errors(session, address, case)
        if len(decode) < np.size(case.top_logprobs[1:]):
            raise CheckError(f"after {len(case.prompt)} tokens, the answer is not transformers'")
        for label, errors in (
            ("prefill", _prefill_errors(session, address, case)),
            ("decode", decode),
        ):
            largest, rms = np.abs(errors).max(), np.sqrt(np.square(errors).mean())
            within_bounds &= bool(largest <= case.max_bound and rms <= case.rms_bound)
            notes.append(
                f"{label} of {len(case.prompt)}: max {largest / case.f16_max_error:.2f}, "
                f"rms {rms / case.f16_rms_error:.2f}"
            )
    if not within_bounds:
        raise CheckError("an error is more than twice that of transformers in f16")


def check_checkpoints(session: Session, ranks: int, *flags: str) -> None:
    if ranks > 1 and (count := session.run_json("gpu_bench", "devices")["count"]) < ranks:
        raise UnavailableError(f"needs {ranks} GPUs, and the host has {count}")

    def check(name: str) -> None:
        folder = session.scratch / name
        with session.check(name) as notes:
            tiny_checkpoints.write_checkpoint(name, folder)
            with serve(session, folder, "--tp", ranks, *_SMALL_POOL, *flags) as address:
                _compare(session, address, name, notes)
                if name == "llama":  # Masks do not depend on the family.
                    with session.check("constrained answers") as texts:
                        constraints.check_answers(session, address, texts)
        # Another server takes long to start, so only the plainest way of serving gets one.
        if ranks == 1 and not flags and name in F16_CHECKPOINTS:
            with (
                session.check(f"{name} in f16") as notes,
                serve(session, folder, *_SMALL_POOL, "--dtype", "f16") as address,
            ):
                _compare_in_f16(session, address, name, notes)

    names = tiny_checkpoints.CHECKPOINTS if ranks == 1 else tiny_checkpoints.FAMILIES
    # NCCL's kernels wait for each other, so groups that shared GPUs would crawl.
    with ThreadPoolExecutor(_SERVERS_AT_ONCE if ranks == 1 else 1) as pool:
        pool.map(check, fnmatch.filter(names, session.workloads.checkpoints))
