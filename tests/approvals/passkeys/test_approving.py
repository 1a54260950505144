import hashlib
import json
import random
from functools import partial
from types import SimpleNamespace

import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from fido2.utils import websafe_decode, websafe_encode

from approvals.audit import agreement
from approvals.audit.verify import Verifier
from approvals.errors import PasskeyRefused, PasskeyRequired
from approvals.gates.decisions import ask_for_passkey, decide
from approvals.grants.policy_check import require_met
from approvals.models import Approval, UsedNonce, Vote
from approvals.outside_engines.redeeming import redeem
from approvals.passkeys import challenges, enrolment
from approvals.policy import rejudging
from approvals.policy.in_force import policy_of
from approvals.stuck.detection import find_stuck
from tests.support.passkeys import EDDSA, KEY_RULE, PRESENT, RS256, VERIFIED, Device
from tests.support.payments import EDITABLE, kinds, progress, requiring
from tests.support.racing import race
from tests.support.signed import receipt_of
from workflows.errors import CountersignError

TWO = requiring(finance=2)


def test_it_is_asked_for_only_to_approve_where_the_rule_matches(payments, device):
    assert payments.vote(payments.gate(100), "finance-1") == "approved"
    assert payments.vote(payments.gate(), "finance-1", approve=False) == "rejected"
    gate = payments.gate()
    with pytest.raises(PasskeyRequired, match="“key” asks for a passkey"):
        payments.vote(gate, "finance-1")
    with pytest.raises(PasskeyRequired, match="You have none yet"):
        payments.vote(gate, "finance-2")
    assert device.approve(gate) == "approved"
    assert not [*Verifier().check_all()]


def test_the_audit_holds_what_checks_it_with_the_public_key_alone(payments, device):
    device.approve(gate := payments.gate())
    detail = gate.audit.get(kind="approved").detail
    signed = detail["passkey"]
    assert signed == Vote.objects.get(approval=gate).assertion
    assert (detail["approvers"][0]["passkey"], detail["rules"]) == (True, ["key"])

    statement = {"approvalId": str(gate.pk), "decision": "approve", "nonce": signed["nonce"]}
    statement |= {"shown": detail["shown"], "answer": detail["answer"]}
    text = json.dumps(statement, sort_keys=True, separators=(",", ":"))
    said = websafe_decode(signed["clientDataJSON"])
    assert json.loads(said)["challenge"] == websafe_encode(hashlib.sha256(text.encode()).digest())
    key = serialization.load_der_public_key(websafe_decode(signed["publicKey"]))
    assert key == device.key.public_key()
    message = websafe_decode(signed["authenticatorData"]) + hashlib.sha256(said).digest()
    key.verify(websafe_decode(signed["signature"]), message, ec.ECDSA(hashes.SHA256()))


@pytest.mark.parametrize("algorithm", [EDDSA, RS256])
def test_other_kinds_of_key_work(payments, device, algorithm):
    other = Device(algorithm).enrol(payments.person("finance-2"))
    assert other.approve(payments.gate()) == "approved"


def test_a_signature_for_another_gate_answer_or_purpose_is_refused(payments, device):
    gate, twin = payments.gate(**EDITABLE), payments.gate(**EDITABLE)
    answer = {"amount": 200}
    others = device.sign(twin, answer), device.sign(gate, {"amount": 201})
    for proof in (*others, device.prove(challenges.ADDING)):
        with pytest.raises(PasskeyRefused, match="signed something else"):
            device.approve(gate, answer, proof=proof)
    assert device.approve(gate, answer) == "approved"


def test_a_signature_counts_once(payments, device):
    payments.rules(TWO | {"passkey": True})
    gate, other = payments.gate(**EDITABLE), Device().enrol(payments.person("finance-2"))
    proof = device.sign(gate, {"amount": 200})
    assert device.approve(gate, {"amount": 200}, proof=proof) == "pending"
    other.approve(gate, {"amount": 300}, amend=True)
    with pytest.raises(PasskeyRefused, match="used already"):
        device.approve(gate, {"amount": 200}, proof=proof, amend=True)
    assert device.approve(gate, {"amount": 300}) == "approved"


