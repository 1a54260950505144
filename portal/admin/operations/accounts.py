"""What a superuser does to accounts.

Nothing here opens an existing person's account: no password, second factor, email address, fresh
invitation or personal token. Those belong to the person, or to the command line.
"""

from datetime import timedelta
from typing import Any

from django import forms
from django.contrib.auth.models import Group
from django.db.models import QuerySet

from approvals.accounts.aliases import move_alias, set_alias
from approvals.accounts.changes import locked_accounts
from approvals.accounts.credentials import INVITATION_DAYS, invite_person
from approvals.accounts.deactivation import deactivate_account, reactivate_account
from approvals.accounts.profile import create_account, set_staff, set_superuser
from approvals.accounts.tokens import issue_service_token, revoke_token
from approvals.gates.too_few_reviewers import stranding
from approvals.models import Account, Name, Token
from approvals.restores import holds
from portal.auth.invitations import invitation_link, mail_invitation
from portal.templatetags.countersign import plain
from workflows import limits

from .base import Choice, Choices, Operation, ReasonField, ShownOnce, noting_stranded

_GROUPS = Group.objects.order_by("name")


class Invite(Operation):
    slug, title = "invite", "Invite a person"
    explanation = (
        "You get a link with which they choose how they sign in. It is also mailed to them, if "
        "mail is set up."
    )

    username = forms.CharField()
    email = forms.CharField(label="Email (optional)", required=False, widget=forms.EmailInput)
    groups = Choices(_GROUPS, required=False)

    def perform(self, username: str, email: str, groups: QuerySet[Group]) -> ShownOnce:
        names = [group.name for group in groups]
        account, key = invite_person(username, actor=self.actor, email=email, groups=names)
        advice = (
            f"This link is for them and nobody else. It works once, within "
            f"{INVITATION_DAYS} days. {mail_invitation(account, key)}"
        )
        return ShownOnce(f"Invitation for {account}", advice, invitation_link(key))


class AddAutomation(Operation):
    slug, title = "add-automation", "Add an automation"
    explanation = "A service account calls the API with a token. It never signs in or decides."

    username = forms.CharField(label="Name")
    groups = Choices(_GROUPS, required=False)

    def perform(self, username: str, groups: QuerySet[Group]) -> str:
        names = [group.name for group in groups]
        made = create_account(username, actor=self.actor, groups=names, service=True)
        return f"Added {made}. Open it to give it permissions and a token."


class IssueToken(Operation):
    slug, title = "issue-token", "Issue a token"
    explanation = "Whoever holds the token acts as this automation."

    name = forms.CharField(help_text="Where it will be used, so that you know which to revoke.")
    days = forms.IntegerField(
        label="Days until it expires (optional)",
        required=False,
        min_value=1,
        max_value=limits.WAIT_DAYS,
    )

    def applies(self) -> bool:
        return self.target.is_service and self.target.is_active

    def perform(self, name: str, days: int | None) -> ShownOnce:
        lifetime = timedelta(days=days) if days else None
        token = issue_service_token(self.target, actor=self.actor, name=name, lifetime=lifetime)
        return ShownOnce(f"Token for {self.target}", "Put it in your secret store.", token)


class _TokenChoice(forms.ModelChoiceField):
    def label_from_instance(self, obj: Any) -> str:
        return f"{plain(obj)}, made {obj.created:%Y-%m-%d %H:%M} UTC"


class RevokeToken(Operation):
    slug, title, is_destructive = "revoke-token", "Revoke a token", True
    explanation = "It stops working at once."

    # By `public_id`: a token's primary key is its hash.
    token = _TokenChoice(None, to_field_name="public_id", widget=forms.RadioSelect)

    def applies(self) -> bool:
        return Token.objects.filter(user=self.target).exists()

    def prepare(self) -> None:
        self.fields["token"].queryset = Token.objects.filter(user=self.target).order_by("created")

    def perform(self, token: Token) -> str:
        revoke_token(token, actor=self.actor)
        return "The token is revoked."


class _OnAnother(Operation):
    """Not for one's own account, so that the last superuser cannot lock everyone out."""

    def applies(self) -> bool:
        return self.target.is_active and self.target != self.account


