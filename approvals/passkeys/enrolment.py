"""Adding, renaming and removing a person's passkeys."""

from django.dispatch import Signal

from approvals.accounts.changes import (
    clean_name,
    clean_reason,
    locked_accounts,
    record,
    require_active,
)
from approvals.accounts.lapsed_votes import judge_again
from approvals.audit.kinds import AuditKind
from approvals.errors import PasskeyRefused, PasskeyRequired
from approvals.models import Account, Invitation, Passkey
from approvals.names import fold
from workflows import limits
from workflows.errors import InvalidInput
from workflows.validation.values import Json

from . import challenges, proofs, site, vouching

# Sent with `account`, `kind`, `name` and `actor`, inside the transaction that records the change.
passkey_changed = Signal()


def ask_for_new(account: Account, name: str) -> Json:
    """What a page hands to the browser. It refuses first what `add_passkey` would refuse last."""
    from . import ceremonies  # Only now, since fido2 is slow to import.

    _check_new(account, name)
    nonce = challenges.new_nonce(account)
    challenge = challenges.challenge(challenges.REGISTERING, nonce)
    options = ceremonies.creation_options(account, proofs.usable(account), challenge)
    return {"nonce": nonce, "publicKey": options}


def add_passkey(account: Account, name: str, registration: str, *, proof: str = "") -> Passkey:
    """Only its owner adds one. For their first, the caller has seen a fresh sign-in."""
    from . import ceremonies

    with locked_accounts(account):
        name = _check_new(account, name)
        proofs.check_if_held(account, challenges.ADDING, proof, to="add another")
        if not registration:
            raise PasskeyRequired("No passkey was made. That takes a browser with JavaScript on.")
        reply = ceremonies.Reply.parse(registration)
        challenge = challenges.challenge(challenges.REGISTERING, reply.nonce)
        passkey = ceremonies.registered(reply, challenge)
        challenges.use_nonce(account, reply.nonce)
        id = passkey.credential_id
        if id in vouching.audited().held or Passkey.objects.filter(credential_id=id).exists():
            raise PasskeyRefused("That passkey has been added already.")
        passkey.account, passkey.name = account, name
        passkey.save()
        _record(AuditKind.PASSKEY_ADDED, passkey, **vouching.identity(passkey))
    return passkey


def rename_passkey(passkey: Passkey, name: str) -> None:
    with locked_accounts():
        if not (current := Passkey.objects.filter(pk=passkey.pk).first()):
            raise InvalidInput("That passkey has been removed.")
        account, before = current.account, current.name
        passkey.name = after = _clean(name, account, passkey)
        if after != before:
            passkey.save(update_fields=["name"])
            detail = {"credentialId": passkey.credential_id, "before": before, "after": after}
            record(AuditKind.PASSKEY_RENAMED, account, account.username, **detail)


def remove_passkey(passkey: Passkey, *, proof: str) -> None:
    """Any of its owner's passkeys proves it. Its approvals on open gates that need one lapse."""
    account = passkey.account
    with locked_accounts(account):
        proofs.check_if_held(account, challenges.REMOVING, proof, to="remove one")
        if Passkey.objects.filter(pk=passkey.pk).delete()[0]:
            detail = {"account": account.pk, "credentialId": passkey.credential_id}
            _record(AuditKind.PASSKEY_REMOVED, passkey, **detail)
    judge_again([account])  # Only now: a vote takes a gate's row and a passkey's in either order.


def reset_passkeys(account: Account, *, actor: str, reason: str = "") -> bool:
    """For someone who has lost them all. False if they had none.

    Whoever next signs in as them can add one, so this ends their sessions and any invitation.
    """
    reason = clean_reason(reason)
    with locked_accounts(account):
        if not (account.passkeys.all().delete()[0] or proofs.has_passkey(account)):
            return False
        account.session_epoch += 1
        account.save(update_fields=["session_epoch"])
        Invitation.objects.filter(account=account).delete()
        kind = AuditKind.PASSKEYS_RESET
        _record_soundly(kind, account, actor, account=account.pk, reason=reason)
        passkey_changed.send(Passkey, account=account, kind=kind, name="", actor=actor)
    judge_again([account])
    return True


def _check_new(account: Account, name: str) -> str:
    require_active(account)
    if account.is_service:
        raise InvalidInput(f"{account} is an automation, and automations never decide.")
    if why := site.why_unusable():
        raise InvalidInput(why)
    if account.passkeys.count() >= limits.PASSKEYS:
        raise InvalidInput(f"A person can have {limits.PASSKEYS} passkeys. Remove one first.")
    return _clean(name, account)


def _clean(name: str, account: Account, renamed: Passkey | None = None) -> str:
    name = clean_name(name, "A passkey's name", limits.PASSKEY_NAME_CHARACTERS)
    if any(fold(key.name) == fold(name) for key in account.passkeys.all() if key != renamed):
        raise InvalidInput(f"You already have a passkey named “{name}”. Choose another name.")
    return name


def _record(kind: AuditKind, passkey: Passkey, **detail: Json) -> None:
    owner, name = passkey.account, passkey.name
    _record_soundly(kind, owner, owner.username, name=name, **detail)
    passkey_changed.send(Passkey, account=owner, kind=kind, name=name, actor=owner.username)


def _record_soundly(kind: AuditKind, owner: Account, actor: str, **detail: Json) -> None:
    """The entry that follows a break in the chain cannot be checked, and so does not count."""
    record(kind, owner, actor, **detail)
    if not vouching.audited().ends_soundly:
        record(kind, owner, actor, **detail)
