"""Making an account, and changing what it is called."""

from collections.abc import Iterable

from approvals.audit.kinds import AuditKind
from approvals.models import Account, Name
from approvals.sweep import unblock_known_names
from workflows.errors import InvalidInput

from .changes import check_fields, clean_name, locked_accounts, record, set_field
from .groups import ensure_group
from .lapsed_votes import judge_again

_USERNAME_CHARACTERS = 150


def create_account(
    name: str,
    *,
    actor: str,
    email: str = "",
    groups: Iterable[str] = (),
    service: bool = False,
    superuser: bool = False,
) -> Account:
    """The account has no way to sign in yet. Groups that do not exist are created."""
    if service and superuser:
        raise InvalidInput("An automation cannot be a superuser.")
    account = Account(
        username=_clean_username(name),
        email=_clean_email(email),
        is_service=service,
        is_superuser=superuser,
        is_staff=superuser,
    )
    account.set_unusable_password()
    check_fields(account, "username", "email")
    with locked_accounts():
        account.save()
        joined = {ensure_group(group, actor=actor) for group in groups}
        account.groups.set(joined)
        record(
            AuditKind.ACCOUNT_CREATED,
            account,
            actor,
            email=account.email,
            groups=sorted(group.name for group in joined),
            service=service,
            superuser=superuser,
        )
    unblock_known_names()
    return account


def rename_account(account: Account, name: str, *, actor: str) -> None:
    """The old username stays with the account, so it is still barred wherever it was."""
    _set_name(account, "username", _clean_username(name), AuditKind.ACCOUNT_RENAMED, actor)


def set_email(account: Account, email: str, *, actor: str) -> None:
    """The old address stays with the account. The new one gives nobody a way to sign in."""
    _set_name(account, "email", _clean_email(email), AuditKind.EMAIL_CHANGED, actor)


def set_wants_mail(account: Account, wants: bool, *, actor: str) -> None:
    set_field(account, "wants_mail", wants, AuditKind.MAIL_CHANGED, actor)


def set_superuser(account: Account, superuser: bool, *, actor: str) -> None:
    """A superuser has the admin console and every permission except `review` and `govern`."""
    if account.is_service and superuser:
        raise InvalidInput("An automation cannot be a superuser.")
    with locked_accounts(account):
        if account.is_superuser == superuser:
            return
        set_field(account, "is_superuser", superuser, AuditKind.SUPERUSER_CHANGED, actor)
        account.is_staff = superuser
        account.save(update_fields=["is_staff"])


def set_staff(account: Account, staff: bool, *, actor: str) -> None:
    """Staff have the admin console, for the workflows that they may view."""
    if account.is_service and staff:
        raise InvalidInput("An automation cannot have the admin console.")
    set_field(account, "is_staff", staff, AuditKind.STAFF_CHANGED, actor)


def _set_name(account: Account, field: str, name: str, kind: AuditKind, actor: str) -> None:
    """A gate may bar the new name, or be waiting for an account to have it."""
    with locked_accounts():
        set_field(account, field, name, kind, actor)
        judge_again([account])
    unblock_known_names()


def _clean_username(name: str) -> str:
    return clean_name(name, "A username", _USERNAME_CHARACTERS)


def _clean_email(email: str) -> str:
    return clean_name(email, "An email address", Name.CHARACTERS) if email.strip() else ""
