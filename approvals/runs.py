"""Actions on runs, for an account that must be allowed them."""

from workflows import runs
from workflows.models import Run, Workflow
from workflows.values import Json

from .access import Access, access_of, get_account
from .models import Account


def start_run(
    workflow: Workflow,
    input: Json,
    *,
    actor: Account,
    run_id: str | None = None,
    on_behalf_of: str | None = None,
) -> tuple[Run, bool]:
    """Returns the run, and whether this call made it."""
    access_of(actor).require("start", workflow)
    person = "" if on_behalf_of is None else get_account(on_behalf_of, "onBehalfOf").username
    return runs.start(workflow, input, actor=actor.username, run_id=run_id, on_behalf_of=person)


def may_cancel(access: Access, run: Run) -> bool:
    is_starter = access.may("view", run.workflow_id) and access.is_named(run.started_by)
    return is_starter or access.may("manage", run.workflow_id)


def cancel_run(run: Run, *, actor: Account, reason: str = "") -> Run:
    access = access_of(actor)
    if not may_cancel(access, run):
        access.require("manage", run.workflow)
    return runs.cancel(run.pk, actor=actor.username, reason=reason)


def resume_run(run: Run, *, actor: Account, reason: str = "") -> Run:
    access_of(actor).require("manage", run.workflow)
    return runs.resume(run.pk, actor=actor.username, reason=reason)


def retry_run(run: Run, *, actor: Account, reason: str = "") -> Run:
    access_of(actor).require("manage", run.workflow)
    return runs.retry(run.pk, actor=actor.username, reason=reason)


def settle_run(
    run: Run,
    *,
    actor: Account,
    done: bool,
    result: Json = None,
    comment: str,
    call_seq: int | None = None,
) -> Run:
    access_of(actor).require("manage", run.workflow)
    return runs.settle(
        run.pk, actor=actor.username, done=done, result=result, comment=comment, call_seq=call_seq
    )
