import json
from datetime import timedelta

import pytest
from django.contrib.auth.models import Group
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from approvals.accounts.stand_ins import name_stand_in
from approvals.models import Notice
from portal.notifications import events
from tests.support.policies import governors, set_policy
from tests.support.world import SECRET

from .support import APPROVE, ok, refusal, suspended

POLICY = "/workflows/deploy/policy"
RULES = [
    {
        "name": "large",
        "when": "call.connector == 'pay' && double(call.arguments.amount) > 10000",
        "require": [{"count": 2, "groups": ["finance"]}],
    },
    {"name": "embargo", "when": "call.arguments.country in ['XX']", "deny": "We do not pay there."},
    {
        "name": "small",
        "when": "call.connector == 'pay' && double(call.arguments.amount) <= 100",
        "allow": {"sum": "call.arguments.amount", "max": 1000, "per": "24h"},
    },
]


@pytest.fixture(autouse=True)
def people(world, outside):
    world.proposer, world.signer = governors(outside)
    Group.objects.create(name="finance").user_set.add(world.reviewer, world.second)


@pytest.fixture
def file(api):
    def file(amount, country="DE"):
        call = {"connector": "pay", "arguments": {"amount": amount, "country": country}}
        path = f"/workflows/deploy/runs/{amount}-{country}/summary"
        return ok(api("bot").put(path, suspended({"connectors": [call]})))["approvals"][0]

    return file


def decide(caller, approval, **body):
    return caller.post(f"/approvals/{approval['id']}/decide", APPROVE | body)


def test_a_policy_is_proposed_approved_and_read_back(api):
    assert ok(api("viewer").get(POLICY)) == {"version": 0, "rules": []}
    proposal = ok(api("proposer").post(POLICY, {"rules": RULES, "comment": "Tiers."}), 202)
    assert (proposal["status"], proposal["isProposal"]) == ("pending", True)
    assert proposal["request"] == {"baseVersion": 0, "rules": RULES, "comment": "Tiers."}
    assert refusal(decide(api("proposer"), proposal)) == (403, "self_decision")
    assert refusal(decide(api("reviewer"), proposal)) == (403, "not_eligible")
    assert ok(decide(api("signer"), proposal))["status"] == "approved"
    assert ok(api("viewer").get(POLICY)) == {"version": 1, "rules": RULES}

    stale = api("proposer").post(POLICY, {"rules": [], "baseVersion": 0})
    assert refusal(stale) == (409, "policy_changed")
    removal = ok(api("signer").post(POLICY, {"rules": [], "baseVersion": 1.0}), 202)
    ok(decide(api("proposer"), removal))
    newest = ok(api("viewer").get(f"{POLICY}/versions", limit=1))
    [first] = ok(api("viewer").get(newest["next"]))["results"]
    assert (newest["results"][0]["version"], first["version"], first["rules"]) == (2, 1, RULES)
    assert (first["proposedBy"], first["approvedBy"]) == ("proposer", "signer")
    assert first["approvalId"] == proposal["id"]


def test_a_proposer_withdraws_by_cancelling_its_run(api):
    proposal = ok(api("proposer").post(POLICY, {"rules": RULES}), 202)
    ok(api("proposer").post(f"/workflows/deploy/runs/{proposal['runId']}/cancel"))
    assert refusal(decide(api("signer"), proposal)) == (409, "already_closed")


def test_who_may_not_propose_is_told_so_before_any_fault_in_the_body(api):
    assert refusal(api("outsider").post(POLICY, b"{")) == (404, "not_found")
    assert refusal(api("reviewer").post(POLICY, b"{")) == (403, "forbidden")


def test_each_bad_rule_is_named_with_its_place(api):
    bad = [
        RULES[0] | {"require": [{"count": 0, "groups": ["finance"]}]},
        RULES[1] | {"when": "1 +"},
    ]
    response = api("proposer").post(POLICY, {"rules": bad})
    assert refusal(response) == (400, "invalid_policy")
    count, when = response.json()["errors"]
    assert count["path"] == ["rules", 0, "require", 0, "count"] and "large" in count["detail"]
    assert when["path"] == ["rules", 1, "when"]
    assert '"embargo", when, line 1, column 4' in when["detail"]


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ({}, "invalid_request"),
        (RULES, "invalid_request"),
        ({"rules": RULES, "baseVersion": "0"}, "invalid_request"),
        ({"rules": None}, "invalid_policy"),
        ({"rules": RULES[0]}, "invalid_policy"),
        ({"rules": [RULES[1]] * 5_000}, "invalid_policy"),
        ({"rules": [RULES[1] | {"name": "a\0"}]}, "invalid_policy"),
        ({"rules": [RULES[1] | {"deny": "\ud800"}]}, "invalid_policy"),
        ({"rules": [RULES[1] | {"name": SECRET, "when": "1 +"}]}, "secret_detected"),
        ({"rules": [RULES[1] | {SECRET: 1}]}, "secret_detected"),
        ({"rules": []}, "invalid_input"),
    ],
)
def test_a_bad_body_is_a_400_that_quotes_no_secret(api, body, code):
    response = api("proposer").post(POLICY, body)
    assert refusal(response) == (400, code) and SECRET not in response.text


