"""What is tested and timed: the same for Quire and its peers, at full size or in a rehearsal."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

BLOCK_SIZE = 32
ELEMENT_BYTES = 2  # Weights and activations are bf16.


@dataclass(frozen=True)
class Work:
    """The least that something must move through device memory, and compute."""

    bytes: float
    flops: float = 0

    def __add__(self, other: "Work") -> "Work":
        return Work(self.bytes + other.bytes, self.flops + other.flops)


@dataclass(frozen=True)
class Attention:
    """Causal. Its layers have caches of their own, which together are many times the L2."""

    seqs: int
    q_len: int
    kv_len: int
    layers: int = 8
    # Passes over the layers in one timed round.
    repeats: int = 1
    q_heads: int = 32
    kv_heads: int = 8
    head_dim: int = 128
    # Of an element of the cache: 16 for bf16, as the queries are, or 8 for FP8.
    kv_bits: int = 16
    # How many keys a query sees; 0 for all.
    window: int = 0
    # In MLA, the part of a key that is also its value.
    latent_dim: int = 0

    @property
    def variants(self) -> list[str]:
        names = {
            f"window {self.window:,}": self.window,
            "FP8": self.kv_bits == 8,
            f"MLA with {self.q_heads} heads": self.latent_dim,
        }
        return [name for name, used in names.items() if used]

    @property
    def label(self) -> str:
        size = f"{'Decode' if self.q_len == 1 else 'Prefill'} {self.seqs} x {self.kv_len:,}"
        if 1 < self.q_len < self.kv_len:
            size = f"Last {self.q_len} tokens of {self.seqs} x {self.kv_len:,}"
        return ", ".join([size, *self.variants])

    def _keys_seen(self, position: int) -> int:
        return min(position + 1, self.window or self.kv_len)

    @property
    def kv_bytes(self) -> int:
        """Of the tokens that some query sees."""
        tokens = self._keys_seen(self.kv_len - self.q_len) + self.q_len - 1
        elements = self.kv_heads * self.head_dim * (1 if self.latent_dim else 2)
        return self.seqs * tokens * elements * self.kv_bits // 8

    @property
    def flops(self) -> float:
        """Of the two products, for the pairs of a query and a key that the mask keeps."""
        pairs = sum(map(self._keys_seen, range(self.kv_len - self.q_len, self.kv_len)))
        columns = self.head_dim + (self.latent_dim or self.head_dim)
        return 2 * self.seqs * self.q_heads * columns * pairs

    @property
    def work(self) -> Work:
        return Work(self.kv_bytes, self.flops)


@dataclass(frozen=True)
class Experts:
    """One layer's experts, each as likely to be chosen as any other."""

    model: str
    count: int
    top_k: int
    hidden: int
    width: int
    tokens: int
    # Each draws its choices afresh, so that few weights come from the L2.
    layers: int = 16

    @property
    def label(self) -> str:
        return f"{self.model}, batch of {self.tokens:,}"

    @property
    def bytes_an_expert(self) -> int:
        return 3 * self.hidden * self.width * ELEMENT_BYTES

    @property
    def flops(self) -> int:
        return 2 * self.tokens * self.top_k * 3 * self.hidden * self.width


@dataclass(frozen=True)
class Product:
    """Activations times one matrix of weights."""

    name: str
    tokens: int
    outputs: int
    inputs: int
    out_bits: int = 16
    # Each has its own copy of the weights.
    layers: int = 1
    repeats: int = 1

    @property
    def label(self) -> str:
        return f"{self.name}, {self.outputs:,} x {self.inputs:,}, batch of {self.tokens:,}"

    @property
    def work(self) -> Work:
        read = (self.outputs + self.tokens) * self.inputs * ELEMENT_BYTES
        written = self.tokens * self.outputs * self.out_bits // 8
        return Work(read + written, 2 * self.tokens * self.outputs * self.inputs)


