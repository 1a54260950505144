"""An operator who does what docs/how-to/operate/fix-a-stuck-run.md says.

Except for one thing: they never notice that a worker is cut off from the database, and stop it.
"""

from collections import Counter

_RACES = ("conflict", "already_final")


class Operator:
    def __init__(self, api, bank):
        self.api, self.bank = api, bank
        self.counts = Counter()

    def attend(self, path, cause):
        """One visit to a run that is stuck. If it is still stuck afterwards, there is another."""
        if cause in ("outcome_unknown", "repeat_held"):
            for call in self.api.call("operator", f"{path}/actions")["calls"]:
                self._look_and_settle(path, call)
        elif cause in ("crashing", "retryable"):
            action = "resume" if cause == "crashing" else "retry"
            self._act(path, action, f"chose {action}")
        else:
            error = self.api.call("operator", path)["error"]
            raise AssertionError(f"{path} is stuck as {cause}, which no fault explains: {error}")

    def _look_and_settle(self, path, call):
        """It looks after reading `mayBeRunning`, so a payment cannot slip between the two."""
        entries = self.bank.entries(call["arguments"]["run"])
        asked = [each for each in entries if each["arguments"] == call["arguments"]]
        own = [each for each in asked if each["key"] == call["idempotencyKey"]]
        which = {"callSeq": call["callSeq"]}
        if call["held"]:
            if any("landed" in each for each in asked):
                self._act(path, "settle", "settled a held repeat", outcome="done", **which)
            else:
                self._act(path, "release", "released a held repeat", **which)
        elif any("landed" in each for each in own):
            self._act(path, "settle", "settled as done", outcome="done", **which)
        elif call["mayBeRunning"] and not any("dropped" in each for each in own):
            self.counts["waited for a call that may be running"] += 1
        else:
            self._act(path, "settle", "settled as failed", outcome="failed", **which)

    def _act(self, path, action, what, **body):
        body["comment"] = "Looked at the bank's log."
        reply = self.api.call("operator", f"{path}/{action}", body, _RACES)
        if "code" not in reply:
            self.counts[what] += 1
        elif "may still be running" in reply["detail"]:
            self.counts["was refused, as the call may be running"] += 1
        else:
            self.counts["came too late"] += 1
