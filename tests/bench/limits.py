"""This machine's limits, and the speed that they allow a model on a workload."""

import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from tests.bench.workloads import Workload, run_json

# What Quire reads for a weight of 2 bytes (bf16, coded) or of 1.
BYTES_READ = {2: 12.1 / 8, 1: 8.1 / 8}


class Limits(NamedTuple):
    bandwidth: float  # Bytes a second.
    peak: float  # FLOP a second, in multiply-adds of 16-bit weights.


def measure_limits(build: Path, simd: str = "auto") -> Limits:
    runs = run_json(
        build / "test_bin/kernel_bench",
        "--benchmark_filter=^(MemoryBandwidth|PeakMultiplyAdd)/",
        "--benchmark_format=json",
    )["benchmarks"]
    bandwidth = max(run.get("bytes", 0) for run in runs)
    peak = max(run.get("flops", 0) for run in runs if simd in ("auto", run.get("label")))
    return Limits(bandwidth, peak)


@dataclass(frozen=True)
class ModelShape:
    """A dense model with Llama's layers."""

    layers: int
    hidden: int
    inner: int
    heads: int
    kv_heads: int
    head: int
    vocab: int

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "ModelShape":
        hidden, heads = config["hidden_size"], config["num_attention_heads"]
        return cls(
            layers=config["num_hidden_layers"],
            hidden=hidden,
            inner=config["intermediate_size"],
            heads=heads,
            kv_heads=config.get("num_key_value_heads") or heads,
            head=config.get("head_dim") or hidden // heads,
            vocab=config["vocab_size"],
        )

    @property
    def layer_weights(self) -> int:
        attention = 2 * (self.heads + self.kv_heads) * self.head
        return self.layers * self.hidden * (attention + 3 * self.inner)

    @property
    def weights(self) -> int:
        """Those that every step reads: the layers' and the output head's."""
        return self.layer_weights + self.vocab * self.hidden

    @property
    def kv_bytes_per_token(self) -> int:
        return self.layers * 2 * self.kv_heads * self.head * 2

    def product_flops(self, computed: float, sampled: float) -> float:
        return 2 * (self.layer_weights * computed + self.vocab * self.hidden * sampled)


def best_rate(shape: ModelShape, workload: Workload, limits: Limits, weight_bytes: int) -> float:
    """Output tokens a second, if all prompts take one step and no step wastes anything.

    A step takes the longer of its weights' traffic and its products, and then its attention:
    arithmetic in prefill, KV traffic in decode. A shared prefix is computed once, and read once a
    step. Products of 8-bit weights count as twice as fast, as VNNI is beside the bf16 dot product.
    """

    def products(computed: float, sampled: int) -> float:
        arithmetic = shape.product_flops(computed, sampled) / (limits.peak * 2 / weight_bytes)
        return max(shape.weights * BYTES_READ[weight_bytes] / limits.bandwidth, arithmetic)

    shared, own = workload.shared_prefix, statistics.mean(workload.input_tokens)
    pairs = shared**2 / 2 + workload.streams * own * (shared + own / 2)
    seconds = products(shared + workload.streams * own, workload.streams)
    seconds += 4 * shape.layers * shape.heads * shape.head * pairs / limits.peak

    lengths = workload.output_lengths()
    for made in range(1, max(lengths)):
        running = sum(length > made for length in lengths)
        kv_bytes = (shared + running * (own + made)) * shape.kv_bytes_per_token
        seconds += products(running, running) + kv_bytes / limits.bandwidth
    return sum(lengths) / seconds
