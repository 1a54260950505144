"""What a superuser does to groups, their members, and permissions on workflows."""

from collections.abc import Callable
from typing import Any, ClassVar

from django import forms
from django.contrib.auth.models import Group
from django.db.models import QuerySet

from approvals.access import PERMISSIONS
from approvals.accounts import groups
from approvals.accounts.changes import locked_accounts
from approvals.accounts.permissions import permit, still_held, unpermit
from approvals.gates.too_few_reviewers import stranding
from approvals.models import Account
from approvals.outside_engines.registration import add_outside_workflow
from workflows.models import Workflow

from .base import Caution, Choices, Operation, noting_stranded


class AddGroup(Operation):
    slug, title = "add-group", "Add a group"
    explanation = "A group can hold permissions, and a gate can ask for its members by its name."

    name = forms.CharField()

    def perform(self, name: str) -> str:
        return f"Added the group {groups.create_group(name, actor=self.actor)}."


class RenameGroup(Operation):
    slug, title = "rename", "Rename"
    explanation = "Gates ask for a group by name, so change the workflows that use the old one."

    name = forms.CharField(label="New name")

    def perform(self, name: str) -> str:
        groups.rename_group(self.target, name, actor=self.actor)
        return f"The group is now named {self.target}."


class DeleteGroup(Operation):
    slug, title, is_destructive = "remove", "Delete the group", True
    explanation = "Its members lose the permissions that it gave them."
    facts = ["members", "held"]

    def perform(self, **given: Any) -> str:
        with stranding() as gates:
            groups.delete_group(self.target, actor=self.actor)
        return noting_stranded(f"Deleted the group {self.target}.", gates)


class _Membership(Operation):
    """Applies only the boxes that were changed, so an old page cannot undo a colleague's change."""

    explanation = "Single sign-on resets the groups that it manages at each sign-in."
    everything: ClassVar[QuerySet[Any]]
    relation: ClassVar[str]
    label: ClassVar[str]
    action: ClassVar[Callable[..., None]]

    def current(self) -> Any:
        return getattr(self.target, self.relation).all()

    def prepare(self) -> None:
        self.fields["chosen"] = Choices(self.everything, required=False, label=self.label)
        self.fields["shown"] = Choices(
            self.everything, required=False, widget=forms.MultipleHiddenInput
        )
        self.initial["chosen"] = self.initial["shown"] = list(self.current())

    def perform(self, **given: Any) -> str:
        chosen, shown = set(given["chosen"]), set(given["shown"])
        with stranding() as gates, locked_accounts():
            wanted = (set(self.current()) - (shown - chosen)) | (chosen - shown)
            type(self).action(self.target, wanted, actor=self.actor)
        return noting_stranded(f"{self.label} saved.", gates)


class SetGroups(_Membership):
    slug, title, label = "groups", "Change groups", "Groups"
    everything, action = Group.objects.order_by("name"), groups.set_groups
    relation = "groups"


class SetMembers(_Membership):
    slug, title, label = "members", "Change members", "Members"
    everything, action = Account.objects.all(), groups.set_members
    relation = "user_set"


_MEANINGS = {
    "view": "see its runs and gates",
    "start": "start runs",
    "review": "decide gates",
    "manage": "cancel, resume, retry, settle, release and dismiss runs",
    "report": "report an outside engine's runs and redeem grants",
    "callback": "send callbacks to its runs, and see nothing",
    "govern": "propose and decide changes of its policy",
}


class Permit(Operation):
    slug, title = "permit", "Give permissions"
    explanation = "Each permission but callback implies view."
    action: ClassVar[Callable[..., list[Workflow]]] = permit
    unchanged = "had been given that already"

    permissions = forms.MultipleChoiceField(
        choices=[(name, f"{name.capitalize()}: {_MEANINGS[name]}") for name in PERMISSIONS],
        widget=forms.CheckboxSelectMultiple,
    )
    workflows = Choices(Workflow.objects.all())

    def perform(self, **given: Any) -> str:
        changed = type(self).action(self.target, actor=self.actor, **given)
        if not changed:
            return f"Nothing was changed: {self.target} {self.unchanged}."
        return f"Changed the permissions of {self.target} on {', '.join(map(str, changed))}."


class Unpermit(Permit):
    slug, title = "unpermit", "Take permissions away"
    explanation = "An account keeps whatever its groups give it."
    action, unchanged = unpermit, "had not been given that directly"

    def perform(self, **given: Any) -> str:
        with stranding() as gates:
            done = super().perform(**given)
        if kept := still_held(self.target, **given):
            done = Caution(" ".join([done, *kept]))
        return noting_stranded(done, gates)


class AddOutsideWorkflow(Operation):
    slug, title = "add-outside", "Add an outside workflow"
    explanation = "The name under which another engine reports its runs."

    name = forms.CharField()

    def perform(self, name: str) -> str:
        workflow, is_new = add_outside_workflow(name, actor=self.actor)
        return f"Added {workflow}." if is_new else f"{workflow} is there already."
