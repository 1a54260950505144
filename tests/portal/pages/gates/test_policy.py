"""What a gate's page, the table of gates and the inbox say of a policy and of stand-ins."""

import hashlib
import re
from datetime import timedelta
from functools import partial
from urllib.parse import urlencode

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from approvals.accounts.stand_ins import end_stand_in, name_stand_in
from approvals.policy.proposals import propose
from approvals.sdk import Review
from portal.pages.inbox import waiting
from portal.web.links import gate_path, run_path
from tests.support.effects import pay
from tests.support.policies import governors, set_policy
from tests.support.web.pages import Tab, as_, credit, form_data, refund, words
from workflows.sdk import parallel, suspend_for

TIERS = [{"count": 2, "groups": ["Finance"]}, {"count": 1, "groups": ["cfo"]}]
LARGE = {"name": "large", "when": "call.arguments.amount > 1000", "require": TIERS}
BARRED = {"name": "unlucky", "when": "call.arguments.amount == 13", "deny": "Never <b>13</b>."}
BUDGET = {"sum": "call.arguments.amount", "max": 15, "per": "24h"}
SMALL = {"name": "small & safe", "when": "call.arguments.amount <= 10", "allow": BUDGET}


@pytest.fixture
def world(world):
    world.clerk = world.person("clerk", groups=["reviewers", "Finance"])
    world.teller = world.person("teller", groups=["reviewers", "Finance"])
    world.chief = world.person("chief", groups=["reviewers", "cfo"])
    return world


def governed(world, function=refund, rules=(LARGE, BARRED, SMALL)):
    workflow = world.define(function)
    set_policy(workflow, list(rules))
    return workflow


def large_gate(world):
    return world.gate(world.start(governed(world), amount=5000))


def stand_in(person, other):
    return name_stand_in(person, other, actor=person, ends_at=timezone.now() + timedelta(days=1))


def titles(account, query=""):
    return [line.approval.title for line in as_(account).get(f"/?{query}").context["lines"]]


def wires(count: int = 2):
    def one(number):
        suspend_for({}, title=f"Wire {number}", connectors=[pay.call(2000 + number)])

    parallel({f"n{number}": partial(one, number) for number in range(count)})


def test_a_gate_shows_its_places_as_they_are_filled(world):
    gate = large_gate(world)
    tab = Tab(world.clerk, gate)
    assert "Needs 2 from Finance and 1 from cfo" in tab.text
    assert re.search(r"What it needs large When .*amount.* 1,000", tab.text)
    assert "2 people from Finance 2 open" in tab.text and "version 1 of the policy" in tab.text
    assert "Who can decide chief · cfo clerk (you) · Finance teller · Finance" in tab.text
    tab.press("approve")
    assert "2 people from Finance clerk approved 1 open" in tab.text
    assert "You have approved. It waits for 1 from Finance and 1 from cfo." in tab.text
    assert "needs 1 from Finance and 1 from cfo" in Tab(world.viewer, run_path(gate.run)).text

    Tab(world.teller, gate).press("endorse")
    assert "Still needs 1 from cfo" in Tab(world.chief, "/").text
    assert "Who can decide: chief" in Tab(world.viewer, run_path(gate.run)).text
    tab = Tab(world.chief, gate)
    assert "Yours is the last approval needed" in tab.text
    tab.press("endorse")
    assert "Approved by clerk, teller and you" in tab.text
    assert "What it needed large Met" in tab.text and "cfo chief approved" in tab.text


def test_a_reviewer_who_would_fill_no_place_is_not_asked_but_may_reject(world):
    gate = large_gate(world)
    assert (titles(world.reviewer), titles(world.chief)) == ([], ["Refund 5000"])
    tab = Tab(world.reviewer, gate)
    assert "Your approval would fill no open place" in tab.text
    assert "reviewer, second, third may also vote" in tab.text
    tab.press("reject")
    assert "Rejected by you" in tab.text and "2 open" not in tab.text


