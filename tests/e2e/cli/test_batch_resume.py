"""`quire batch` run again: it keeps its own job's answers, and replaces nothing else unasked."""

import contextlib
import hashlib
import json
import os
import random
import shutil
import signal
import stat
import struct
from concurrent import futures

import grpc
import pytest

from tests.e2e.harness import api
from tests.e2e.harness.command_line import (
    greedy_flags,
    greedy_text,
    json_lines,
    rows_of,
    stdin_from,
    template_flags,
)
from tests.e2e.harness.process import wait_until

GREEDY = (*greedy_flags(4), "--raw")
PROMPTS = [f"Number {number}" for number in range(6)]
ENDLESS = {"prompt": "A", "max_tokens": 100_000}
SOME_ROWS_FAILED = 4


class Job:
    """An input, its OUT, and the flags that every run has."""

    def __init__(self, programs, folder, *flags):
        self.programs = programs
        self.flags = flags
        self.source = folder / "in"
        self.out = folder / "out.jsonl"
        self.journal = folder / "out.jsonl.resume"
        self.source.write_text("".join(prompt + "\n" for prompt in PROMPTS))

    def run(self, *flags, out=None, **options):
        """Gives what went to stderr."""
        command = ("batch", self.source, out or self.out, *self.flags, *flags)
        return self.programs.quire(*command, **options).stderr

    def start(self, *flags):
        return self.programs.start("quire", "batch", self.source, self.out, *self.flags, *flags)

    def files(self):
        return {p.name: p.read_bytes() for p in self.out.parent.iterdir() if p.is_file()}

    def refusal(self, *flags, **options):
        before = self.files()
        notes = self.run(*flags, exit_code=1, **options)
        assert self.files() == before
        return notes


@pytest.fixture
def job(programs, server, tmp_path):
    return Job(programs, tmp_path, "--server", server.address, *GREEDY)


def finished(server):
    return server.status().totals.finished_sequences


def kill(run):
    run.signal(signal.SIGKILL)
    run.wait(-signal.SIGKILL)


@contextlib.contextmanager
def stuck_behind_endless_rows(job, server, quick_rows, window=2):
    """A run that has saved all answers but those of `window` rows: the first, and the last ones."""
    quick = ({"prompt": f"Number {number}", "max_tokens": 1} for number in range(quick_rows))
    job.source.write_text(json_lines(ENDLESS, *quick, *[ENDLESS] * (window - 1)))
    goal = finished(server) + quick_rows
    # The last row starts only when the client has saved the quick ones.
    with job.start("--concurrency", window) as run:
        server.wait_for(
            lambda s: (s.totals.finished_sequences, s.running_sequences) == (goal, window),
            "the last row",
        )
        yield run
    server.wait_until_idle()


def test_a_batch_that_is_killed_20_times_ends_as_an_undisturbed_one(programs, server, tmp_path):
    draw = random.Random(7)
    lines = [
        {"prompt": f"Number {number}", "max_tokens": draw.choice([1, 2, 3, 40]), "seed": number}
        for number in range(400)
    ]
    lines[150] = "not JSON"
    job = Job(programs, tmp_path, "--server", server.address, "--raw", "--ignore-eos")
    job.source.write_text(json_lines(*lines))
    job.run(out=tmp_path / "undisturbed", exit_code=SOME_ROWS_FAILED)
    undisturbed = (tmp_path / "undisturbed").read_bytes()

    began, window, kills, jobs = finished(server), 6, 0, 1
    # The first two are SIGTERM, after which OUT has gaps.
    while kills < 22:
        goal = finished(server) + draw.randint(1, 20)
        number = signal.SIGTERM if kills < 2 else signal.SIGKILL
        with job.start("--concurrency", window) as run:
            wait_until(lambda goal=goal: finished(server) >= goal or not run.members(), "progress")
            os.kill(run.pid, number)
            end = os.waitid(os.P_PID, run.pid, os.WEXITED | os.WNOWAIT)
            code = end.si_status if end.si_code == os.CLD_EXITED else -end.si_status
            run.wait(code)
        server.wait_until_idle()
        if code == SOME_ROWS_FAILED:  # It outran this test, so the job starts again.
            assert job.out.read_bytes() == undisturbed
            job.out.unlink()
            jobs += 1
        else:
            assert code in (-number, 128 + number)
            kills += 1
    job.run(exit_code=SOME_ROWS_FAILED)
    assert job.out.read_bytes() == undisturbed
    # A kill costs the requests in flight, and no more.
    assert finished(server) - began <= jobs * len(lines) + kills * window
    assert job.journal.stat().st_size < 1000 + 20 * len(lines)


