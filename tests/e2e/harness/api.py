"""The public API's messages and stub, compiled from the .proto file on import."""

from collections.abc import Iterable
from typing import Any

import grpc
import pytest

pb, services = grpc.protos_and_services("quire/v1/inference.proto")

STOP = pb.FINISH_REASON_STOP
LENGTH = pb.FINISH_REASON_LENGTH


def request(prompt: str | list[int], **sampling: Any) -> Any:
    if isinstance(prompt, str):
        return pb.GenerateRequest(prompt=prompt, sampling=sampling)
    return pb.GenerateRequest(tokens={"ids": prompt}, sampling=sampling)


def greedy(prompt: str | list[int], max_tokens: int | None, **sampling: Any) -> Any:
    """A request for exactly `max_tokens` greedy tokens, with their logprobs."""
    defaults = {"temperature": 0, "ignore_eos": True, "logprobs": 0}
    return request(prompt, max_tokens=max_tokens, **(defaults | sampling))


def seeded(prompt: str | list[int], max_tokens: int, seed: int, **sampling: Any) -> Any:
    return greedy(prompt, max_tokens, seed=seed, **({"temperature": 1} | sampling))


def with_fields(original: Any, **fields: Any) -> Any:
    """A copy of a request, with a `cache_salt`, `session_id` or `priority`."""
    copy = pb.GenerateRequest(**fields)
    copy.MergeFrom(original)
    return copy


def answer(response: Any) -> Any:
    """The response without its id and cache hits. Two are equal only if every float is."""
    response.ClearField("request_id")
    if response.HasField("usage"):
        response.usage.ClearField("cached_tokens")
    return response


def join(pieces: Iterable[Any]) -> Any:
    """The answer that a stream's pieces add up to."""
    whole = pb.GenerateResponse()
    for piece in pieces:
        assert not whole.HasField("usage"), "a message came after the usage"
        whole.prompt_logprobs.extend(piece.prompt_logprobs)
        if piece.HasField("usage"):
            whole.usage.CopyFrom(piece.usage)
        for part in piece.choices:
            while len(whole.choices) <= part.index:
                whole.choices.add(index=len(whole.choices))
            choice = whole.choices[part.index]
            assert not choice.finish_reason, "a piece came after the choice's last"
            choice.text += part.text
            choice.token_ids.extend(part.token_ids)
            choice.logprobs.extend(part.logprobs)
            choice.finish_reason = part.finish_reason
            choice.reasoning_content += part.reasoning_content
            for call in part.tool_calls:
                if call.index < len(choice.tool_calls):
                    choice.tool_calls[call.index].arguments += call.arguments
                else:
                    choice.tool_calls.append(call)
            if reason := part.WhichOneof("stop_reason"):
                setattr(choice, reason, getattr(part, reason))
    return answer(whole)


def read_to_failure(stream: Any) -> grpc.StatusCode:
    """A client learns how a stream ended only when it has read what came before."""
    with pytest.raises(grpc.RpcError) as failure:
        list(stream)
    return failure.value.code()
