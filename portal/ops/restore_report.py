"""What an operator has to go through after a restore, as lines of text."""

from collections.abc import Iterator

from approvals.access import PERMISSIONS, Access, access_of_each
from approvals.accounts import stand_ins
from approvals.grants import settling
from approvals.models import Grant, Invitation, Token
from approvals.policy import proposals
from approvals.restores import holds
from approvals.stuck.failures import ended_for
from approvals.times import rfc3339
from portal.models import Destination
from workflows.models import Run, Suspension, Workflow
from workflows.validation.values import Json, encode

_ARGUMENT_CHARACTERS = 300


def report() -> Iterator[str]:
    restore = holds.last_restore()
    if restore is None or restore.restored_at is None:
        yield "No restore has been noticed. If there was one, run `after_restore declare`."
        return
    yield f"A restore was noticed at {rfc3339(restore.restored_at)}."
    yield f"Whatever was done between {rfc3339(restore.restored_to)} and then is not recorded."

    accounts = access_of_each(holds.held_accounts())
    if accounts:
        yield "If this was a move or failover that lost nothing, confirm and release with --all."
    yield f"\nAccounts held: {len(accounts):,}."
    if accounts:
        yield "Make each as it should be now, then: after_restore confirm NAME... | --all"
        names = dict(Workflow.objects.values_list("pk", "name"))
        for access in accounts:
            yield from _account(access, names)
        for destination in Destination.objects.exclude(workflow=None).select_related("workflow"):
            yield f"  {destination} hears of {destination.workflow}."
        for invitation in Invitation.objects.filter(expires_at=restore.restored_at):
            yield f"  The invitation of {invitation.account} was ended."
        yield from _authority()

    runs = (settling.held_runs() | ended_for(Run.Cause.OUTCOME_UNKNOWN)).order_by("pk")
    yield f"\nRuns held: {runs.count():,}."
    if runs.exists():
        yield "Look for each call in the other system, then: after_restore settle | release"
    for run in runs.select_related("workflow").defer(*Run.LARGE_FIELDS):
        yield from _run(run)


def _account(access: Access, workflows: dict[int, str]) -> Iterator[str]:
    account = access.account
    roles = {"superuser": account.is_superuser, "staff": account.is_staff}
    kind = ["automation" if account.is_service else "person", *(r for r in roles if roles[r])]
    yield f"  {account.username} ({', '.join(kind)}) {account.email}".rstrip()
    if access.groups:
        yield f"    groups: {', '.join(sorted(access.groups))}"
    for permission in PERMISSIONS:
        if held := sorted(workflows[pk] for pk in access.held[permission]):
            yield f"    {permission}: {', '.join(held)}"
    for passkey in account.passkeys.all():
        yield f"    passkey: {passkey}, added {rfc3339(passkey.created_at)}"
    for token in Token.objects.filter(user=account).order_by("created"):
        yield f"    token {token.public_id}: {token}, made {rfc3339(token.created)}"


def _authority() -> Iterator[str]:
    """The backup may have a stand-in who was since ended, or a policy that was since changed."""
    for row in stand_ins.current():
        dates = f"from {rfc3339(row.starts_at)} to {rfc3339(row.ends_at)}"
        yield f"  {row.stand_in} stands in for {row.person} {dates}."
    for workflow in Workflow.objects.filter(policies__isnull=False).distinct():
        version, _ = proposals.latest(workflow.pk)
        yield f"  The policy of {workflow} is at version {version}. Any later one is lost."


def _run(run: Run) -> Iterator[str]:
    yield f"  {run.workflow} {run.run_id} ({run.status})"
    calls = settling.unsettled_calls(run)
    for call in calls:
        held = "held as a repeat" if call.contradictions else "held"
        state = held if call.is_held else "outcome unknown"
        key = f", idempotency key {call.key}" if call.key else ""
        yield f"    call {call.seq}, {state}: {_call(call.connector, call.arguments)}{key}"
    awaited = run.suspensions.filter(kind=Suspension.Kind.CALLBACK, state=Suspension.State.OPEN)
    for name in awaited.order_by("created_at").values_list("title", flat=True):
        yield f"    waits for the callback {name}: if it came since the backup, have it resent"
    if not calls and not run.is_outside:
        unspent = Grant.objects.filter(approval__run=run, spent_at=None)
        for grant in unspent.filter(approval__suspension__superseded=False):
            yield f"    approved, not reached yet: {_call(grant.connector, grant.arguments)}"


def _call(connector: str, arguments: Json) -> str:
    shown = "with any arguments" if arguments is None else encode(arguments)
    is_cut = len(shown) > _ARGUMENT_CHARACTERS
    return f"{connector} {shown[:_ARGUMENT_CHARACTERS]}{'...' if is_cut else ''}"
