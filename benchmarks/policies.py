"""A policy for the cycle's workflow. Every rule has to be tried, and one asks for a group."""

from drivers import Driver, account_with

from approvals.accounts.groups import ensure_group, set_members
from approvals.gates.decisions import decide
from approvals.policy.proposals import propose
from workflows.validation.values import Json

GROUP = "release-managers"
_ONE = {"require": [{"count": 1, "groups": [GROUP]}]}
_DEPLOY = "call.connector == 'deploy'"


def _rule(number: int) -> Json:
    """None of these matches. All name the cycle's connector, and most read the changing run ID."""
    run = "call.arguments.run_id"
    when, effect = [
        (f"double(request.release) > {number + 2}", _ONE),
        (f"{run} in ['frozen-{number}', 'retired-{number}']", {"deny": "It is frozen."}),
        (f"{run}.startsWith('hotfix-{number}') && requestedBy != 'sample-operator'", _ONE),
        (f"{run} == 'canary-{number}'", {"allow": {}}),
    ][number % 4]
    return {"name": f"rule {number}", "when": f"{_DEPLOY} && {when}", **effect}


def put_in_force(engine: Driver, count: int) -> None:
    group = ensure_group(GROUP, actor="benchmark")
    set_members(group, [engine.reviewer, engine.colleague], actor="benchmark")
    rules = [*map(_rule, range(count - 1)), {"name": "every deploy", "when": _DEPLOY, **_ONE}]
    first, second = (account_with(f"sample-governor-{n}", "govern") for n in (1, 2))
    proposal = propose(engine.workflows["release"], rules, actor=first)
    if decide(proposal, actor=second, approve=True).status != "approved":
        raise RuntimeError("the policy is not in force")