@pytest.mark.parametrize("few", [1, 100])
def test_the_inbox_is_the_same_however_few_gates_want_a_person(world, monkeypatch, few):
    monkeypatch.setattr(waiting, "FEW", few)
    # Together these names are too long for an entry of an index.
    crowd = [hashlib.shake_128(bytes([n])).hexdigest(70) for n in range(40)]
    places = [{"count": 1, "groups": crowd[n : n + 10]} for n in range(0, 40, 10)]
    wide = {"name": "wide", "when": "call.arguments.amount == 77", "require": [*places, *TIERS]}
    workflow = governed(world, rules=[LARGE, wide])
    stand_in(world.chief, world.second)
    for amount in (50, 5000, 6000):
        world.start(workflow, amount=amount)
    wanted = ["Refund 50", "Refund 5000", "Refund 6000"]
    assert titles(world.reviewer) == wanted[:1]
    assert titles(world.chief) == titles(world.second) == wanted
    world.start(workflow, amount=77)
    assert titles(world.reviewer) == wanted[:1]
    assert titles(world.chief) == [*wanted, "Refund 77"]


def test_the_gates_own_terms_are_shown_beside_the_rules(world):
    def guarded():
        suspend_for({}, connectors=[pay.call(5000)], review=Review(groups=["operators"]))

    text = Tab(world.clerk, world.gate(world.start(governed(world, guarded)))).text
    assert "Needs 2 from Finance, 1 from cfo and 1 from operators" in text
    assert "The gate's own terms" in text and "Too few people can decide this" in text
    assert "Only members of operators" not in text


def test_a_rule_that_depends_on_the_answer_says_so(world):
    gate = world.gate(world.start(governed(world, credit, [LARGE, BARRED])))
    tab = Tab(world.reviewer, gate)
    assert "May need 2 from Finance" in tab.text and "for the reviewer to supply" in tab.text
    [amount] = (name for name in form_data(tab.response) if "amount" in name)
    assert tab.press("approve", {amount: "13", "comment": "Kept"}) == 400
    assert "forbids this answer: Never <b>13</b>." in tab.text and "Kept" in tab.text
    tab.press("approve", {amount: "20"})
    assert "Approved by you" in tab.text


def test_a_deny_that_cannot_be_evaluated_blocks_and_leads_to_the_policy(world):
    workflow = governed(world, rules=[BARRED | {"when": "call.arguments.country == 'XX'"}])
    tab = Tab(world.reviewer, world.gate(world.start(workflow)))
    assert "The rule “unlucky” might forbid it" in tab.text and "approve" not in tab.buttons
    assert 'href="/workflows/refund/policy"' in tab.html


def test_a_gate_that_a_rule_closed_names_it_everywhere(world):
    workflow = governed(world)
    allowed, denied, over = (world.start(workflow, amount=amount) for amount in (10, 13, 10))
    tab = Tab(world.viewer, allowed.approvals.get())
    assert "Approved by the rule “small & safe”" in tab.text
    assert "Charged 10 to the budget of small & safe" in tab.text
    assert "which proposer and signer signed" in tab.text
    assert "The rule “small & safe” approved it" in tab.text
    assert "rule=small%20%26%20safe" in tab.html
    tab = Tab(world.viewer, denied.approvals.get())
    assert "Rejected by the rule “unlucky”" in tab.text and "Never <b>13</b>." in tab.text
    assert "<b>" not in tab.html
    assert "Rejected by the rule “unlucky”" in Tab(world.viewer, run_path(denied)).text
    text = Tab(world.reviewer, world.gate(over)).text
    assert re.search("Why no rule approved it [^.]*budget", text)
    assert "approved by the rule “small & safe”" in text  # It repeats the first one's call.


