"""A server on the GPU draws under masks, in steps that also have rows without one."""

import re
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from tests.gpu_check.driver.session import CheckError, Session
from tests.gpu_check.parts.serving import stream

# Random weights would never write this by chance.
_PATTERN = "[0-9]{2}-(yes|no)"
_SAMPLINGS: dict[str, dict[str, float]] = {
    "greedy": {"temperature": 0},
    "sampled": {"temperature": 1, "seed": 1},
    "top-k and top-p": {"temperature": 1, "seed": 2, "top_k": 3, "top_p": 0.9},
}


def _text(session: Session, address: str, sampling: dict[str, float], **fields: Any) -> str:
    request = {"prompt": "Hello", "sampling": {"max_tokens": 8, **sampling}, **fields}
    pieces = stream(session, address, request)
    return "".join(part.get("text", "") for piece in pieces for part in piece.get("choices", []))


def check_answers(session: Session, address: str, notes: list[str]) -> None:
    constraint = {"structured_output": {"regex": _PATTERN}}
    with ThreadPoolExecutor(1 + len(_SAMPLINGS)) as pool:
        plain = pool.submit(_text, session, address, _SAMPLINGS["greedy"])
        answers = {
            name: pool.submit(_text, session, address, sampling, **constraint)
            for name, sampling in _SAMPLINGS.items()
        }
    for name, answer in answers.items():
        if not re.fullmatch(_PATTERN, text := answer.result()):
            raise CheckError(f"the {name} answer {text!r} does not match {_PATTERN}")
        notes.append(f"{name}: {text}")
    if re.match("[0-9]{2}-", text := plain.result()):
        raise CheckError(f"{text!r} follows another request's constraint")
