"""countersign-verify, on passkey votes, and on those that a server made up."""

import json

import pytest
from cryptography.hazmat.primitives import serialization
from fido2.utils import websafe_decode, websafe_encode

from approvals.passkeys import challenges, site
from tests.support.passkeys import EDDSA, ES256, PRESENT, RS256, Device
from tests.support.policies import set_policy
from tests.support.runs import scenes
from workflows.validation.values import digest

from .evidence import export, export_signed_again, receipt_of, signed_again


@pytest.fixture
def refund(world):
    workflow = world.define(scenes.refund)
    set_policy(workflow, [{"name": "Signed", "when": "true", "passkey": True}])
    return workflow


@pytest.fixture
def device(world):
    return Device().enrol(world.reviewer)


@pytest.fixture
def run(world, refund, device):
    run = world.start(refund, amount=10)
    device.approve(world.gate(run))
    return world.advance(run)


@pytest.fixture
def held(tmp_path):
    """The option that gives these devices' public keys as someone's."""

    def option(name, *devices):
        path = tmp_path / f"{devices[0].id.hex()}.pem"
        path.write_bytes(b"".join(public(each, serialization.Encoding.PEM) for each in devices))
        return f"--passkey={name}={path}"

    return option


def public(device, encoding=serialization.Encoding.DER):
    form = serialization.PublicFormat.SubjectPublicKeyInfo
    return device.key.public_key().public_bytes(encoding, form)


def with_assertion(receipt, **changes):
    (vote,) = receipt.payload["votes"]
    return signed_again(receipt, votes=[vote | {"passkey": vote["passkey"] | changes}])


def signed_by(device, run, **faults):
    """The receipt, with its vote signed anew."""
    receipt, gate = receipt_of(run), run.approvals.get()
    challenge = challenges.challenge(challenges.approving(gate, gate.answer), "n")
    options = {"challenge": websafe_encode(challenge), "rpId": site.rp_id()}
    reply = json.loads(device.get({"nonce": "n", "publicKey": options}, **faults))
    made = reply["credential"]["response"] | {"publicKey": websafe_encode(public(device))}
    return with_assertion(receipt, nonce="n", **made)


@pytest.mark.parametrize("algorithm", [ES256, EDDSA, RS256])
def test_a_vote_is_proved_by_the_persons_own_key(world, refund, verify, held, algorithm):
    device, run = Device(algorithm).enrol(world.reviewer), world.start(refund, amount=10)
    device.approve(world.gate(run))
    for evidence in (receipt_of(run).jws, export("csv"), export("jsonl")):
        summary = verify(evidence).summary
        assert "passkey signature on 1 approval is valid" in summary
        assert "Whose passkey that is" in summary and "cannot have forged" not in summary
        summary = verify(evidence, held(" Reviewer", Device(), device)).summary
        assert "A passkey that you hold for reviewer signed 1 approval" in summary
        assert "What the screen showed" in summary and "Whose passkey" not in summary


def test_a_key_that_the_server_made_up_is_not_the_persons(run, device, verify, held):
    forged = signed_by(Device(), run)
    assert "Whose passkey that is" in verify(forged).summary
    assert "not one that you gave for them" in verify(forged, held("reviewer", device)).refusal


def test_a_person_whose_key_is_given_must_have_signed(run, device, verify, held):
    receipt = receipt_of(run)
    (vote,) = receipt.payload["votes"]
    stripped = signed_again(receipt, votes=[vote | {"passkey": None}])
    voided = signed_again(receipt, votes=[], voidedVotes=[vote])
    for evidence, name in [(stripped, "reviewer"), (voided, "reviewer"), (receipt.jws, "reveiwer")]:
        assert f"no approval that {name} signed" in verify(evidence, held(name, device)).refusal


def test_an_assertion_cannot_be_moved_to_another_gate_request_or_answer(run, verify):
    receipt = receipt_of(run)
    shown = receipt.payload["shown"] | {"request": digest({"amount": 9})}
    for changes in [
        {"id": "00000000-0000-0000-0000-000000000000"},
        {"request": {"amount": 9}, "shown": shown},
        {"answer": {"amount": 9}, "answerDigest": digest({"amount": 9})},
    ]:
        assert "made for another gate" in verify(signed_again(receipt, **changes)).refusal


def test_a_faulty_assertion_is_refused(run, device, verify):
    receipt = receipt_of(run)
    (vote,) = receipt.payload["votes"]
    counted_once_more = websafe_decode(vote["passkey"]["authenticatorData"])[:-1] + b"\7"
    assert verify(signed_by(device, run)).summary
    for evidence, reason in [
        (with_assertion(receipt, authenticatorData=websafe_encode(counted_once_more)), "not valid"),
        (with_assertion(receipt, publicKey=websafe_encode(public(Device()))), "not valid"),
        (with_assertion(receipt, algorithm=RS256), "malformed"),
        (with_assertion(receipt, authenticatorData="AA"), "malformed"),
        (signed_by(device, run, flags=PRESENT), "without the person's PIN"),
        (signed_by(device, run, origin="https://example.org"), "on another site"),
        (signed_by(device, run, rp_id="example.org"), "on another site"),
        (signed_again(receipt, votes=[vote | {"decision": "reject"}]), "did not approve"),
    ]:
        assert reason in verify(evidence).refusal


def test_a_signed_vote_on_a_gate_that_was_then_rejected_verifies(world, device, verify, held):
    workflow = world.define(scenes.refund)
    two = [{"count": 2, "groups": ["reviewers"]}]
    rule = {"name": "Two", "when": "true", "require": two, "passkey": True}
    set_policy(workflow, [rule])
    run = world.start(workflow, amount=10)
    device.approve(world.gate(run))
    world.reject(run, by=world.second, comment="No.")
    summary = verify(receipt_of(run).jws, held("reviewer", device)).summary
    assert "Outcome: REJECTED" in summary and "an answer that did not stand" in summary


@pytest.mark.parametrize("format", ["csv", "jsonl"])
def test_an_exports_votes_are_checked_too(world, run, device, verify, held, format):
    world.approve(world.start(scenes.gate("Unsigned")))
    exported, gate = export(format), str(run.approvals.get().pk).encode()
    assert "reviewer made 1 other approval" in verify(exported, held("reviewer", device)).summary
    assert "beside those digests" in verify(exported).summary.split("does not prove")[1]
    assert "not one that you gave" in verify(exported, held("reviewer", Device())).refusal
    moved = export_signed_again(exported, lambda body: body.replace(gate, gate[::-1]))
    assert "made for another gate" in verify(moved).refusal
    assert "SHA-256 that was signed" in verify(exported.replace(gate, gate[::-1])).refusal


def test_a_bad_key_file_is_named(run, verify, keys):
    refusal = verify(receipt_of(run).jws, f"--passkey=reviewer={keys}").refusal
    assert f"{keys} is not a PEM public key" in refusal
