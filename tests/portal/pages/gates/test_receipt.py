from datetime import timedelta

from django.utils import timezone

from approvals.audit.retention import purge_run
from approvals.gates.decisions import decide
from approvals.models import Approval
from tests.support.payments import HUGE, LARGE, SMALL, Payments
from tests.support.runs.audited import PRIVATE, finish, refund
from tests.support.signed import opened
from tests.support.stand_ins import named
from tests.support.web.pages import as_, ask, words


def printed(world, gate):
    return words(as_(world.viewer).get(f"/approvals/{gate.pk}/receipt"))


def test_a_gate_offers_its_receipt_once_it_is_closed(world):
    gate, viewer = ask(world), as_(world.viewer)
    address = f"/approvals/{gate.pk}/receipt"
    assert address not in viewer.get(f"/approvals/{gate.pk}").text
    assert "This gate is still open." in printed(world, gate)
    decide(gate, actor=world.reviewer, approve=False, comment="<b>No</b>\u202e")

    assert address in viewer.get(f"/approvals/{gate.pk}").text
    page = viewer.get(address)
    assert "Rejected by reviewer" in words(page)
    assert "<b>" not in page.text
    assert "\u202e" not in page.text
    file = viewer.get(f"{address}.jws")
    assert file["Content-Disposition"] == f'attachment; filename="receipt-{gate.pk}.jws"'
    assert opened(file.text, "countersign-receipt+jws")["id"] == str(gate.pk)


def test_the_page_tells_the_whole_story_until_it_is_purged(world):
    run = finish(world, world.start(refund, payee=PRIVATE))
    text = printed(world, gate := run.approvals.get())
    for sentence in [
        "Approved by second and third",
        "Asked by requester",
        f"Payee {PRIVATE}",
        "plan.txt",
        "This did not count: the answer was changed afterwards.",
        "The gate itself asked for 2 reviewers.",
        "pay Done",
        "unused Never made",
    ]:
        assert sentence in text
    purge_run(run.pk, before=timezone.now() + timedelta(1), actor="test", forget=lambda run: None)
    text = printed(world, gate)
    assert PRIVATE not in text
    assert "answer and comments were removed on" in text
    assert "pay Done" in text


def test_rules_are_sentences(world):
    payments = Payments(world)
    policy = payments.rules(LARGE, HUGE, SMALL)
    named(payments.person("cfo"), world.second)
    payments.vote(gate := payments.gate(), "finance-1", "finance-2", "second")
    text = printed(world, gate)
    assert "Approved by finance-1, finance-2 and second for cfo" in text
    assert "large When " in text
    assert "version 1 of the policy, which proposer proposed and signer approved" in text
    assert "call.arguments" not in text + printed(world, policy.proposal)
    denied = printed(world, payments.gate(5_000))
    assert "Rejected by the rule “huge”" in denied.replace("“ ", "“").replace(" ”", "”")
    assert "What approval would have allowed" in denied


def test_neither_page_nor_file_shows_what_was_tampered_with(world):
    decide(gate := ask(world), actor=world.reviewer, approve=True)
    Approval.objects.update(title="forged")
    for name in ("receipt", "receipt.jws"):
        refusal = as_(world.viewer).get(f"/approvals/{gate.pk}/{name}")
        assert refusal.status_code == 409
        assert "disagree with the audit" in words(refusal)
        assert "forged" not in refusal.text
