import json
from datetime import timedelta

import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from django.utils import timezone

from approvals.accounts.profile import set_wants_mail
from approvals.accounts.stand_ins import name_stand_in
from approvals.audit.verify import Verifier
from approvals.errors import PasskeyRefused, PasskeyRequired
from approvals.models import AccountsChain, AuditEntry, Passkey
from approvals.passkeys import challenges, enrolment, proofs, vouching
from tests.support.passkeys import PRESENT, RS256, Device
from tests.support.web.accounts import audited, manage, signed_in, who
from workflows.errors import InvalidInput


def findings():
    return [str(finding) for finding in Verifier().check_all()]


def restart():
    """A process remembers what it has checked of the chain."""
    vouching._checked = None


def test_a_second_passkey_takes_the_first(device):
    with pytest.raises(PasskeyRequired, match="one of your passkeys"):
        Device().enrol(device.account, "Phone")
    Device().enrol(device.account, "  My   phone ", with_=device)
    assert [entry["name"] for entry in audited("passkey_added")] == ["Laptop", "My phone"]


def test_removing_one_takes_any_of_them(payments, device):
    phone = Device().enrol(device.account, "Phone", with_=device)
    with pytest.raises(PasskeyRequired):
        enrolment.remove_passkey(device.passkey, proof="")
    enrolment.remove_passkey(device.passkey, proof=phone.prove(challenges.REMOVING))
    with pytest.raises(PasskeyRefused, match="not one of those"):
        device.approve(payments.gate())
    enrolment.remove_passkey(phone.passkey, proof=phone.prove(challenges.REMOVING))
    assert (proofs.has_passkey(device.account), findings()) == (False, [])


def test_naming_a_stand_in_takes_it(payments, device):
    me, other = device.account, payments.person("finance-2")
    dates = {"actor": me, "ends_at": timezone.now() + timedelta(days=1)}
    with pytest.raises(PasskeyRequired):
        name_stand_in(me, other, **dates)
    assert name_stand_in(me, other, **dates, passkey=device.prove(challenges.NAMING_A_STAND_IN))


@pytest.mark.parametrize(
    ("name", "why"),
    [(" ", "blank"), ("LAPTOP ", "already have"), ("x" * 61, "longer"), ("a\0", "unprintable")],
)
def test_a_name_is_checked(device, name, why):
    phone = Device().enrol(device.account, "Phone", with_=device)
    with pytest.raises(InvalidInput, match=why):
        enrolment.rename_passkey(phone.passkey, name)
    with pytest.raises(InvalidInput, match=why):
        enrolment.ask_for_new(device.account, name)


def test_only_people_hold_them_and_at_most_ten(world, device):
    with pytest.raises(InvalidInput, match="automation"):
        Device().enrol(world.bot)
    for number in range(9):
        Device().enrol(device.account, f"Key {number}", with_=device)
    with pytest.raises(InvalidInput, match="can have 10"):
        Device().enrol(device.account, "One more", with_=device)


def test_a_bad_registration_is_refused(world, device):
    me, weak = world.reviewer, Device(RS256)
    weak.key = rsa.generate_private_key(65537, 1024)
    asked = enrolment.ask_for_new(me, "New")
    cut = json.loads(Device().create(asked))
    parts = cut["credential"]["response"]
    parts["attestationObject"] = parts["attestationObject"][:-12]
    for made, why in {
        device.create(asked): "added already",
        weak.create(asked): "too short",
        Device().create(asked, flags=PRESENT): "verification required",
        Device().create(asked, origin="https://example.com"): "work only at",
        Device().create(enrolment.ask_for_new(world.second, "New")): "did not ask you",
        json.dumps(cut): "cannot be read",
    }.items():
        with pytest.raises(PasskeyRefused, match=why):
            enrolment.add_passkey(me, "New", made)
    assert not me.passkeys.exists()


