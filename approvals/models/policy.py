"""A workflow's policy, and what its budgets have been charged."""

from django.db import models
from django.db.models import F, Q
from django.utils import timezone

from workflows.fields import JSONText
from workflows.models import Workflow

from .gates import Approval, new_id
from .people import Account


class Policy(models.Model):
    """One version of a workflow's rules. It never changes, and the highest is in force."""

    # A restore can reuse a version's number, so processes remember rules by this ID.
    id = models.UUIDField(primary_key=True, default=new_id)
    workflow = models.ForeignKey(Workflow, models.PROTECT, related_name="policies", db_index=False)
    version = models.PositiveIntegerField()
    rules = JSONText(default=list)
    proposal = models.OneToOneField(Approval, models.PROTECT, related_name="enacted")
    proposed_by = models.ForeignKey(Account, models.PROTECT, related_name="+", db_index=False)
    approved_by = models.ForeignKey(Account, models.PROTECT, related_name="+", db_index=False)
    at = models.DateTimeField(default=timezone.now)

    class Meta:
        verbose_name_plural = "policies"
        constraints = [
            # Two proposals against one version cannot both take effect.
            models.UniqueConstraint(fields=["workflow", "version"], name="policy_version_once"),
            # Nobody changes a policy alone.
            models.CheckConstraint(
                condition=~Q(proposed_by=F("approved_by")), name="policy_has_two_signers"
            ),
        ]

    def __str__(self) -> str:
        return f"{self.workflow}, version {self.version}"


class Charge(models.Model):
    """What one call that a rule approved took from that rule's budget."""

    workflow = models.ForeignKey(Workflow, models.PROTECT, related_name="+", db_index=False)
    approval = models.ForeignKey(Approval, models.PROTECT, related_name="charges", db_index=False)
    entry = models.IntegerField()
    rule = models.TextField()
    policy_version = models.PositiveIntegerField()
    amount = models.TextField(help_text="A decimal. SQLite would round it as a number.")
    at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [
            # A call is charged once.
            models.UniqueConstraint(fields=["approval", "entry", "rule"], name="one_charge_a_call")
        ]
        indexes = [models.Index(fields=["workflow", "at"], name="charge_in_window")]
