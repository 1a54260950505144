"""Accounts, stand-ins, groups and workflows' permissions. Only superusers see them."""

from collections import defaultdict
from typing import Any

from django.contrib import admin
from django.contrib.auth.models import Group
from django.db.models import Count, Manager, Q, QuerySet
from django.http import HttpRequest
from django.utils import timezone

from approvals.accounts import stand_ins
from approvals.accounts.credentials import can_sign_in
from approvals.models import Account, AuditEntry, Name, Policy, StandIn, Token
from approvals.names import fold
from approvals.times import rfc3339
from portal.templatetags.countersign import badge
from workflows.models import Run, Workflow

from .base import ReadOnlyAdmin
from .display import admin_url
from .filters import one_of
from .operations import accounts as on_account
from .operations import groups as on_group
from .operations import stand_ins as on_stand_in

Table = list[dict[str, str | None]]


def _held(given: Manager[Any], by: str, column: str, **more: str) -> Table:
    """A row for each value of `column`, with the permissions that go with it."""
    held = defaultdict(list)
    rows = given.order_by(column, "permission").values_list(column, "permission__codename")
    for name, code in rows:
        held[name].append(code.removesuffix("_workflow"))
    return [{by: name, "permissions": ", ".join(codes), **more} for name, codes in held.items()]


def _of_group(group: Group, **more: str) -> Table:
    return _held(group.workflowgrouppermission_set, "workflow", "content_object__name", **more)


class _AccessAdmin(ReadOnlyAdmin):
    menu_group = "Access"
    ordering = ["name"]
    search_help_text = "Name"
    search_fields = ["name"]

    def get_links(self, obj: Any) -> dict[str, str]:
        query = {f"to_{self.opts.model_name}": obj.pk}
        return {"Changes in the audit": admin_url(AuditEntry, **query)}


@admin.register(Account)
class AccountAdmin(_AccessAdmin):
    ordering = ["username"]
    list_select_related = ["invitation"]
    search_help_text = "Username, email or alias"
    list_filter = [
        one_of(
            "show",
            people=("People", Q(is_service=False, is_active=True)),
            automations=("Automations", Q(is_service=True, is_active=True)),
            staff=("With console access", Q(is_staff=True, is_active=True)),
            held=("Held after a restore", Q(is_held=True, is_active=True)),
            deactivated=("Deactivated", Q(is_active=False)),
        )
    ]
    list_display = ["username", "email", "kind", "status", "member_of", "last_login"]
    fields = [
        *("kind", "status", "email", "aliases", "console_access", "member_of", "permissions"),
        *("current_stand_ins", "held_passkeys", "tokens", "date_joined", "last_login", "commands"),
    ]
    list_operations = [on_account.Invite, on_account.AddAutomation]
    operations = [
        *(on_group.Permit, on_group.Unpermit, on_group.SetGroups, on_account.SetRole),
        *(on_account.AddAlias, on_account.RemoveAlias, on_account.IssueToken),
        *(on_account.RevokeToken, on_account.Deactivate, on_account.Reactivate),
        *(on_account.ConfirmAccess, on_stand_in.NameStandIn),
    ]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Account]:
        return super().get_queryset(request).prefetch_related("groups")

    def search_condition(self, term: str) -> Q:
        return Q(pk__in=Name.objects.filter(folded__contains=fold(term)).values("account"))

    def kind(self, obj: Account) -> str:
        return "Automation" if obj.is_service else "Person"

    def status(self, obj: Account) -> str:
        if not obj.is_active:
            return badge("bad", "Deactivated")
        if obj.is_held:
            return badge("warn", "Held after a restore")
        if obj.is_service or can_sign_in(obj):
            return badge("good", "Active")
        if not hasattr(obj, "invitation"):
            return badge("warn", "Not invited")
        if obj.invitation.expires_at <= timezone.now():
            return badge("warn", "Invitation expired")
        return badge("info", "Invited")

    @admin.display(description="on the server")
    def commands(self, obj: Account) -> str:
        names = "rename_account and set_email correct its names."
        more = "invite makes a new invitation, and reset_passkeys removes lost passkeys."
        return names if obj.is_service else f"{names} {more}"

    def aliases(self, obj: Account) -> list[Name]:
        return list(obj.names.filter(kind=Name.Kind.ALIAS).order_by("folded"))

    def console_access(self, obj: Account) -> str:
        return on_account.role_of(obj).capitalize()

    @admin.display(description="groups")
    def member_of(self, obj: Account) -> list[Group]:
        return sorted(obj.groups.all(), key=str)

    def permissions(self, obj: Account) -> Table:
        own = obj.workflowuserpermission_set
        held = _held(own, "workflow", "content_object__name", through="this account")
        for group in self.member_of(obj):
            held += _of_group(group, through=f"the group {group}")
        return held

    @admin.display(description="stand-ins")
    def current_stand_ins(self, obj: Account) -> list[StandIn]:
        return list(stand_ins.involving(obj))

    @admin.display(description="passkeys")
    def held_passkeys(self, obj: Account) -> Table:
        return [
            {
                "name": passkey.name,
                "added": rfc3339(passkey.created_at),
                "last used": rfc3339(passkey.last_used_at) or "never",
                "fingerprint": passkey.fingerprint[:16],
            }
            for passkey in obj.passkeys.all()
        ]

    def tokens(self, obj: Account) -> Table:
        return [
            {
                "name": str(token),
                "made": rfc3339(token.created),
                "expires": rfc3339(token.expiry) or "never",
                **({"paused": "until their next sign-in"} if obj.tokens_are_paused else {}),
            }
            for token in Token.objects.filter(user=obj).order_by("created")
        ]


