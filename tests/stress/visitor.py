"""What a visit has to work with.

A visit is a function that takes a Visitor and plays one client. It returns how things ended, if
that is an ending that its kind allows, and raises otherwise. None waits without a time limit.
"""

import random
import time
from dataclasses import dataclass, replace

from tests.stress.cases import Case, Catalogue, random_ids
from tests.stress.client import Client

RIGHT = "right"  # The whole answer came, and is the quiet server's.
SERVED = "served"  # An answer came, to a request that has no known one.
OVERLOADED = "overloaded"  # Its tenant's share was full.
LEFT = "left"  # The client gave up first.
REFUSED = "refused"
ANSWERED = "served or refused"
CUT_OFF = "cut off"

# The server promises to cut a stalled reader off within 66 s.
STALL_SECONDS = 80


@dataclass(frozen=True)
class Visitor:
    client: Client
    catalogue: Catalogue
    rng: random.Random
    topic: list[Case]  # A conversation that the visitors of one burst favour, and so share.
    longest_hold: float = 0  # In seconds.

    @property
    def server(self):
        return self.client.server

    def conversation(self):
        return self.topic if self.coin() else self.rng.choice(self.catalogue.conversations)

    def case(self):
        return self.rng.choice(self.conversation())

    def novel_case(self):
        """One with no known answer. Ever new prompts show what the server keeps for each."""
        prompt = random_ids(self.rng, self.rng.randint(1, 300))
        return replace(self.case(), prompt=prompt, messages=None, expected=None)

    def bulky_case(self, choices):
        """Its first piece alone is more than a client's buffers take."""
        sampling = {"max_tokens": 4, "n": choices, "logprobs": 20, "prompt_logprobs": 20}
        return Case(random_ids(self.rng, 500), None, sampling)

    def new_name(self):
        return f"{self.rng.getrandbits(64):x}"

    def fields(self):
        """Those of a request that change no answer."""
        fields = {"priority": self.rng.choice([-1, 0, 0, 1])}
        for name in ("cache_salt", "session_id"):
            if self.rng.random() < 0.1:
                fields[name] = self.rng.choice(["common", self.new_name()])
        return fields

    def coin(self):
        return self.rng.random() < 0.5

    def moment(self):
        """From 0.1 ms to 1 s: before a request has arrived, after it has ended, or between."""
        return 10 ** self.rng.uniform(-4, 0)

    def dawdle(self):
        time.sleep(self.moment())

    def hold(self):
        """Keeps what it has taken for a while."""
        time.sleep(self.rng.uniform(0, self.longest_hold))