def test_likely_mistakes_come_back_as_warnings(api, file):
    file(5)
    assert ok(api("proposer").post(POLICY, {"rules": RULES}), 202)["warnings"] == []
    misspelt = RULES[1] | {"when": "call.arguments.contry == 'XX'"}
    [warning] = ok(api("proposer").post(POLICY, {"rules": [misspelt]}), 202)["warnings"]
    assert "embargo" in warning and "country" in warning


def test_gates_that_rules_closed_name_them_and_can_be_listed(api, outside, file):
    set_policy(outside, RULES)
    allowed, denied, left = file("99.50"), file(5, "XX"), file(500)
    shown = [(a["status"], a["rule"], a["decidedBy"], a["votes"]) for a in (allowed, denied, left)]
    assert shown == [
        ("approved", "small", None, []),
        ("rejected", "embargo", None, []),
        ("pending", None, None, []),
    ]
    assert allowed["decidedAt"] and allowed["needs"]["allowedBy"] == ["small"]
    assert denied["comment"] == "We do not pay there."
    assert (left["needs"], left["policyVersion"], left["isProposal"]) == (None, 1, False)

    def listed(**query):
        return ok(api("viewer").get("/approvals", **query))["results"]

    assert listed(byRule="true") == [denied, allowed] and listed(rule="small") == [allowed]
    assert listed(byRule="false", isProposal="false") == [left]
    assert [one["isProposal"] for one in listed(isProposal="true")] == [True]
    assert ok(api("viewer").get(f"{POLICY}/budgets"))["results"] == [
        {
            "rule": "small",
            "max": "1000",
            "per": "24h",
            "used": "99.50",
            "left": "900.50",
            "calls": 1,
        }
    ]
    notices = events.described(Notice.objects.filter(approval=allowed["id"], kind="decided"))
    [hook] = map(json.loads, events.bodies(list(notices)))
    assert (hook["type"], hook["data"]) == ("approval.decided", allowed)


def test_needs_follow_the_votes_and_a_stand_in_says_for_whom(api, world, outside, file):
    set_policy(outside, RULES)
    until = timezone.now() + timedelta(days=1)
    for person in (world.reviewer, world.second):
        name_stand_in(person, world.third, actor=person, ends_at=until)
    gate = file(20_000)
    assert refusal(decide(api("third"), gate, **{"for": "nobody"})) == (400, "unknown_name")
    assert refusal(decide(api("third"), gate, **{"for": "viewer"})) == (403, "not_eligible")

    gate = ok(decide(api("third"), gate, **{"for": " Second@example.com"}))
    by = [{"by": "third", "for": "second"}]
    assert [{"by": vote["by"], "for": vote["for"]} for vote in gate["votes"]] == by
    finance = {"count": 2, "groups": ["finance"], "filledBy": by, "open": 1}
    assert gate["needs"] == {
        "own": [{"count": 1, "groups": [], "filledBy": by, "open": 0}],
        "rules": [{"name": "large", "why": None, "passkey": False, "places": [finance]}],
        "allowedBy": [],
        "notes": [],
    }
    gate = ok(decide(api("reviewer"), gate))
    [place] = gate["needs"]["rules"][0]["places"]
    assert (gate["status"], place["open"]) == ("approved", 0)
    assert place["filledBy"] == [*by, {"by": "reviewer"}]


def test_a_list_takes_no_more_queries_for_more_gates(api, outside, file):
    set_policy(outside, RULES)
    counts = []
    for amounts in ([20_000], [20_001, 20_002, 20_003]):
        for amount in amounts:
            ok(decide(api("reviewer"), file(amount)))
        viewer = api("viewer")
        with CaptureQueriesContext(connection) as queries:
            ok(viewer.get("/approvals"))
        counts.append(len(queries))
    assert counts[0] == counts[1]
