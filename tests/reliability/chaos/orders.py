"""Which runs a chaos run starts. The names of the work and of the fates are those of `flows`."""

import random
from itertools import cycle
from typing import NamedTuple

from .correspondents import bill

_PAYERS = ["pay", "pay-timed", "pay-async", "pay-async-timed"]
_TROUBLES = [
    *("late", "reply lost", "request lost", "request lost late", "slow"),
    *("declined", "reply lost late", "declined late", "slow"),
]
_WORK = [
    *("slow", "async", "orm", "gil", "too slow", "hung async", "orm async", "in time"),
    *("slow", "async", "hung async until cancelled"),
]
_A_HUNDRED = ["plain"] * 36 + ["work"] * 20 + ["trouble"] * 16 + ["invoices", "release"] * 6
_A_HUNDRED += ["hurried"] * 4 + ["payable"] * 9 + ["batch"] * 3
# Each of these costs a runner its process, or costs as much as dozens of runs. By run number.
_RARE_EVERY = 500
_RARE = {
    5: ("refund", {"work": "hung"}),
    15: ("report", {"works": ["orm", "orm", "orm async"] * 10}),
    25: ("refund", {"work": "gil past a lease"}),
    35: ("refund", {"work": "hung until cancelled"}),
    45: (
        "invoices",  # Enough branches for a resume to replay only those that it wakes.
        {"works": ["quick"] * 33, "via": "pay", "fates": ["prompt"] * 33, "concurrency": 8},
    ),
    265: ("report", {"works": ["orm", "async"] * 10}),
}
# A call that never returns cannot be settled for ten leases, so none comes near the end.
_HUNG_CALL = ("refund", {"via": "pay-timed", "fate": "hung"})
_LAST_RUNS = 2_000


class Order(NamedTuple):
    workflow: str
    input: dict
    cancel_after: float | None


def orders(count, seed):
    """Kinds are dealt in turn, so that even a short run has nearly all of them."""
    dice = random.Random(seed)
    kinds = cycle(dice.sample(_A_HUNDRED, len(_A_HUNDRED)))
    work, troubles, payers = cycle(_WORK), cycle(_TROUBLES), cycle(_PAYERS)

    def fate():
        return dice.choice(["prompt", "prompt", "slow", "declined", "reply lost", "request lost"])

    def ordinary():
        match next(kinds):
            case "work":
                return "refund", {"work": next(work), "via": dice.choice(_PAYERS)}
            case "trouble":
                return "refund", {"via": next(payers), "fate": next(troubles)}
            case "invoices":
                return "invoices", {
                    "works": dice.sample(["quick", "slow", "async", "orm", "too slow"], 3),
                    "via": dice.choice(_PAYERS),
                    "fates": dice.sample(["prompt", "slow", dice.choice(_TROUBLES)], 3),
                    "concurrency": dice.choice([1, 2, 3, 3]),
                }
            case "release":
                return "release", {
                    "fate": dice.choice(["prompt", dice.choice(_TROUBLES)]),
                    "via": dice.choice(["deploy", "deploy-async"]),
                }
            case "payable":
                return "payable", {
                    "bill": bill(dice.randrange(10**6)),
                    "fate": fate(),
                    "timeout": dice.choice([None, None, 0.3]),
                }
            case "batch":
                return "batch", {
                    "bills": [bill(dice.randrange(10**6)) for _ in range(3)],
                    "fates": [fate() for _ in range(3)],
                    "all_or_none": dice.random() < 0.5,
                }
            case "hurried":
                return "hurried", {}
        return "refund", {}

    for number in range(count):
        rare = _RARE.get(number % _RARE_EVERY)
        if number % 1_000 == 100 and number < count - _LAST_RUNS:
            rare = _HUNG_CALL
        workflow, input = rare or ordinary()
        cancel_after = None
        if input.get("work", "").endswith("until cancelled"):
            cancel_after = 3
        elif workflow == "batch" and dice.random() < 0.2:
            cancel_after = dice.random() * 5
        elif not rare and dice.random() < (0.01 if input == {} else 0.06):
            cancel_after = dice.random() * (0.3 if input == {} else 3)
        yield Order(workflow, input | {"run": f"run-{number}"}, cancel_after)
