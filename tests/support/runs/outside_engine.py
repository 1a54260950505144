"""An outside engine, and the summaries that it reports."""

import json
from pathlib import Path

import pytest

from approvals.models import Approval
from approvals.outside_engines.redeeming import redeem
from approvals.outside_engines.reports import report
from workflows.models import Run, Workflow

SAMPLES = Path(__file__).parents[2] / "samples" / "summaries"


def sample(name):
    return json.loads((SAMPLES / f"{name}.json").read_text())


def suspended(payloads=None, **fields):
    """A summary that waits at each key of `payloads`."""
    payloads = {"gate": {"amount": 10, "connectors": ["pay"]}} if payloads is None else payloads
    return {
        "status": "suspended",
        "suspended": [key.split(".") for key in payloads],
        "suspendPayload": payloads,
        "requestedBy": "requester",
        **fields,
    }


class Engine:
    """An outside engine that reports as the cast's automation."""

    def __init__(self, world):
        self.world = world
        self.workflow = world.open_to_cast(Workflow.objects.create(name="outside", outside=True))

    def report(self, summary, run_id=None):
        run_id = run_id or summary.get("runId", "run-1")
        return report(self.workflow, run_id, summary, actor=self.world.bot)

    def run(self):
        return Run.objects.get(workflow=self.workflow)

    def statuses(self):
        return [(a.step_key, a.status) for a in Approval.objects.order_by("pk")]

    def redeem(self, *arguments, **options):
        """Whether it was a replay."""
        return self.redemption(*arguments, **options).replayed

    def redemption(self, approval, key="key-1", connector="pay", arguments=None, **identity):
        named = {"suspended_at": approval.suspended_at, "resume_count": approval.resume_count}
        named["actor"] = self.world.bot
        return redeem(
            approval,
            connector=connector,
            arguments=arguments,
            idempotency_key=key,
            **named | identity,
        )


@pytest.fixture
def engine(world):
    return Engine(world)
