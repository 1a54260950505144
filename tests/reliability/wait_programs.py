"""Programs with every kind of wait, from a seeded `random.Random`.

Hypothesis prefers small programs, and these rules only meet each other in large ones. What a wait
does to bars and grants shows in the gate or the call that follows it.
"""

from .programs import REVIEWERS, tried

CALLBACKS = ("bank", "post")
_GATE, _FAILS = ("gate", 1, None, 1, True, False), ("step", "plain", True)
_CALL, _LOST = tried("call", "plain", "done"), tried("call", "plain", "lost")


def program(dice):
    def timeout():
        return dice.choice([None, 15])

    def revisable():
        return "gate", dice.choice([1, 1, 2]), timeout(), 1, dice.random() < 0.5, True

    def child(depth):
        return "child", story(depth - 1)

    def branches(make):
        # Of two waits that began in one instant, the first by name counts as the longer.
        return {name: make() for name in dice.sample(["a", "b", "main"], 2)}

    def statement(depth):
        nested = ["child", "child", "parallel", "parallel", "batch", "loop"] if depth else []
        match dice.choice(["ask", "callback", *(nested or ["gate"])]):
            case "ask":
                return "ask", dice.choice([(), REVIEWERS]), timeout()
            case "callback":
                return "callback", dice.choice(CALLBACKS), timeout()
            case "child":
                return child(depth)
            case "parallel":
                bodies = branches(lambda: dice.choice([story(depth - 1), [child(depth)]]))
                return "parallel", bodies, dice.random() < 0.3, 1
            case "batch":  # Overlapping branches would race for callbacks, but children cannot.
                return "parallel", branches(lambda: [child(depth)]), dice.random() < 0.5, 2
            case "loop":
                return "loop", 2, story(depth - 1)
        return revisable()

    def wait(depth):
        return tried(*statement(depth)) if dice.random() < 0.7 else statement(depth)

    def story(depth):
        return dice.choice(
            [
                [wait(depth), _GATE],
                [tried(*revisable()), wait(depth), revisable(), _CALL],
                [_GATE, tried(*revisable()), wait(depth), _GATE],
                [_GATE, wait(depth), dice.choice([_CALL, _CALL, _LOST]), _GATE],
                [wait(depth), wait(0)],
                [wait(depth), _FAILS],
                [statement(depth)],
            ]
        )

    return [("try", story(dice.choice([1, 1, 2]))), *story(0)]