def test_an_operator_resets_lost_passkeys_and_that_ends_sessions(world, payments, device):
    Device().enrol(world.reviewer)
    session = signed_in(world.reviewer)
    said = manage("reset_passkeys", "Reviewer", "second", "--reason", "Lost her phone")
    assert ["signed out" in line for line in said] == [True, False]
    assert (who(session), audited("passkeys_reset")[0]["reason"]) == (None, "Lost her phone")
    assert Device().enrol(world.reviewer).approve(payments.gate()) == "approved"
    assert (device.approve(payments.gate()), findings()) == ("approved", [])


def test_passkeys_of_another_address_need_a_reset(payments, device, settings):
    settings.COUNTERSIGN_BASE_URL = "https://approvals.example.com"
    with pytest.raises(PasskeyRequired, match="another address"):
        Device().enrol(device.account, "New")
    enrolment.reset_passkeys(device.account, actor="test")
    assert Device().enrol(device.account).approve(payments.gate()) == "approved"


def test_a_row_that_the_audit_does_not_vouch_for_is_refused_and_found(payments, device):
    other = Device().enrol(payments.person("finance-2"))
    proof = other.sign(gate := payments.gate())
    Passkey.objects.filter(pk=other.passkey.pk).update(account=device.account)
    with pytest.raises(PasskeyRefused, match="not one of those"):
        device.approve(gate, proof=proof)
    assert "another key or owner" in findings()[0]


def test_a_deleted_row_does_not_let_a_sign_in_add_another(device):
    Passkey.objects.all().delete()
    with pytest.raises(PasskeyRequired, match="does not vouch"):
        Device().enrol(device.account)
    assert "record is gone" in findings()[0]
    assert enrolment.reset_passkeys(device.account, actor="test")
    assert not findings()


@pytest.mark.parametrize("hidden", ["not at all", "by deleting", "by editing", "by cutting"])
def test_a_removed_passkey_cannot_be_brought_back(payments, device, hidden):
    me, gate = device.account, payments.gate()
    proof = device.sign(gate)
    enrolment.remove_passkey(device.passkey, proof=device.prove(challenges.REMOVING))
    removal = AuditEntry.objects.filter(kind="passkey_removed")
    if hidden == "by cutting":
        AccountsChain.objects.update(audit_length=removal.get().seq - 1)
    else:
        set_wants_mail(me, False, actor="test")
    if hidden == "by editing":
        removal.update(kind="mail_changed")
    elif hidden != "not at all":
        removal.delete()
    device.passkey.save(force_insert=True)
    restart()
    with pytest.raises(PasskeyRequired):
        device.approve(gate, proof=proof)
    assert findings()


def test_they_outlast_a_change_of_key_and_wait_for_a_missing_one(device, settings):
    me, earlier = device.account, settings.SECRET_KEY
    settings.SECRET_KEY = "another-sample-" + "key" * 15
    set_wants_mail(me, False, actor="test")
    with pytest.raises(PasskeyRequired, match="earlier SECRET_KEY"):
        Device().enrol(me, "Phone")
    settings.COUNTERSIGN_RETIRED_KEYS = [earlier]
    phone = Device().enrol(me, "Phone", with_=device)
    settings.COUNTERSIGN_RETIRED_KEYS = []
    assert proofs.usable(me) == [phone.passkey]


@pytest.mark.parametrize("break_", ["a lost key", "a lost entry"])
def test_the_first_change_after_a_break_in_the_audit_takes_effect(world, device, settings, break_):
    def break_chain(number):
        if break_ == "a lost key":
            settings.SECRET_KEY = f"sample-{number}-" + "key" * 15
        else:
            set_wants_mail(world.second, bool(number), actor="test")
            last = AccountsChain.objects.get().audit_length
            AuditEntry.objects.filter(run=None, seq=last).delete()

    break_chain(0)
    assert enrolment.reset_passkeys(device.account, actor="test")
    assert not proofs.has_passkey(device.account)
    break_chain(1)
    new = Device().enrol(world.reviewer)
    assert proofs.usable(world.reviewer) == [new.passkey]
