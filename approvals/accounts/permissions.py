"""Giving and taking away permissions on workflows."""

from collections.abc import Callable, Iterable
from itertools import product
from typing import Literal

from django.contrib.auth.models import Group
from guardian.shortcuts import assign_perm, remove_perm

from approvals.access import (
    IMPLY_VIEW,
    NOT_FOR_SUPERUSERS,
    PERMISSIONS,
    Permission,
    access_of_each,
    find_account,
)
from approvals.audit.kinds import AuditKind
from approvals.errors import UnknownName
from approvals.models import Account, WorkflowGroupPermission, WorkflowUserPermission
from workflows.errors import InvalidInput
from workflows.models import Workflow

from .changes import locked_accounts, record
from .groups import find_group
from .lapsed_votes import judge_again

Holder = Account | Group


def get_holder(name: str, only: Literal["account", "group"] | None = None) -> Holder:
    account = find_account(name) if only != "group" else None
    group = find_group(name) if only != "account" else None
    if account and group:
        raise InvalidInput(f"{name} is both an account and a group. Add --account or --group.")
    if holder := account or group:
        return holder
    raise UnknownName(f"There is no {only or 'account or group'} named {name!r}.")


def permit(
    holder: Holder, permissions: Iterable[Permission], workflows: Iterable[Workflow], *, actor: str
) -> list[Workflow]:
    """Returns the workflows on which something changed."""
    return _change(assign_perm, AuditKind.PERMITTED, holder, list(permissions), workflows, actor)


def unpermit(
    holder: Holder, permissions: Iterable[Permission], workflows: Iterable[Workflow], *, actor: str
) -> list[Workflow]:
    """Takes away only what was given to `holder` itself, not what its groups give it."""
    return _change(remove_perm, AuditKind.UNPERMITTED, holder, list(permissions), workflows, actor)


def still_held(
    holder: Holder, permissions: Iterable[Permission], workflows: Iterable[Workflow]
) -> list[str]:
    """After `unpermit`: a sentence for each permission that goes on applying, and why it does."""
    members = (
        access_of_each(Account.objects.filter(groups=holder)) if isinstance(holder, Group) else []
    )
    sentences = []
    for workflow, permission in product(workflows, permissions):
        held = f"{permission} on {workflow}"
        if ways := _ways_held(holder, permission, workflow):
            sentences.append(f"{holder} still has {held} {' and '.join(ways)}.")
        elif names := [one.account.username for one in members if one.may(permission, workflow.pk)]:
            sentences.append(f"Members who still have {held} some other way: {', '.join(names)}.")
    return sentences


def _ways_held(holder: Holder, permission: Permission, workflow: Workflow) -> list[str]:
    def giving(giver: Holder) -> list[str]:
        enough = IMPLY_VIEW if permission == "view" else {permission}
        return [name for name in _given(giver, workflow) if name in enough]

    ways = [f"through its {name} permission" for name in giving(holder)]
    if isinstance(holder, Account):
        groups = holder.groups.order_by("name")
        ways += [f"through the group {group}" for group in groups if giving(group)]
        if holder.is_superuser and permission not in NOT_FOR_SUPERUSERS:
            ways.append("as a superuser")
    return ways


def _change(
    apply: Callable[[str, Holder, Workflow], object],
    kind: AuditKind,
    holder: Holder,
    permissions: list[Permission],
    workflows: Iterable[Workflow],
    actor: str,
) -> list[Workflow]:
    if unknown := [name for name in permissions if name not in PERMISSIONS]:
        raise InvalidInput(f"{unknown[0]!r} is not one of {', '.join(PERMISSIONS)}.")
    changed = []
    with locked_accounts():
        for workflow in workflows:
            before = _given(holder, workflow)
            for permission in permissions:
                apply(f"{permission}_workflow", holder, workflow)
            if (after := _given(holder, workflow)) != before:
                changed.append(workflow)
                record(
                    kind,
                    holder,
                    actor,
                    isGroup=isinstance(holder, Group),
                    workflow=workflow.name,
                    permissions=permissions,
                    before=before,
                    after=after,
                )
        if changed and "review" in permissions:
            judge_again(holder.user_set.all() if isinstance(holder, Group) else [holder])
    return changed


def _given(holder: Holder, workflow: Workflow) -> list[str]:
    """Not guardian's `get_user_perms`, which gives nothing for a deactivated account."""
    rows = (
        WorkflowGroupPermission.objects.filter(group=holder, content_object=workflow)
        if isinstance(holder, Group)
        else WorkflowUserPermission.objects.filter(user=holder, content_object=workflow)
    )
    codes = rows.values_list("permission__codename", flat=True)
    return sorted(code.removesuffix("_workflow") for code in codes)