def test_answers_behind_a_slow_row_outlive_sigkill(job, server):
    count, window = 2000, 32
    with stuck_behind_endless_rows(job, server, count, window) as run:
        kill(run)
    assert job.out.read_text() == ""
    assert stat.S_IMODE(job.journal.stat().st_mode) == 0o600
    assert "--overwrite" in job.refusal("--seed", 1)

    before = finished(server)
    with job.start() as run:
        run.wait_for_log(f"Resuming: {count} of {count + window} rows")
        server.wait_for(lambda status: status.running_sequences == window, "the slow rows")
        run.signal(signal.SIGINT)
        run.wait(128 + signal.SIGINT)
    assert finished(server) == before
    rows = rows_of(job.out)
    assert [row["index"] for row in rows] == list(range(1, count + 1))
    assert rows[-1]["text"] == greedy_text(server, f"Number {count - 1}", 1)


def test_a_second_run_on_one_out_is_refused(job, server, tmp_path):
    with stuck_behind_endless_rows(job, server, 2) as run:
        (tmp_path / "soft").symlink_to(job.out)
        (tmp_path / "hard").hardlink_to(job.out)
        for name in (job.out.name, "soft", "hard"):
            assert "in use" in job.refusal("--overwrite", out=tmp_path / name)
        job.out.unlink()
        assert "in use" in job.run(exit_code=1)
        run.signal(signal.SIGINT)
        run.wait(128 + signal.SIGINT)
    assert job.out.read_text() == ""


def test_a_finished_job_is_left_as_it_is_until_it_is_overwritten_or_deleted(
    programs, server, tmp_path
):
    job = Job(programs, tmp_path, "--server", server.address, "--ignore-eos", "--max-tokens", 20)
    job.run()
    unseeded, before = job.out.read_text(), finished(server)
    (tmp_path / "link").symlink_to(job.out)
    job.source.write_bytes(job.source.read_text().replace("\n", "\r\n").encode("utf-16"))
    job.run("--concurrency", 1, out=tmp_path / "link")
    piped = ("batch", "-", job.out, *job.flags)
    programs.quire(*piped, wrapper=stdin_from(job.source))
    assert (job.out.read_text(), finished(server)) == (unseeded, before)

    job.run("--overwrite")
    overwritten = job.out.read_text()
    job.out.unlink()
    job.run()
    assert len({unseeded, overwritten, job.out.read_text()}) == 3
    assert finished(server) == before + 2 * len(PROMPTS)


def test_deleting_out_drops_the_answers_that_wait(job, server):
    with stuck_behind_endless_rows(job, server, 3) as run:
        kill(run)
    job.out.unlink()
    with stuck_behind_endless_rows(job, server, 3) as run:
        kill(run)
        assert "Resuming" not in run.stderr


def test_rows_that_are_missing_or_torn_are_answered_again(job, server):
    job.run()
    whole = job.out.read_bytes()
    rows = whole.splitlines(keepends=True)
    for left, missing in [
        (whole[:-1], 0),
        (whole[:-9], 1),
        (b"".join(rows[:2]) + rows[2][:4], 4),
        (b"".join(rows[:2]) + bytes(100), 4),
        (b"".join(rows[1::2]), 3),
    ]:
        job.out.write_bytes(left)
        with job.journal.open("ab") as journal:
            journal.write(b'0123456789abcdef {"index":0,"te')
        before = finished(server)
        job.run()
        assert (job.out.read_bytes(), finished(server) - before) == (whole, missing)


def test_openai_rows_resume_too(job, server):
    body = {"url": "/v1/completions", "method": "POST", "body": {"prompt": "A"}}
    job.source.write_text(json_lines(*({"custom_id": name} | body for name in "abc")))
    job.run()
    first, _, last = job.out.read_bytes().splitlines(keepends=True)
    job.out.write_bytes(first + last)
    job.run()
    assert [row["custom_id"] for row in rows_of(job.out)] == ["a", "b", "c"]
    assert job.out.read_bytes().splitlines(keepends=True)[::2] == [first, last]


def test_an_out_that_was_edited_or_replaced_is_refused(job, tmp_path):
    job.run("--max-tokens", 3, out=tmp_path / "other")
    job.run()
    whole = job.out.read_bytes()
    rows = whole.splitlines(keepends=True)
    for changed, line in [
        (whole.replace(b"Number 2", b"Number 9"), 3),
        (whole + b"a note", 7),
        (whole + b'{"index":6}', 7),
        (whole + rows[-1], 7),
        (b"".join(reversed(rows)), 2),
        ((tmp_path / "other").read_bytes(), 1),
    ]:
        job.out.write_bytes(changed)
        assert f"changed since a batch wrote it, in line {line}" in job.refusal()


