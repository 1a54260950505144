"""Which passkeys the audit says that people hold.

Anyone who can write to the database can add, swap, delete or bring back a row. So passkeys are
read from the chain of account changes, which is checked to its end. A break in the chain may hide
a removal, and so puts in doubt each passkey that was added before it.
"""

from collections.abc import Iterator
from copy import copy
from typing import NamedTuple

from approvals.audit.chains import Chain
from approvals.audit.kinds import AuditKind
from approvals.models import Account, AccountsChain, AuditEntry, Passkey, Vote
from workflows.keys import Key, known_keys
from workflows.validation.values import Json


class Audited(NamedTuple):
    """By credential ID: what each entry that added a passkey said, unless it was since removed."""

    held: dict[str, Json]
    in_doubt: set[str]
    ends_soundly: bool = True  # Whether the last entry could be checked, and holds.

    def of(self, account: Account) -> set[str]:
        return {id for id, added in self.held.items() if added["account"] == account.pk}

    def vouches_for(self, passkey: Passkey) -> bool:
        id = passkey.credential_id
        return id not in self.in_doubt and self.held.get(id) == identity(passkey)

    def holds_key_of(self, vote: Vote) -> bool:
        """A device chooses its credential's ID, so another passkey may since have taken it."""
        signed = {"account": vote.voter_id, **(vote.assertion or {})}
        identity = {name: signed.get(name) for name in _IDENTITY}
        return self.held.get(signed.get("credentialId", "")) == identity


class _Progress(NamedTuple):
    """How far this process has checked an unbroken chain, so that it reads each entry once."""

    keys: dict[str, Key]
    chain: Chain
    last_hash: str
    held: dict[str, Json]


_checked: _Progress | None = None
_IDENTITY = ("account", "credentialId", "publicKey", "algorithm", "rpId")


def identity(passkey: Passkey) -> dict[str, Json]:
    """What the entry that adds a passkey fixes."""
    parts = passkey.credential_id, passkey.public_key, passkey.algorithm, passkey.rp_id
    return dict(zip(_IDENTITY, (passkey.account_id, *parts), strict=True))


def audited() -> Audited:
    global _checked
    kept = AccountsChain.objects.filter(pk=1).first() or AccountsChain()
    entries = AuditEntry.objects.filter(run=None, seq__lte=kept.audit_length)
    keys, start = known_keys(), _checked
    # A hash covers all that came before it. It differs once a backup has been restored.
    if not (
        start
        and start.keys == keys
        and entries.filter(seq=start.chain.length, hash=start.last_hash).exists()
    ):
        start = _Progress(keys, Chain(keys, None), "", {})
    chain, last_hash, found = copy(start.chain), start.last_hash, Audited({**start.held}, set())
    is_whole = is_sound = follows_a_known_key = True
    for entry in entries.filter(seq__gt=chain.length).order_by("seq").iterator():
        # A link can be checked only if the one before it is there, and both keys are known.
        is_sound = not [*chain.add(entry)] and entry.key_id in keys and follows_a_known_key
        follows_a_known_key, last_hash = entry.key_id in keys, entry.hash
        _apply(entry, found, is_sound)
        if not is_sound:
            is_whole = False
            found.in_doubt.update(found.held)
    if [*chain.end(kept)]:
        found.in_doubt.update(found.held)
    elif is_whole:
        _checked = _Progress(keys, chain, last_hash, {**found.held})
    return found._replace(ends_soundly=is_sound)


def findings() -> Iterator[str]:
    """For `verify_audit`, which reports a break in the chain itself."""
    unseen, in_doubt, _ = audited()
    for passkey in Passkey.objects.iterator():
        added = unseen.pop(passkey.credential_id, None)
        if added is None:
            yield f"passkey {passkey.pk} was never added in the audit, or was removed there."
        elif added != identity(passkey):
            yield f"passkey {passkey.pk} has another key or owner than the audit says."
    for id in sorted(unseen.keys() - in_doubt):
        yield f"account {unseen[id]['account']} has a passkey in the audit whose record is gone."


def _apply(entry: AuditEntry, found: Audited, is_sound: bool) -> None:
    """An entry that may be forged removes nothing, or its owner could start afresh."""
    detail = entry.detail if isinstance(entry.detail, dict) else {}
    id = str(detail.get("credentialId"))
    if entry.kind == AuditKind.PASSKEY_ADDED and (is_sound or id not in found.held):
        found.held[id] = {name: detail.get(name) for name in _IDENTITY}
        found.in_doubt.discard(id)
    elif entry.kind == AuditKind.PASSKEY_REMOVED and is_sound:
        found.held.pop(id, None)
    elif entry.kind == AuditKind.PASSKEYS_RESET and is_sound:
        for id, added in [*found.held.items()]:
            if added["account"] == detail["account"]:
                del found.held[id]
