"""The promises about questions, callbacks, child runs and the bars that they bring."""

from collections import Counter, defaultdict
from itertools import pairwise
from typing import Any, NamedTuple

from approvals.models import AuditEntry, Question
from workflows.models import Callback

_BARRING = ("question_answered", "callback_received", "child_started", "child_ended", "filed")


class Answered(NamedTuple):
    """An answer that its giver was told had been accepted, as it is stored."""

    question_id: str
    person: str
    answer: Any


class Sent(NamedTuple):
    """A callback that its sender was told had been accepted."""

    run_id: str
    name: str
    key: str
    data: Any


def checks(rows, told):
    callbacks = list(Callback.objects.order_by("pk"))
    return {
        "a question is lost or doubled": _questions(rows, told[Answered]),
        "a callback is lost": _lost_callbacks(rows, callbacks, told[Sent]),
        "a callback is taken twice or out of turn": _callbacks_out_of_turn(rows, callbacks),
        "a child is lost, doubled or orphaned": _children(rows),
        "a barred person decided": _barred_voters(rows),
    }


def _of_kind(rows, kind):
    return [wait for wait in rows.waits.values() if wait.kind == kind]


def _delivered(rows, wait):
    return [ending.data.get("answer") for ending in rows.endings[wait.pk]]


def _questions(rows, answered):
    questions = list(Question.objects.select_related("answered_by"))
    filed = {question.suspension_id: question for question in questions}
    filings = AuditEntry.objects.filter(kind="question_filed").values_list("detail", flat=True)
    times_filed = Counter(detail["questionId"] for detail in filings)
    for wait in _of_kind(rows, "question"):
        question = filed.get(wait.pk)
        # One that is abandoned in the very pass that opens it need never be filed.
        status = question.status if question else "withdrawn"
        if status != wait.state.replace("open", "pending"):
            yield f"{rows.name(wait)} is {wait.state}, and its question is not"
        if question and times_filed[str(question.pk)] != 1:
            yield f"{rows.name(wait)} was not filed exactly once"
        if status == "answered" and _delivered(rows, wait) != [question.answer]:
            yield f"{rows.name(wait)} did not get its answer exactly once"
    kept = {str(q.pk): (q.answered_by.username, q.answer) for q in questions if q.answered_by}
    for each in answered:
        if kept.pop(each.question_id, None) != (each.person, each.answer):
            yield f"{each} is not its question's one answer"


def _lost_callbacks(rows, callbacks, sent):
    kept = defaultdict(list)
    for callback in callbacks:
        kept[rows.runs[callback.run_id].run_id, callback.name, callback.key].append(callback.data)
    yield from (f"{each} was not kept" for each in sent if each.data not in kept[each[:3]])

    awaited = {(w.run_id, w.title) for w in _of_kind(rows, "callback") if w.state == "open"}
    for callback in callbacks:
        run, wait = rows.runs[callback.run_id], rows.waits.get(callback.suspension_id)
        if callback.state == "early" and (run.pk, callback.name) in awaited:
            yield f"{run} waits for {callback.name}, which has come"
        if callback.state == "taken" and not (wait and _delivered(rows, wait) == [callback.data]):
            yield f"{run} took {callback.name}, and did not get its data exactly once"


def _callbacks_out_of_turn(rows, callbacks):
    takers = Counter(each.suspension_id for each in callbacks if each.state == "taken")
    for wait in _of_kind(rows, "callback"):
        if takers[wait.pk] != (wait.state == "answered"):
            yield f"{rows.name(wait)} is {wait.state}, with {takers[wait.pk]} callbacks"

    queues = defaultdict(list)
    for callback in callbacks:
        if callback.state != "set_aside":
            queues[rows.runs[callback.run_id], callback.name].append(callback)

    def turn(callback):
        endings = rows.endings[callback.suspension_id]
        return endings[0].seq if endings else float("inf")

    for (run, name), queue in queues.items():
        if any(turn(first) > turn(second) for first, second in pairwise(queue)):
            yield f"{run} took a later {name} before an earlier one"
        keys = [callback.key for callback in queue if callback.key]
        if len(keys) > len(set(keys)):
            yield f"{run} kept a repeat of {name}"


def _children(rows):
    def place(wait):
        """A retry of the parent opens a new wait for the same child."""
        return wait.run_id, wait.position.rstrip("~")

    started = Counter()
    for child in rows.runs.values():
        if not child.parent_id:
            continue
        if not (wait := rows.waits.get(child.parent_wait_id)):
            yield f"{child} was started by no wait"
            continue
        started[place(wait)] += 1
        if not child.is_final and (wait.state != "open" or rows.runs[child.parent_id].is_final):
            yield f"{child} is {child.status}, and its parent no longer waits"
        if child.is_final and wait.state == "open" and not wait.due_at:
            yield f"{child} is {child.status}, and no sweep will tell its parent"
        if wait.state == "answered" and _delivered(rows, wait) != [child.result]:
            yield f"{child} did not hand back its result exactly once"
        if wait.state in ("answered", "failed") and (
            (wait.state == "answered") != (child.status == "completed")
        ):
            yield f"{child} is {child.status}, but its parent's wait is {wait.state}"
    for wait in _of_kind(rows, "child"):
        if started[place(wait)] != 1:
            yield f"{rows.name(wait)} has {started[place(wait)]} children"


def _barred_voters(rows):
    """Answerers and senders, in the audit's order, and the bars of a gate that was sent back."""
    entries = defaultdict(list)
    for entry in AuditEntry.objects.filter(kind__in=_BARRING).order_by("seq"):
        entries[entry.run_id].append(entry)
    children = {(run.parent_id, run.run_id): run.pk for run in rows.runs.values()}
    barred_from, barred_in = {}, {}

    def follow(run_pk, inherited):
        barred, revising = barred_in.setdefault(run_pk, set(inherited)), {}
        for entry in entries[run_pk]:
            child = children.get((run_pk, entry.detail.get("runId")))
            if entry.kind == "child_started":
                if child and child not in barred_in:
                    follow(child, barred)
            elif entry.kind == "child_ended":
                barred |= barred_in.get(child, set())
            elif entry.kind == "filed":
                gate = rows.approvals[entry.approval_id]
                barred_from[gate] = barred | revising.get(gate.step_key, set())
                if gate.status == "changes_requested":
                    advancers = rows.waits[gate.suspension_id].advanced_by
                    revising[gate.step_key] = barred_from[gate] | set(advancers)
                elif gate.status in ("approved", "rejected"):
                    revising.pop(gate.step_key, None)
            else:
                barred.add(entry.actor)

    for run in rows.runs.values():
        if not run.parent_id:
            follow(run.pk, ())
    for gate, names in barred_from.items():
        accounts = {rows.account_named.get(name.casefold()) for name in names}
        for vote in rows.votes[gate.pk]:
            if vote.voter_id in accounts:
                yield f"{vote.voter} voted on {rows.name(gate)}"
