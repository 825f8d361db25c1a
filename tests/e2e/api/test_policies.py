"""Each policy, through the real services. tests/scheduler/core checks the plans themselves."""

from tests.e2e.harness import api
from tests.support.tiny_checkpoints import random_tokens


def test_five_sampled_prompts_finish_under_prefill_first(programs, models):
    lengths = [5, 70, 200, 33, 900]
    requests = [api.seeded(random_tokens(f"p {n}", n), 40, seed=n, top_p=0.9) for n in lengths]
    with programs.serve(models["llama"]) as server:
        alone = [server.generate(request) for request in requests]
    flags = ("--num-blocks", 128, "--block-size", 32, "--max-batch-tokens", 64)
    with programs.serve(models["llama"], *flags, "--policy", "prefill_first") as server:
        assert server.generate_together(requests) == alone
        server.wait_until_idle()


def test_priority_overtakes_a_request_that_would_never_end(programs, endless_model):
    with programs.serve(endless_model, "--policy", "priority", "--max-seqs", 1) as server:
        with server.paused():
            first = server.enqueue(api.greedy([5], 8))
            endless = server.enqueue(api.with_fields(api.greedy([6], None), priority=100))
            urgent = server.enqueue(api.greedy([7], 8))
        assert first.result().usage.completion_tokens == 8
        assert urgent.result().usage.completion_tokens == 8
        assert endless.cancel()
        server.wait_until_idle()
