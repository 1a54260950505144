"""Receiving callbacks. Each goes to one wait, in the order in which they came.

Whether someone may send one is decided in `approvals.runs`. A sender may not be allowed to view
the run, so no error here describes it.
"""

from workflows.inputs.typed import conform
from workflows.schemas.answers import check_answer
from workflows.store.locking import RunChange, locked
from workflows.store.transitions import end_if_due, end_suspension
from workflows.validation.names import check_name
from workflows.validation.values import (
    Json,
    digest,
    error_text,
    validate_for_storage,
    validate_text,
)

from . import limits, seals
from .errors import AlreadyFinal, InvalidAnswer, InvalidInput, RunConflict
from .models import Callback, Run, Suspension
from .signals import WaitEvent

State = Callback.State

DATA = "The callback's data"


def validate_name(name: object) -> str:
    what = "A callback's name"
    if name == "-":  # In an address, that ends a run's ID.
        raise InvalidInput(f"{what} cannot be '-'.")
    return str(validate_for_storage(check_name(name, what), what))


def send(run_pk: int, name: str, data: Json, *, actor: str, key: str = "") -> tuple[Callback, bool]:
    """Deliver the callback, or keep it for a later wait. False: its key was used, so it is dropped.

    Raises `InvalidAnswer`, and keeps nothing, if the run is waiting for it and it does not fit.
    """
    name = validate_name(name)
    key = validate_text(key, "The idempotency key", limits.NAME_CHARACTERS)
    data = validate_for_storage(data, DATA)
    with locked(run_pk) as change:
        run = change.run
        kept = run.callbacks.exclude(state=State.SET_ASIDE)
        # Also once the run has ended, which the first may have brought about. Leaving out the
        # empty key repeats the partial index's condition, so that SQLite can use it.
        if key and (first := kept.filter(name=name, key=key).exclude(key="").first()):
            return first, False
        if run.is_outside:
            raise RunConflict("An outside run takes its callbacks from its own engine.")
        if run.is_final:
            raise AlreadyFinal("The run has ended, so it takes no more callbacks.")

        wait = _longest_waiting(change, name)
        if not wait and kept.filter(state=State.EARLY).count() >= limits.EARLY_CALLBACKS:
            raise RunConflict(
                f"The run is at the limit of {limits.EARLY_CALLBACKS:,} callbacks that it has not "
                "yet waited for. Send this one again later."
            )
        answer = _checked(wait, data) if wait else None
        callback = Callback.objects.create(
            run=run, name=name, key=key, data=data, sent_by=actor, received_at=change.now
        )
        run.bar({actor: Run.Barred.SENDER})
        detail = {"name": name, "callback": callback.pk, "data": digest(data)}
        change.announce(WaitEvent.CALLBACK_RECEIVED, actor, **detail)
        if wait:
            _deliver(change, callback, wait, answer)
        else:
            callback.seal = seals.make(seals.of_callback(run, callback))
            callback.save(update_fields=["seal"])
    return callback, True


def take_early(change: RunChange, wait: Suspension) -> None:
    """End a wait that has just opened with the first kept callback that fits it, if any does."""
    early = change.run.callbacks.filter(state=State.EARLY, name=wait.title).order_by("pk")
    while callback := early.first():
        covered = seals.of_callback(change.run, callback)
        seals.require(callback.seal, covered, f"Callback {callback.pk}")
        try:
            answer = _checked(wait, callback.data)
        except InvalidAnswer as error:
            callback.problem = error_text(error)
            _mark(change, callback, wait, State.SET_ASIDE, WaitEvent.CALLBACK_SET_ASIDE)
        else:
            return _deliver(change, callback, wait, answer)
    change.announce(WaitEvent.CALLBACK_AWAITED, name=wait.title, suspensionId=wait.pk)


def _longest_waiting(change: RunChange, name: str) -> Suspension | None:
    """A deadline that has passed takes effect here, whether or not the sweep has run."""
    waits = change.run.suspensions.filter(
        kind=Suspension.Kind.CALLBACK, state=Suspension.State.OPEN, title=name
    )
    while wait := waits.order_by("created_at", "position").first():
        end_if_due(change, wait)
        if wait.state == Suspension.State.OPEN:
            return wait
    return None


def _checked(wait: Suspension, data: Json) -> Json:
    schema = wait.response_schema
    return conform(wait.terms.get("model", ""), schema, check_answer(schema, data, DATA), DATA)


def _deliver(change: RunChange, callback: Callback, wait: Suspension, answer: Json) -> None:
    outcome = {"answer": answer, "sentBy": callback.sent_by, "callback": callback.pk}
    end_suspension(change, wait, Suspension.State.ANSWERED, **outcome)
    _mark(change, callback, wait, State.TAKEN, WaitEvent.CALLBACK_TAKEN, answer=digest(answer))


def _mark(
    change: RunChange,
    callback: Callback,
    wait: Suspension,
    state: State,
    event: WaitEvent,
    **detail: Json,
) -> None:
    callback.state, callback.suspension, callback.seal = state.value, wait, ""
    callback.save(update_fields=["state", "suspension", "problem", "seal"])
    change.announce(event, name=callback.name, callback=callback.pk, suspensionId=wait.pk, **detail)
