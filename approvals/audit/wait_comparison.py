"""Comparing runs' questions, callbacks and families with what their audits say."""

from collections.abc import Iterator

from approvals.models import Approval, Question
from approvals.questions.eligibility import addressed
from workflows.models import Callback, Run, Suspension
from workflows.validation.values import digest

from . import trail
from .agreement import disagreement
from .comparison import JournaledDecision, RunRecords
from .expected_state import NO_ANSWER, AccountNamed
from .expected_waits import AuditedCallback, AuditedQuestion
from .redaction import SUSPENSION_CONTENT, is_redacted

Records = dict[int, RunRecords]
Problems = Iterator[tuple[int, str]]  # Each with its run's key.
ANSWERED = Suspension.State.ANSWERED

# Rows fetched at once where each may hold megabytes.
_LARGE = 20


def check_questions(records: Records, account_named: AccountNamed) -> Problems:
    unseen = {(pk, id): q for pk, one in records.items() for id, q in one.waits.questions.items()}
    questions = Question.objects.filter(run__in=records).select_related("suspension")
    for question in questions.defer(*SUSPENSION_CONTENT).iterator(_LARGE):
        pk, what = question.run_id, f"question {question.pk}"
        records[pk].has_content |= not is_redacted(question)
        if audited := unseen.pop((pk, str(question.pk)), None):
            agrees = _question(records[pk], question, audited, account_named)
            yield from ((pk, problem) for problem in disagreement(what, agrees))
        else:
            yield pk, f"{what} was never filed in the audit."
    yield from (
        (pk, f"question {id} is in the audit, but its record is gone.") for pk, id in unseen
    )


def check_callbacks(records: Records) -> Problems:
    unseen = {(pk, id): c for pk, one in records.items() for id, c in one.waits.callbacks.items()}
    for callback in Callback.objects.filter(run__in=records).iterator(_LARGE):
        pk, what = callback.run_id, f"callback {callback.pk}"
        records[pk].has_content |= not is_redacted(callback)
        if audited := unseen.pop((pk, callback.pk), None):
            agrees = _callback(records[pk], callback, audited)
            yield from ((pk, problem) for problem in disagreement(what, agrees))
        else:
            yield pk, f"{what} was never received in the audit."
    yield from (
        (pk, f"callback {id} is in the audit, but its record is gone.") for pk, id in unseen
    )


def check_deliveries(records: Records) -> Problems:
    """What the journal hands to each wait for a callback or a child, which may be nothing."""
    for pk, one in records.items():
        for wait, entry in () if one.audited.purge else one.waits.unattended.items():
            detail = entry.detail
            given = [JournaledDecision(ANSWERED, detail["answer"])] if "answer" in detail else []
            if "runId" in detail:
                what, part = f"the child run {detail['workflow']}/{detail['runId']}", "result"
            else:
                what, part = f"the callback {detail['name']}", "data"
            agrees = {f"{part} in the journal": one.journaled[wait] == given}
            yield from ((pk, problem) for problem in disagreement(f"its wait for {what}", agrees))


def check_children(records: Records) -> Problems:
    """From the parent's side."""
    children = Run.objects.filter(parent__in=records)
    kept = set(children.values_list("parent", "workflow__name", "run_id", "parent_wait"))
    audited = {
        (pk, *child, wait)
        for pk, one in records.items()
        for child, wait in one.waits.children.items()
    }
    for pk, workflow, run_id in sorted({link[:3] for link in kept ^ audited}):
        yield pk, f"its link to the child run {workflow}/{run_id} was added, changed or removed."


def check_ancestors(records: Records) -> Problems:
    """From the child's side, with the copy of its ancestors that each distinct gate has."""
    above = _runs_above([one.run for one in records.values()])
    lines = {}
    for pk, one in records.items():
        lines[pk] = line = _ancestors(one.run, above)
        parent = {"workflow": line[0].workflow.name, "runId": line[0].run_id} if line else None
        audited = one.audited.start.detail.get("parent") if one.audited.start else None
        agrees = {"parent": (parent, one.run.root_id) == (audited, line[-1].pk if line else None)}
        yield from ((pk, problem) for problem in disagreement("the run", agrees))

    gates = Approval.objects.filter(run__in=[pk for pk in lines if lines[pk]], is_distinct=True)
    copied = set(gates.values_list("run", "pk", "ancestors"))
    for pk, gate in sorted({row[:2] for row in copied}):
        agrees = {"eligibility": all((pk, gate, run.pk) in copied for run in lines[pk])}
        yield from ((pk, problem) for problem in disagreement(f"approval {gate}", agrees))


def _question(
    one: RunRecords, question: Question, audited: AuditedQuestion, account_named: AccountNamed
) -> dict[str, bool]:
    filing, closing, wait = audited.filing.detail, audited.closing, question.suspension
    answered = closing if audited.status == Question.Status.ANSWERED else None
    columns = {"people": question.people, "groups": question.groups}
    agrees = {
        "suspensionId": wait.pk == filing["suspensionId"],
        "stepPath": question.step_path == filing["stepPath"],
        "workflow": question.workflow_id == one.run.workflow_id,
        "status": question.status == audited.status,
        "who is asked": question.to == filing["to"]
        and columns == addressed(filing["to"], one.audited.starters),
        "answerer": question.answered_by_id == (answered and account_named(answered.actor)),
        "times": (question.created_at, question.closed_at)
        == (audited.filing.at, closing and closing.at),
        "state of its suspension": (wait.state == ANSWERED) == bool(answered),
        "what its answerer saw": not answered or answered.detail["shown"] == filing["shown"],
    }
    if one.audited.purge:
        return agrees
    answer = answered.detail["answer"] if answered else NO_ANSWER
    journaled = [JournaledDecision(ANSWERED, answer)] if answered else []
    return agrees | {
        **{part: filing["shown"][part] == value for part, value in trail.asked(question).items()},
        "answer": digest(question.answer) == answer,
        "answer in the journal": one.journaled[wait.pk] == journaled,
    }


def _callback(one: RunRecords, callback: Callback, audited: AuditedCallback) -> dict[str, bool]:
    agrees = {
        "name": callback.name == audited.name,
        "sender": callback.sent_by == audited.sent_by,
        "time": callback.received_at == audited.received_at,
        "state": (callback.state, callback.suspension_id) == (audited.state, audited.suspension),
    }
    if not one.audited.purge:
        agrees["data"] = digest(callback.data) == audited.data
    return agrees


def _runs_above(runs: list[Run]) -> dict[int, Run]:
    """A query for each level of the deepest family."""
    found: dict[int, Run] = {}
    light = Run.objects.select_related("workflow").only("workflow", "run_id", "parent")
    while wanted := {run.parent_id for run in runs if run.parent_id} - found.keys():
        runs = list(light.filter(pk__in=wanted))
        found |= {run.pk: run for run in runs}
    return found


def _ancestors(run: Run, above: dict[int, Run]) -> list[Run]:
    """Nearest first. Links that were tampered with may lead nowhere, or in a circle."""
    line: list[Run] = []
    while run.parent_id in above and (run := above[run.parent_id]) not in line:
        line.append(run)
    return line
