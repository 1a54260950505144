"""Runs and reviewers against real processes that keep being broken. Prints what it found.

python -m tests.reliability.chaos.run --runs 10000 --faults 200
"""

import argparse
import json
import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.support.processes import wait_for

from .crowd import Crowd
from .installations import Distributed, Embedded

_ENDINGS = {"completed", "rejected", "cancelled", "outcome_unknown"}


def chaos(installation, runs, faults, seed=1):
    dice, injected, began = random.Random(seed), Counter(), time.monotonic()
    with Crowd(installation, seed) as crowd:

        def until(condition, what):
            wait_for(lambda: crowd.faults or condition(), what, seconds=240)
            assert not crowd.faults, crowd.faults[:5]

        for number in range(faults):
            # Each fault lands while a share of the runs is being started.
            midway = runs * (3 * number + 1) // (3 * faults)
            crowd.allowed = runs * (number + 1) // faults
            until(lambda midway=midway: crowd.started >= midway, "runs to start")
            fault = installation.faults[number % len(installation.faults)]
            fault(dice.randrange(2))
            injected[fault.__name__] += 1
        until(lambda: crowd.started == runs, "the last run to start")
        until(
            lambda: time.sleep(0.5) or not (crowd.unfinished() or crowd.unfinished()),
            "every run to end",
        )
    installation.stop()

    accepted = installation.effects.with_name("accepted.json")
    accepted.write_text(json.dumps(crowd.accepted))
    report = installation.inside("check", str(accepted))
    report["violations"] += crowd.faults
    report["violations"] += [
        f"some runs are {ending}" for ending in report["runs"].keys() - _ENDINGS
    ]
    if sum(report["runs"].values()) != runs:
        report["violations"].append(f"{runs} runs were started")
    return report | {
        "decisions accepted": len(crowd.accepted),
        "faults": injected,
        "replies": crowd.replies,
        "slowest decision with no broker, seconds": round(crowd.slowest_without_broker, 2),
        "seconds": round(time.monotonic() - began),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10_000)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--embedded", action="store_true", help="one serve process on SQLite")
    options = parser.parse_args()
    kind = Embedded if options.embedded else Distributed
    with tempfile.TemporaryDirectory() as folder, kind(Path(folder)) as installation:
        report = chaos(installation, options.runs, options.faults, options.seed)
    print(json.dumps(report, indent=2))
    sys.exit(bool(report["violations"]))