@admin.register(StandIn)
class StandInAdmin(ReadOnlyAdmin):
    menu_group, menu_label = "Access", "Stand-ins"
    list_select_related = ["person", "stand_in", "named_by"]
    search_help_text = "Either person's username"
    search_fields = ["person__username", "stand_in__username"]
    list_filter = [
        one_of(
            "show",
            current=("Now or to come", lambda: Q(ends_at__gt=timezone.now())),
            ended=("Ended", lambda: Q(ends_at__lte=timezone.now())),
        )
    ]
    list_display = ["who", "status", "starts_at", "ends_at", "named_by"]
    fields = ["person", "stand_in", "status", "starts_at", "ends_at", "named_by"]
    operations = [on_stand_in.EndStandIn]

    def who(self, obj: StandIn) -> str:
        return str(obj)

    def status(self, obj: StandIn) -> str:
        if obj.ends_at <= (now := timezone.now()):
            return badge("off", "Cancelled" if obj.ends_at <= obj.starts_at else "Ended")
        return badge("good", "Now") if obj.starts_at <= now else badge("info", "To come")


@admin.register(Group)
class GroupAdmin(_AccessAdmin):
    list_display = ["name", "size"]
    fields = ["members", "held"]
    list_operations = [on_group.AddGroup]
    operations = [
        *(on_group.Permit, on_group.Unpermit, on_group.SetMembers),
        *(on_group.RenameGroup, on_group.DeleteGroup),
    ]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Group]:
        return super().get_queryset(request).annotate(size=Count("user"))

    @admin.display(description="members")
    def size(self, obj: Any) -> int:
        return int(obj.size)

    def members(self, obj: Group) -> list[Account]:
        return list(Account.objects.filter(groups=obj))

    @admin.display(description="permissions")
    def held(self, obj: Group) -> Table:
        return _of_group(obj)


@admin.register(Workflow)
class WorkflowAdmin(_AccessAdmin):
    list_display = ["name", "engine"]
    fields = ["engine", "groups", "accounts"]
    list_operations = [on_group.AddOutsideWorkflow]

    def engine(self, obj: Workflow) -> str:
        return "Outside" if obj.outside else "Native"

    def groups(self, obj: Workflow) -> Table:
        return _held(obj.workflowgrouppermission_set, "group", "group__name")

    def accounts(self, obj: Workflow) -> Table:
        return _held(obj.workflowuserpermission_set, "account", "user__username")

    def get_links(self, obj: Workflow) -> dict[str, str]:
        lists = {"Runs": Run, "Policy versions": Policy}
        own = {label: admin_url(model, workflow=obj.name) for label, model in lists.items()}
        return own | super().get_links(obj)
