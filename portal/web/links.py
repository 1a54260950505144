"""Addresses to put in mail, webhooks and API replies."""

from urllib.parse import quote

from django.conf import settings
from django.db.models import Model

from approvals.models import Approval
from workflows.models import Run

from .run_ids import in_path


def absolute(path: str) -> str:
    return f"{settings.COUNTERSIGN_BASE_URL}{path}"


def gate_path(approval: Approval) -> str:
    return f"/approvals/{approval.pk}"


def question_path(question: Model) -> str:
    return f"/questions/{question.pk}"


def run_path(run: Run) -> str:
    return f"/workflows/{quote(run.workflow.name, safe='')}/runs/{quote(in_path(run.run_id))}"
