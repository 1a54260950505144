from approvals.sdk import connector
from tests.support.policies import set_policy
from workflows.sdk import suspend_for


def test_smoke(world):
    @connector("pay")
    def pay(amount):
        return amount

    def flow(amount):
        suspend_for("Pay?", connectors=[pay.call(amount=amount)])
        return pay(amount=amount)

    w = world.define(flow)
    cfo = world.person("cfo", groups=["reviewers", "cfo"])
    set_policy(
        w,
        [
            {
                "name": "l",
                "when": "call.arguments.amount>100",
                "require": [{"count": 1, "groups": ["cfo"]}],
            },
            {
                "name": "s",
                "when": "call.arguments.amount<10",
                "allow": {"sum": "call.arguments.amount", "max": 10, "per": "24h"},
            },
            {"name": "d", "when": "call.arguments.amount==50", "deny": "No."},
        ],
    )
    run = world.start(w, amount=500)
    assert world.approve(run).status == "suspended"
    assert world.approve(run, by=cfo).result == 500
    assert world.start(w, amount=5).approvals.get().rule == "s"
    assert world.start(w, amount=50).approvals.get().status == "rejected"
