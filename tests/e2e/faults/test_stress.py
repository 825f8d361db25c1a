"""Short runs of ./run stress, and of its checks against planted faults."""

import random
from dataclasses import replace

import pytest

from tests.e2e.harness import api
from tests.stress import accounts, footprint, grpc_visits, http_visits, scaling, soak
from tests.stress.cases import Case, Catalogue
from tests.stress.report import Report
from tests.stress.scaling_jobs import JOBS
from tests.stress.visitor import RIGHT, Visitor


@pytest.mark.release_only
def test_a_short_soak_passes(programs, models):
    report = soak.run(programs, models, seconds=8, rate=15, seed=1)
    assert not report.failures, str(report)


@pytest.mark.release_only
def test_a_soak_too_short_for_the_killer_still_loses_a_rank(programs, models):
    report = str(soak.run(programs, models, seconds=0.01, rate=15, seed=1))
    assert "Rank 0 was killed 0 times and rank 1 1." in report
    assert "Recoveries: 0" not in report


@pytest.mark.release_only
def test_the_scaling_jobs_get_done(programs, models, tmp_path):
    """Their times are not judged here."""
    small = [replace(job, size=10) for job in JOBS[:-1]]
    report = str(scaling.run(programs, models, tmp_path, small))
    assert all(f"| {job.title} |" in report for job in small)


@pytest.mark.parametrize("protocol", [grpc_visits, http_visits], ids=["grpc", "http"])
def test_a_visit_notices_one_wrong_logprob(programs, models, protocol):
    case = Case([5, 6], None, {"max_tokens": 3, "temperature": 0, "logprobs": 0})
    with programs.serve(models["llama"], "--policy", "priority") as server:
        case = replace(case, expected=server.generate(case.message()))
        visitor = Visitor(server, Catalogue([[case]], case), random.Random(1), [case])
        assert protocol.streamed(visitor) == RIGHT
        case.expected.choices[0].logprobs[-1].logprob *= 1 + 1e-6
        with pytest.raises(AssertionError, match="a wrong answer"):
            protocol.streamed(visitor)


def test_the_accounts_notice_a_missing_block_and_a_mild_run(programs, models):
    with programs.serve(models["llama"], "--num-blocks", 50) as server:
        accounts.check_scrape(server, 50)
        with pytest.raises(AssertionError, match="do not sum"):
            accounts.check_scrape(server, 51)
        server.generate(api.greedy([5], 1))
        accounts.add_to(report := Report(), server)
    assert "the soak was too mild. Recoveries: 0" in report.failures


@pytest.mark.parametrize("leaking", [None, "megabytes", "threads"])
def test_a_leak_shows_in_the_footprint(leaking):
    def sample(step):
        level = 50 + 5 * (step % 3 == 0)
        values = {name: level + (name == leaking) * step / 10 for name in footprint.ALLOWED_GROWTH}
        return footprint.Sample(step / 100, 100 * step, **values)

    footprint.add_to(report := Report(), {"Scheduler": [sample(step) for step in range(100)]})
    named = [failure.partition(" went ")[0] for failure in report.failures]
    assert named == ([f"Scheduler: {leaking}"] if leaking else [])
