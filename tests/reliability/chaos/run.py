"""Runs, reviewers and an operator against real processes that keep being broken.

python -m tests.reliability.chaos.run --runs 20000 --faults 500
"""

import argparse
import json
import random
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from itertools import cycle, islice, product
from pathlib import Path

from tests.support.processes import wait_for

from .crowd import Crowd
from .installations import Distributed, Embedded
from .orders import orders

_FAULTS_AT_ONCE = 3
_PATIENCE_SECONDS = 150


class _Chaos:
    def __init__(self, installation, crowd, say):
        self.installation, self.crowd, self.say = installation, crowd, say
        self.began = self._said_at = time.monotonic()
        self.injected = Counter()
        self._under_way = {}  # Each fault's future, and the parts that it has to itself.

    def until(self, condition, what):
        def is_met():
            for future in [future for future in self._under_way if future.done()]:
                del self._under_way[future]
                future.result()
            assert not self.crowd.errors, self.crowd.errors[:5]
            if time.monotonic() > self._said_at + 15:
                self._said_at = time.monotonic()
                self.say(
                    f"{self._said_at - self.began:5.0f} s: {len(self.crowd.started):,} started, "
                    f"{len(self.crowd.unfinished)} unfinished, {self.injected.total()} faults"
                )
            return condition()

        return wait_for(is_met, what, _PATIENCE_SECONDS)

    def inject(self, runs, faults, dice):
        """Each fault lands while its share of the runs is being started."""
        left = list(islice(cycle(self.installation.faults), faults))
        with ThreadPoolExecutor(_FAULTS_AT_ONCE) as pool:
            for number in range(faults):
                fault, which, parts = self._next_fault(left, dice.sample([0, 1], 2))
                self.crowd.allowed = runs * (number + 1) // faults
                self._reach(runs * (2 * number + 1) // (2 * faults))
                self._under_way[pool.submit(fault, which)] = parts
                self.injected[fault.__name__.replace("_", " ")] += 1
            self.crowd.allowed = runs
            self.until(lambda: not self._under_way, "the last faults to end")

    def _reach(self, runs):
        self.until(lambda: len(self.crowd.started) >= runs, "runs to start")

    def _next_fault(self, left, choices):
        """The first of the next few whose parts are free, so that the work need not wait."""

        def take():
            taken = set().union(*self._under_way.values())
            for (place, (fault, *names)), which in product(enumerate(left[:6]), choices):
                if not (parts := {name.format(which) for name in names}) & taken:
                    del left[place]
                    return fault, which, parts
            return None

        return self.until(lambda: len(self._under_way) < _FAULTS_AT_ONCE and take(), "a free part")


def chaos(installation, runs, faults, seed=1, say=lambda line: None):
    stopped = []
    with Crowd(installation, orders(runs, seed), seed) as crowd:
        course = _Chaos(installation, crowd, say)
        try:
            course.inject(runs, faults, random.Random(seed))
            course.until(lambda: crowd.all_ended, "every run, and every call, to end")
        except (AssertionError, TimeoutError) as error:  # What there is to check may explain it.
            stopped.append(f"the chaos run stopped: {error}")
    stopped += [
        f"a process exited by itself: {process.log.read_text()[-2000:]}"
        for process in installation.processes
        if process.poll() is not None
    ]
    installation.stop()

    say("Checking.")
    seen = installation.folder / "seen.json"
    connections = installation.most_connections
    answered, sent = crowd.correspondents.answered, crowd.correspondents.sent
    told = {"accepted": crowd.accepted, "answered": answered, "sent": sent}
    seen.write_text(json.dumps(told | {"connections": connections}))
    report = installation.inside("check", str(seen))
    report["violations"][:0] = stopped
    if sum(report["runs"].values()) != runs:
        report["violations"].append(f"{runs} runs were to be started")
    return report | {
        "faults": course.injected,
        "decisions accepted": len(crowd.accepted),
        "the operator": crowd.operator.counts,
        "replies": crowd.api.replies,
        "most connections of a worker": max(connections.values(), default=0),
        "seconds": round(time.monotonic() - course.began),
    }


def summary(report):
    """The counts as a Markdown table, and then whatever went wrong."""
    lines = ["| What | Count |", "| --- | --- |"]
    for what, found in (report | {"violations": len(report["violations"])}).items():
        if isinstance(found, int):
            lines.append(f"| {what.capitalize()} | {found:,} |")
        elif what != "journals":
            counts = [f"{name}: {count:,}" for name, count in Counter(found).most_common()]
            lines.append(f"| {what.capitalize()} | {'; '.join(counts) or 'none'} |")
    lines += report["violations"][:50]
    for run, events in report["journals"].items():
        lines += [run, *(f"  {event}" for event in events)]
    return "\n".join(lines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20_000)
    parser.add_argument("--faults", type=int, default=500)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--embedded", action="store_true", help="one serve process on SQLite")
    parser.add_argument("--keep", metavar="FOLDER", help="keep the logs in this new folder")
    options = parser.parse_args()
    kind = Embedded if options.embedded else Distributed
    place = nullcontext(options.keep) if options.keep else tempfile.TemporaryDirectory()
    with place as folder, kind(Path(folder).resolve()) as installation:
        progress = partial(print, file=sys.stderr)
        report = chaos(installation, options.runs, options.faults, options.seed, progress)
    print(summary(report))
    sys.exit(bool(report["violations"]))
