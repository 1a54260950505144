"""A pass's last commit presumes the policy, which must cost nothing and never miss a change."""

import pytest
from django.db import connection
from django.db.models.sql.compiler import SQLCompiler

from approvals.accounts.profile import rename_account
from approvals.gates.decisions import decide
from approvals.runs import start_run
from approvals.sdk import connector
from tests.support.payments import HUGE, requiring
from tests.support.policies import set_policy
from workflows.db.pipeline import Pipeline
from workflows.runtime.executor import execute
from workflows.sdk import suspend_for

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def paying(world):
    @connector("pay")
    def pay(amount):
        return amount

    def paying(amount):
        suspend_for("Pay?", connectors=[pay.call(amount=amount)])
        return pay(amount=amount)

    return world.define(paying)


def test_a_process_that_last_saw_an_older_policy_files_under_the_new_one(world, paying):
    assert world.start(paying, amount=5000).approvals.get().status == "pending"
    set_policy(paying, [HUGE])
    world.start(paying, amount=5)
    # As another process would, this one has not read the policy since the change.
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("workflows.db.presumptions._last_seen", {})
        set_policy(paying, [requiring(cfo=1)])
    gate = world.start(paying, amount=5000).approvals.get()
    assert (gate.status, gate.policy_version, gate.rule_groups) == ("pending", 2, {"cfo"})


def test_a_process_that_knows_a_name_learns_that_it_has_changed(world, paying):
    set_policy(paying, [requiring(when="requestedBy == 'renamed'", cfo=1)])
    gate = world.gate(world.start(paying, amount=5))
    assert not gate.rule_groups
    rename_account(world.requester, "renamed", actor="test")
    assert decide(gate, actor=world.reviewer, approve=True).is_pending


def test_a_rule_adds_no_orm_query_and_no_round_trip_to_a_cycle(world, paying, monkeypatch):
    made = []
    compile, send = SQLCompiler.__init__, Pipeline.run

    def cycle():
        world.start(paying, amount=500)  # So that it has seen what it will presume.
        made.clear()
        with monkeypatch.context() as patch:
            patch.setattr(SQLCompiler, "__init__", lambda *a: made.append("ORM") or compile(*a))
            patch.setattr(Pipeline, "run", lambda *a: made.append("trip") or send(*a))
            run, _ = start_run(paying, {"amount": 500}, actor=world.requester)
            execute(run.pk)
            decide(world.gate(run), actor=world.reviewer, approve=True)
            assert execute(run.pk).result == 500
        return made.copy()

    without = cycle()
    assert ("trip" in without) == (connection.vendor == "postgresql")
    set_policy(paying, [requiring(when="requestedBy == 'requester'", reviewers=1), HUGE])
    assert cycle() == without