@dataclass(frozen=True)
class Sampling:
    """One call of the sampler, on normal logits."""

    name: str
    rows: int
    vocab: int
    temperature: float = 1
    top_k: int = 0
    top_p: float = 1
    logprobs: int = 0
    # Each has logits of its own.
    calls: int = 8
    repeats: int = 10

    @property
    def label(self) -> str:
        return f"{self.name}, {self.rows} x {self.vocab:,} logits"

    @property
    def work(self) -> Work:
        return Work(self.rows * self.vocab * 4)


@dataclass(frozen=True)
class Step:
    """A whole model's step: `decodes` sequences of length `context`, and one with a chunk."""

    decodes: int = 0
    context: int = 0
    new: int = 0
    cached: int = 0
    repeats: int = 1

    @property
    def label(self) -> str:
        decode = f"decode {self.decodes} x {self.context:,}"
        chunk = f"{self.new:,} tokens on {self.cached:,} cached"
        if self.decodes and self.new:
            return f"Mixed: {decode}, and {chunk}"
        return decode.capitalize() if self.decodes else chunk

    @property
    def chunks(self) -> list[tuple[int, int]]:
        chunk = [(self.new, self.cached)] if self.new else []
        return [(1, self.context - 1)] * self.decodes + chunk


@dataclass(frozen=True)
class Model:
    """The shape of a Llama 3 model."""

    label: str
    layers: int
    hidden: int
    intermediate: int
    tied: bool
    rope_factor: float = 8.0
    q_heads: int = 32
    kv_heads: int = 8
    vocab: int = 128256
    context: int = 131072

    @property
    def head_dim(self) -> int:
        return self.hidden // self.q_heads

    @property
    def matrices(self) -> dict[str, tuple[int, int, int]]:
        """A layer's, as a worker fuses them: outputs, inputs, and the bits of an output."""
        return {
            "QKV": (self.hidden + 2 * self.kv_heads * self.head_dim, self.hidden, 16),
            "Attention out": (self.hidden, self.hidden, 32),
            "Gate and up": (2 * self.intermediate, self.hidden, 16),
            "Down": (self.hidden, self.intermediate, 32),
        }

    def step_work(self, chunks: Sequence[tuple[int, int]]) -> Work:
        """Each chunk is a sequence's new and cached tokens, and yields one token."""
        sizes = {name: rows * columns for name, (rows, columns, _) in self.matrices.items()}
        weights = self.layers * sum(sizes.values()) + self.vocab * self.hidden
        # After the last layer's attention, only a chunk's last token goes on.
        for_every_token = (self.layers - 1) * sum(sizes.values()) + sizes["QKV"]
        tokens = sum(new for new, _ in chunks)
        products = tokens * for_every_token + len(chunks) * (weights - for_every_token)
        keys = sum(new + cached for new, cached in chunks)
        pairs = sum(new * cached + new * (new + 1) // 2 for new, cached in chunks)
        kv_elements = 2 * self.layers * keys * self.kv_heads * self.head_dim
        return Work(
            (weights + kv_elements) * ELEMENT_BYTES,
            2 * products + 4 * self.layers * pairs * self.hidden,
        )

    @property
    def config(self) -> dict[str, Any]:
        return {
            "architectures": ["LlamaForCausalLM"],
            "model_type": "llama",
            "dtype": "bfloat16",
            "vocab_size": self.vocab,
            "num_hidden_layers": self.layers,
            "hidden_size": self.hidden,
            "intermediate_size": self.intermediate,
            "num_attention_heads": self.q_heads,
            "num_key_value_heads": self.kv_heads,
            "tie_word_embeddings": self.tied,
            "hidden_act": "silu",
            "rms_norm_eps": 1e-5,
            "max_position_embeddings": self.context,
            "rope_theta": 500000.0,
            "rope_scaling": {
                "rope_type": "llama3",
                "factor": self.rope_factor,
                "low_freq_factor": 1.0,
                "high_freq_factor": 4.0,
                "original_max_position_embeddings": self.context // 16,
            },
        }


@dataclass(frozen=True)
class Workloads:
    # GoogleTest filters, by program.
    filters: dict[str, str]
    sanitizer_filters: dict[str, str]
    # A pattern for the tiny checkpoints' names, and the longest of their prompts to use.
    checkpoints: str
    longest_prompt: int
    rounds: int
    copy_mebibytes: int
    copy_repeats: int
    # What the card's arithmetic is measured by.
    large_product: Product
    attention: dict[str, Attention]
    experts: tuple[Experts, ...]
    products: tuple[Product, ...]
    sampling: tuple[Sampling, ...]
    # Of the model "8b".
    steps: tuple[Step, ...]
    models: dict[str, Model]
    # Every stream of a load starts at once, and sends one request.
    streams: int
    input_tokens: int
    output_tokens: int
    # For every server.
    server_flags: tuple[str, ...] = ()


# DeepSeek-V2-Lite's heads, or those of one rank in eight of DeepSeek-V2.
_MLA: dict[str, Any] = {"q_heads": 16, "kv_heads": 1, "head_dim": 576, "latent_dim": 512}
_LLAMA_8B = Model("Llama-3.1-8B", 32, 4096, 14336, tied=False)
_SAMPLERS: dict[str, dict[str, Any]] = {
    "Greedy": {"temperature": 0},
    "Greedy with 5 logprobs": {"temperature": 0, "logprobs": 5},
    "Temperature 1": {},
    "Top-p 0.9": {"top_p": 0.9},
    "Top-k 50, top-p 0.9": {"top_k": 50, "top_p": 0.9},
}


def _products_of(model: Model) -> tuple[Product, ...]:
    """Each passes over at least 512 MiB of weights, which is many times the L2."""
    matrices = model.matrices | {"Head": (model.vocab, model.hidden, 32)}
    return tuple(
        Product(
            *(name, tokens, outputs, inputs, out_bits),
            layers=-(-(2**29) // (outputs * inputs * ELEMENT_BYTES)),
            repeats=20 if tokens <= 256 else 4,
        )
        for name, (outputs, inputs, out_bits) in matrices.items()
        for tokens in (1, 16, 64, 256, 4096)
        if name != "Head" or tokens <= 256  # It sees one token of a sequence.
    )


FULL = Workloads(
    filters={
        "kernels_test": "*/cuda_*",
        "attention_variants_test": "*/cuda_*",
        "sampling_test": "*/cuda_*",
        "cuda_backend_test": "-*CostTest.*",  # Those read the emulator's counters.
        "nccl_collective_test": "*/1:*TheAborter*",  # The others need more GPUs than one.
        "worker_cuda_test": "*",
    },
    # One number type, and without the tests that only repeat a kernel many times.
    sanitizer_filters={
        "kernels_test": "*/cuda_bf16",
        "attention_variants_test": "*/cuda_bf16",
        "sampling_test": "*/cuda_bf16-*ChiSquare*",
        "cuda_backend_test": "*CudaAttentionTest.*bf16:CudaExpertsTest.*:*DenseGemmTest.*bf16",
        "worker_cuda_test": "*.FiveRowsInAnEightRowGraphChangeNoOtherKvByte",
    },
    checkpoints="*",
    longest_prompt=2048,
    rounds=7,
    copy_mebibytes=2048,
    copy_repeats=20,
    large_product=Product("Square", 8192, 8192, 8192, repeats=10),
    attention={
        "wide": Attention(seqs=64, q_len=1, kv_len=4096, repeats=10),
        "long": Attention(seqs=1, q_len=1, kv_len=32768, layers=32, repeats=20),
        "prefill": Attention(seqs=4, q_len=4096, kv_len=4096, repeats=3),
        "append": Attention(seqs=1, q_len=16, kv_len=32768, layers=32, repeats=2),
        "window": Attention(seqs=64, q_len=1, kv_len=8192, layers=4, repeats=40, window=1024),
        "window-prefill": Attention(seqs=4, q_len=4096, kv_len=4096, repeats=3, window=1024),
        "fp8": Attention(seqs=64, q_len=1, kv_len=4096, repeats=10, kv_bits=8),
        "fp8-long": Attention(seqs=1, q_len=1, kv_len=32768, layers=32, repeats=20, kv_bits=8),
        "fp8-prefill": Attention(seqs=4, q_len=4096, kv_len=4096, repeats=3, kv_bits=8),
        "mla": Attention(seqs=64, q_len=1, kv_len=4096, repeats=20, **_MLA),
        "mla-long": Attention(seqs=1, q_len=1, kv_len=32768, layers=32, repeats=20, **_MLA),
        "mla-prefill": Attention(seqs=4, q_len=4096, kv_len=4096, **_MLA),
    },
    experts=tuple(
        Experts(*shape, tokens=tokens)
        for shape in (("Qwen3-30B-A3B", 128, 8, 2048, 768), ("Mixtral 8x7B", 8, 2, 4096, 14336))
        for tokens in (1, 64, 4096)
    ),
    products=_products_of(_LLAMA_8B),
    sampling=tuple(
        Sampling(name, rows, _LLAMA_8B.vocab, **knobs)
        for name, knobs in _SAMPLERS.items()
        for rows in (1, 64)
    ),
    steps=(
        Step(decodes=1, context=1024, repeats=10),
        Step(decodes=64, context=1024, repeats=10),
        Step(decodes=64, context=1024, new=512, repeats=5),
        Step(new=16, cached=32768, repeats=3),
        Step(new=4096),
    ),
    models={
        "1b": Model("Llama-3.2-1B", 16, 2048, 8192, tied=True, rope_factor=32.0),
        "8b": _LLAMA_8B,
    },
    streams=64,
    input_tokens=128,
    output_tokens=128,
)

_FEW_HEADS: dict[str, Any] = {"q_heads": 2, "kv_heads": 1}
_SMALL_MODEL: dict[str, Any] = {"vocab": 1000, "context": 256, **_FEW_HEADS}

REHEARSAL = Workloads(
    filters={
        "kernels_test": "*.PaddingRowsAreLeftAlone/cuda_bf16:*.GatherRows/cuda_f16",
        "attention_variants_test": "*.IgnoresEmptyStatesAndMixesTypesAndStrides/cuda_bf16",
        "sampling_test": "*.TheLowestOfEqualIdsWins/cuda_bf16",
        "cuda_backend_test": "*.DescribesItsDevice",
        "nccl_collective_test": "*/1",
        "worker_cuda_test": "*.LaunchingNeverWaitsForTheDevice",
    },
    sanitizer_filters={"kernels_test": "*.GatherRows/cuda_*"},
    checkpoints="llama",
    longest_prompt=31,
    rounds=1,
    copy_mebibytes=3,
    copy_repeats=1,
    large_product=Product("Square", 64, 64, 64),
    attention={
        "wide": Attention(seqs=3, q_len=1, kv_len=64, layers=2, **_FEW_HEADS),
        "long": Attention(seqs=1, q_len=1, kv_len=512, layers=2, **_FEW_HEADS),
        "prefill": Attention(seqs=2, q_len=32, kv_len=32, layers=2, **_FEW_HEADS),
        "append": Attention(seqs=1, q_len=4, kv_len=64, layers=1, **_FEW_HEADS),
        "window": Attention(seqs=1, q_len=1, kv_len=128, layers=1, window=32, **_FEW_HEADS),
        "fp8": Attention(seqs=1, q_len=1, kv_len=64, layers=1, kv_bits=8, **_FEW_HEADS),
        "mla": Attention(seqs=1, q_len=1, kv_len=32, layers=1, **_MLA),
    },
    experts=(Experts("Tiny", count=4, top_k=2, hidden=64, width=32, tokens=3, layers=2),),
    products=(Product("Tiny", 3, 48, 32, out_bits=32, layers=2),),
    sampling=tuple(
        Sampling(name, 2, 100, calls=1, repeats=1, **knobs) for name, knobs in _SAMPLERS.items()
    ),
    steps=(Step(decodes=1, context=4), Step(decodes=1, context=4, new=2, cached=3), Step(new=2)),
    models={
        "1b": Model("Tiny, tied", 1, 128, 128, tied=True, **_SMALL_MODEL),
        "8b": Model("Tiny, untied", 1, 256, 128, tied=False, **_SMALL_MODEL),
    },
    streams=2,
    input_tokens=4,
    output_tokens=4,
    server_flags=("--max-seqs", "2", "--max-batch-tokens", "32", "--num-blocks", "16"),
)
