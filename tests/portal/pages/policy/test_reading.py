"""The policy as those who may view its workflow read it."""

from urllib.parse import urlencode

from approvals.gates.decisions import decide
from approvals.policy.proposals import propose
from portal.web.links import gate_path

from .support import DRAFT, EMBARGO, LARGE, POLICY, RULE, SMALL, denial


def test_each_rule_is_a_sentence_and_a_budget_shows_what_is_used_and_left(office, world, clock):
    office.enact(LARGE, EMBARGO, SMALL)
    office.pay("99.95")
    page = office.open(POLICY, world.viewer)
    assert (
        "When the call is to wire and the amount is more than 10,000, "
        "it needs 2 people from finance and 1 person from cfo."
    ) in page.text
    assert "99.95 of 1,000 used in the last 24 hours, by 1 call. 900.05 left." in page.text
    assert "Proposed by proposer, approved by signer" in page.text
    assert DRAFT not in page.response.text

    clock.shift(86_401)
    assert "0 of 1,000 used" in office.open(POLICY).text


def test_the_list_has_each_workflows_version_and_what_is_waiting(office, world):
    assert "bills No policy" in office.open("/policies").text
    office.enact(LARGE)
    propose(office.workflow, [SMALL], actor=office.signer)
    office.open(RULE).send(denial())
    assert "bills 1 proposal waiting You have a draft Version 1" in office.open("/policies").text
    assert "draft" not in office.open("/policies", office.signer).text
    assert "bills" not in office.open("/policies", world.outsider).text


def test_an_earlier_version_stays_readable_with_what_it_changed(office, world):
    office.enact(LARGE, EMBARGO)
    stricter = LARGE | {"when": LARGE["when"].replace("10000", "5000")}
    proposal = propose(office.workflow, [stricter], actor=office.proposer, comment="After audit.")
    decide(proposal, actor=office.signer, approve=True)
    first, second = (office.open(f"{POLICY}/versions/{n}", world.viewer).text for n in (1, 2))
    assert "Version 1 Replaced" in first and "We do not pay there." in first
    assert "Version 2 In force" in second and "Why: After audit." in second
    assert "Large Requires Changed Was When" in second and "Embargo Denies Removed" in second
    assert "than <mark>5,000,</mark> it" in office.open(f"{POLICY}/versions/2").response.text
    for missing in (0, 3, 10**30):
        assert office.open(f"{POLICY}/versions/{missing}").response.status_code == 404


def test_an_open_proposal_shows_its_difference_mistakes_and_effect(office, world):
    world.reject(office.gates[0].run)
    misspelt = {"name": "Typo", "when": "call.connector == 'wier'", "deny": "No."}
    proposal = propose(office.workflow, [LARGE, SMALL, misspelt], actor=office.proposer)
    assert gate_path(proposal) in office.open(POLICY).response.text
    text = office.open(gate_path(proposal), office.signer).text
    assert "This becomes version 1 of the policy at once: 3 rules added." in text
    assert "Did you mean wire?" in text
    assert "Of the last 2 gates, 2 would have gone differently." in text
    assert "1 more would have been approved with no reviewer, including 1 that people rej" in text
    assert "Needs 2 people from finance and 1 person from cfo" in text


def test_a_change_that_reads_the_same_is_spelt_out(office):
    office.enact(LARGE)
    unsafe = LARGE | {"when": "call.connector == 'wire' && call.arguments.amount > 10000"}
    proposal = propose(office.workflow, [unsafe], actor=office.proposer)
    assert f'{unsafe["when"]}",' in office.open(gate_path(proposal)).text.partition("as JSON")[0]


def test_markup_and_hidden_characters_stay_text(office):
    rule = {"name": '<i>"x"</i>', "when": "request.a == '<i>\\u202e'", "deny": "<i>No</i>"}
    office.enact(rule)
    proposal = office.enact(rule | {"deny": "<i>Never</i>"}).proposal
    edit = f"{RULE}?{urlencode({'name': rule['name']})}"
    for path in (POLICY, f"{POLICY}/versions/1", DRAFT, edit, gate_path(proposal)):
        html = office.open(path).response.text
        assert "&lt;i&gt;" in html and "<i>" not in html and "\u202e" not in html
