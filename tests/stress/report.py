"""What a run measured, and which of its checks failed."""

import contextlib
import traceback

# One fault may fail every visit in flight.
_MAX_SHOWN, _MAX_CHARACTERS = 10, 4000


class Report:
    def __init__(self):
        self.failures = []
        self._parts = []

    def require(self, condition, failure):
        if not condition:
            self.failures.append(failure)

    @contextlib.contextmanager
    def checking(self, what):
        """Turns an exception into a failure. It can also decorate a function."""
        try:
            yield
        except Exception:
            self.failures.append(f"{what}: {traceback.format_exc()[:_MAX_CHARACTERS]}")

    def add_note(self, text):
        self._parts.append(text)

    def add_table(self, heading, rows):
        lines = [heading, ["---"] * len(heading), *rows]
        self._parts.append("\n".join(f"| {' | '.join(map(str, line))} |" for line in lines))

    def __str__(self):
        verdict = "\n".join(f"FAILED: {failure}" for failure in self.failures[:_MAX_SHOWN])
        return "\n\n".join([*self._parts, verdict or "Every check passed."])
