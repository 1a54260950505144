from django.db import models
from django.db.models import Q
from django.utils import timezone

from workflows.fields import JSONText
from workflows.models import Run, Suspension, Workflow

from .gates import new_id
from .people import Account


class Question(models.Model):
    """Puts one `ask` in front of those who are asked. Change it only while its run is locked."""

    class Status(models.TextChoices):
        PENDING = "pending"
        ANSWERED = "answered"
        EXPIRED = "expired"
        WITHDRAWN = "withdrawn"

    LARGE_FIELDS = ("request", "response_schema", "initial", "answer")  # Lists defer these.
    LARGE_FIELDS_WITH_RUN = (*LARGE_FIELDS, *(f"run__{name}" for name in Run.LARGE_FIELDS))

    id = models.UUIDField(primary_key=True, default=new_id)
    workflow = models.ForeignKey(Workflow, models.PROTECT, related_name="questions")
    run = models.ForeignKey(Run, models.PROTECT, related_name="questions")
    # One-to-one, so a question cannot be filed twice.
    suspension = models.OneToOneField(Suspension, models.PROTECT, related_name="question")
    status = models.CharField(max_length=16, choices=Status, default=Status.PENDING)
    created_at = models.DateTimeField(default=timezone.now)

    # Captured from the suspension.
    step_path = JSONText()
    title = models.TextField()
    request = JSONText(default=None)
    response_schema = JSONText(default=dict)
    initial = JSONText(default=None, help_text="What its form starts with.")
    to = JSONText(default=list, help_text="Accounts or groups, as the workflow named them.")
    deadline = models.DateTimeField(null=True)

    # Derived from `to` when filed, in a form that lists can filter by: see `names.pack`.
    people = models.TextField(default="")
    groups = models.TextField(default="")

    answer = JSONText(default=None)
    answered_by = models.ForeignKey(
        Account, models.PROTECT, null=True, related_name="+", db_index=False
    )
    closed_at = models.DateTimeField(null=True)
    withdrawn_because = models.TextField(default="")

    class Meta:
        constraints = [
            # Nothing is answered by nobody.
            models.CheckConstraint(
                condition=~Q(status="answered") | Q(answered_by__isnull=False),
                name="answer_has_an_answerer",
            ),
        ]
        indexes = [
            models.Index(fields=["id"], condition=Q(status="pending"), name="question_open"),
        ]

    def __str__(self) -> str:
        return self.title

    @property
    def is_pending(self) -> bool:
        return self.status == self.Status.PENDING
