from typing import Any, NoReturn

from django.db import models
from django.db.models import Q

from workflows.fields import JSONText
from workflows.models import Run

from .gates import Approval


class AuditEntry(models.Model):
    """One link of a run's audit chain or, with no run, of the chain of account changes.

    It holds names and digests, never a request or an answer, so it outlives their removal.
    """

    run = models.ForeignKey(Run, models.PROTECT, null=True, related_name="audit", db_index=False)
    seq = models.IntegerField()
    at = models.DateTimeField(db_index=True)
    actor = models.TextField()
    kind = models.CharField(max_length=32)
    approval = models.ForeignKey(
        Approval, models.PROTECT, null=True, related_name="audit", db_index=False
    )
    detail = JSONText(default=dict)
    key_id = models.CharField(max_length=16)
    hash = models.CharField(max_length=64)

    class Meta:
        verbose_name_plural = "audit entries"
        constraints = [
            # A chain cannot fork.
            models.UniqueConstraint(fields=["run", "seq"], name="audit_seq_once_a_run"),
            models.UniqueConstraint(
                fields=["seq"], condition=Q(run=None), name="audit_seq_once_for_accounts"
            ),
        ]
        indexes = [
            # Finds the runs that a denial has stuck. No other entry is written to it.
            models.Index(fields=["run"], condition=Q(kind="grant_denied"), name="audit_denials")
        ]

    def __str__(self) -> str:
        return f"{self.kind} by {self.actor}"

    def save(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("The audit is append-only. Use trail.record.")

    def delete(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("The audit is append-only.")


class AccountsChain(models.Model):
    """One row: the end of the chain of account and permission changes, and its lock."""

    audit_length = models.IntegerField(default=0)
    audit_head = models.CharField(max_length=64, default="")

    # The key with which the runs up to that ID were counted. See `audit.tally`.
    counted_key_id = models.CharField(max_length=16, default="")
    counted_to = models.BigIntegerField(default=0)
    # See `audit.policy_seal`.
    policies = JSONText(default=dict)
    policies_seal = models.TextField(default="")


class Tally(models.Model):
    """A part of the keyed sum over every run. See `audit.tally`."""

    MODULUS = 2**62  # Two parts add up without overflowing.

    total = models.BigIntegerField()
    runs = models.BigIntegerField(default=0, help_text="Only for a finding's wording.")

    class Meta:
        verbose_name_plural = "tallies"
