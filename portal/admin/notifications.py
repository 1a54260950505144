"""Webhooks, chat channels, and what was sent to them or by mail."""

from datetime import datetime
from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from approvals.models import Notice
from portal.admin.operations.base import Choice, Operation, ReasonField, ShownOnce
from portal.models import Delivery, Destination
from portal.notifications import destinations, maintenance
from workflows.models import Workflow

from .base import ReadOnlyAdmin
from .display import admin_url
from .filters import WorkflowFilter, belonging_to, equal_to


class Resend(Operation):
    slug, title = "resend", "Send it again"
    explanation = "A webhook keeps its ID and body, so its receiver can tell that it is a repeat."

    reason = ReasonField()

    def applies(self) -> bool:
        return self.target.run_id is not None

    def perform(self, **given: Any) -> str:
        maintenance.resend(self.target, actor=self.account, **given)
        return "It is queued again."


class AddWebhook(Operation):
    slug, title = "add-webhook", "Add a webhook"
    explanation = "The workflow's events, with their requests and answers, are posted to this URL."

    workflow = Choice(Workflow.objects.all())
    url = forms.CharField(label="URL", widget=forms.URLInput)
    name = forms.CharField(label="Name (optional)", required=False)

    def perform(self, **given: Any) -> ShownOnce:
        webhook = destinations.add_webhook(actor=self.actor, **given)
        advice = "The receiver checks each event's signature with it."
        return ShownOnce(f"Signing secret for {webhook}", advice, webhook.secret)


class RemoveDestination(Operation):
    slug, title, is_destructive = "remove", "Remove", True
    explanation = "Nothing more is sent there. Its deliveries go with it, sent or not."

    def applies(self) -> bool:
        return self.target.kind != Destination.Kind.MAIL

    def perform(self, **given: Any) -> str:
        destinations.remove(self.target, actor=self.actor)
        return f"Removed {self.target}."


@admin.register(Destination)
class DestinationAdmin(ReadOnlyAdmin):
    menu_group = "Outbox"
    list_select_related = ["workflow"]
    search_help_text = "Workflow"
    search_fields = ["workflow__name"]
    list_filter = [equal_to("kind", Destination.Kind.values)]
    list_display = ["__str__", "address", "workflow", "created_at", "paused"]
    fields = ["kind", "address", "workflow", "created_at", "paused"]
    list_operations = [AddWebhook]
    operations = [RemoveDestination]

    def address(self, obj: Destination) -> str:
        return destinations.masked_url(obj)

    @admin.display(description="Paused until")
    def paused(self, obj: Destination) -> datetime | None:
        return obj.paused_until if obj.is_paused else None

    def get_links(self, obj: Destination) -> dict[str, str]:
        return {"Deliveries": admin_url(Delivery, destination=obj.pk)}


@admin.register(Delivery)
class DeliveryAdmin(ReadOnlyAdmin):
    menu_group = "Outbox"
    workflow_field, run_field = "run__workflow_id", "run"
    list_select_related = ["run", "destination", "recipient"]
    search_help_text = "Run ID or error"
    search_fields = ["run__run_id", "error"]
    list_filter = [
        belonging_to("destination", "destination"),
        WorkflowFilter,
        equal_to("status", Delivery.Status.values),
        equal_to("event", Notice.Kind.values),
    ]
    list_display = ["event", "to", "run", "status", "attempts", "queued_at", "error"]
    fields = [
        *("event", "destination", "recipient", "run", "approval", "question", "stand_in"),
        *("status", "attempts", "error"),
        *("queued_at", "due_at", "finished_at", "message_id", "payload"),
    ]
    operations = [Resend]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Delivery]:
        return super().get_queryset(request).defer("payload")

    def to(self, obj: Delivery) -> object:
        return obj.recipient or obj.destination
