"""What a superuser does for someone who is away and named no stand-in."""

from typing import Any

from django.utils import timezone

from approvals.access import access_of
from approvals.accounts.stand_ins import end_stand_in, name_stand_in
from portal.auth.stand_ins import StandInForm, describe

from .base import Operation


class NameStandIn(Operation, StandInForm):
    slug, title = "name-stand-in", "Name a stand-in"
    explanation = (
        "The stand-in can vote in this person's place on gates that ask for one of their groups. "
        "Both are told, if mail is set up. You cannot name yourself."
    )
    passkey_for = "stand-in"
    facts = ["member_of", "current_stand_ins"]

    def applies(self) -> bool:
        person = access_of(self.target)
        return person.is_person and bool(person.held["review"])

    def prepare(self) -> None:
        self.offer_colleagues_of(access_of(self.target))
        field = self.fields["stand_in"]
        field.queryset = field.queryset.exclude(pk=self.account.pk)

    def perform(self, **given: Any) -> str:
        proof = self.data.get("passkey", "")
        return describe(name_stand_in(self.target, actor=self.account, passkey=proof, **given))


class EndStandIn(Operation):
    slug, title, is_destructive = "end", "End now", True
    explanation = "Votes cast under it stop counting on gates that are still open."
    facts = ["starts_at", "ends_at"]

    def applies(self) -> bool:
        return self.target.ends_at > timezone.now()

    def perform(self, **given: Any) -> str:
        end_stand_in(self.target, actor=self.account)
        return f"{self.target.stand_in} no longer stands in for {self.target.person}."