def test_other_prompts_or_flags_are_another_job(programs, server, tmp_path):
    job = Job(programs, tmp_path, "--server", server.address, "--max-tokens", 2)
    job.run()
    for flags, difference in [
        (("--max-tokens", 3), "sampling flags"),
        (("--seed", 0), "sampling flags"),
        (("--stop", "x"), "sampling flags"),
        (("--system", "S"), "--system"),
        (("--raw",), "--raw"),
        (("--format", "jsonl"), "--format"),
    ]:
        assert f"differs in its {difference}:" in job.refusal(*flags)
    job.source.write_text(job.source.read_text().replace("5", "6"))
    assert "differs in its input:" in job.refusal()
    job.run("--overwrite")
    assert rows_of(job.out)[-1]["prompt"] == "Number 6"


def change_a_weight(model):
    """In place, and with the file's size and time kept."""
    shard = sorted(model.glob("*.safetensors"))[-1]
    facts = shard.stat()
    with shard.open("r+b") as file:
        (header_bytes,) = struct.unpack("<Q", file.read(8))
        file.seek(8 + header_bytes)
        lowest = file.read(1)[0]
        file.seek(8 + header_bytes)
        file.write(bytes([lowest ^ 1]))
    os.utime(shard, ns=(facts.st_atime_ns, facts.st_mtime_ns))


def test_another_model_is_another_job_and_another_host_is_not(programs, models, tmp_path):
    model = models.variant("llama", tmp_path / "model")
    template = template_flags(model.parent)
    job = Job(programs, tmp_path, "--model", model, *template, *greedy_flags(2))
    job.run()
    moved = shutil.copytree(model, tmp_path / "moved")
    assert "6 of 6 rows" in job.run("--model", moved, "--tp", 2, "--num-blocks", 20)

    assert "differs in its number types:" in job.refusal("--kv-dtype", "fp8")
    assert "server flags:" in job.refusal("--max-model-len", 100)
    assert "server flags:" in job.refusal("--trust-chat-text")
    (settings := tmp_path / "settings.json").write_text('{"suppress_tokens": [300]}')
    assert "server flags" in job.refusal("--generation-config", settings)
    change_a_weight(moved)
    assert "differs in its model:" in job.refusal("--model", moved)
    template[1].write_text(template[1].read_text() + ":")
    assert "differs in its chat template or server flags:" in job.refusal()


def test_a_batch_keeps_to_the_model_that_it_began_with(programs, models, server, tmp_path):
    """A load balancer sends the status to one server, and the prompts to another."""
    with programs.serve(models["qwen2"]) as other, futures.ThreadPoolExecutor(2) as threads:
        handlers = {
            "GetStatus": lambda request, _: server.status().SerializeToString(),
            "CallRoute": lambda request, context: forward(other, request, context),
        }
        methods = {k: grpc.unary_unary_rpc_method_handler(v) for k, v in handlers.items()}
        balancer = grpc.server(
            threads, [grpc.method_handlers_generic_handler("quire.v1.Inference", methods)]
        )
        address = f"127.0.0.1:{balancer.add_insecure_port('127.0.0.1:0')}"
        balancer.start()
        job = Job(programs, tmp_path, "--server", address, *GREEDY)
        try:
            assert "another model" in job.run(exit_code=1)
        finally:
            balancer.stop(None).wait()
        assert finished(other) == 0


def forward(server, request, context):
    call = server.stub.CallRoute.future(api.pb.CallRouteRequest.FromString(request))
    if call.code() != grpc.StatusCode.OK:
        context.abort(call.code(), call.details())
    return call.result().SerializeToString()


def test_an_answer_that_a_small_pool_ended_is_asked_again(programs, models, tmp_path):
    job = Job(programs, tmp_path, "--model", models["llama"], "--raw", "--ignore-eos")
    job.source.write_text(json_lines(*({"prompt": "A", "max_tokens": n} for n in (5, 100))))
    job.run("--num-blocks", 2)
    short, cut = rows_of(job.out)
    assert cut["completion_tokens"] < 100
    assert "1 of 2 rows" in job.run()
    assert rows_of(job.out)[0] == short
    assert rows_of(job.out)[1]["completion_tokens"] == 100
    assert "2 of 2 rows" in job.run()


