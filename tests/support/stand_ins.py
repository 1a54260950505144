"""A policy that wants particular people, and stand-ins for them."""

from datetime import timedelta

from django.utils import timezone

from approvals.accounts.stand_ins import name_stand_in
from approvals.sdk import connector
from tests.support.policies import set_policy
from tests.support.world import YES_OR_NO
from workflows.sdk import suspend_for

DAY = timedelta(days=1)
_PLACES = [{"count": 1, "groups": ["finance"]}, {"count": 1, "groups": ["cfo"]}]
TIERS = [{"name": "large", "when": "request.pay >= 10", "require": _PLACES}]


@connector("tip")
def tip(amount):
    return "sent"


def tipping():
    suspend_for({}, YES_OR_NO, title="Tip", connectors=[tip.call(5)])


def allowed_by_rule(world):
    """A gate that a rule approved and charged to its budget."""
    budget = {"sum": "call.arguments.amount", "max": 100, "per": "24h"}
    rule = {"name": "small", "when": "call.connector == 'tip'", "allow": budget}
    set_policy(workflow := world.define(tipping), [rule])
    return world.start(workflow).approvals.get()


def officers(world):
    """The two who meet `TIERS`."""
    cfo = world.person("cfo", groups=["reviewers", "cfo"])
    return cfo, world.person("clerk", groups=["reviewers", "finance"])


def named(person, stand_in, by=None, starts=0, ends=1):
    """The dates are in days from now."""
    now = timezone.now()
    dates = {"starts_at": now + starts * DAY, "ends_at": now + ends * DAY}
    return name_stand_in(person, stand_in, actor=by or person, **dates)