class Deactivate(_OnAnother):
    slug, title, is_destructive = "deactivate", "Deactivate", True
    explanation = (
        "Ends its sign-ins, tokens and stand-ins, frees its claims, and voids its votes on open "
        "gates. What it has decided stands."
    )

    reason = ReasonField()

    def perform(self, **given: Any) -> str:
        stranded = deactivate_account(self.target, actor=self.actor, **given)
        return noting_stranded(f"{self.target} is deactivated.", stranded)


class Reactivate(Operation):
    slug, title = "reactivate", "Reactivate"
    explanation = "Its groups and permissions apply again. Tokens, stand-ins and votes stay ended."

    reason = ReasonField()

    def applies(self) -> bool:
        return not self.target.is_active

    def perform(self, **given: Any) -> str:
        reactivate_account(self.target, actor=self.actor, **given)
        return f"{self.target} is active again."


class SetRole(_OnAnother):
    slug, title = "role", "Set console access"
    explanation = "Neither kind of access lets anyone decide a gate, or change a policy."

    role = forms.ChoiceField(
        label="Access",
        widget=forms.RadioSelect,
        choices=[
            ("none", "None"),
            ("staff", "Staff: the records of workflows that they may view"),
            ("superuser", "Superuser: every workflow, and all accounts and permissions"),
        ],
    )

    def applies(self) -> bool:
        return super().applies() and not self.target.is_service

    def prepare(self) -> None:
        self.initial["role"] = role_of(self.target)

    def perform(self, role: str) -> str:
        with locked_accounts(self.target):
            if self.target.is_superuser or role == "superuser":
                set_superuser(self.target, role == "superuser", actor=self.actor)
            set_staff(self.target, role != "none", actor=self.actor)
        return f"Console access for {self.target}: {role}."


def role_of(account: Account) -> str:
    return "superuser" if account.is_superuser else "staff" if account.is_staff else "none"


class AddAlias(Operation):
    slug, title = "add-alias", "Add an alias"
    explanation = (
        "Another engine's name for this account, such as a GitHub login. The account cannot "
        "decide a gate that was requested under it."
    )

    alias = forms.CharField()

    def perform(self, alias: str) -> str:
        with stranding() as gates:
            set_alias(self.target, alias, actor=self.actor)
        return noting_stranded("The alias is added.", gates)


class RemoveAlias(Operation):
    slug, title = "remove-alias", "Remove an alias"
    explanation = "The account stays barred from the open gates that the alias barred it from."

    alias = Choice(None, widget=forms.RadioSelect)
    reason = ReasonField()

    def applies(self) -> bool:
        return self._removable().exists()

    def prepare(self) -> None:
        self.fields["alias"].queryset = self._removable()

    def _removable(self) -> Any:
        return self.target.names.filter(kind=Name.Kind.ALIAS, is_permanent=False)

    def perform(self, alias: Name, reason: str) -> str:
        move_alias(alias.folded, None, actor=self.actor, reason=reason)
        return "The alias is removed."


class _TokenChoices(_TokenChoice, Choices):
    pass


class ConfirmAccess(Operation):
    slug, title = "confirm-access", "Confirm access"
    explanation = (
        "The database was restored, so this account's password, groups, permissions, stand-ins "
        "and tokens are as they were in the backup. Correct what has changed since, or deactivate "
        "it, first."
    )

    keep = _TokenChoices(
        None,
        to_field_name="public_id",
        label="Tokens to keep",
        help_text="Any other is revoked.",
        required=False,
    )
    reason = ReasonField()

    def applies(self) -> bool:
        return self.target.is_held and self.target.is_active

    def prepare(self) -> None:
        self.tokens = Token.objects.filter(user=self.target)
        self.fields["keep"].queryset = self.tokens

    def perform(self, keep: QuerySet[Token], reason: str) -> str:
        revoke = [token.public_id for token in self.tokens if token not in keep]
        holds.confirm_access([self.target], actor=self.actor, revoke=revoke, reason=reason)
        return f"{self.target} has access again."