def test_the_gates_that_rules_closed_have_a_list(world):
    workflow = governed(world)
    world.approve(world.start(workflow, amount=50))
    assert "Closed by a rule" not in Tab(world.viewer, "/").text
    for amount in (7, 13, 8):
        world.start(workflow, amount=amount)
    assert "Closed by a rule" in Tab(world.viewer, "/").text
    for query, amounts in {
        "": [8, 13, 7],
        "status=rejected": [13],
        "workflow=refund&rule=small+%26+safe": [8, 7],
        "rule=large": [],
        "q=unheard": [],
    }.items():
        assert titles(world.viewer, f"view=rules&{query}") == [f"Refund {n}" for n in amounts]
    text = Tab(world.viewer, "/?view=rules").text
    assert "Any rule small & safe unlucky" in text
    assert "Call: Amount 13" in text and "by the rule “unlucky”" in text
    assert "a filter that cannot be used" in Tab(world.viewer, "/?view=rules&rule=%00").text
    assert titles(world.outsider, "view=rules") == []
    assert "unlucky" not in Tab(world.outsider, "/?view=rules").text


def test_a_stand_in_votes_for_someone_and_every_page_says_so(world):
    gate = large_gate(world)
    stand_in(world.chief, world.reviewer)
    assert titles(world.reviewer) == ["Refund 5000"]
    tab = Tab(world.reviewer, gate)
    assert "reviewer for chief (you) · cfo" in tab.text
    assert form_data(tab.response)["for"] == str(world.chief.pk)
    tab.press("approve")
    assert "Approved by reviewer for chief" in tab.text
    tab = Tab(world.chief, gate)
    assert "reviewer has approved for you" in tab.text and "endorse" not in tab.buttons
    world.approve(gate.run, by=world.clerk)
    world.approve(gate.run, by=world.teller)
    assert "Approved by reviewer for you, clerk and teller" in Tab(world.chief, gate).text
    assert "by reviewer for chief, clerk and teller" in Tab(world.viewer, "/?view=history").text
    assert "reviewer for chief voted to approve" in Tab(world.viewer, run_path(gate.run)).text


def test_a_stand_in_who_has_a_place_of_their_own_chooses(world):
    gate = large_gate(world)
    stand_in(world.chief, world.clerk)
    tab = Tab(world.clerk, gate)
    assert "As yourself (Finance) For chief, as their stand-in (cfo)" in tab.text
    assert form_data(tab.response)["for"] == str(world.clerk.pk)
    assert tab.press("approve", {"for": str(world.chief.pk), "comment": "x" * 100_000}) == 400
    tab.press("approve", {"comment": ""})
    assert [str(vote) for vote in gate.votes.all()] == ["clerk for chief"]


@pytest.mark.parametrize("whom", ["x", "0", "9" * 30, "²", "teller"])
def test_nobody_votes_for_someone_whom_they_do_not_stand_in_for(world, whom):
    gate = large_gate(world)
    whom = str(world.teller.pk) if whom == "teller" else whom
    assert Tab(world.clerk, gate).press("approve", {"for": whom}) in (400, 403)
    assert not gate.votes.exists()


def test_a_vote_is_never_cast_for_another_than_the_page_said(world):
    run = world.start(governed(world, wires))
    period = stand_in(world.chief, world.reviewer)
    page, table = (
        Tab(world.reviewer, at) for at in (run.approvals.first(), f"{run_path(run)}/gates")
    )
    assert table.text.count("You decide this for chief") == 2
    table.press("tick_all")
    end_stand_in(period, actor=world.chief)
    for tab in (page, table):
        tab.press("approve")
        assert "You are not standing in for chief" in tab.text
    assert not any(gate.votes.exists() for gate in run.approvals.all())


def test_the_table_of_gates_follows_the_policy(world):
    run = world.start(governed(world, wires))
    path = f"{run_path(run)}/gates"
    stand_in(world.chief, world.second)
    assert Tab(world.reviewer, path).text.count("would fill no open place") == 2
    for person, left in ((world.second, "2 from Finance"), (world.clerk, "1 from Finance")):
        tab = Tab(person, path)
        tab.press("tick_all")
        tab.press("approve")
        assert tab.text.count(f"Still needs {left}") == 2
    assert "second has approved this for you" in Tab(world.chief, path).text


