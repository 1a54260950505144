"""The pages, with a passkey in software doing what passkeys.js and the browser would."""

from uuid import UUID, uuid4

import pytest
from cryptography.hazmat.primitives import serialization
from django.db import connection
from pydantic import BaseModel, Field

from approvals.models import Passkey, StandIn
from approvals.passkeys.enrolment import reset_passkeys
from tests.support.passkeys import KEY_RULE, Device
from tests.support.policies import set_policy
from tests.support.web.accounts import ask, audited, signed_in
from tests.support.web.api import Caller
from tests.support.web.pages import Tab, credit, form_data, invoices, words
from tests.support.web.pages import ask as asking
from tests.support.web.who_sees_what import AWAY

ADD, STAND_IN = "/accounts/passkeys/add/", "/accounts/stand-ins/"
ALWAYS = KEY_RULE | {"when": "true"}


def prompted(client, purpose, **entries):
    return client.post(f"/accounts/passkeys/ask/{purpose}/", entries).json()


def signed(tab, device, action="approve", **changes):
    entries = dict(form_data(tab.response).lists()) | {"action": action} | changes
    del entries["form_id"]
    asked = tab.client.post(f"{tab.path}/passkey", entries).json()
    return changes | asked["fields"] | {"passkey": device.get(asked["get"])}


def test_the_first_takes_a_fresh_sign_in_and_the_next_takes_the_first(world, clock):
    me, laptop, phone = signed_in(world.reviewer), Device(), Device()
    made = laptop.create(prompted(me, "add", name="Laptop")["create"])
    clock.shift(301)
    for reply in (me.get(ADD), me.post(ADD, {"name": "Laptop", "passkey_made": made})):
        assert reply["Location"].startswith("/accounts/reauthenticate/")
    me = signed_in(world.reviewer)
    assert "JavaScript" in words(me.post(ADD, {"name": "Laptop"}))
    added = me.post(f"{ADD}?next=https://example.com/", {"name": "Laptop", "passkey_made": made})
    assert added["Location"] == "/accounts/"

    clock.shift(301)
    asked = prompted(me, "add", name="<b>Phone")
    entries = {"name": "<b>Phone", "passkey_made": phone.create(asked["create"])}
    assert "It takes one of your passkeys" in words(me.post(ADD, entries))
    page = me.post(ADD, entries | {"passkey": laptop.get(asked["get"])}, follow=True)
    assert "<b>Phone" in words(page) and "<b>Phone" not in page.text
    assert prompted(me, "add", name="laptop")["create"] is None


def test_a_passkey_is_renamed_downloaded_and_removed_by_its_owner_alone(world):
    device, me = Device().enrol(world.reviewer), signed_in(world.reviewer)
    own, colleague = f"/accounts/passkeys/{device.passkey.pk}/", signed_in(world.second)
    assert {colleague.get(at).status_code for at in (own, f"{own}public-key/")} == {404}
    assert "now named “Desk”" in words(me.post(own, {"name": " Desk"}, follow=True))
    assert audited("passkey_renamed")[0]["before"] == "Laptop"
    pem = me.get(f"{own}public-key/").content
    assert serialization.load_pem_public_key(pem) == device.key.public_key()
    assert "It takes one of your passkeys" in words(me.post(own, {"action": "remove"}))
    proof = device.get(prompted(me, "remove")["get"])
    page = me.post(own, {"action": "remove", "passkey": proof}, follow=True)
    assert "“Desk” is removed" in words(page)


@pytest.mark.parametrize("place", ["account page", "console"])
def test_a_stand_in_takes_a_fresh_sign_in_or_else_a_passkey(world, clock, place):
    world.define(ask)
    person, address = world.reviewer, STAND_IN
    if place == "console":
        person = world.person("root", superuser=True)
        address = f"/admin/approvals/account/{world.reviewer.pk}/name-stand-in/"
    me, entries = signed_in(person), AWAY | {"stand_in": "second"}
    clock.shift(301)
    assert me.post(address, entries)["Location"].startswith("/accounts/reauthenticate/")
    device = Device().enrol(person)
    assert "It takes one of your passkeys" in words(me.post(address, entries))
    me.post(address, entries | {"passkey": device.get(prompted(me, "stand-in")["get"])})
    assert StandIn.objects.get().named_by == person


