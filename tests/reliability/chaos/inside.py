"""The parts of a chaos run that need the installation's own settings. Prints JSON."""

import json
import os
import re
import sys
from collections import Counter
from pathlib import Path

from portal.ops import startup

from . import log
from .crowd import REVIEWERS

_RUN_ID = r"run-\d+(?:\.\w+)*"
_TELLING = (
    *("step_failed", "call_unknown", "call_repeated", "call_ended_late", "call_contradicted"),
    *("call_held", "lease_recovered", "run_stalled"),
)
_PERMISSIONS = {
    **{name: ["review"] for name in ("requester", *REVIEWERS, "manager")},
    "clerk": ["review", "callback"],
    "bank": ["callback"],
    "operator": ["manage"],
}


def set_up():
    from django.core.management import call_command

    from approvals.accounts.permissions import permit
    from approvals.accounts.profile import create_account
    from approvals.accounts.tokens import issue_token
    from workflows.models import Workflow

    call_command("migrate", verbosity=0)
    tokens = {}
    for name, permissions in _PERMISSIONS.items():
        kind = {"superuser": name == "requester", "service": name == "bank"}
        account = create_account(name, actor="chaos", **kind)
        permit(account, permissions, Workflow.objects.all(), actor="chaos")
        tokens[name] = issue_token(account, actor="chaos")
    return tokens


def check():
    from django.conf import settings
    from django.db.models import Count

    from approvals.audit.verify import Verifier
    from approvals.models import Approval, Question
    from approvals.sweep import sweep
    from tests.support.runs.checker import Accepted, Effect, violations
    from tests.support.runs.wait_checker import Answered, Sent
    from tests.support.runs.work_checker import Body, Fault, WorkChecker
    from workflows.models import Callback, Event, Run

    sweep()
    seen = json.loads(Path(sys.argv[2]).read_text())
    bodies, faults = [], []
    for entry in log.Reader(os.environ["CHAOS_LOG"]).entries():
        entry.pop("dropped", None)
        if "fault" in entry:
            faults.append(Fault(entry.pop("fault"), **entry))
        else:
            bodies.append(Body(**entry))
    calls = [body for body in bodies if body.kind != "step"]
    effects = [
        Effect(call.arguments["run"], call.key, call.name, call.arguments, call.kind != "call")
        for call in calls
    ]
    work = WorkChecker(bodies, faults, seen["connections"], settings.COUNTERSIGN_LEASE_SECONDS)
    kinds = {"accepted": Accepted, "answered": Answered, "sent": Sent}
    found = violations(effects, [kind(*each) for key, kind in kinds.items() for each in seen[key]])
    found += work.violations + [str(finding) for finding in Verifier().check_all()]
    events = dict(Event.objects.values_list("type").annotate(Count("pk")).order_by("type"))
    return {
        "violations": found,
        "journals": {run: _journal(run) for run in re.findall(_RUN_ID, " ".join(found))[:5]},
        "runs": Counter(Run.objects.filter(parent=None).values_list("status", flat=True)),
        "child runs": Counter(Run.objects.exclude(parent=None).values_list("status", flat=True)),
        "questions": Counter(Question.objects.values_list("status", flat=True)),
        "callbacks": Counter(Callback.objects.values_list("state", flat=True)),
        "approvals": Counter(Approval.objects.values_list("status", flat=True)),
        "steps": Counter(body.name for body in bodies if body.kind == "step"),
        "calls": Counter(f"{call.kind}, {call.outcome or 'never ended'}" for call in calls),
        "payments made": sum(call.kind == "call" and bool(call.landed) for call in calls),
        "journal": {type: events.get(type, 0) for type in _TELLING},
        "allowed": work.counts,
    }


def _journal(run_id):
    from workflows.models import Event

    return [
        f"{event.at.timestamp():.2f} {event.type} {event.position} {str(event.data)[:160]}"
        for event in Event.objects.filter(run__run_id=run_id).order_by("seq")[:80]
    ]


if __name__ == "__main__":
    startup.load()
    print(json.dumps({"set-up": set_up, "check": check}[sys.argv[1]]()))
