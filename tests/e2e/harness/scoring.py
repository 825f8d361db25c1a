"""How far a server's number types move the logprobs of a prompt."""

import math
from typing import Any

import numpy as np

from tests.e2e.harness import api
from tests.e2e.harness.server import Programs

STORY = """\
The ferry left the harbour a little after six, when the sky over the hills was still grey. Most \
of the passengers were on their way to work, and they sat inside with their coats on, drinking \
coffee and looking at their phones. Maria stood on the deck. She had not been back to the island \
for eleven years, and she wanted to see it appear.

Her father had kept the lighthouse there until it was made automatic. As a child she had climbed \
the stairs with him every evening, counting the steps aloud, and had watched him clean the great \
lens with a soft cloth. He told her that the lamp itself was quite small. It was the glass that \
did the work, by gathering light that would have been lost and sending it all in one direction.

Now the house was to be sold, and someone had to go through the rooms and decide what to keep. \
Her brother had said that he was too busy. She expected to find books, tools, and boxes of \
letters that nobody would ever read again. She had brought one empty suitcase, and had promised \
herself that she would take no more than it could hold.

The wind grew stronger as the ferry passed the end of the sea wall. A man in a yellow jacket \
came out to check the ropes, and asked whether she was cold. She said that she was, but that she \
would stay where she was. Twenty minutes later the clouds lifted, and there was the lighthouse, \
white and thin, exactly where she had been looking."""


def prompt_scores(programs: Programs, model: Any, request: Any, *flags: Any) -> Any:
    with programs.serve(model, *flags) as server:
        return np.array([each.logprob for each in server.generate(request).prompt_logprobs])


def distance(a: Any, b: Any) -> float:
    return math.sqrt(np.square(a - b).mean())


def perplexity(programs: Programs, model: Any, *flags: Any) -> float:
    logprobs = prompt_scores(programs, model, api.greedy(STORY, 1, prompt_logprobs=0), *flags)
    assert len(logprobs) > 256
    return math.exp(-logprobs.mean())
