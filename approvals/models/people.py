from typing import Any

from django.contrib.auth.models import AbstractUser
from django.db import models, transaction
from django.db.models import Q
from guardian.models import GroupObjectPermissionBase, UserObjectPermissionBase

from workflows.models import Workflow

from ..errors import NameTaken
from ..folding import fold, is_system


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

    def save(self, *args: Any, **kwargs: Any) -> None:
        """Names are claimed here, so that no way of making or renaming an account can miss it."""
        fields = kwargs.get("update_fields")
        with transaction.atomic():
            super().save(*args, **kwargs)
            if fields is None or {"username", "email"} & set(fields):
                current = [Name.Kind.USERNAME, Name.Kind.EMAIL]
                self.names.filter(kind__in=current).update(kind=Name.Kind.FORMER)
                if self.email:
                    self.claim_name(self.email, Name.Kind.EMAIL)
                self.claim_name(self.username, Name.Kind.USERNAME)

    def claim_name(self, name: str, kind: "Name.Kind") -> None:
        if is_system(name):
            raise NameTaken(f"{name} is the name of the system principal.")
        row, _ = Name.objects.get_or_create(
            folded=fold(name), defaults={"account": self, "kind": kind}
        )
        if row.account_id != self.pk:
            raise NameTaken(f"The name {name} belongs, or once belonged, to another account.")
        if row.kind == Name.Kind.FORMER or kind == Name.Kind.USERNAME:
            row.kind = kind
            row.save(update_fields=["kind"])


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
