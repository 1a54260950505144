"""Replacing the signing key. Its public part is kept, so that what it signed still verifies."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from approvals.accounts.changes import locked_accounts
from approvals.audit import trail
from approvals.audit.kinds import AuditKind
from approvals.encryption import CannotDecrypt
from approvals.models import AuditEntry, Keyring
from workflows.errors import InvalidInput
from workflows.validation.values import Json

from . import keyring
from .keyring import Keys

CURRENT = "current"
_CHANGES = (AuditKind.SIGNING_KEY_PREPARED, AuditKind.SIGNING_KEY_ROTATED)


def prepare(*, actor: str) -> str:
    """Publish the next key, so that receivers have it before it signs. Returns its ID."""
    with locked_accounts():
        keys = keyring.load()
        upcoming = keys.upcoming or keyring.new_key()
        if not keys.upcoming:
            prepared = replace(keys, upcoming=upcoming)
            _store(prepared, AuditKind.SIGNING_KEY_PREPARED, upcoming["kid"], actor)
    return upcoming["kid"]


def rotate(*, actor: str, leaked: Collection[str] = ()) -> Keys:
    """Sign with a new key. Those that `leaked`, by ID or as `CURRENT`, are no longer published."""
    with locked_accounts():
        keys = keyring.load()
        before = keys.current["kid"]
        withdrawn = {before if kid == CURRENT else kid for kid in leaked}
        if not withdrawn <= {key["kid"] for key in keys.published()}:
            raise InvalidInput("No published key has that ID. `public_keys` lists each as `kid`.")
        if withdrawn and keys.upcoming:  # It may have been stored with the one that leaked.
            withdrawn.add(keys.upcoming["kid"])
        current = keys.upcoming if keys.upcoming and not withdrawn else keyring.new_key()
        earlier = [keyring.public_part(keys.current), *keys.earlier]
        keys = Keys(current, None, [key for key in earlier if key["kid"] not in withdrawn])
        detail = {"before": before, "withdrawn": sorted(withdrawn)}
        _store(keys, AuditKind.SIGNING_KEY_ROTATED, current["kid"], actor, **detail)
    return keys


def replace_lost(*, actor: str) -> Keys:
    """Give up on keys that cannot be decrypted. Nothing vouches for their public parts either."""
    with locked_accounts():
        try:
            keyring.load()
        except CannotDecrypt:
            keys = Keys.new()
            _store(keys, AuditKind.SIGNING_KEY_ROTATED, keys.current["kid"], actor, lost=True)
            return keys
    raise InvalidInput("The signing key can be decrypted, so it is not lost. Leave out --lost.")


def findings() -> Iterator[str]:
    """For `verify_audit`. The audit is read first, so a rotation meanwhile is no finding."""
    audited, row = _audited_version(), Keyring.objects.filter(pk=1).first()
    try:
        version = keyring.decrypt(row.encrypted).version if row else 0
    except CannotDecrypt as error:
        yield str(error)
        return
    if version < audited:
        yield "the last audited rotation was undone: the keys were deleted, or put back."


def _store(keys: Keys, kind: AuditKind, kid: str, actor: str, **detail: Json) -> None:
    version = _audited_version() + 1
    Keyring.objects.filter(pk=1).update(encrypted=replace(keys, version=version).encrypt())
    trail.record_account_change(kind, actor=actor, subject=kid, **detail)


def _audited_version() -> int:
    return AuditEntry.objects.filter(run=None, kind__in=_CHANGES).count()