def test_of_two_racing_uses_of_a_nonce_one_counts(transactional_db, payments, device):
    """Two gates have a lock each, so only the nonce's key keeps these apart."""
    nonce, votes = challenges.new_nonce(device.account), []
    for gate in (payments.gate(), payments.gate()):
        asked, answer = ask_for_passkey(gate, actor=device.account)
        challenge = challenges.challenge(challenges.approving(gate, answer), nonce)
        options = asked["publicKey"] | {"challenge": websafe_encode(challenge)}
        proof = device.get({"nonce": nonce, "publicKey": options})
        votes.append(partial(device.approve, gate, proof=proof))
    refusal, status = sorted(map(str, race(*votes)))
    assert ("used already" in refusal, status) == (True, "approved")


def test_a_signature_expires_and_its_nonce_is_then_forgotten(payments, device, clock):
    proof = device.sign(gate := payments.gate())
    clock.shift(3601)
    with pytest.raises(PasskeyRefused, match="expired"):
        device.approve(gate, proof=proof)
    clock.shift(5)
    device.approve(gate)
    assert UsedNonce.objects.count() == 1


@pytest.mark.parametrize(
    ("fault", "why"),
    [
        ({"flags": PRESENT}, "User verification required"),
        ({"flags": VERIFIED}, "User Present"),
        ({"origin": "http://localhost:1"}, "work only at http://localhost"),
        ({"cross_origin": True}, "top origin"),
        ({"rp_id": "example.com"}, "RP ID"),
    ],
)
def test_the_ceremony_must_be_right(payments, device, fault, why):
    gate = payments.gate()
    with pytest.raises(PasskeyRefused, match=why):
        device.approve(gate, proof=device.sign(gate, **fault))


def test_it_must_be_the_voters_own_key_and_nonce(payments, device):
    gate, other = payments.gate(), Device().enrol(payments.person("finance-2"))
    with pytest.raises(PasskeyRefused, match="not one of those on your account"):
        device.approve(gate, proof=other.sign(gate))
    with pytest.raises(PasskeyRefused, match="did not ask you"):
        device.approve(gate, proof=device.get(ask_for_passkey(gate, actor=other.account)[0]))
    device.key = other.key
    with pytest.raises(PasskeyRefused, match="Invalid signature"):
        device.approve(gate)


def test_a_counter_that_does_not_rise_is_refused(payments, device):
    key = Device(counts=True).enrol(payments.person("finance-2"))
    key.approve(payments.gate())
    key.count -= 1
    with pytest.raises(PasskeyRefused, match="may have been copied"):
        key.approve(payments.gate())


def test_a_damaged_reply_is_refused_in_words(payments, device):
    gate, dice = payments.gate(), random.Random(1)
    whole = device.sign(gate)
    damaged = ["[]", "null", "{", '{"nonce": 1, "credential": 2}', "[" * 9000, whole + " " * 40_000]
    for part, text in json.loads(whole)["credential"]["response"].items():
        cut = (text[: dice.randrange(len(text) - 2)] for _ in range(5))
        for value in (None, 5, [], {}, "é\0", websafe_encode(b"[]"), *cut):
            reply = json.loads(whole)
            reply["credential"]["response"][part] = value
            damaged.append(json.dumps(reply))
    for proof in damaged:
        with pytest.raises(PasskeyRefused):
            device.approve(gate, proof=proof)
    assert device.approve(gate, proof=whole) == "approved"


def test_an_answer_that_escapes_the_rule_needs_none(payments, device):
    gate = payments.gate(**EDITABLE)
    assert ask_for_passkey(gate, actor=device.account, answer={"amount": 5}) is None
    assert payments.vote(gate, "finance-2", answer={"amount": 5}) == "approved"


