"""The parts that time the CUDA back end with no server, through gpu_bench and step_bench."""

import json
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tests.gpu_check.driver.figures import ARITHMETIC, BANDWIDTH, LAUNCH_SETTINGS, PRODUCT_SETTINGS
from tests.gpu_check.driver.session import FAILED, PASSED, UNFINISHED, Session
from tests.gpu_check.workloads import BLOCK_SIZE, Product

# By the name of its check, a command's words.
Commands = Mapping[str, Sequence[Any]]


def _run_commands(
    session: Session, commands: Commands, program: Sequence[Any] = ("gpu_bench",), **options: Any
) -> Iterator[tuple[str, Any]]:
    """Yields each one's name and JSON. They share a process, up to one that fails."""
    pending = list(commands)
    while pending:
        words = [word for name in pending for word in ("then", *commands[name])][1:]
        with tempfile.TemporaryFile("w+", errors="replace", dir=session.scratch) as stderr:
            session.outcome(pending[0], UNFINISHED)
            with session.start(*program, *words, stderr=stderr, **options) as process:
                assert process.stdout is not None
                # NVIDIA's libraries may log to stdout too.
                for line in filter(lambda line: line.startswith("{"), process.stdout):
                    name = pending.pop(0)
                    yield name, json.loads(line)
                    session.outcome(name, PASSED)
                    if pending:
                        session.outcome(pending[0], UNFINISHED)
            stderr.seek(0)
            log = stderr.read()
        print(log, end="")
        if pending or process.returncode != 0:
            details = f"{log}{program[0]} ended with status {process.returncode}"
            session.outcome(pending.pop(0) if pending else program[0], FAILED, details)


def _time(session: Session, commands: Commands, *program: Any, **options: Any) -> None:
    """Records each command's seconds under its name."""
    for name, timed in _run_commands(session, commands, *program, **options):
        session.figure(name, timed["seconds"])


def _product_command(session: Session, shape: Product) -> Sequence[Any]:
    return (
        *("product", session.workloads.rounds, shape.repeats, shape.layers),
        *(shape.tokens, shape.outputs, shape.inputs, shape.out_bits),
    )


def measure_ceilings(session: Session) -> None:
    sizes = session.workloads
    commands = {
        BANDWIDTH: ("copy", sizes.rounds, sizes.copy_repeats, sizes.copy_mebibytes),
        ARITHMETIC: _product_command(session, sizes.large_product),
    }
    # Each byte of a copy is read and written.
    amounts = {
        BANDWIDTH: 2 * sizes.copy_mebibytes * 2**20,
        ARITHMETIC: sizes.large_product.work.flops,
    }
    for name, timed in _run_commands(session, commands):
        session.figure(name, amounts[name] / timed["seconds"])


def time_attention(session: Session) -> None:
    commands = {
        f"Quire {key}": (
            *("attention", session.workloads.rounds, shape.repeats, shape.layers),
            *(shape.seqs, shape.q_len, shape.kv_len),
            *(shape.q_heads, shape.kv_heads, shape.head_dim, BLOCK_SIZE),
            *(shape.kv_bits, shape.window, shape.latent_dim),
        )
        for key, shape in session.workloads.attention.items()
    }
    _time(session, commands)


def time_experts(session: Session) -> None:
    commands = {
        shape.label: (
            *("experts", session.workloads.rounds, 1, shape.layers, shape.tokens),
            *(shape.count, shape.top_k, shape.hidden, shape.width),
        )
        for shape in session.workloads.experts
    }
    for name, timed in _run_commands(session, commands):
        session.figure(name, timed["seconds"])
        session.figure(f"{name} active experts", timed["active_experts"])


def time_products(session: Session) -> None:
    for setting, value in PRODUCT_SETTINGS.items():
        commands = {
            f"{shape.label}: {setting}": _product_command(session, shape)
            for shape in session.workloads.products
        }
        _time(session, commands, variables={"QUIRE_CUDA_FUSED_PRODUCT": value})


def time_sampler(session: Session) -> None:
    commands = {
        shape.label: (
            *("sampler", session.workloads.rounds, shape.repeats, shape.calls),
            *(shape.rows, shape.vocab, round(100 * shape.top_p), round(100 * shape.temperature)),
            *(shape.top_k, shape.logprobs),
        )
        for shape in session.workloads.sampling
    }
    _time(session, commands)


def time_steps(session: Session) -> None:
    from tests.gpu_check.parts.random_model import write_model  # No other part here needs numpy.

    sizes = session.workloads
    folder = write_model(sizes.models["8b"], session.scratch / "model")
    for setting, value in LAUNCH_SETTINGS.items():
        commands = {
            f"{step.label}; {setting}": (
                *("step", sizes.rounds, step.repeats),
                *(step.decodes, step.context, step.new, step.cached),
            )
            for step in sizes.steps
        }
        variables = {"QUIRE_CUDA_DEPENDENT_LAUNCH": value}
        _time(session, commands, ("step_bench", folder), variables=variables)
