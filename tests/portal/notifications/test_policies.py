"""Mail follows the policy, and tells of stand-ins."""

import pytest

from approvals.accounts.profile import set_wants_mail
from approvals.accounts.stand_ins import end_stand_in
from approvals.gates.assignment import add_comment
from approvals.models import Approval
from approvals.passkeys.challenges import REMOVING
from approvals.passkeys.enrolment import remove_passkey, reset_passkeys
from approvals.policy.proposals import propose
from approvals.sdk import Review
from portal.models import Delivery
from portal.notifications.destinations import add_channel, add_webhook
from portal.notifications.fanout import fan_out
from tests.support.passkeys import Device
from tests.support.policies import governors, set_policy
from tests.support.stand_ins import TIERS, named, officers, tipping
from tests.support.web.accounts import ask, asking

from .support import deliver


@pytest.fixture
def news(mailbox):
    """Who has been mailed since the last call, and under which subject."""

    def sent():
        mailbox.messages.clear()
        deliver()
        subjects = {name: mailbox.only(name)["subject"] for name in mailbox.readers()}
        return {name: text.removeprefix("[Countersign] ") for name, text in subjects.items()}

    return sent


def test_only_those_with_an_open_place_and_their_stand_ins_are_asked(world, news, mailbox):
    cfo, clerk = officers(world)
    set_policy(workflow := world.define(ask), TIERS)
    named(cfo, world.second)
    news()
    run = world.start(workflow)
    assert set(news()) == {"cfo", "clerk", "second"}
    world.approve(run, by=clerk)
    assert news() == {}
    world.approve(run, by=world.second)
    assert set(news()) == {"requester"}
    assert "approved by clerk and second for cfo" in mailbox.only("requester").get_content()


def test_a_new_rule_asks_those_it_adds_and_nobody_twice(world, news):
    officers(world)
    run = world.start(asking(Review(groups=["finance"])))
    assert set(news()) == {"clerk"}
    for rules, asked in ((TIERS, {"cfo"}), ([], set()), (TIERS, set())):
        set_policy(run.workflow, rules)
        world.sweep()
        told = {name for name, subject in news().items() if subject == "Decision needed: Pay 10"}
        assert told == asked


def test_an_escalation_reaches_voters_and_those_still_wanted(world, news, clock):
    _, clerk = officers(world)
    set_policy(workflow := world.define(asking(Review(sla=60))), TIERS)
    world.approve(world.start(workflow), by=clerk)
    news()
    clock.shift(61)
    world.sweep()
    told = {name for name, subject in news().items() if subject.startswith("Escalated")}
    assert told == {"cfo", "clerk"}


def test_a_proposal_goes_to_the_other_governors(world, news):
    officers(world)
    proposer, _ = governors(workflow := world.define(ask))
    named(world.reviewer, world.second)
    news()
    propose(workflow, TIERS, actor=proposer)
    [(name, subject)] = news().items()
    assert (name, subject.partition(":")[0]) == ("signer", "Policy change proposed")


def test_only_webhooks_hear_of_what_a_rule_approved(world, news, receiver):
    rule = {"name": "small", "when": "call.connector == 'tip'", "allow": {}}
    set_policy(workflow := world.define(tipping), [rule])
    news()
    add_webhook(workflow, receiver.url, actor="test")
    add_channel(workflow, f"json://127.0.0.1:{receiver.port}", actor="test")
    run = world.start(workflow)
    fan_out()
    queued = Delivery.objects.filter(run=run).values_list("destination__kind", "event")
    assert sorted(queued) == [("webhook", "decided"), ("webhook", "filed")]
    add_comment(Approval.objects.get(run=run), actor=world.viewer, text="What was this for?")
    assert news() == {"requester": "New comment: Tip"}


def test_the_requester_is_told_which_rule_rejected_it_but_not_its_reason(world, news, mailbox):
    rule = {"name": "no tips", "when": "call.connector == 'tip'", "deny": "private-reason"}
    set_policy(workflow := world.define(tipping), [rule])
    news()
    world.start(workflow)
    assert news() == {"requester": "Rejected: Tip"}
    body = mailbox.only("requester").get_content()
    assert "rejected by the rule “no tips”" in body and "private" not in body


def test_both_people_hear_of_a_stand_in_and_the_principal_always_does(world, news, mailbox):
    world.define(ask)
    row = named(world.reviewer, world.second, by=world.person("root", superuser=True))
    assert news() == dict.fromkeys(["reviewer", "second"], "Stand-in named: second for reviewer")
    body = mailbox.only("reviewer").get_content()
    assert f"until {row.ends_at.day} {row.ends_at:%b %Y}" in body and "named by root" in body
    end_stand_in(row, actor=world.second)
    assert news() == {"reviewer": "Stand-in ended: second for reviewer"}
    set_wants_mail(world.third, False, actor="test")
    set_wants_mail(world.reviewer, False, actor="test")
    named(world.reviewer, world.third)
    assert news() == {"reviewer": "Stand-in named: third for reviewer"}


def test_changes_to_passkeys_are_mailed_even_with_mail_off(world, news, mailbox):
    set_wants_mail(world.reviewer, False, actor="test")
    laptop = Device().enrol(world.reviewer)
    assert news() == {"reviewer": "Passkey added: Laptop"}
    phone = Device().enrol(world.reviewer, "Phone", with_=laptop)
    Device().enrol(world.reviewer, "Key", with_=laptop)
    remove_passkey(laptop.passkey, proof=phone.prove(REMOVING))
    assert news() == {"reviewer": "2 passkeys were added (and 1 more)"}
    reset_passkeys(world.reviewer, actor="test")
    assert news() == {"reviewer": "Passkeys reset: By test"}
    assert "tell an operator" in mailbox.only("reviewer").get_content()
