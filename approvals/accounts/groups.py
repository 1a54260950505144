"""Groups and their members. Gates, questions, policies and single sign-on use only their names."""

from collections.abc import Iterable

from django.conf import settings
from django.contrib.auth.models import Group
from django.db.models import Exists, OuterRef, Q, QuerySet

from approvals.audit.kinds import AuditKind
from approvals.errors import NameTaken
from approvals.models import Account, Approval, Policy, Question, WorkflowGroupPermission
from approvals.names import fold, pack
from approvals.policy.rules import parse_rules
from workflows.errors import InvalidInput

from .changes import clean_name, locked_accounts, record
from .lapsed_votes import judge_again


def find_group(name: str) -> Group | None:
    folded = fold(name)
    return next((group for group in Group.objects.all() if fold(group.name) == folded), None)


def create_group(name: str, *, actor: str) -> Group:
    name = _clean(name)
    with locked_accounts():
        _require_free(name)
        group = Group.objects.create(name=name)
        record(AuditKind.GROUP_CREATED, group, actor)
    return group


def ensure_group(name: str, *, actor: str) -> Group:
    with locked_accounts():
        return find_group(name) or create_group(name, actor=actor)


def rename_group(group: Group, name: str, *, actor: str) -> None:
    """Refused where the new name would hand the group's members another group's gates."""
    name = _clean(name)
    with locked_accounts():
        group.refresh_from_db()
        before = group.name
        if name == before:
            return
        if fold(name) != fold(before):
            _require_free(name)
            _require_unused(group, "renamed")
            if named := _policy_naming(name):
                raise InvalidInput(
                    f"The name {name} is in {named}, so this would change who may decide. "
                    "Create that group and choose its members instead."
                )
            if any(rows.exists() for rows in _naming(name).values()) or _is_mapped(name):
                raise InvalidInput(
                    f"Gates, questions or single sign-on already use the name {name}, so this "
                    "would change who may decide. Create that group and choose its members instead."
                )
        group.name = name
        group.save()
        record(AuditKind.GROUP_RENAMED, group, actor, before=before, after=name)


def delete_group(group: Group, *, actor: str) -> None:
    """Its permissions go with it. A later gate that names it can be decided by nobody."""
    with locked_accounts():
        group.refresh_from_db()
        _require_unused(group, "deleted")
        given = WorkflowGroupPermission.objects.filter(group=group).values_list(
            "content_object__name", "permission__codename"
        )
        before = {
            "members": [account.username for account in Account.objects.filter(groups=group)],
            "permissions": sorted([name, code.removesuffix("_workflow")] for name, code in given),
        }
        record(AuditKind.GROUP_DELETED, group, actor, before=before, after=None)
        judge_again(Account.objects.filter(groups=group))
        group.delete()


def set_groups(account: Account, groups: Iterable[Group], *, actor: str) -> None:
    """Make the account a member of exactly these."""
    with locked_accounts(account):
        before = _group_names(account)
        account.groups.set(groups)
        if (after := _group_names(account)) != before:
            record(AuditKind.GROUPS_CHANGED, account, actor, before=before, after=after)
            judge_again([account])


def set_members(group: Group, members: Iterable[Account], *, actor: str) -> None:
    """Make exactly these its members. Each one who joins or leaves has an audit entry."""
    with locked_accounts():
        changed = set(members) ^ set(Account.objects.filter(groups=group))
        for account in sorted(changed, key=str):
            set_groups(account, set(Group.objects.filter(user=account)) ^ {group}, actor=actor)


def _group_names(account: Account) -> list[str]:
    return sorted(account.groups.values_list("name", flat=True))


def _clean(name: str) -> str:
    return clean_name(name, "A group's name", 150)


def _require_free(name: str) -> None:
    if existing := find_group(name):
        raise NameTaken(f"There is already a group named {existing}.")


def _require_unused(group: Group, done: str) -> None:
    for what, rows in _naming(group.name).items():
        if count := rows.filter(status="pending").count():
            raise InvalidInput(f"{group} cannot be {done} while open {what} name it ({count} now).")
    if named := _policy_naming(group.name):
        raise InvalidInput(f"{group} cannot be {done} while {named} names it.")
    if _is_mapped(group.name):
        raise InvalidInput(f"{group} cannot be {done} while COUNTERSIGN_OIDC_GROUPS names it.")


def _naming(name: str) -> dict[str, QuerySet[Approval] | QuerySet[Question]]:
    named = Q(groups__contains=pack([name]))
    return {"gates": Approval.objects.filter(named), "questions": Question.objects.filter(named)}


def _policy_naming(name: str) -> str:
    """A policy in force, or a proposed one, whose rules ask for this group. Empty if none does."""
    newer = Policy.objects.filter(workflow=OuterRef("workflow"), version__gt=OuterRef("version"))
    in_force = Policy.objects.filter(~Exists(newer)).values_list("workflow__name", "rules")
    proposals = Approval.objects.filter(is_proposal=True, status=Approval.Status.PENDING)
    policies = [(f"the policy of {workflow}", rules) for workflow, rules in in_force] + [
        (f"a proposed policy for {workflow}", request["rules"])
        for workflow, request in proposals.values_list("workflow__name", "request")
    ]
    for which, rules in policies:
        if any(fold(name) in rule.groups for rule in parse_rules(rules)):
            return which
    return ""


def _is_mapped(name: str) -> bool:
    return any(fold(ours) == fold(name) for _, ours in settings.COUNTERSIGN_OIDC_GROUPS)
