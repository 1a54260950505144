"""The signing key needs no set-up, can be replaced, and cannot be planted."""

import json
from dataclasses import asdict
from io import StringIO

import pytest
from django.core.management import CommandError, call_command
from django.db import transaction
from joserfc.errors import JoseError
from joserfc.jwk import ECKey

from approvals.encryption import CannotDecrypt, encrypt
from approvals.models import Keyring
from approvals.signing import keyring, sign
from tests.support.racing import race
from tests.support.tokens import claims_of, published
from tests.support.web.accounts import audited, every_row, manage

pytestmark = pytest.mark.django_db
SAID = {"said": "this"}


def signed():
    return sign(SAID, "sample")


def kids():
    return [key["kid"] for key in published()["keys"]]


def findings():
    try:
        call_command("verify_audit", stdout=(output := StringIO()), stderr=output)
    except CommandError:
        return output.getvalue()
    return ""


def test_anyone_can_find_the_public_key_and_nothing_private_is_shown_or_stored(client, settings):
    found = client.get("/.well-known/openid-configuration").json()
    assert found["issuer"] == settings.COUNTERSIGN_BASE_URL
    assert found["jwks_uri"] == f"{found['issuer']}/.well-known/jwks.json"
    assert found["id_token_signing_alg_values_supported"] == ["ES256"]
    (key,) = published()["keys"]
    assert key.keys() == {"kty", "crv", "x", "y", "kid", "use", "alg"}
    assert key["kid"] == ECKey.import_key(key).thumbprint()
    assert claims_of(signed()) == SAID
    assert keyring.load().current["d"] not in every_row()
    assert json.loads("".join(manage("public_keys"))) == published()
    assert ECKey.import_key("\n".join(manage("public_keys", "--pem"))).thumbprint() == key["kid"]
    assert client.post("/.well-known/jwks.json").status_code == 405


def test_racing_first_uses_agree_on_one_key(transactional_db):
    assert [claims_of(one) for one in race(*[signed] * 4)] == [SAID] * 4
    assert len(kids()) == 1


def test_a_key_that_was_rolled_back_is_not_used_again():
    with transaction.atomic():
        signed()
        transaction.set_rollback(True)
    assert claims_of(signed()) == SAID


@pytest.mark.parametrize("claim", ["aud", "sub", "exp"])
def test_nothing_else_is_signed_that_could_pass_for_a_token(claim):
    with pytest.raises(ValueError, match="taken for a grant token"):
        sign({claim: "pay"}, "receipt")


def test_a_rotation_is_audited_and_what_was_signed_before_still_verifies():
    before, (old,), private = signed(), kids(), keyring.load().current["d"]
    said = manage("rotate_signing_key")
    new, kept = kids()
    assert (said[0], kept) == (f"Now signing with: {new}", old)
    assert claims_of(before) == claims_of(signed(), {"keys": published()["keys"][:1]}) == SAID
    assert private not in repr(keyring.load())
    (entry,) = audited("signing_key_rotated")
    assert (entry["subject"], entry["before"], entry["withdrawn"]) == (new, old, [])
    assert findings() == ""


def test_a_prepared_key_is_published_before_it_signs():
    with pytest.raises(CommandError, match="no next key"):
        manage("public_keys", "--pem", "next")
    assert manage("rotate_signing_key", "--prepare") == manage("rotate_signing_key", "--prepare")
    (old, new), cached, pem = published()["keys"], published(), manage("public_keys", "--pem=next")
    assert claims_of(signed(), {"keys": [old]}) == SAID
    manage("rotate_signing_key")
    assert (published()["keys"], manage("public_keys", "--pem")) == ([new, old], pem)
    assert claims_of(signed(), cached) == SAID
    assert (len(audited("signing_key_prepared")), findings()) == (1, "")


def test_a_leaked_key_is_withdrawn_with_the_one_that_was_stored_beside_it():
    manage("rotate_signing_key")
    manage("rotate_signing_key", "--prepare")
    forged, (*leaked, first) = signed(), kids()
    manage("rotate_signing_key", "--leaked")
    current, *earlier = kids()
    assert earlier == [first]
    assert current not in leaked
    assert audited("signing_key_rotated")[-1]["withdrawn"] == sorted(leaked)
    with pytest.raises(JoseError):
        claims_of(forged)
    manage("rotate_signing_key", f"--leaked={first}")
    assert kids()[1:] == [current]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--leaked=unknown"], "No published key"),
        (["--leaked="], "No published key"),
        (["--lost"], "not lost"),
        (["--prepare", "--leaked"], "not allowed with"),
    ],
)
def test_a_mistaken_rotation_changes_nothing(options, cause):
    before = kids()
    with pytest.raises(CommandError, match=cause):
        manage("rotate_signing_key", *options)
    assert kids() == before


def test_it_survives_a_change_of_the_secret_key(settings):
    before, keys = signed(), published()
    settings.COUNTERSIGN_RETIRED_KEYS, settings.SECRET_KEY = [settings.SECRET_KEY], "a-second-key"
    assert published() == keys
    manage("reencrypt_secrets")
    settings.COUNTERSIGN_RETIRED_KEYS = []
    assert claims_of(before) == claims_of(signed(), keys) == SAID


def test_with_the_wrong_secret_key_it_says_so_and_is_replaced_only_on_request(client, settings):
    keys, right = published(), settings.SECRET_KEY
    settings.SECRET_KEY = "a-wrong-key"
    reply = client.get("/.well-known/jwks.json")
    assert reply.status_code == 503
    assert "COUNTERSIGN_RETIRED_KEYS" in reply.json()["detail"]
    for command in ("rotate_signing_key", "public_keys", "reencrypt_secrets"):
        with pytest.raises(CommandError, match=r"signing key.*RETIRED_KEYS"):
            manage(command)
    settings.SECRET_KEY = right
    assert published() == keys

    settings.SECRET_KEY = "a-new-key"
    manage("rotate_signing_key", "--lost")
    assert (claims_of(signed()), len(kids()), findings()) == (SAID, 1, "")


@pytest.mark.parametrize("disguise", [bytes.decode, encrypt], ids=["plain", "another secret"])
def test_a_planted_key_is_neither_used_nor_published(client, disguise):
    """Someone may get the server to encrypt text of theirs, as a webhook's address."""
    theirs = json.dumps(asdict(keyring.Keys.new())).encode()
    Keyring.objects.create(pk=1, encrypted=disguise(theirs))
    with pytest.raises(CannotDecrypt):
        signed()
    assert client.get("/.well-known/jwks.json").status_code == 503
    assert "Signing keys: " in findings()


@pytest.mark.parametrize("undo", [Keyring.save, Keyring.delete])
def test_undoing_a_rotation_is_a_finding_until_the_next(undo):
    signed()
    earlier = Keyring.objects.get()
    manage("rotate_signing_key", "--leaked")
    undo(earlier)
    assert "rotation was undone" in findings()
    manage("rotate_signing_key", "--leaked")
    assert findings() == ""
