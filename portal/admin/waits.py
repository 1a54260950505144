"""Suspensions, and the questions and callbacks that end them."""

from django.contrib import admin
from django.db.models import Q
from django.urls import reverse

from approvals.models import Question
from workflows.models import Callback, Run, Suspension

from .filters import equal_to
from .records import RUN_FILTERS, SHOWN, PartOfRunAdmin, WithUUIDAdmin


@admin.register(Suspension)
class SuspensionAdmin(PartOfRunAdmin):
    ordering = ["-run_id", "-pk"]  # Its own key is a digest, which says nothing of its age.
    search_help_text = "Run ID, step, title or requester"
    search_fields = ["run__run_id", "step_key", "title", "requested_by"]
    date_field = "created_at"
    list_filter = [
        *RUN_FILTERS,
        equal_to("state", Suspension.State.values),
        equal_to("kind", Suspension.Kind.values),
    ]
    list_display = ["step_key", "run", "run__workflow", "state", "kind", "created_at", "due_at"]
    fields = [
        *("id", "run", "run__workflow", "step_key", "kind", "state", "title", "requested_by"),
        *("advanced_by", "suspended_at", "resume_count", "created_at", "due_at", "ended_at"),
        *("superseded", "refusal", "child_run", "terms", *SHOWN),
    ]

    def child_run(self, obj: Suspension) -> Run | None:
        return obj.child_runs.first()

    def search_condition(self, term: str) -> Q:
        is_id = Suspension.objects.filter(pk=term).exists()
        return Q(pk=term) if is_id else super().search_condition(term)


@admin.register(Question)
class QuestionAdmin(WithUUIDAdmin):
    workflow_field = "workflow_id"
    list_select_related = ["run__workflow", "answered_by"]
    search_help_text = "Title, run ID or ID"
    search_fields = ["run__run_id", "title"]
    date_field = "created_at"
    list_filter = [*RUN_FILTERS, equal_to("status", Question.Status.values)]
    list_display = ["title", "run", "run__workflow", "status", "answered_by", "created_at"]
    fields = [
        *("id", "run", "run__workflow", "suspension", "status", "to", "created_at"),
        *("deadline", "closed_at", "answered_by", "answer", "withdrawn_because"),
        *("request", "response_schema", "initial"),
    ]

    def get_links(self, obj: Question) -> dict[str, str]:
        return {"Question page": reverse("question", args=[obj.pk]), **super().get_links(obj)}


@admin.register(Callback)
class CallbackAdmin(PartOfRunAdmin):
    search_help_text = "Name, run ID, sender or key"
    search_fields = ["run__run_id", "name", "sent_by", "key"]
    date_field = "received_at"
    list_filter = [*RUN_FILTERS, equal_to("state", Callback.State.values)]
    list_display = ["name", "run", "run__workflow", "state", "sent_by", "received_at"]
    fields = [
        *("run", "run__workflow", "state", "problem", "suspension", "sent_by", "received_at"),
        *("key", "data"),
    ]