def test_a_proposal_is_in_the_other_governors_inbox(world):
    workflow = world.define(refund)
    proposer, signer = governors(workflow)
    proposal = propose(workflow, [LARGE], actor=proposer, comment="For the auditors")
    assert titles(proposer) == titles(world.reviewer) == []
    assert "not a reviewer yet" not in Tab(proposer, "/").text
    assert "Change of policy For the auditors" in Tab(signer, "/").text
    assert "do not have the govern permission" in Tab(world.reviewer, proposal).text
    text = Tab(world.viewer, run_path(proposal.run)).text
    assert "only records a proposal" in text and "Who can decide: signer" in text
    tab = Tab(signer, proposal)
    assert "2 people from Finance" in tab.text and "baseVersion" not in tab.text
    tab.press("approve")
    assert "Approved by you" in tab.text and workflow.policies.get().version == 1


def test_a_proposal_is_never_decided_from_a_table(world):
    workflow = world.define(refund)
    proposer, signer = governors(workflow)
    proposal = propose(workflow, [LARGE], actor=proposer)
    path = f"{run_path(proposal.run)}/gates"
    tab = Tab(signer, path)
    assert "decided on its own page" in tab.text and not tab.buttons
    for action in ("approve", "reject"):
        ticked = {"action": action, f"item:{proposal.pk}:": "on"}
        assert "1 gate was not" in words(tab.client.post(path, ticked, follow=True))
    assert not proposal.votes.exists()


def test_a_call_that_the_policy_stalled_says_what_resume_does(world):
    def open_ended():
        suspend_for({}, connectors=[pay.name])
        pay(13)

    run = world.approve(world.start(governed(world, open_ended, [BARRED])))
    assert "Never <b>13</b>." in Tab(world.viewer, run_path(run)).text
    assert "against the policy in force" in Tab(world.operator, f"{run_path(run)}/resume").text


def test_the_number_of_queries_does_not_grow_with_gates_or_people(world):
    workflow = governed(world, wires)
    stand_in(world.chief, world.second)

    def queries(count):
        stand_in(world.person(f"away-{count}", groups=["reviewers", "cfo"]), world.second)
        run = world.start(workflow, count=count)
        for gate in world.gates(run).values():
            world.approve(run, gate.step_key, by=world.clerk)
        client, counts = as_(world.second), []
        for path in ("/", gate_path(gate), f"{run_path(run)}/gates", run_path(run)):
            with CaptureQueriesContext(connection) as captured:
                assert client.get(path).status_code == 200
            counts.append(len(captured))
        return counts

    queries(1)  # Later runs repeat its call, and find the policy parsed.
    assert queries(2) == queries(4)


def test_a_gate_that_two_rules_approved_is_listed_under_each(world):
    names = ["first", 'the "2nd"', "notes", "Größe"]
    rules = [SMALL | {"name": name} for name in names]
    rules[2]["when"] = "call.arguments.amount == 3"
    workflow = governed(world, rules=rules)
    for amount in (3, 7):
        world.start(workflow, amount=amount)
    found = [titles(world.viewer, urlencode({"view": "rules", "rule": name})) for name in names]
    both = ["Refund 7", "Refund 3"]
    assert found == [both, both, ["Refund 3"], both]


def test_an_open_gate_that_a_new_version_would_allow_says_why_it_waits(world):
    workflow = governed(world, rules=[LARGE])
    small, other = (world.gate(world.start(workflow, amount=amount)) for amount in (5, 50))
    set_policy(workflow, [SMALL])
    assert "Why no rule approved it It was already open" in Tab(world.reviewer, small).text
    assert "Why no rule" not in Tab(world.reviewer, other).text


def test_a_stand_in_who_has_voted_is_offered_no_other_place(world):
    gate = large_gate(world)
    stand_in(world.chief, world.clerk)
    tab = Tab(world.clerk, gate)
    tab.press("approve")
    assert "as their stand-in" not in tab.text
    tab.press("reject")
    assert {str(vote) for vote in gate.votes.all()} == {"clerk"}
