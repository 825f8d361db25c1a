"""The parts, and the stages that they run in: the most telling first."""

from collections.abc import Collection

from tests.gpu_check.driver.runner import Part

# Three stages stay under 25 minutes, with unpacking and with stopping a part that hangs.
STAGE_SECONDS = 480

_BACKEND_SUITES = ("cuda_backend_test", "nccl_collective_test", "worker_cuda_test")
_NO_GRAPHS = "--no-cuda-graphs"

_DEVICE = Part("device", 15, "parts.device.describe")
_CEILINGS = Part("ceilings", 10, "parts.benchmarks.measure_ceilings")
_ATTENTION = Part("attention", 20, "parts.benchmarks.time_attention", timed=True)
_QUIRE_8B = Part("quire-8b", 70, "parts.serving.time_model", ("8b",), timed=True)

# Each stage may meet another host, so it measures all that its figures are compared with. Its
# parts reserve no more than two thirds of its time.
STAGES = {
    1: [
        _DEVICE,
        _CEILINGS,
        Part("kernels", 35, "parts.suites.run_programs", ("kernels_test",)),
        Part("variants", 25, "parts.suites.run_programs", ("attention_variants_test",)),
        Part("sampling", 25, "parts.suites.run_programs", ("sampling_test",)),
        Part("backend", 30, "parts.suites.run_programs", _BACKEND_SUITES),
        Part("parity", 65, "parts.parity.check_checkpoints", (1,)),
        _ATTENTION,
        _QUIRE_8B,
        Part("products", 20, "parts.benchmarks.time_products", timed=True),
    ],
    2: [
        _DEVICE,
        _CEILINGS,
        Part("steps", 70, "parts.benchmarks.time_steps", timed=True),
        Part("sampler", 10, "parts.benchmarks.time_sampler", timed=True),
        Part("experts", 20, "parts.benchmarks.time_experts", timed=True),
        Part("parity-no-graphs", 45, "parts.parity.check_checkpoints", (1, _NO_GRAPHS)),
        Part("memcheck", 55, "parts.sanitizer.run_tool", ("memcheck",)),
        Part("synccheck", 30, "parts.sanitizer.run_tool", ("synccheck",)),
        # It is the slowest, and in last place has all the time that is left.
        Part("racecheck", 60, "parts.sanitizer.run_tool", ("racecheck",)),
    ],
    3: [
        _DEVICE,
        _CEILINGS,
        Part("parity-2-ranks", 25, "parts.parity.check_checkpoints", (2,)),
        Part("parity-2-ranks-no-graphs", 20, "parts.parity.check_checkpoints", (2, _NO_GRAPHS)),
        _ATTENTION,
        Part("pytorch-attention", 35, "peers.attention.time_pytorch", timed=True),
        _QUIRE_8B,
        Part("transformers-8b", 50, "peers.generation.time_model", ("8b",), timed=True),
        Part("quire-1b", 25, "parts.serving.time_model", ("1b",), timed=True),
        Part("transformers-1b", 30, "peers.generation.time_model", ("1b",), timed=True),
        # It may compile for minutes.
        Part("flashinfer", 20, "peers.attention.time_flashinfer", timed=True),
    ],
}
PARTS = list(dict.fromkeys(part for parts in STAGES.values() for part in parts))
TWO_RANK_PARTS = ("parity-2-ranks", "parity-2-ranks-no-graphs")


def choose_parts(stage: int | None, names: Collection[str]) -> list[Part]:
    """Those named, of one stage or of all, and the ceilings if one of them is timed."""
    candidates = STAGES[stage] if stage else PARTS
    timed = any(part.timed and part.name in names for part in candidates)
    return [part for part in candidates if part.name in names or (timed and part == _CEILINGS)]


def default_seconds(stage: int | None, parts: list[Part]) -> int:
    """A stage's time for each stage that the parts are from."""
    numbers = {
        stage or min(number for number in STAGES if part in STAGES[number]) for part in parts
    }
    return STAGE_SECONDS * len(numbers)
