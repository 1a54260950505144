from datetime import timedelta

from django.utils import timezone

from approvals.accounts.stand_ins import name_stand_in
from approvals.policy.proposals import propose
from approvals.restores import holds
from approvals.stuck.detection import find_stuck
from tests.support.policies import governors, set_policy
from tests.support.runs.governed import SMALL, with_a_cfo
from tests.support.web.accounts import manage


def test_no_rule_approves_a_run_that_may_repeat_a_lost_one(world, clock):
    set_policy(workflow := with_a_cfo(world), [SMALL])
    holds.hold_everything(actor="test")
    manage("after_restore", "confirm", "--all")
    clock.shift(60)
    run = world.start(workflow, amount=40)
    assert "restored" in world.gate(run).needs["notes"][0]
    assert world.approve(run).status == "completed"

    clock.shift(timedelta(days=3))
    assert world.advance(world.start(workflow, amount=40)).status == "completed"


def test_the_report_lists_policies_and_stand_ins_and_no_proposal_is_held(world):
    set_policy(workflow := with_a_cfo(world), [SMALL])
    propose(workflow, [], actor=governors(workflow)[0])
    ends_at = timezone.now() + timedelta(days=1)
    name_stand_in(world.second, world.third, actor=world.second, ends_at=ends_at)
    report = "\n".join(manage("after_restore", "declare"))
    assert "The policy of payment is at version 1." in report
    assert "third stands in for second from" in report
    assert "Runs held: 0." in report and find_stuck(None) == []
