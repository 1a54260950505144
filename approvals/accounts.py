"""Changes to accounts and their permissions. Each is audited under `actor`'s name."""

from collections.abc import Iterable

from django.contrib.auth.models import Group
from django.core.exceptions import ValidationError
from django.db import transaction
from guardian.shortcuts import assign_perm

from workflows.errors import InvalidInput
from workflows.models import Workflow

from . import audit
from .access import Permission, find_account
from .errors import NameTaken, UnknownName
from .folding import fold
from .models import Account, Name
from .sweep import unblock_mended


def create_account(
    name: str,
    *,
    actor: str,
    email: str = "",
    groups: Iterable[str] = (),
    service: bool = False,
    superuser: bool = False,
) -> Account:
    """The account has no password yet. Groups that do not exist are created."""
    if service and superuser:
        raise InvalidInput("An automation cannot be a superuser.")
    if find_account(name):
        raise NameTaken(f"An account already has, or once had, the name {name.strip()}.")
    account = Account(
        username=name.strip(),
        email=email.strip(),
        is_service=service,
        is_superuser=superuser,
        is_staff=superuser,
    )
    account.set_unusable_password()
    try:
        account.clean_fields()
    except ValidationError as error:
        raise InvalidInput(" ".join(error.messages)) from None
    with transaction.atomic():
        account.save()
        joined = [find_group(g) or Group.objects.create(name=g.strip()) for g in groups]
        account.groups.set(joined)
        audit.record_account_change(
            "account_created",
            actor=actor,
            subject=account.username,
            email=account.email,
            groups=[group.name for group in joined],
            service=service,
            superuser=superuser,
        )
    unblock_mended()
    return account


def set_alias(account: Account, alias: str, *, actor: str) -> None:
    """Let an outside engine's name for a person, such as a GitHub login, stand for the account."""
    with transaction.atomic():
        account.claim_name(alias, Name.Kind.ALIAS)
        audit.record_account_change("alias_set", actor=actor, subject=account.username, alias=alias)
    unblock_mended()


def find_group(name: str) -> Group | None:
    return next((group for group in Group.objects.all() if fold(group.name) == fold(name)), None)


def get_holder(name: str) -> Account | Group:
    account, group = find_account(name), find_group(name)
    if account and group:
        raise InvalidInput(f"{name} is both an account and a group. Rename the group.")
    if holder := account or group:
        return holder
    raise UnknownName(f"There is no account or group named {name}.")


def permit(
    holder: Account | Group,
    permissions: Iterable[Permission],
    workflows: Iterable[Workflow],
    *,
    actor: str,
) -> None:
    permissions = list(permissions)
    with transaction.atomic():
        for workflow in workflows:
            for permission in permissions:
                assign_perm(f"{permission}_workflow", holder, workflow)
            audit.record_account_change(
                "permitted",
                actor=actor,
                subject=str(holder),
                isGroup=isinstance(holder, Group),
                workflow=workflow.name,
                permissions=permissions,
            )