@pytest.mark.parametrize("change", ["passkey", "stand-in", "stand-in in the console"])
def test_a_stale_session_gains_nothing_from_a_reset_while_it_waits(world, clock, change):
    world.define(ask)
    person = world.person("root", superuser=True) if "console" in change else world.reviewer
    Device().enrol(person)
    me, resets = signed_in(person), []
    clock.shift(301)
    address, entries = STAND_IN, AWAY | {"stand_in": "second"}
    if change == "passkey":
        made = Device().create(prompted(me, "add", name="Mine")["create"])
        address, entries = ADD, {"name": "Mine", "passkey_made": made}
    elif "console" in change:
        address = f"/admin/approvals/account/{world.reviewer.pk}/name-stand-in/"

    def reset_as_it_takes_the_lock(execute, sql, *rest):
        if sql.startswith("SAVEPOINT") and not resets:
            resets.append(person)
            reset_passkeys(person, actor="test")
        return execute(sql, *rest)

    with connection.execute_wrapper(reset_as_it_takes_the_lock):
        reply = me.post(address, entries)
    assert resets and not (Passkey.objects.exists() or StandIn.objects.exists())
    assert reply["Location"].startswith("/accounts/reauthenticate/")


def test_the_gate_page_says_what_is_needed_and_keeps_what_was_typed(world):
    set_policy(world.define(credit), [KEY_RULE])
    tab = Tab(world.reviewer, world.gate(world.start(credit)))
    assert "may take a passkey, and you have none" in tab.text
    assert "reviewer (you) · no passkey yet" in tab.text
    device = Device().enrol(world.reviewer)
    amount = "answer.amount"
    assert tab.press("approve", {amount: "500", "comment": "Checked."}) == 403
    assert "asks for a passkey" in tab.text and "Checked." in tab.text
    assert tab.press("approve", signed(tab, device, **{amount: "500"}) | {amount: "600"}) == 403
    assert "signed something else" in tab.text
    assert tab.press("approve", signed(tab, device)) == 200
    assert "reviewer approved with a passkey" in tab.text


class Ticket(BaseModel):
    reference: UUID = Field(default_factory=uuid4)


def test_a_default_that_differs_each_time_can_be_signed(world):
    gate = asking(world, schema=Ticket)
    set_policy(gate.workflow, [ALWAYS])
    tab, device = Tab(world.reviewer, gate), Device().enrol(world.reviewer)
    assert tab.press("approve", signed(tab, device)) == 200
    gate.refresh_from_db()
    assert (gate.status, [*gate.answer]) == ("approved", ["reference"])


def test_neither_a_table_nor_a_token_approves_but_both_reject(world):
    run = world.start(invoices, count=2)
    set_policy(run.workflow, [ALWAYS])
    Device().enrol(world.reviewer)
    first, second = run.approvals.order_by("pk")
    api = Caller(world.reviewer)
    reply = api.post(f"/approvals/{first.pk}/decide", {"decision": "approve"})
    assert (reply.status_code, reply.json()["code"]) == (403, "passkey_required")
    items = [
        {"id": str(second.pk), "decision": "approve"},
        {"id": str(first.pk), "decision": "reject"},
    ]
    results = api.post("/approvals/batch/decide", {"items": items}).json()["results"]
    assert [result.get("code") for result in results] == ["passkey_required", None]

    table = Tab(world.reviewer, f"/workflows/{run.workflow.name}/runs/{run.run_id}/gates")
    assert "approve it on its own page" in table.text
    table.press("tick_all")
    table.press("approve")
    assert "1 gate was not approved" in table.text and "asks for a passkey" in table.text
    table.press("reject")
    assert {gate.status for gate in run.approvals.all()} == {"rejected"}