def test_a_row_that_failed_is_asked_again(programs, models, tmp_path):
    job = Job(programs, tmp_path, "--model", models["llama"], "--ignore-eos", "--max-tokens", 9)
    job.source.write_text(json_lines(*({"prompt": "A", "n": n} for n in (1, 5, 1))))
    job.run("--max-seqs", 2, "--max-waiting", 2, exit_code=SOME_ROWS_FAILED)
    first, failed, last = rows_of(job.out)
    assert "error" in failed
    assert "1 answered, 0 failed" in job.run()
    rows = rows_of(job.out)
    assert (rows[0], len(rows[1]["choices"]), rows[2]) == (first, 5, last)


@pytest.mark.parametrize("limit", [100, 700, 3000])
def test_a_full_disk_leaves_whole_rows_to_resume_from(job, tmp_path, limit):
    lengths = [30 if number % 10 == 5 else 1 for number in range(60)]
    job.source.write_text(json_lines(*({"prompt": "A", "max_tokens": n} for n in lengths)))
    job.run(out=tmp_path / "undisturbed")
    job.run("--concurrency", 3, wrapper=["prlimit", f"--fsize={limit}"], exit_code=1)
    kept = rows_of(job.out)
    assert kept == rows_of(tmp_path / "undisturbed")[: len(kept)]
    job.run()
    assert job.out.read_bytes() == (tmp_path / "undisturbed").read_bytes()


def test_a_file_without_a_journal_is_refused(job, programs):
    job.run()
    job.journal.unlink()  # As releases that could not resume left it.
    assert "--overwrite" in job.refusal()
    job.source, job.out = job.out, job.source
    assert "--overwrite" in job.refusal()


def test_a_file_in_the_journals_place_is_refused(job):
    job.out.touch()
    for content, cause in [
        ("my notes\n", "not a batch's journal"),
        ('{"quire_batch_journal":2}\n', "needs a later Quire"),
    ]:
        job.journal.write_text(content)
        assert cause in job.refusal()
    job.source = job.journal
    assert "is the input" in job.refusal("--overwrite")


def test_a_journal_of_version_1_is_read(job, server):
    """Written here as the manual describes it. Every later release must pass this unchanged."""

    def sha256(text):
        return hashlib.sha256(text).hexdigest()

    status = server.status()
    sampling = bytes.fromhex("0804 1500000000 7801")  # GREEDY, as a quire.v1.Sampling.
    settings = {
        "input": sha256(job.source.read_bytes()),
        "--format": "lines",
        "--raw": "true",
        "--system": sha256(b""),
        "sampling flags": sha256(sampling),
        "model": status.model_identity,
        "number types": status.number_types,
        "chat template or server flags": sha256(b""),
    }
    header = json.dumps({"quire_batch_journal": 1, "job": settings})
    written, failed, held = (f'{{"index":{index},"text":"earlier"}}' for index in (0, 1, 3))
    records = [
        sha256((header + row).encode())[:16] + rest
        for row, rest in [(written, ""), (failed, "!"), (held, " " + held)]
    ]
    job.journal.write_text(json_lines(header, *records))
    job.out.write_text(json_lines(written, failed))
    job.run()
    texts = [greedy_text(server, prompt, 4) for prompt in PROMPTS]
    texts[0] = texts[3] = "earlier"
    assert [row["text"] for row in rows_of(job.out)] == texts


@pytest.mark.parametrize("out", ["-", "/dev/stdout", "/dev/fd/1", "/dev/stderr"])
def test_a_log_that_the_shell_appends_to_is_kept(job, tmp_path, out):
    log = tmp_path / "log"
    log.write_text("earlier\n")
    stream = 2 if out == "/dev/stderr" else 1
    for runs, flags in enumerate([(), ("--overwrite",)], start=1):
        job.run(*flags, out=out, wrapper=["sh", "-c", f'exec "$@" {stream}>>"$0"', log])
        lines = log.read_bytes().splitlines()
        assert lines[0] == b"earlier"
        assert [json.loads(line)["prompt"] for line in lines if line[:1] == b"{"] == PROMPTS * runs
    assert set(job.files()) == {"in", "log"}


def test_a_fifo_gets_rows_and_no_journal(job):
    os.mkfifo(job.out)
    reader = os.open(job.out, os.O_RDONLY | os.O_NONBLOCK)
    with os.fdopen(reader, "rb") as fifo:
        job.run()
        assert [json.loads(line)["prompt"] for line in fifo.read().splitlines()] == PROMPTS
    assert set(job.files()) == {"in"}
