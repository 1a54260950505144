from django.db import models
from django.db.models import Q

from workflows.fields import JSONText

from .gates import Approval


class Grant(models.Model):
    """Permission for one connector call, from one entry of an approved gate's `connectors`."""

    approval = models.ForeignKey(Approval, models.PROTECT, related_name="grants", db_index=False)
    entry = models.IntegerField()
    connector = models.TextField()
    arguments = JSONText(default=None, help_text="Null allows any arguments.")
    from_whole_answer = models.BooleanField(default=False)
    # Of the exact arguments allowed or, once spent, of those used. Empty until either is known.
    digest = models.CharField(max_length=64, default="")
    # Empty until its arguments are known. It outlives a purge. See `gates.call_keys`.
    call_key = models.BigIntegerField(null=True)
    spent_at = models.DateTimeField(null=True)
    idempotency_key = models.TextField(default="")
    # Its idempotent call raised, so the same call may be made again under the same key.
    retryable = models.BooleanField(default=False)
    contradicted_at = models.DateTimeField(null=True)  # See `approvals.grants.contradictions`.

    class Meta:
        constraints = [
            # An approval cannot mint twice.
            models.UniqueConstraint(fields=["approval", "entry"], name="one_grant_an_entry")
        ]
        indexes = [
            models.Index(
                fields=["connector"],
                condition=Q(contradicted_at__isnull=False),
                name="grant_contradicted",
            ),
            models.Index(
                fields=["call_key", "id"], condition=Q(call_key__isnull=False), name="grant_by_call"
            ),
        ]

    def __str__(self) -> str:
        return self.connector
