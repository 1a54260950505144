"""What the actions on accounts share."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.contrib.auth.models import Group
from django.core.exceptions import ValidationError

from approvals.audit import trail
from approvals.audit.kinds import AuditKind
from approvals.models import Account, AccountsChain
from approvals.names import fold
from workflows import limits
from workflows.errors import InvalidInput
from workflows.store.lock_limits import short_transaction
from workflows.validation.values import Json, validate_text


@contextmanager
def locked_accounts(account: Account | None = None) -> Iterator[None]:
    """One change to accounts at a time, so that each audit entry's `before` is true.

    `account` is read afresh under the lock.
    """
    with short_transaction():
        AccountsChain.objects.select_for_update().get_or_create(pk=1)
        if account:
            account.refresh_from_db()
        yield


def record(kind: AuditKind, subject: Account | Group, actor: str, **detail: Json) -> None:
    """Audit a change to an account or a group, under the name that it has now."""
    trail.record_account_change(kind, actor=actor, subject=str(subject), **detail)


def set_field(account: Account, field: str, value: Json, kind: AuditKind, actor: str) -> None:
    """Check, save and audit one field. If that is refused, `account` keeps its old value."""
    with locked_accounts(account):
        before = getattr(account, field)
        if before == value:
            return
        setattr(account, field, value)
        try:
            check_fields(account, field)
            account.save(update_fields=[field])
        except Exception:
            setattr(account, field, before)
            raise
        record(kind, account, actor, before=before, after=value)


def check_fields(account: Account, *fields: str) -> None:
    try:
        account.clean_fields(exclude={field.name for field in Account._meta.fields} - {*fields})
    except ValidationError as error:
        raise InvalidInput(" ".join(error.messages)) from None


def clean_name(name: str, what: str, limit: int) -> str:
    """`name` without stray spaces."""
    name = " ".join(name.split())
    if not name:
        raise InvalidInput(f"{what} cannot be blank.")
    if len(name) > limit or len(fold(name)) > limit:
        raise InvalidInput(f"{what} cannot be longer than {limit} characters.")
    if not name.isprintable():
        raise InvalidInput(f"{what} cannot hold an unprintable character.")
    return name


def clean_reason(reason: str) -> str:
    return validate_text(reason, "The reason", limits.COMMENT_CHARACTERS).strip() if reason else ""


def require_active(account: Account) -> None:
    if not account.is_active:
        raise InvalidInput(f"{account} is deactivated. Reactivate the account first.")
