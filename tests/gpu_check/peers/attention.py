"""The plain attention shapes in other libraries, timed as gpu_bench times Quire's."""

import functools
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from tests.gpu_check.driver.session import Session, UnavailableError
from tests.gpu_check.peers.device import choose_device
from tests.gpu_check.workloads import BLOCK_SIZE, Attention

# One call for each layer.
Layers = list[Callable[[], Any]]

_SDPA_BACKENDS = {
    "SDPA flash": SDPBackend.FLASH_ATTENTION,
    "SDPA cuDNN": SDPBackend.CUDNN_ATTENTION,
}
_FLASHINFER_WORKSPACE_BYTES = 256 * 2**20


def _random(device: torch.device, *sizes: int) -> torch.Tensor:
    return torch.randn(sizes, dtype=torch.bfloat16, device=device)


def _layer_seconds(layers: Layers, shape: Attention, rounds: int, device: torch.device) -> float:
    def attend() -> None:
        for layer in layers:
            layer()

    attend()
    launch, wait = attend, torch.cpu.synchronize
    if device.type == "cuda":  # Python takes longer to launch a decode than the GPU to run it.
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            attend()
        launch, wait = graph.replay, torch.cuda.synchronize

    times = []
    for _ in range(1 + rounds):
        start = time.perf_counter()
        for _ in range(shape.repeats):
            launch()
        wait()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:]) / (shape.repeats * len(layers))


def _time_peer(
    session: Session,
    peer: str,
    device: torch.device,
    make_layers: Callable[[Attention, torch.device], Layers],
) -> None:
    for key, shape in session.workloads.attention.items():
        if shape.variants:
            continue
        with session.check(f"{peer}: {shape.label}"):
            try:
                layers = make_layers(shape, device)
                seconds = _layer_seconds(layers, shape, session.workloads.rounds, device)
            except RuntimeError as error:
                if "No available kernel" in str(error) or "No viable backend" in str(error):
                    raise UnavailableError("it has no kernel for this shape") from error
                raise
            session.figure(f"{peer} {key}", seconds)


def _sdpa_layers(shape: Attention, device: torch.device) -> Layers:
    """K and V are contiguous, since SDPA has no pages."""
    q = _random(device, shape.seqs, shape.q_heads, shape.q_len, shape.head_dim)
    caches = _random(
        device, shape.layers, 2, shape.seqs, shape.kv_heads, shape.kv_len, shape.head_dim
    )
    attention = torch.nn.functional.scaled_dot_product_attention
    # SDPA's causal mask would put a short query at the first keys. With no mask, it sees only a
    # few keys more than it should.
    options = {"is_causal": shape.q_len == shape.kv_len, "enable_gqa": True}
    return [functools.partial(attention, q, k, v, **options) for k, v in caches]


def time_pytorch(session: Session) -> None:
    device = choose_device(session)
    for peer, backend in _SDPA_BACKENDS.items():
        with sdpa_kernel(backend):
            _time_peer(session, peer, device, _sdpa_layers)


def _flashinfer_layers(flashinfer: Any, shape: Attention, device: torch.device) -> Layers:
    width = shape.kv_len // BLOCK_SIZE
    ints: dict[str, Any] = {"dtype": torch.int32, "device": device}
    seqs = torch.arange(shape.seqs + 1, **ints)
    pages = (
        seqs * width,
        torch.randperm(shape.seqs * width, **ints),
        torch.full((shape.seqs,), BLOCK_SIZE, **ints),
    )
    sizes = (shape.q_heads, shape.kv_heads, shape.head_dim, BLOCK_SIZE)
    types = {"q_data_type": torch.bfloat16, "kv_data_type": torch.bfloat16}
    workspace = torch.zeros(_FLASHINFER_WORKSPACE_BYTES, dtype=torch.uint8, device=device)
    if shape.q_len == 1:
        wrapper = flashinfer.BatchDecodeWithPagedKVCacheWrapper(
            workspace, "HND", use_tensor_cores=True
        )
        wrapper.plan(*pages, *sizes, **types)
    else:
        wrapper = flashinfer.BatchPrefillWithPagedKVCacheWrapper(workspace, "HND")
        wrapper.plan(seqs * shape.q_len, *pages, *sizes, causal=True, **types)

    q = _random(device, shape.seqs * shape.q_len, shape.q_heads, shape.head_dim)
    caches = _random(
        device, shape.layers, shape.seqs * width, 2, shape.kv_heads, BLOCK_SIZE, shape.head_dim
    )
    return [functools.partial(wrapper.run, q, cache) for cache in caches]


def time_flashinfer(session: Session) -> None:
    import flashinfer

    session.fact("FlashInfer", flashinfer.__version__)
    device = choose_device(session)
    _time_peer(session, "FlashInfer", device, functools.partial(_flashinfer_layers, flashinfer))