def test_a_stand_in_uses_their_own(payments, device):
    payments.rules(requiring(cfo=1) | {"passkey": True})
    payments.stand_in("finance-1", for_="cfo-1")
    with pytest.raises(PasskeyRequired):
        payments.vote(gate := payments.gate(), "finance-1")
    assert device.approve(gate) == "approved"


def test_votes_from_before_the_rule_never_close_the_gate(payments, device):
    payments.rules(TWO)
    payments.vote(gate := payments.gate(), "finance-1")
    payments.rules(requiring(finance=1), KEY_RULE)
    assert (progress(gate).ballots, kinds(gate)[-1]) == ([], "vote_voided")
    assert device.approve(gate) == "approved"


def test_a_signed_vote_outlasts_a_change_of_policy(payments, device):
    payments.rules(TWO, KEY_RULE)
    device.approve(gate := payments.gate())
    payments.rules(requiring(finance=1), KEY_RULE)
    gate.refresh_from_db()
    assert (gate.status, gate.approvers[0]["passkey"]) == ("approved", True)
    assert not [*Verifier().check_all()]


@pytest.mark.parametrize("is_swept", [True, False])
def test_a_removed_passkeys_vote_stops_counting(payments, device, is_swept):
    payments.rules(TWO, KEY_RULE)
    device.approve(gate := payments.gate())
    enrolment.reset_passkeys(device.account, actor="test")
    if is_swept:
        rejudging.rejudge_due()
        assert not progress(gate).ballots
    else:
        Approval.objects.update(judge_at=None)
    assert Device().enrol(payments.person("finance-2")).approve(gate) == "pending"


def test_a_removed_passkeys_vote_is_not_revived_by_another_with_its_id(payments, device):
    payments.rules(TWO, KEY_RULE)
    device.approve(gate := payments.gate())
    enrolment.reset_passkeys(device.account, actor="test")
    device.key = Device().key
    assert device.enrol(payments.person("finance-2")).approve(gate) == "pending"


def test_a_rule_added_since_approval_stops_an_unsigned_grant(payments, device, world):
    def spend(gate):
        call = {"connector": "pay", "arguments": {"amount": 500}, "idempotency_key": "once"}
        at = {"suspended_at": gate.suspended_at, "resume_count": gate.resume_count}
        return redeem(gate, actor=world.bot, **call, **at)

    device.approve(signed := payments.gate())
    payments.rules()
    decide(unsigned := payments.gate(), actor=device.account, approve=True)
    payments.rules(KEY_RULE)
    with pytest.raises(CountersignError, match="approved without one"):
        spend(unsigned)
    spend(signed)
    assert signed.grants.get().spent_at


def test_an_earlier_versions_approvers_cannot_be_edited_past_the_rule(payments, device):
    """Its audit lists no approvers, so it does not fix what the upgrade wrote."""
    device.approve(gate := payments.gate())
    gate.refresh_from_db()
    earlier = SimpleNamespace(closing={}, status="approved", votes=gate.votes.all())
    assert not agreement._approvers_agree(gate, earlier)
    gate.approvers = []
    with pytest.raises(CountersignError, match="approved without one"):
        require_met(policy_of(gate.workflow_id), gate.run, gate, "pay", {"amount": 500})


@pytest.mark.parametrize("base", ["https://192.0.2.1", "http://approvals.example.com"])
def test_a_gate_is_stuck_where_browsers_refuse_passkeys(payments, device, settings, base):
    gate = payments.gate()
    assert not find_stuck(None)
    settings.COUNTERSIGN_BASE_URL = base
    [stuck] = find_stuck(None)
    assert (stuck.cause, f"refuse passkeys at {base}" in stuck.why) == ("passkey", True)
    with pytest.raises(PasskeyRequired, match="COUNTERSIGN_BASE_URL"):
        payments.vote(gate, "finance-1")


def test_the_receipt_carries_it(payments, device):
    device.approve(gate := payments.gate())
    gate.refresh_from_db()
    [vote] = receipt_of(gate)["votes"]
    assert vote["passkey"] == gate.votes.get().assertion
