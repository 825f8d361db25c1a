"""What a run measured, and which of its checks failed."""

import contextlib
import traceback


class Report:
    def __init__(self):
        self.failures = []
        self._parts = []

    def require(self, condition, failure):
        if not condition:
            self.failures.append(failure)

    @contextlib.contextmanager
    def checking(self, what):
        """Turns an exception into a failure."""
        try:
            yield
        except Exception:
            self.failures.append(f"{what}: {traceback.format_exc(limit=-2)}")

    def add_note(self, text):
        self._parts.append(text)

    def add_table(self, heading, rows):
        lines = [heading, ["---"] * len(heading), *rows]
        self._parts.append("\n".join(f"| {' | '.join(map(str, line))} |" for line in lines))

    def __str__(self):
        verdict = "\n".join(f"FAILED: {failure}" for failure in self.failures)
        return "\n\n".join([*self._parts, verdict or "Every check passed."])
