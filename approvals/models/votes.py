"""What people say on a gate."""

from django.db import models
from django.db.models import Q
from django.utils import timezone

from workflows.fields import JSONText

from .gates import Approval
from .people import Account


class Vote(models.Model):
    """One person's decision on a gate. It is `void` once amended away or no longer eligible."""

    approval = models.ForeignKey(Approval, models.PROTECT, related_name="votes")
    voter = models.ForeignKey(Account, models.PROTECT, related_name="votes", db_index=False)
    stands_for = models.ForeignKey(
        Account, models.PROTECT, null=True, related_name="+", db_index=False
    )
    approves = models.BooleanField()
    comment = models.TextField(default="")
    void = models.BooleanField(default=False)
    change = JSONText(default=None, help_text="`from` and `to`, if it changed the standing answer.")
    assertion = JSONText(default=None, help_text="The passkey's signature, if one was used.")
    at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["id"]
        constraints = [
            # One person cannot make a quorum alone. Voter first, so the inbox finds their votes.
            models.UniqueConstraint(
                fields=["voter", "approval"], condition=Q(void=False), name="one_vote_a_person"
            ),
            # Two stand-ins cannot both fill one person's place.
            models.UniqueConstraint(
                fields=["stands_for", "approval"],
                condition=Q(void=False, stands_for__isnull=False),
                name="one_vote_for_a_person",
            ),
        ]

    def __str__(self) -> str:
        return f"{self.voter} for {self.stands_for}" if self.stands_for_id else str(self.voter)

    @property
    def people(self) -> tuple[int, ...]:
        """The accounts that have no other vote on its gate while this one counts."""
        return (self.voter_id, self.stands_for_id) if self.stands_for_id else (self.voter_id,)

    @property
    def decision(self) -> str:
        if self.approves:
            return "approve"
        was_sent_back = self.approval.status == Approval.Status.CHANGES_REQUESTED
        return "request_changes" if was_sent_back else "reject"

    @classmethod
    def with_voters(cls, lookup: str = "votes") -> "models.Prefetch[str]":
        return models.Prefetch(
            lookup, cls.objects.select_related("voter", "stands_for").defer("comment", "change")
        )


class Comment(models.Model):
    """A remark on a gate that decides nothing."""

    approval = models.ForeignKey(Approval, models.PROTECT, related_name="comments")
    author = models.ForeignKey(Account, models.PROTECT, related_name="+", db_index=False)
    text = models.TextField()
    at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["id"]
