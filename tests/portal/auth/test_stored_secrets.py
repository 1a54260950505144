"""A copy of the database lets nobody in, and the key that does can be changed."""

import hashlib
import hmac
import zlib
from contextlib import suppress

import pytest
from allauth.mfa.recovery_codes.internal.auth import RecoveryCodes
from django.contrib.sessions.models import Session
from django.core.management import CommandError
from django.core.signing import b64_decode
from django.test import Client

from approvals.accounts.credentials import reinvite
from approvals.accounts.tokens import issue_token
from portal.models import Delivery, Destination
from portal.notifications import destinations
from portal.notifications.delivery import senders
from portal.notifications.fanout import fan_out
from tests.support.racing import race
from tests.support.receivers import http_server
from tests.support.web.accounts import (
    ask,
    code_for,
    every_row,
    give_authenticator,
    manage,
    signed_in,
    try_password,
    who,
)
from tests.support.world import PASSWORD

CHANNEL = "slack://TSAMPLE/BSAMPLE/" + "sampletoken" * 2


def unpacked_sessions():
    """What anyone can read of data that is only signed."""
    for data in Session.objects.values_list("session_data", flat=True):
        with suppress(ValueError, zlib.error):
            packed = b64_decode(data.lstrip(".").partition(":")[0].encode())
            yield (zlib.decompress(packed) if data.startswith(".") else packed).decode()


def enter_code(code):
    client = Client()
    try_password(client, "reviewer")
    return client, client.post("/accounts/2fa/authenticate/", {"code": code})


def test_no_table_holds_a_credential(world):
    workflow = world.define(ask)
    webhook = destinations.add_webhook(workflow, "https://example.com/path-key", actor="test")
    destinations.add_channel(workflow, CHANNEL, actor="test")
    client, halfway = signed_in(world.reviewer), signed_in(world.second)
    totp, unconfirmed = (
        each.get("/accounts/2fa/totp/activate/").context["form"].secret
        for each in (client, halfway)
    )
    client.post("/accounts/2fa/totp/activate/", {"code": code_for(totp)})
    codes = RecoveryCodes.activate(world.reviewer)
    code = code_for(totp)
    assert who(enter_code(code)[0]) == "reviewer"
    try_password(Client(), PASSWORD)  # Typed into the wrong field.
    secrets = {
        "session": client.cookies["sessionid"].value,
        "webhook secret": webhook.secret.removeprefix("whsec_"),
        "webhook URL": "path-key",
        "channel URL": "sampletoken",
        "authenticator": totp,
        "authenticator being set up": unconfirmed,
        "code": f"code={code}",
        "token": issue_token(world.third, actor="test"),
        "invitation": reinvite(world.third, actor="test"),
        "mistyped password": hashlib.sha256(f"name {PASSWORD}".encode()).hexdigest(),
    }

    copy = every_row() + "".join(unpacked_sessions())
    assert [name for name, secret in secrets.items() if secret in copy] == []
    assert codes.generate_codes()[0] != first_code_from(codes.instance.data["seed"])


def first_code_from(seed):
    mac = hmac.digest(seed.encode(), b"  0,", "sha1")
    return f"{int.from_bytes(mac[:4]) % 10**8:08}"


def test_a_stored_session_is_no_cookie(world, client):
    owner = signed_in(world.reviewer)
    client.cookies["sessionid"] = Session.objects.get().session_key
    assert (who(client), who(owner)) == (None, "reviewer")
    cookie = owner.cookies["sessionid"].value
    owner.post("/accounts/logout/")
    client.cookies["sessionid"] = cookie
    assert who(client) is None


def test_changing_the_key_keeps_every_secret_and_ends_sessions(world, settings, clock):
    webhook = destinations.add_webhook(world.define(ask), "https://example.com/a", actor="test")
    known = webhook.url, webhook.secret
    session = signed_in(world.reviewer)
    totp = give_authenticator(world.reviewer)
    first, second, *_ = RecoveryCodes.activate(world.reviewer).get_unused_codes()

    settings.COUNTERSIGN_RETIRED_KEYS, settings.SECRET_KEY = [settings.SECRET_KEY], "a-second-key"
    assert who(session) is None
    assert who(enter_code(first)[0]) == who(enter_code(code_for(totp))[0]) == "reviewer"
    assert manage("reencrypt_secrets") == ["Encrypted with the current key: 3."]
    manage("verify_audit")

    settings.COUNTERSIGN_RETIRED_KEYS = []
    clock.shift(120)
    webhook = Destination.objects.get()
    assert (webhook.url, webhook.secret) == known
    assert who(enter_code(second)[0]) == who(enter_code(code_for(totp))[0]) == "reviewer"
    assert who(enter_code(first)[0]) is None


def test_with_the_wrong_key_two_factor_says_so_and_is_not_skipped(world, settings):
    totp, key = give_authenticator(world.reviewer), settings.SECRET_KEY
    settings.SECRET_KEY = "a-wrong-key"
    client, page = enter_code(code_for(totp))
    assert (page.status_code, who(client)) == (503, None)
    assert "COUNTERSIGN_RETIRED_KEYS" in page.text
    with pytest.raises(CommandError, match=r"two-factor of reviewer.*RETIRED_KEYS"):
        manage("reencrypt_secrets")

    settings.SECRET_KEY = key
    assert who(enter_code(code_for(totp))[0]) == "reviewer"


def test_with_the_wrong_key_deliveries_say_so_and_wait(transactional_db, world, settings, clock):
    settings.COUNTERSIGN_GATHER_SECONDS, key = 0, settings.SECRET_KEY
    with http_server() as receiver:
        workflow = world.define(ask)
        secret = destinations.add_webhook(workflow, receiver.url, actor="test").secret
        channel = destinations.add_channel(workflow, f"json://127.0.0.1:{receiver.port}", actor="")
        world.start(ask)
        settings.SECRET_KEY = "a-wrong-key"
        fan_out(), senders.start(), senders.wait(90)
        waiting = Delivery.objects.filter(status="pending", error__contains="RETIRED_KEYS")
        assert waiting.count() == 2
        manage("remove_channel", "ask", str(channel.pk))

        settings.SECRET_KEY = key
        clock.shift(10)
        senders.start(), senders.wait(90)
        assert [event["type"] for event in receiver.events(secret)] == ["approval.filed"]


def test_an_encrypted_url_is_added_once_however_many_ask_together(transactional_db, world):
    workflow = world.define(ask)
    race(*[lambda: destinations.add_webhook(workflow, "https://example.com/a", actor="test")] * 3)
    assert Destination.objects.count() == 1
