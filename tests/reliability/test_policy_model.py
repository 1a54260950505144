"""No call runs unless the policy in force was met by people who were not barred.

Nor is anything refused that the policy permits. MODEL_EXAMPLES sets how many seeds are tried.
"""

import os
import random
from collections import Counter

import pytest
from django.db import transaction

from approvals.accounts.groups import create_group
from tests.support import sampling
from tests.support.runs.audited import findings
from tests.support.runs.outside_engine import Engine

from .policy.cases import GROUPS, PEOPLE
from .policy.office import Office

ACTIONS = 100
ALWAYS = {"called", "called with places filled"}
USUALLY = {
    *("allowed by a rule", "sent to people by a budget", "denied by a rule", "blocked"),
    *("amended", "lapsed", "approved for another", "approved by a change of policy"),
    *("call refused", "vote refused: self_decision"),
}


@pytest.mark.parametrize("kind", ["native", "reported"])
def test_gates_and_calls_follow_the_policy(world, clock, kind):
    for name in GROUPS:
        create_group(name, actor="test")
    for name in PEOPLE[4:]:
        setattr(world, name, world.person(name))
    engine, reached = Engine(world) if kind == "reported" else None, Counter()
    for seed in range(int(os.environ.get("MODEL_EXAMPLES", sampling.examples(8)))):
        print("Seed", seed)
        with transaction.atomic():
            office = Office(world, engine, clock, random.Random(f"{kind} {seed}"), reached)
            office.change_the_policy()
            for _ in range(ACTIONS):
                office.act()
            assert findings() == []
            transaction.set_rollback(True)
    print(dict(reached))
    assert (ALWAYS if sampling.is_fast else ALWAYS | USUALLY) <= (+reached).keys()
