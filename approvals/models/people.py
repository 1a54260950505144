from django.contrib.auth.models import AbstractUser
from django.db import models
from django.db.models import Q
from guardian.models import GroupObjectPermissionBase, UserObjectPermissionBase

from workflows.models import Workflow


class Account(AbstractUser):
    """A person or an automation. Accounts are deactivated, never deleted."""

    is_service = models.BooleanField("automation", default=False, help_text="Never decides.")
    wants_mail = models.BooleanField(default=True)

    class Meta:
        ordering = ["username"]
        constraints = [
            models.CheckConstraint(
                condition=~Q(is_service=True, is_staff=True), name="automation_has_no_console"
            )
        ]


class Name(models.Model):
    """A username, email or alias.

    A name stays with its account after the account stops using it. Runs and gates record names,
    so this is what keeps a rename from freeing someone to decide their own gate.
    """

    class Kind(models.TextChoices):
        USERNAME = "username"
        EMAIL = "email"
        ALIAS = "alias"
        FORMER = "former"

    folded = models.CharField(max_length=254, unique=True)
    account = models.ForeignKey(Account, models.PROTECT, related_name="names")
    kind = models.CharField(max_length=16, choices=Kind)

    def __str__(self) -> str:
        return self.folded


class WorkflowUserPermission(UserObjectPermissionBase):
    content_object = models.ForeignKey(Workflow, models.CASCADE)


class WorkflowGroupPermission(GroupObjectPermissionBase):
    content_object = models.ForeignKey(Workflow, models.CASCADE)
