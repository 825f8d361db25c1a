"""Short runs of ./run stress, and of its checks against planted faults."""

import contextlib
import random
from dataclasses import astuple, replace

import pytest

from tests.e2e.harness import api
from tests.stress import (
    accounts,
    cap,
    fairness,
    footprint,
    grpc_visits,
    heavy_visits,
    http_visits,
    kinds,
    scaling,
    soak,
)
from tests.stress.cases import Case, Catalogue
from tests.stress.client import Client
from tests.stress.report import Report
from tests.stress.scaling_jobs import JOBS
from tests.stress.visitor import RIGHT, Visitor


@pytest.mark.release_only
def test_a_short_soak_passes(programs, models):
    report = soak.run(programs, models, seconds=8, rate=15, seed=1)
    assert not report.failures, str(report)


@pytest.mark.release_only
def test_a_soak_too_short_for_the_killer_still_loses_a_rank(programs, models, monkeypatch):
    monkeypatch.setattr(kinds, "ABUSIVE", replace(kinds.ABUSIVE, kinds=kinds.ABUSIVE.kinds[:1]))
    report = str(soak.run(programs, models, seconds=0.01, rate=15, seed=1))
    assert "Rank 0 was killed 0 times and rank 1 1." in report
    assert "Recoveries: 0" not in report


@pytest.mark.release_only
def test_the_scaling_jobs_get_done(programs, models, tmp_path):
    """Their times are not judged here."""
    small = [replace(job, size=10) for job in JOBS[:-1]]
    report = str(scaling.run(programs, models, tmp_path, small))
    assert all(f"| {job.title} |" in report for job in small)


@pytest.mark.release_only
def test_the_count_of_waits_notices_a_long_one(programs, endless_model, monkeypatch):
    """Any request takes a step."""
    monkeypatch.setattr(fairness, "MAX_STEPS", 0)
    (kind,) = (each for each in kinds.ABUSIVE.kinds if each.visit is heavy_visits.many_choices)
    report = fairness.run(programs, endless_model, seconds=0, seed=1, abuses=[kind])
    verdicts = [failure.partition(" waited ")[0] for failure in report.failures]
    assert verdicts == [f"{kind.name}: a light request"] * 2


@pytest.mark.parametrize("protocol", [grpc_visits, http_visits], ids=["grpc", "http"])
def test_a_visit_notices_one_wrong_logprob(programs, models, protocol):
    case = Case([5, 6], None, {"max_tokens": 3, "temperature": 0, "logprobs": 0})
    with (
        programs.serve(models["llama"], "--policy", "priority") as server,
        Client(server) as client,
    ):
        case = replace(case, expected=server.generate(case.message()))
        visitor = Visitor(client, Catalogue([[case]], case, case), random.Random(1), [case])
        assert protocol.streamed(visitor) == RIGHT
        case.expected.choices[0].logprobs[-1].logprob *= 1 + 1e-6
        with pytest.raises(AssertionError, match="a wrong answer"):
            protocol.streamed(visitor)


def test_the_accounts_notice_a_missing_block_and_a_mild_run(programs, models):
    with programs.serve(models["llama"], "--num-blocks", 50) as server, Client(server) as client:
        accounts.check_scrape(client, 50)
        with pytest.raises(AssertionError, match="do not sum"):
            accounts.check_scrape(client, 51)
        server.generate(api.greedy([5], 1))
        accounts.add_to(report := Report(), client)
    assert "the soak was too mild. Recoveries: 0" in report.failures


def test_the_accounts_notice_a_connection_that_is_left(programs, models):
    flags = ("--num-blocks", 50, "--max-seqs", 4, "--max-waiting", 4)
    with programs.serve(models["llama"], *flags) as server, Client(server) as client:
        baseline = accounts.take_baseline([client])
        with contextlib.ExitStack() as stack:
            for _ in range(10):
                assert stack.enter_context(client.connect()).ask("GET", "/v1/models").status == 200
            now = accounts.Holdings.of(client)
            assert all(a > b for a, b in zip(astuple(now), astuple(baseline), strict=True))
            with pytest.raises(AssertionError, match="up from"):
                accounts.check_at_rest([client], 50, 8, baseline, seconds=0)
        accounts.check_at_rest([client], 50, 8, baseline)


@pytest.mark.release_only
@pytest.mark.parametrize("try_cgroup", [True, False], ids=["cgroup", "rlimit"])
def test_the_cap_holds_the_scheduler_alone(programs, models, tmp_path, try_cgroup):
    with (
        cap.Cap(programs, tmp_path, try_cgroup) as capped,
        capped.programs.serve(models["llama"]) as server,
        Client(server) as client,
    ):
        assert client.scrape()("quire_client_memory_limit_bytes") < cap.MEMORY
        for program, is_capped in [("quire-scheduler", True), ("quire-worker", False)]:
            capped.add_to(report := Report(), *server.process.members(program))
            assert bool(report.failures) != is_capped


@pytest.mark.parametrize("leaking", [None, "megabytes", "threads"])
def test_a_leak_shows_in_the_footprint(leaking):
    def sample(step):
        level = 50 + 5 * (step % 3 == 0)
        values = {name: level + (name == leaking) * step / 10 for name in footprint.ALLOWED_GROWTH}
        return footprint.Sample(step / 100, 100 * step, **values)

    footprint.add_to(report := Report(), {"Scheduler": [sample(step) for step in range(100)]})
    named = [failure.partition(" went ")[0] for failure in report.failures]
    assert named == ([f"Scheduler: {leaking}"] if leaking else [])
