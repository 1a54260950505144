"""Random rules and gates. Few values are used, so that they often meet."""

from typing import Any, NamedTuple

from approvals.sdk import Review, answered, connector
from workflows.sdk import current_run, suspend_for

from .oracle import Call, Clause, Rule

GROUPS = ("finance", "cfo", "legal")
PEOPLE = ("requester", "reviewer", "second", "third", "fourth", "fifth", "sixth")
AMOUNTS = (20, 40, "60.50", 100, 100.5, "700", 1000, 5000, -30, "plenty", "n/a")
COUNTRIES = ("AA", "AA", "AA", "XX")
AMOUNT = {"type": "object", "properties": {"amount": {}}, "required": ["amount"]}

made = []  # Each call whose body has run, with its run's ID.


@connector("pay")
def pay(amount, country):
    made.append((current_run().id, Call("pay", {"amount": amount, "country": country})))


@connector("tell")
def tell(country):
    made.append((current_run().id, Call("tell", {"country": country})))


class Stage(NamedTuple):
    """A gate and the calls after it. `how` it lists them is exact, answered or bare."""

    how: str
    calls: list[tuple[str, dict[str, Any]]]
    team: str | None
    review: dict[str, Any]

    @property
    def request(self):
        return {"team": self.team} if self.team else {}

    def real_calls(self, amount):
        given = {"amount": amount} if self.how == "answered" else {}
        return [Call(name, arguments | given) for name, arguments in self.calls]

    def listed_calls(self, amount):
        return [
            Call(name, None if self.how == "bare" else arguments)
            for name, arguments in self.real_calls(amount)
        ]

    def as_payload(self):
        def entry(name, arguments):
            if self.how == "answered":
                fixed = {"country": arguments["country"]}
                return {"connector": name, "arguments": fixed, "answered": {"amount": "amount"}}
            return name if self.how == "bare" else {"connector": name, "arguments": arguments}

        schema = {"responseSchema": AMOUNT} if self.how == "answered" else {}
        terms = {"connectors": [entry(*call) for call in self.calls], "review": self.review}
        return self.request | terms | schema


def payments(stages: list):
    connectors = {"pay": pay, "tell": tell}
    for stage in map(Stage._make, stages):
        answer = suspend_for(
            stage.request,
            *([AMOUNT] if stage.how == "answered" else []),
            connectors=[
                name if arguments is None else connectors[name].call(**arguments)
                for name, arguments in stage.listed_calls(answered("amount"))
            ],
            review=Review(**stage.review),
        )
        for name, arguments in stage.real_calls(stage.how == "answered" and answer["amount"]):
            connectors[name](**arguments)


def a_stage(dice):
    how = dice.choice(["exact"] * 4 + ["answered"] * 3 + ["bare"])
    amounts = AMOUNTS[:4] if dice.random() < 0.4 else AMOUNTS
    calls = [
        ("pay", {"amount": amount, "country": dice.choice(COUNTRIES)})
        for amount in dice.sample(amounts, dice.choice([1, 1, 1, 2]) if how == "exact" else 1)
    ]
    if how != "answered" and dice.random() < 0.2:
        calls = [*calls[1:], ("tell", {"country": dice.choice(COUNTRIES)})][: dice.randint(0, 2)]
    terms = [{"quorum": 2}, {"groups": [dice.choice(GROUPS)]}, {"exclude": [dice.choice(PEOPLE)]}]
    review = {name: v for term in terms if dice.random() < 0.15 for name, v in term.items()}
    return Stage(how, calls, dice.choice(["red", "red", "blue", "blue", None]), review)


def a_rule(dice, name, kind):
    clauses = [Clause("connector", "pay")] if dice.random() < 0.8 else []
    if kind == "allow":
        clauses.append(Clause("up to", dice.choice([60, 100, 100])))
        return Rule(name, tuple(clauses), budget=dice.choice([None, 100, 100, 150]))
    if kind == "deny":
        clauses.append(
            dice.choice([Clause("country", "XX"), Clause("over", 1000), Clause("over", 700)])
        )
        return Rule(name, tuple(clauses), denies=True)
    others = [Clause("team", "red"), Clause("asker", "requester")]
    clauses.append(
        dice.choice([Clause("over", n) for n in (50, 100, 100, 100, 700, 700, 1000)] + others)
    )
    places = [
        (dice.choice([1, 1, 2]), tuple(dice.sample(GROUPS, dice.choice([1, 1, 2])))),
        *[(1, (dice.choice(GROUPS),))] * dice.randint(0, 1),
    ]
    return Rule(name, tuple(clauses), require=tuple(places))


def next_rules(dice, rules, version):
    """Most rules stay, some under another name."""
    kept = [rule for rule in rules if dice.random() < 0.7]
    kept = [r._replace(name=f"{r.name}.{version}") if dice.random() < 0.3 else r for r in kept]
    kinds = dice.choices(["require", "deny", "allow"], [5, 3, 1], k=max(1, 4 - len(kept)))
    kinds += [] if any(rule.allows for rule in kept) else ["allow"]
    return kept + [a_rule(dice, f"rule {version}-{n}", kind) for n, kind in enumerate(kinds)]
