"""Addresses to put in mail, webhooks and API replies."""

from django.conf import settings

from approvals.models import Approval, Question
from workflows.models import Run


def absolute(path: str) -> str:
    return f"{settings.COUNTERSIGN_BASE_URL}{path}"


def gate_path(approval: Approval) -> str:
    return f"/approvals/{approval.pk}"


def question_path(question: Question) -> str:
    return f"/questions/{question.pk}"


def run_path(run: Run) -> str:
    return run.path
