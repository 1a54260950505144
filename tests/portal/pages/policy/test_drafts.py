"""Keeping a draft, proposing it, and what becomes of the proposal."""

from approvals.gates.decisions import decide
from approvals.models import Approval
from approvals.policy import limits, proposals
from portal.models import PolicyDraft
from portal.web.links import gate_path
from tests.support.world import SECRET

from .support import DRAFT, EMBARGO, LARGE, POLICY, PROPOSE, RULE, SMALL, denial

UNKNOWN_GROUP = LARGE | {"require": [{"count": 1, "groups": ["finanse"]}]}


def proposed():
    return Approval.objects.filter(is_proposal=True, status="pending")


def names(proposal):
    return [rule["name"] for rule in proposal.request["rules"]]


def test_a_draft_is_its_authors_alone_until_it_is_proposed(office):
    office.open(RULE).send(denial("Mine"))
    assert "Mine Denies Added" in office.open(DRAFT).text
    assert "Mine" not in office.open(DRAFT, office.signer).text + office.open(POLICY).text

    page = office.open(PROPOSE)
    assert "It takes effect when signer approves it." in page.text
    entries = page.entries
    page.send(comment="Two\r\nlines")
    page.client.post(PROPOSE, dict(entries.lists()) | {"comment": "Two\r\nlines"})
    proposal = proposed().get()
    assert page.path == gate_path(proposal)
    assert (names(proposal), proposal.request["comment"]) == (["Mine"], "Two\nlines")
    assert not PolicyDraft.objects.exists() and not office.workflow.policies.exists()


def test_each_change_can_be_undone_and_the_draft_discarded(office):
    office.enact(LARGE, EMBARGO, SMALL)
    office.open(f"{RULE}?name=Small").send(name="Petty")
    page = office.open(f"{RULE}?name=Large").send({"need0-count": "1"}).send(remove="Embargo")
    assert "1 rule changed, 1 rule renamed and 1 rule removed." in page.text
    assert "renamed or removed" in office.open(f"{RULE}?name=Small").text
    for name in ("Embargo", "Petty", "Large"):
        assert PolicyDraft.objects.exists()
        page.send(undo=name)
    assert not PolicyDraft.objects.exists()

    assert page.send(remove="Large").send(discard="yes").path == POLICY
    assert not PolicyDraft.objects.exists()
    assert office.open(PROPOSE).path == DRAFT


def test_a_draft_keeps_what_a_colleague_changed_meanwhile(office):
    office.enact(LARGE, EMBARGO)
    office.open(RULE).send(denial("Mine"))
    office.enact(LARGE | {"passkey": True}, SMALL)
    assert "A colleague changed" not in office.open(DRAFT).text
    office.open(PROPOSE).send()
    request = proposed().get().request
    assert request["rules"][:2] == [LARGE | {"passkey": True}, SMALL]
    assert (request["baseVersion"], names(proposed().get())) == (2, ["Large", "Small", "Mine"])


def test_a_draft_says_where_it_would_undo_a_colleagues_change(office):
    office.enact(LARGE, EMBARGO)
    office.open(f"{RULE}?name=Large").send({"need0-count": "1"})
    still_open = office.open(f"{RULE}?name=Embargo")
    office.enact(LARGE | {"passkey": True}, EMBARGO | {"deny": "Sanctions."})
    still_open.send({"if0-value": "XX"})
    for path in (DRAFT, PROPOSE):
        text = office.open(path).text
        assert "A colleague changed “Large”" in text and "A colleague changed “Embargo”" in text


def test_only_what_was_read_is_proposed(office):
    office.open(RULE).send(denial("First"))
    page = office.open(PROPOSE)
    office.open(RULE).send(denial("From another tab"))
    page.send(comment="As agreed.")
    assert page.response.status_code == 409 and not proposed()
    assert "nothing was proposed" in page.text and "From another tab" in page.text
    page.send()
    assert proposed().get().request["comment"] == "As agreed."


def test_a_mistake_stops_a_proposal_unless_it_is_in_force_already(office):
    office.enact(UNKNOWN_GROUP)
    assert "Mistake: There is no group finanse. Did you mean finance?" in office.open(POLICY).text
    office.open(RULE).send(denial())
    page = office.open(PROPOSE)
    assert page.path == PROPOSE

    office.open(f"{RULE}?name=Large").send({"need0-count": "2"})
    assert "Fix the mistake in Large before you propose this." in office.open(PROPOSE).text
    page.send(comment="As agreed.")
    assert "Nothing was proposed. Fix the mistake in “Large” first." in page.text
    assert "As agreed." in page.text and not proposed()


