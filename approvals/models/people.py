from datetime import datetime, timedelta
from typing import Any

from django.contrib.auth.models import AbstractUser
from django.db import models, transaction
from django.db.models import F, Q
from django.utils import timezone
from django.utils.crypto import salted_hmac
from guardian.models import GroupObjectPermissionBase, UserObjectPermissionBase

from approvals.errors import NameTaken
from approvals.names import fold, is_system
from workflows.models import Workflow


# django-rest-knox has no type hints, so the checker cannot see the manager of an account's tokens.
class Account(AbstractUser):  # type: ignore[django-manager-missing]
    """A person or an automation. Accounts are deactivated, never deleted."""

    # How long each lasts after single sign-on, since the provider never says that someone has left.
    SSO_SESSION_LIFETIME = timedelta(hours=12)
    SSO_TOKEN_LIFETIME = timedelta(days=7)

    is_service = models.BooleanField("automation", default=False, help_text="Never decides.")
    wants_mail = models.BooleanField(default=True)
    session_epoch = models.PositiveIntegerField(
        default=0, editable=False, help_text="Raising it ends every session."
    )
    is_held = models.BooleanField(
        default=False, editable=False, help_text="Nobody has confirmed its access since a restore."
    )
    last_sso_login = models.DateTimeField(
        null=True, editable=False, help_text="The last single sign-on, if they use it."
    )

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
        if fields is not None and not {"username", "email"} & set(fields):
            return super().save(*args, **kwargs)
        with transaction.atomic():
            self._require_free(self.username)  # Before the username's own index can object.
            super().save(*args, **kwargs)
            current = [Name.Kind.USERNAME, Name.Kind.EMAIL]
            self.names.filter(kind__in=current).update(kind=Name.Kind.FORMER)
            if self.email:
                self.claim_name(self.email, Name.Kind.EMAIL)
            self.claim_name(self.username, Name.Kind.USERNAME)

    @property
    def tokens_are_paused(self) -> bool:
        return bool(
            self.last_sso_login and self.last_sso_login + self.SSO_TOKEN_LIFETIME <= timezone.now()
        )

    def claim_name(self, name: str, kind: "Name.Kind") -> None:
        row, _ = Name.objects.get_or_create(
            folded=fold(name), defaults={"account": self, "kind": kind}
        )
        self._require_free(name)
        if kind != Name.Kind.ALIAS:
            row.kind, row.is_permanent = kind, True
        elif row.kind == Name.Kind.FORMER:
            row.kind = kind
        row.save()

    def _require_free(self, name: str) -> None:
        if is_system(name):
            raise NameTaken(f"{name} is the name of the system principal.")
        row = Name.objects.filter(folded=fold(name)).first()
        if row and row.account_id != self.pk:
            raise NameTaken(f"The account {row.account} has, or once had, the name {name}.")

    def _get_session_auth_hash(self, secret: str | None = None) -> str:
        """Django ends a session when this changes."""
        signed = f"{self.session_epoch}:{self.password}"
        return salted_hmac("countersign session", signed, secret, algorithm="sha256").hexdigest()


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

    CHARACTERS = 254

    folded = models.CharField(max_length=CHARACTERS, unique=True)
    account = models.ForeignKey(Account, models.PROTECT, related_name="names")
    kind = models.CharField(max_length=16, choices=Kind)
    is_permanent = models.BooleanField(
        default=False, help_text="It is or was a username or email, so it can never be moved."
    )

    def __str__(self) -> str:
        return self.folded


class StandIn(models.Model):
    """From `starts_at` until `ends_at`, `stand_in` may vote in `person`'s place."""

    person = models.ForeignKey(Account, models.PROTECT, related_name="stand_ins")
    stand_in = models.ForeignKey(Account, models.PROTECT, related_name="stands_in_for")
    starts_at = models.DateTimeField()
    ends_at = models.DateTimeField()
    named_by = models.ForeignKey(Account, models.PROTECT, related_name="+", db_index=False)

    class Meta:
        ordering = ["starts_at", "id"]
        constraints = [
            # Nobody takes another's place on their own word.
            models.CheckConstraint(
                condition=~Q(stand_in=F("person")) & ~Q(stand_in=F("named_by")),
                name="stand_in_is_named_by_another",
            )
        ]

    def __str__(self) -> str:
        return f"{self.stand_in} for {self.person}"

    @property
    def last_moment(self) -> datetime:
        """To show, since an end at midnight would read as one more day."""
        return self.ends_at - timedelta.resolution


class WorkflowUserPermission(UserObjectPermissionBase):
    content_object = models.ForeignKey(Workflow, models.CASCADE)


class WorkflowGroupPermission(GroupObjectPermissionBase):
    content_object = models.ForeignKey(Workflow, models.CASCADE)
