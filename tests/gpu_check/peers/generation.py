"""The serving loads in transformers' generate_batch."""

import gc
from typing import Any

import torch
import transformers

from tests.gpu_check.driver.session import CheckError, Session
from tests.gpu_check.peers.device import choose_device

_WARM_UP_TOKENS = 4
# Its default block size.
_BLOCK_TOKENS = 256


def _tokens_per_second(model: Any, streams: int, input_tokens: int, output_tokens: int) -> float:
    """From the first request's arrival to the last one's end: setting up is not counted."""
    prompts = torch.randint(model.config.vocab_size, (streams, input_tokens)).tolist()
    greedy = transformers.GenerationConfig(
        max_new_tokens=output_tokens, do_sample=False, eos_token_id=-1
    )
    # Ample for the load. Left to itself it would take nearly all memory anew in every call.
    room = transformers.ContinuousBatchingConfig(
        num_blocks=16 + 2 * streams * (1 + (input_tokens + output_tokens) // _BLOCK_TOKENS),
        max_batch_tokens=max(_BLOCK_TOKENS, streams * input_tokens),
    )
    gc.collect()
    torch.cuda.empty_cache()
    outputs = model.generate_batch(prompts, greedy, continuous_batching_config=room).values()
    # It logs its errors, and returns what it has.
    tokens = sum(len(output.generated_tokens) for output in outputs)
    if tokens != streams * output_tokens:
        raise CheckError(f"generate_batch made {tokens} tokens of {streams * output_tokens}")
    start = min(output.created_time for output in outputs)
    return float(tokens / (max(output.lifespan[1] for output in outputs) - start))


def time_model(session: Session, key: str) -> None:
    sizes = session.workloads
    device = choose_device(session)
    config = transformers.LlamaConfig.from_dict(sizes.models[key].config | {"eos_token_id": None})
    with device:  # The random weights are made there.
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()

    attention_used = set()
    hook = model.register_forward_pre_hook(
        lambda *_: attention_used.add(model.config._attn_implementation)
    )
    with session.check("Warming up"):
        _tokens_per_second(model, sizes.streams, sizes.input_tokens, _WARM_UP_TOKENS)
    hook.remove()
    session.fact("transformers", f"{transformers.__version__}, with {', '.join(attention_used)}")

    for streams in (sizes.streams, 1):
        with session.check(f"{streams} at once"):
            rate = _tokens_per_second(model, streams, sizes.input_tokens, sizes.output_tokens)
            session.figure(f"transformers {key} x{streams}", rate)
