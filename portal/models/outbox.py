"""Where notices go, and what is pending for each place."""

import uuid

from django.db import models
from django.db.models import Q
from django.utils import timezone

from approvals.encryption import decrypt
from approvals.models import Account, Approval, Notice, Question, StandIn
from workflows.models import Run, Workflow


class Destination(models.Model):
    """A workflow's webhook or chat channel, or the one mail server.

    `url` and `secret` are credentials. Show `str(destination)` in their place.
    """

    class Kind(models.TextChoices):
        MAIL = "mail"
        CHAT = "chat"
        WEBHOOK = "webhook"

    kind = models.CharField(max_length=8, choices=Kind)
    workflow = models.ForeignKey(Workflow, models.CASCADE, null=True, related_name="destinations")
    label = models.TextField(default="", editable=False, help_text="What may be shown of the URL.")
    encrypted_url = models.TextField(default="", editable=False)
    encrypted_secret = models.TextField(default="", editable=False)
    created_at = models.DateTimeField(default=timezone.now)

    # One sender at a time holds all of a destination's deliveries. Its token fences its writes.
    claim_token = models.CharField(max_length=32, default="", editable=False)
    claimed_until = models.DateTimeField(null=True, editable=False)
    paused_until = models.DateTimeField(null=True, editable=False)  # At the receiver's request.

    class Meta:
        ordering = ["id"]
        constraints = [
            # Two workers cannot each make a row for the mail server.
            models.UniqueConstraint(
                fields=["kind"], condition=Q(kind="mail"), name="one_mail_server"
            ),
        ]

    def __str__(self) -> str:
        if self.kind == self.Kind.MAIL:
            return "mail"
        noun = "channel" if self.kind == self.Kind.CHAT else "webhook"
        return f"{noun} {self.pk} ({self.label})"

    @property
    def is_paused(self) -> bool:
        return self.paused_until is not None and self.paused_until > timezone.now()

    @property
    def url(self) -> str:
        return decrypt(self.encrypted_url).decode() if self.encrypted_url else ""

    @property
    def secret(self) -> str:
        return decrypt(self.encrypted_secret).decode() if self.encrypted_secret else ""


class Delivery(models.Model):
    """One event for one receiver. A person's or a channel's deliveries leave as one message."""

    class Status(models.TextChoices):
        PENDING = "pending"
        SENT = "sent"
        SKIPPED = "skipped"
        FAILED = "failed"

    destination = models.ForeignKey(Destination, models.CASCADE, related_name="deliveries")
    recipient = models.ForeignKey(
        Account, models.PROTECT, null=True, related_name="+", db_index=False
    )
    event = models.CharField(max_length=16, choices=Notice.Kind)
    # It has one of these two, unless it is about the recipient's passkeys.
    run = models.ForeignKey(Run, models.PROTECT, null=True, related_name="deliveries")
    stand_in = models.ForeignKey(
        StandIn, models.PROTECT, null=True, related_name="+", db_index=False
    )
    approval = models.ForeignKey(
        Approval, models.PROTECT, null=True, related_name="+", db_index=False
    )
    question = models.ForeignKey(
        Question, models.PROTECT, null=True, related_name="+", db_index=False
    )
    message_id = models.UUIDField(default=uuid.uuid4, help_text="The same on every attempt.")
    payload = models.TextField(
        default="", help_text="A webhook's body, why a run is stuck, who commented, or a callback."
    )

    status = models.CharField(max_length=8, choices=Status, default=Status.PENDING)
    attempts = models.PositiveIntegerField(default=0)
    error = models.TextField(default="", help_text="Why it last failed, or was skipped.")
    queued_at = models.DateTimeField(default=timezone.now, help_text="When written or resent.")
    due_at = models.DateTimeField(default=timezone.now, help_text="When to try next.")
    finished_at = models.DateTimeField(null=True)

    class Meta:
        verbose_name_plural = "deliveries"
        indexes = [
            # Partial, so that history adds nothing to an idle pass.
            models.Index(
                fields=["destination", "due_at", "id"],
                condition=Q(status="pending"),
                name="delivery_due",
            ),
            models.Index(
                fields=["recipient", "id"],
                condition=Q(status="pending", recipient__isnull=False),
                name="delivery_for_person",
            ),
            models.Index(fields=["status", "finished_at"], name="delivery_finished"),
        ]

    def __str__(self) -> str:
        return f"delivery {self.pk} ({self.event})"

    @property
    def is_about_passkeys(self) -> bool:
        return self.run_id is None and self.stand_in_id is None

    @property
    def is_warning(self) -> bool:
        """It is sent even with mail turned off, since a stolen session could have done that."""
        if self.event == Notice.Kind.STAND_IN_NAMED and self.stand_in:
            return self.stand_in.person_id == self.recipient_id
        return self.is_about_passkeys


class StuckAlert(models.Model):
    """People have been told that this run is stuck for this reason."""

    run = models.ForeignKey(Run, models.PROTECT, related_name="+", db_index=False)
    reason = models.CharField(max_length=32)

    class Meta:
        constraints = [
            # Two workers cannot both tell them.
            models.UniqueConstraint(fields=["run", "reason"], name="one_alert_a_run_and_reason")
        ]
