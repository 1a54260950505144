"""Runs and what belongs to them. Staff see the workflows that they may view."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any
from uuid import UUID

from django.contrib import admin
from django.contrib.auth.models import Group
from django.db.models import Q, QuerySet
from django.http import HttpRequest

from approvals.accounts import history
from approvals.audit.kinds import VOTES, AuditKind, Subject
from approvals.models import Account, Approval, AuditEntry, Grant, Question, Vote
from approvals.names import fold
from approvals.times import rfc3339
from portal.admin.operations.runs import RUN_ACTIONS, Reassign, Reconcile
from portal.templatetags.countersign import readable
from portal.web import links
from portal.web.search import containing, json_containing
from workflows.models import Callback, Event, Run, Suspension, Workflow

from .base import ReadOnlyAdmin
from .display import admin_url
from .filters import WorkflowFilter, belonging_to, equal_to, linked, one_of
from .health import overdue

_PENDING = Q(status=Approval.Status.PENDING)
_OF_QUESTIONS = Q(kind__in=AuditKind.about(Subject.QUESTION))
SHOWN = ("request", "response_schema", "connectors", "review", "workspace_root")
RUN_FILTERS = (belonging_to("run", "run"), WorkflowFilter)


def _links_of_run(pk: int | None) -> dict[str, str]:
    lists = {
        "Run's suspensions": Suspension,
        "Run's approvals": Approval,
        "Run's questions": Question,
        "Run's callbacks": Callback,
        "Run's grants": Grant,
        "Run's journal": Event,
        "Run's audit": AuditEntry,
    }
    return {label: admin_url(model, run=pk) for label, model in lists.items() if pk}


@admin.register(Run)
class RunAdmin(ReadOnlyAdmin):
    workflow_field, run_field = "workflow_id", "pk"
    list_select_related = ["workflow"]
    search_help_text = "Run ID or starter"
    search_fields = ["run_id", "started_by", "on_behalf_of"]
    date_field = "created_at"
    list_filter = [
        belonging_to("parent", "parent"),
        WorkflowFilter,
        equal_to("status", Run.Status.values),
    ]
    list_display = ["run_id", "workflow", "status", "started_by", "created_at", "updated_at"]
    fields = [
        *("workflow", "version", "status", "cause", "error", "started_by", "on_behalf_of"),
        *("parent", "barred", "created_at", "updated_at", "held_since", "purged_at"),
        *("input", "result"),
    ]
    operations = [Reconcile, *RUN_ACTIONS]

    def get_links(self, obj: Run) -> dict[str, str]:
        children = {"Child runs": admin_url(Run, parent=obj.pk)} if obj.children.exists() else {}
        return {"Run page": links.run_path(obj), **children, **_links_of_run(obj.pk)}


class PartOfRunAdmin(ReadOnlyAdmin):
    workflow_field, run_field = "run__workflow_id", "run"
    list_select_related = ["run__workflow"]

    def get_links(self, obj: Any) -> dict[str, str]:
        return _links_of_run(obj.run_id)


class WithUUIDAdmin(PartOfRunAdmin):
    """A search for a whole ID finds only that record."""

    def search_condition(self, term: str) -> Q:
        with suppress(ValueError):  # A run's ID can be a UUID too.
            if self.model.objects.filter(pk=UUID(term)).exists():
                return Q(pk=UUID(term))
        return super().search_condition(term)


@admin.register(Approval)
class ApprovalAdmin(WithUUIDAdmin):
    workflow_field = "workflow_id"
    list_select_related = ["run__workflow", "claimed_by"]
    search_help_text = "Title, run ID, requester or ID"
    search_fields = ["run__run_id", "title", "requested_by"]
    date_field = "created_at"
    list_filter = [
        *RUN_FILTERS,
        equal_to("status", Approval.Status.values),
        one_of(
            "policy",
            rule=("Closed by a rule", ~Q(rule="")),
            proposals=("Proposals", Q(is_proposal=True)),
        ),
        one_of(
            "attention",
            overdue=("Overdue", overdue),
            blocked=("Blocked", _PENDING & ~Q(blocked="")),
            claimed=("Claimed", _PENDING & Q(claimed_by__isnull=False)),
        ),
    ]
    list_display = [
        *("title", "run", "run__workflow", "status", "requested_by", "deciders", "created_at")
    ]
    fields = [
        *("id", "run", "run__workflow", "status", "blocked", "priority", "revisable", "step_key"),
        *("requested_by", "claimed_by", "created_at", "deadline", "escalated_at", "closed_at"),
        *("deciders", "votes_cast", "answer", "comment", "withdrawn_because"),
        *("policy_version", "needs", "approvers", *SHOWN),
    ]
    operations = [Reassign]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Approval]:
        return super().get_queryset(request).prefetch_related(Vote.with_voters())

    @admin.display(description="decided by")
    def deciders(self, obj: Approval) -> list[str]:
        return [f"The rule “{obj.rule}”"] if obj.rule else obj.deciders_shown

    @admin.display(description="votes")
    def votes_cast(self, obj: Approval) -> list[dict[str, Any]]:
        return [
            {
                "by": vote.voter.username,
                **({"for": vote.stands_for.username} if vote.stands_for else {}),
                "decision": vote.decision,
                "at": rfc3339(vote.at),
                "void": vote.void,
                "comment": vote.comment,
                **({"changed the answer": vote.change} if vote.change else {}),
            }
            for vote in Vote.objects.filter(approval=obj).select_related("voter", "stands_for")
        ]

    def get_links(self, obj: Approval) -> dict[str, str]:
        return {"Gate page": links.gate_path(obj), **super().get_links(obj)}


@admin.register(Grant)
class GrantAdmin(ReadOnlyAdmin):
    workflow_field, run_field = "approval__workflow_id", "approval__run"
    list_select_related = ["approval__run"]
    search_help_text = "Connector, run ID or idempotency key"
    search_fields = ["approval__run__run_id", "connector", "idempotency_key"]
    list_filter = [
        belonging_to("run", "approval__run"),
        WorkflowFilter,
        one_of("use", spent=("Spent", ~Q(spent_at=None)), unspent=("Not spent", Q(spent_at=None))),
    ]
    list_display = ["connector", "approval", "approval__run", "spent_at"]
    fields = [
        *("approval", "approval__run", "allows", "from_whole_answer", "spent_at", "digest"),
        *("idempotency_key", "retryable"),
    ]

    def allows(self, obj: Grant) -> str:
        if obj.approval.run.purged_at:
            return "Removed with the run's content"
        return "Any arguments" if obj.arguments is None else readable(obj.arguments)

    def get_links(self, obj: Grant) -> dict[str, str]:
        return _links_of_run(obj.approval.run_id)


@admin.register(Event)
class EventAdmin(PartOfRunAdmin):
    menu_label = "Journal"
    search_help_text = "Run ID"
    search_fields = ["run__run_id"]
    date_field = "at"
    list_filter = [*RUN_FILTERS, equal_to("type", Event.Type.values)]
    list_display = ["type", "run", "run__workflow", "seq", "step_path", "at"]
    fields = ["run", "run__workflow", "seq", "type", "at", "step_path", "data", "workspace_root"]


def _changes_to(model: Any, find: Callable[[Any], Iterable[int]]) -> type[admin.SimpleListFilter]:
    def where(pk: int) -> Q:
        return Q(pk__in=[entry for obj in model.objects.filter(pk=pk) for entry in find(obj)])

    return linked(f"to_{model._meta.model_name}", where)


@admin.register(AuditEntry)
class AuditEntryAdmin(PartOfRunAdmin):
    menu_group, menu_label = "Evidence", "Audit"
    ordering = ["-at", "-pk"]
    list_json_fields = ["detail"]
    search_help_text = "Actor, kind, run ID or account"
    search_fields = ["run__run_id"]
    date_field = "at"
    list_filter = [
        *RUN_FILTERS,
        one_of(
            "about",
            decisions=("Votes and decisions", Q(kind__in=VOTES)),
            questions=("Questions", _OF_QUESTIONS),
            grants=("Grants", Q(kind__in=AuditKind.about(Subject.GRANT))),
            runs=("Runs", Q(approval=None, run__isnull=False) & ~_OF_QUESTIONS),
            accounts=("Accounts and permissions", Q(run=None)),
        ),
        _changes_to(Account, history.changes_to_account),
        _changes_to(Group, history.changes_to_group),
        _changes_to(Workflow, history.changes_to_workflow),
    ]
    list_display = ["event", "actor", "about", "run__workflow", "seq", "at"]
    fields = ["run", "run__workflow", "seq", "at", "actor", "approval", "detail", "key_id", "hash"]

    @admin.display(description="kind")
    def event(self, obj: AuditEntry) -> str:
        return obj.kind.replace("_", " ").capitalize()

    @admin.display(description="run or subject")
    def about(self, obj: AuditEntry) -> Run | str:
        return obj.run or obj.detail.get("subject", "")

    def search_condition(self, term: str) -> Q:
        """Folding the letter case of every entry is slow, so it is done on the accounts."""
        accounts = Account.objects.filter(
            containing("username", term) | Q(names__folded=fold(term))
        )
        return (
            super().search_condition(term)
            | Q(actor__in=set(accounts.values_list("username", flat=True)))
            | Q(actor__contains=term)
            | Q(kind__contains=fold(term).replace(" ", "_"))
            | (Q(run=None) & json_containing("detail", term))  # In this order: the first is cheap.
        )
