"""Asking a person to sign a statement with a passkey, and checking what comes back."""

from django.db.models import Q
from django.utils import timezone

from approvals.errors import PasskeyRefused, PasskeyRequired
from approvals.models import Account, Passkey
from workflows.validation.values import Json

from . import challenges, site, vouching
from .challenges import Statement


def has_passkey(account: Account) -> bool:
    """By the audit, so that deleting a row does not make a sign-in enough."""
    return bool(vouching.audited().of(account))


def usable(account: Account) -> list[Passkey]:
    vouches_for = vouching.audited().vouches_for
    return [key for key in account.passkeys.filter(rp_id=site.rp_id()) if vouches_for(key)]


def ask(account: Account, statement: Statement) -> Json:
    """What a page hands to the browser. None if they have no passkey that could sign."""
    if site.why_unusable() or not (held := usable(account)):
        return None
    from . import ceremonies  # Only now, since fido2 is slow to import.

    nonce = challenges.new_nonce(account)
    options = ceremonies.request_options(held, challenges.challenge(statement, nonce))
    return {"nonce": nonce, "publicKey": options}


def check(account: Account, statement: Statement, proof: str, *, needed: str) -> dict[str, Json]:
    """Use `proof` up, in the caller's transaction, and return its assertion.

    `needed` is the sentence that says why a passkey is asked for.
    """
    held = usable(account)
    if why_not := site.why_unusable() or ("" if held else _why_none(account)):
        raise PasskeyRequired(f"{needed} {why_not}")
    if not proof:
        raise PasskeyRequired(needed)
    from . import ceremonies

    reply = ceremonies.Reply.parse(proof)
    passkey = next((key for key in held if key.credential_id == reply.credential["rawId"]), None)
    if passkey is None:
        raise PasskeyRefused("That passkey is not one of those on your account page.")
    challenge = challenges.challenge(statement, reply.nonce)
    assertion, count = ceremonies.asserted(reply, passkey, challenge)
    challenges.use_nonce(account, reply.nonce)
    # A synced passkey always counts 0. With any other, a count that does not rise means a copy.
    is_next = Q(sign_count__lt=count) if count else Q(sign_count=0)
    row = Passkey.objects.filter(is_next, pk=passkey.pk)
    if not row.update(sign_count=count, last_used_at=timezone.now()):
        raise PasskeyRefused(
            f"The passkey “{passkey}” has been used since it signed this. Try again. If this "
            "goes on, it may have been copied: tell an operator."
        )
    return assertion


def check_if_held(account: Account, statement: Statement, proof: str, *, to: str) -> None:
    """For a change to who can approve. Of someone who has none, pages ask for a fresh sign-in."""
    if has_passkey(account):
        check(account, statement, proof, needed=f"It takes one of your passkeys to {to}.")


def _why_none(account: Account) -> str:
    if not has_passkey(account):
        return "You have none yet: add one on your account page."
    if not account.passkeys.filter(rp_id=site.rp_id()).exists() and account.passkeys.exists():
        return "Yours were made for another address. Ask an operator to reset your passkeys."
    return (
        "The audit does not vouch for yours: a record was altered, or this server lacks an "
        "earlier SECRET_KEY. Ask an operator to run verify_audit."
    )
