"""Workers with --device cuda: on the emulator, or on real GPUs with pytest's --gpu=hardware."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.e2e.harness import api
from tests.e2e.harness.gpu import SMALL_FLAGS, Gpus
from tests.e2e.harness.parity import (
    assert_errors_within_twice_bf16,
    assert_f16_parity,
    decode_errors,
    prompt_errors,
)
from tests.e2e.harness.scoring import distance
from tests.e2e.model import test_kv_range as kv_range
from tests.e2e.model.test_fp8 import FP8, scaled, scores
from tests.support import expectations
from tests.support.rope_variants import write_variant
from tests.support.tiny_checkpoints import folder_digest, random_tokens

pytestmark = pytest.mark.release_only

CUDA = ("--device", "cuda")
REQUEST = api.seeded([5, 6, 7], 6, seed=4)


@pytest.fixture(scope="module")
def gpus(programs, pytestconfig):
    build = programs.folder.parent
    if not (build / "lib" / "libquire_cuda.so").exists():
        pytest.skip("there is no CUDA toolkit")
    if pytestconfig.getoption("--gpu") == "emulator":
        return Gpus(["0", "1"], build / "emulator")
    if visible := os.environ.get("CUDA_VISIBLE_DEVICES"):
        return Gpus(visible.split(","), None)
    query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
    return Gpus(subprocess.check_output(query, text=True).split(), None)


def require(gpus, ranks):
    if len(gpus.devices) < ranks:
        pytest.skip(f"needs {ranks} GPUs")


def require_emulator(gpus):
    if not gpus.emulator:
        pytest.skip("needs the emulator")


def logged_numbers(process, pattern):
    return [int(number) for number in re.findall(pattern, process.stderr)]


# By checkpoint, ranks and whether there are graphs.
BF16_SERVERS = [
    *(
        (name, ranks, graphs)
        for name in ("llama", "qwen2", "qwen3", "gpt2")
        for ranks, graphs in ((1, True), (1, False), (2, True))
    ),
    ("mistral", 1, False),
    ("gemma3", 2, True),
    ("gemma2", 1, True),
    ("mixtral", 1, True),
    ("qwen3-moe", 1, False),
    ("qwen3-moe", 2, True),
    ("phi3", 1, False),
    ("phi3", 2, True),
    ("deepseek-v2", 1, True),
    ("deepseek-v2-large", 2, True),
]

# And by the length of the prompt. Past 512 tokens, decodes split their keys. That is slow to
# emulate, so only the GPU check takes every checkpoint that far.
F16_SERVERS = [
    *((name, 2, False, 130) for name in ("llama", "qwen2", "qwen3", "gpt2", "gemma2")),
    ("mixtral", 2, False, 530),
    ("deepseek-v2", 2, False, 530),
    ("gemma3", 1, True, 530),
    *((name, 1, True, 130) for name in ("mistral", "phi3", "qwen3-moe", "deepseek-v2-large")),
]


@contextlib.contextmanager
def parity_server(programs, model, gpus, dtype, ranks, graphs, *flags):
    """Checks that it runs as it was asked to."""
    require(gpus, ranks)
    flags = [*CUDA, "--tp", ranks, "--dtype", dtype, *flags] + ["--no-cuda-graphs"] * (not graphs)
    with programs.serve(model, *SMALL_FLAGS, *flags, env=gpus.env()) as server:
        status = server.status()
        assert status.collective == ("none" if ranks == 1 else "nccl")
        assert all(f"dtype {dtype}, kv {dtype}" in rank.device for rank in status.ranks)
        yield server

        process = server.process
        assert logged_numbers(process, r"captured (\d+) CUDA graphs") == [3 * graphs] * ranks
        process.signal(signal.SIGTERM)
        process.wait()
        replays = logged_numbers(process, r"(\d+) steps of this epoch replayed")
        assert len(replays) == ranks * graphs
        assert all(count >= 15 for count in replays)


def assert_short_streams_agree(server, expected):
    """Three streams at once fill three rows of a four-row graph."""
    *short, _ = expected.cases
    errors = decode_errors(server, [short[0], short[-1], short[-1]])
    assert_errors_within_twice_bf16(errors, expected)


@pytest.mark.parametrize(("name", "ranks", "graphs"), BF16_SERVERS)
def test_parity_in_bf16(programs, models, gpus, name, ranks, graphs):
    expected = expectations.load(name)
    with parity_server(programs, models[name], gpus, "bf16", ranks, graphs) as server:
        assert_short_streams_agree(server, expected)
        # Several chunks, and past every window.
        errors = prompt_errors(server, expected.cases[-1], length=110)
        assert_errors_within_twice_bf16(errors, expected)


@pytest.mark.parametrize(("name", "ranks", "graphs", "length"), F16_SERVERS)
def test_parity_in_f16(programs, models, gpus, name, ranks, graphs, length):
    (case,) = [case for case in expectations.load_f16(name).cases if len(case.prompt) == length]
    # Where query heads share a kv-head, a chunk of this size has several tiles of rows.
    flags = ("--max-batch-tokens", 128)
    with (
        parity_server(programs, models[name], gpus, "f16", ranks, graphs, *flags) as server,
        ThreadPoolExecutor() as pool,
    ):
        tight = pool.submit(assert_f16_parity, server, case)
        if not graphs:  # They share its steps, and their prompts would keep graphs from replaying.
            assert_short_streams_agree(server, expectations.load(name))
        tight.result()


@pytest.mark.parametrize("name", sorted({name for name, *_ in BF16_SERVERS + F16_SERVERS}))
def test_the_f16_bound_cannot_hide_a_wrong_page(models, name):
    assert name in [served for served, *_ in F16_SERVERS]
    expected = expectations.load_f16(name)
    assert folder_digest(models[name]) == expected.digest
    for case in expected.cases:
        # Twice, since rounding within the bound may undo as much of the effect.
        assert 2 * case.max_bound < case.wrong_page_effect


def test_a_graph_decodes_after_a_long_prompt(programs, models, gpus):
    """The keys are split in the layer that sees them all; the others give blocks back."""
    expected = expectations.load("qwen2")
    flags = (*CUDA, *SMALL_FLAGS, "--max-batch-tokens", 256)
    with programs.serve(models["qwen2"], *flags, env=gpus.env()) as server:
        assert "dtype f16" in server.status().ranks[0].device  # The checkpoint's own.
        errors = decode_errors(server, expected.cases[-1:])
    assert_errors_within_twice_bf16(errors, expected)
    assert max(map(abs, errors)) <= expectations.load_f16("qwen2").cases[-1].max_bound


@pytest.mark.parametrize(("ranks", "graphs"), [(1, True), (2, False)])
def test_longrope_mixes_short_and_long_sequences(programs, gpus, tmp_path, ranks, graphs):
    """One stays short, one crosses the original context, and one is long."""
    model, expected = write_variant("longrope-phi3", tmp_path), expectations.load("longrope-phi3")
    with parity_server(programs, model, gpus, "bf16", ranks, graphs) as server:
        errors = decode_errors(server, [expected.cases[index] for index in (0, 1, 4)])
        assert_errors_within_twice_bf16(errors, expected)


def test_every_rank_counts_saturation_in_graphs_too(programs, models, gpus, tmp_path):
    require(gpus, 2)
    model = kv_range.with_huge_last_values(models, tmp_path)
    with programs.serve(model, *CUDA, *SMALL_FLAGS, *FP8, "--tp", 2, env=gpus.env()) as server:
        kv_range.assert_counts_each_element(server)


def test_an_overflow_of_f16_names_both_flags(programs, models, gpus, tmp_path):
    model = kv_range.with_a_few_huge_keys(models, tmp_path)
    with programs.serve(model, *CUDA, *SMALL_FLAGS, "--dtype", "f16", env=gpus.env()) as server:
        assert "--dtype bf16 and --kv-dtype bf16" in kv_range.failure(server)
        assert kv_range.saturated(server) > 0


def test_an_fp8_cache_with_scales_is_as_good_as_the_cpus(programs, models, gpus, tmp_path):
    """Chunks of a prompt, then replayed decodes. The CPU scores the same tokens."""
    layers = {"k_scale": 0.11, "v_scale": 0.037}, {"k_scale": 0.052, "v_scale": 0.3}
    model, prompt = scaled(models, tmp_path, *layers), random_tokens("fp8 on cuda", 70)
    with programs.serve(model, *CUDA, *SMALL_FLAGS, *FP8, env=gpus.env()) as server:
        assert "kv fp8" in server.status().ranks[0].device
        response = server.generate(api.greedy(prompt, 30, logprobs=0, prompt_logprobs=0))
    (choice,) = response.choices
    on_cuda = [each.logprob for each in (*response.prompt_logprobs, *choice.logprobs)]

    request = api.greedy([*prompt, *choice.token_ids], 1, prompt_logprobs=0)
    exact, on_cpu = (
        scores(programs, model, "--device", "cpu", "--kv-dtype", dtype, request=request)
        for dtype in ("f32", "fp8")
    )
    decoded = len(prompt) - 1
    for part in (slice(decoded), slice(decoded, None)):
        assert distance(on_cuda[part], exact[part]) < 2 * distance(on_cpu[part], exact[part])


def test_auto_takes_the_gpu_and_sampling_lists_reach_it(programs, models, gpus):
    with programs.serve(models["gpt2"], *SMALL_FLAGS, env=gpus.env()) as server:
        assert "--device auto chose cuda" in server.process.stderr
        # More requests than slots, so that lists replace others while steps are in flight.
        stops = range(100, 106)
        calls = [
            server.submit(
                api.greedy(
                    [5],
                    8,
                    logit_bias={stop: 100, stop + 10: 60},
                    stop_token_ids=[stop],
                    min_tokens=stop % 3,
                )
            )
            for stop in stops
        ]
        for stop, call in zip(stops, calls, strict=True):
            assert list(call.result().choices[0].token_ids) == [stop + 10] * (stop % 3) + [stop]


@pytest.mark.parametrize(("ranks", "graphs"), [(1, False), (2, True)])
def test_masks_reach_the_gpu(programs, models, gpus, ranks, graphs):
    with parity_server(programs, models["gpt2"], gpus, "bf16", ranks, graphs) as server:
        # More requests than slots. The free one outlasts them, so both kinds of step run.
        free = server.submit(api.greedy([5], 24))
        patterns = [f"[A-Z]{{{count}}}-[0-9]{{2}}" for count in range(1, 6)]
        calls = [
            server.submit(
                api.with_fields(api.seeded([5], 20, seed=1), structured_output={"regex": pattern})
            )
            for pattern in patterns
        ]
        for pattern, call in zip(patterns, calls, strict=True):
            assert re.fullmatch(pattern, call.result().choices[0].text)
        assert len(free.result().choices[0].token_ids) == 24


def test_the_pool_takes_most_of_the_free_memory(programs, models, gpus):
    require_emulator(gpus)
    model, flags = models["gpt2"], (*CUDA, "--max-seqs", 1, "--max-batch-tokens", 4)

    def with_memory(mib):
        return gpus.env() | {"GPU_EMULATOR_MEMORY_MIB": str(mib)}

    with programs.serve(model, *flags, env=with_memory(800)) as server:
        status = server.status()
        pool_mib = status.kv_blocks.total * status.ranks[0].kv_bytes_per_block / 2**20
        assert 150 < pool_mib < 800 - 512
    assert "too little GPU memory" in programs.refusal(model, *flags, env=with_memory(400))


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--tp", 2), "too few CUDA devices"),
        (("--dtype", "f32"), "--dtype f32 is for the CPU"),
        (("--collective", "gloo"), "CUDA uses NCCL"),
    ],
)
def test_what_cannot_run_is_refused(programs, models, gpus, flags, words):
    assert words in programs.refusal(models["gpt2"], *CUDA, *SMALL_FLAGS, *flags, env=gpus.env(1))


@pytest.mark.usefixtures("gpus")
def test_with_no_driver_cuda_is_refused_and_auto_says_why(programs, models):
    if Path("/proc/driver/nvidia").exists() or shutil.which("nvidia-smi"):
        pytest.skip("this host has a driver")
    env = {"CUDA_VISIBLE_DEVICES": "0"}
    assert re.search("--device cuda: .*driver", programs.refusal(models["gpt2"], *CUDA, env=env))
    with programs.serve(models["gpt2"], env=env) as server:
        assert re.search("--device auto chose cpu: .*driver", server.process.stderr)
        (worker,) = server.process.workers(0)
        assert "libcublas" not in Path(f"/proc/{worker}/maps").read_text()


def test_an_emulator_fault_fails_a_test_whatever_the_exit_code(programs, models, gpus):
    require_emulator(gpus)
    faulty = gpus.env() | {"GPU_EMULATOR_MEMORY_MIB": "none"}
    with pytest.raises(AssertionError, match="gpu-emulator: "):
        programs.refusal(models["gpt2"], *CUDA, env=faulty)


def start_worker(programs, model, address, gpus, rank, device="cuda"):
    flags = ("--scheduler", address, "--rank", rank, "--device", device, "--cuda-device", rank)
    return programs.start("quire-worker", model, *flags, "--dtype", "bf16", env=gpus.env())


def test_ranks_on_different_kinds_of_device_are_refused(programs, models, gpus):
    model = models["gpt2"]
    with (
        programs.scheduler(model, "--tp", 2, *SMALL_FLAGS) as (server, address),
        start_worker(programs, model, address, gpus, 0) as first,
        start_worker(programs, model, address, gpus, 1, "cpu") as second,
    ):
        for process in (server.process, first, second):
            process.wait(exit_code=1)
            assert re.search("rank 1 has device cpu.* not device cuda", process.stderr)


def test_a_rank_outlives_a_killed_peer_and_a_killed_scheduler(programs, models, gpus, tmp_path):
    require(gpus, 2)
    model, socket = models["gpt2"], f"unix:{tmp_path / 's'}"

    def scheduler():
        return programs.scheduler(model, "--tp", 2, *SMALL_FLAGS, worker_listen=socket)

    def kill_during_a_stream(server, victim):
        server.wait_until_ready()
        answer = server.generate(REQUEST)
        stream = server.stream(api.greedy([5], None))
        next(stream)
        victim.signal(signal.SIGKILL)
        victim.wait(exit_code=-signal.SIGKILL)
        stream.cancel()
        return answer

    with contextlib.ExitStack() as stack:

        def worker(rank):
            return stack.enter_context(start_worker(programs, model, socket, gpus, rank))

        with scheduler() as (server, _):
            survivor = worker(0)
            first = kill_during_a_stream(server, worker(1))
            server.wait_for(lambda status: not status.ready, "the loss to be noticed")
            replacement = worker(1)
            assert kill_during_a_stream(server, server.process) == first
        with scheduler() as (server, _):
            server.wait_until_ready()
            assert server.generate(REQUEST) == first
            server.process.signal(signal.SIGTERM)
            for process in (server.process, survivor, replacement):
                process.wait()