def test_a_refused_proposal_leaves_the_draft(office):
    office.open(RULE).send(denial())
    page = office.open(PROPOSE).send(comment=SECRET)
    assert page.response.status_code == 400
    assert PolicyDraft.objects.exists() and not proposed()


def test_a_draft_that_a_colleague_pushed_past_the_limit_can_be_cut_back(office):
    office.open(RULE).send(denial("Mine"))
    office.enact(*(EMBARGO | {"name": f"r{n}"} for n in range(limits.RULES)))
    page = office.open(PROPOSE)
    assert page.path == DRAFT and "past the limit of 100" in page.text
    assert "Review and propose" in page.send(remove="r0").text
    assert "past the limit of 100" in office.open(RULE).send(denial("More")).text


def test_a_proposal_is_withdrawn_and_its_changes_are_carried_to_the_new_version(office, world):
    proposal = proposals.propose(office.workflow, [EMBARGO], actor=office.proposer)
    withdraw, copy = f"{gate_path(proposal)}/withdraw", f"{DRAFT}/copy?proposal={proposal.pk}"
    assert withdraw not in office.open(gate_path(proposal), world.reviewer).response.text
    assert office.open(withdraw, world.reviewer).response.status_code == 403
    late = office.open(withdraw, office.signer)
    assert "The proposal is withdrawn." in office.open(withdraw).send().text
    assert "already closed" in late.send(reason="Too late.").text

    office.enact(LARGE)
    assert copy in office.open(gate_path(proposal)).response.text
    assert "1 rule added." in office.open(copy).send().text
    assert PolicyDraft.objects.get().rules == [LARGE, EMBARGO]


def test_going_back_to_an_earlier_version_is_a_proposal_too(office):
    office.enact(LARGE, EMBARGO)
    office.enact(SMALL)
    office.open(RULE).send(denial())
    page = office.open(f"{DRAFT}/copy?version=1")
    assert "This replaces the draft that you have." in page.text
    page.send()
    office.open(PROPOSE).send()
    decide(proposed().get(), actor=office.signer, approve=True)
    assert proposals.latest(office.workflow.pk) == (3, [LARGE, EMBARGO])
    for query in ("", "version=9", "version=x", f"proposal={office.gates[0].pk}"):
        assert office.open(f"{DRAFT}/copy?{query}").response.status_code == 404


def test_only_a_governor_has_a_draft(office, world):
    for account in (world.reviewer, world.operator, world.person("root", superuser=True)):
        page = office.open(RULE, account)
        assert page.response.status_code == 403
        assert page.client.post(RULE, denial(), follow=True).status_code == 403
    assert not PolicyDraft.objects.exists()


def test_a_draft_whose_changes_a_colleague_has_made_is_not_announced(office):
    office.open(RULE).send(denial("Mine"))
    assert "You have a draft" in office.open("/policies").text
    office.enact(*PolicyDraft.objects.get().rules)
    assert "You have a draft" not in office.open("/policies").text


def test_a_stale_page_does_not_replace_a_draft_that_it_did_not_warn_of(office):
    office.enact(LARGE)
    office.enact(EMBARGO)
    stale = office.open(f"{DRAFT}/copy?version=1")
    office.open(RULE).send(denial("Mine"))
    assert "This replaces the draft that you have" in stale.send().text
    assert "Mine" in office.open(DRAFT).text
    assert "Large Requires Added" in stale.send().text and "Mine" not in stale.text


def test_a_stale_page_does_not_discard_what_it_did_not_show(office):
    stale = office.open(RULE).send(denial("First"))
    office.open(RULE).send(denial("Second"))
    text = stale.send(discard="yes").text
    assert "Your draft changed" in text and "Second Denies Added" in text
    assert stale.send(discard="yes").path == POLICY and not PolicyDraft.objects.exists()


def test_a_rule_that_was_added_and_saved_again_leads_to_the_saved_one(office):
    """As after Back."""
    form, again = office.open(RULE), office.open(RULE)
    form.send(denial("A & B"))
    assert f'href="{RULE}?name=A%20%26%20B"' in again.send(denial("a & b")).response.text
