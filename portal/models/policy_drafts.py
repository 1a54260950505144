from django.db import models

from approvals.models import Account
from workflows.fields import JSONText
from workflows.models import Workflow


class PolicyDraft(models.Model):
    """One person's unproposed change, which has no effect. See `portal.pages.policy.drafts`."""

    account = models.ForeignKey(Account, models.CASCADE, related_name="+", db_index=False)
    workflow = models.ForeignKey(Workflow, models.CASCADE, related_name="+", db_index=False)
    base = JSONText(default=list, help_text="The rules that it was edited from.")
    rules = JSONText(default=list)
    clashes = JSONText(default=list, help_text="Names of rules that a colleague has changed too.")

    class Meta:
        constraints = [
            # Two tabs edit one draft.
            models.UniqueConstraint(fields=["account", "workflow"], name="one_draft_a_person")
        ]
