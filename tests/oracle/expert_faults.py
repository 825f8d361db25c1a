"""What the scripts need for a mixture of experts: its faults, and its near-ties."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch

# Well above what two implementations in fp32 differ by, in a router's input.
_NOISE = 1e-4
_NOISE_DRAWS = 4


def _routers(model: Any) -> list[Any]:
    """Each returns logits, the chosen experts' weights and their indices."""
    return [module for module in model.modules() if type(module).__name__.endswith("Router")]


@contextlib.contextmanager
def routing_near_ties(model: Any, noise: float, draws: int) -> Iterator[set[int]]:
    """Gathers the rows of the model's input that this noise in a router gives another expert."""
    generator = torch.Generator().manual_seed(0)
    rows: set[int] = set()

    def shake(router: Any, inputs: tuple[torch.Tensor], outputs: tuple[torch.Tensor, ...]) -> None:
        for _ in range(draws):
            drawn = noise * torch.randn(inputs[0].shape, generator=generator)
            for shaken in (inputs[0] + drawn, inputs[0] - drawn):
                changed = router.forward(shaken)[2].sort().values != outputs[2].sort().values
                rows.update(changed.nonzero()[:, 0].tolist())

    with contextlib.ExitStack() as hooks:
        for router in _routers(model):
            hooks.enter_context(router.register_forward_hook(shake))
        yield rows


def has_routing_near_tie(model: Any, tokens: list[int]) -> bool:
    """Whether rounding in fp32 could give some token another expert."""
    with routing_near_ties(model, _NOISE, _NOISE_DRAWS) as rows:
        if _routers(model):
            model(torch.tensor([tokens]))
    return bool(rows)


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
