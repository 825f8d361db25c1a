"""What model_expectations.py needs for a mixture of experts: its faults, and its near-ties."""

from collections.abc import Callable, Iterator
from typing import Any

import torch

# Well above what two implementations in fp32 differ by, in a router's input.
_NOISE = 1e-4
_NOISE_DRAWS = 4


def _routers(model: Any) -> list[Any]:
    """Each returns logits, the chosen experts' weights and their indices."""
    return [module for module in model.modules() if type(module).__name__.endswith("Router")]


def has_routing_near_tie(model: Any, tokens: list[int]) -> bool:
    """Whether rounding in fp32 could give some token another expert."""
    generator = torch.Generator().manual_seed(0)
    changed = []

    def shake(router: Any, inputs: tuple[torch.Tensor], outputs: tuple[torch.Tensor, ...]) -> None:
        for _ in range(_NOISE_DRAWS):
            noise = _NOISE * torch.randn(inputs[0].shape, generator=generator)
            for shaken in (inputs[0] + noise, inputs[0] - noise):
                chosen = router.forward(shaken)[2]
                changed.append(not torch.equal(chosen.sort().values, outputs[2].sort().values))

    hooks = [router.register_forward_hook(shake) for router in _routers(model)]
    if hooks:
        model(torch.tensor([tokens]))
    for hook in hooks:
        hook.remove()
    return any(changed)


def _toggle_renormalising(_: Any, __: Any, outputs: tuple[torch.Tensor, ...]) -> Any:
    logits, weights, chosen = outputs
    shares = logits.softmax(-1).gather(1, chosen)
    renormalised = shares / shares.sum(-1, keepdim=True)
    return logits, shares if torch.allclose(weights, renormalised) else renormalised, chosen


def faulty_mixtures(load: Callable[..., Any]) -> Iterator[tuple[str, Any]]:
    """`load` makes the model afresh, with changes to its config."""
    model = load()
    if not _routers(model):
        return
    for router in _routers(model):
        router.register_forward_hook(_toggle_renormalising)
    yield "renormalising toggled", model
    top_k = model.config.num_experts_per_tok
    yield "one expert too few", load(num_experts_per_tok=top_k - 1)
    yield "one expert too many", load(num_experts_per_tok=top_k + 1)
    model = load()
    for name, weight in model.named_parameters():
        if name.endswith("experts.gate_up_proj"):
            weight.copy_(weight.roll(weight.shape[1] // 2, 1))
    yield "experts' gate and up swapped", model
