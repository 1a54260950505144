"""Spending a grant: once, on a call that was approved, at the suspension that it is bound to."""

from collections.abc import Callable

from django.db.models import Q, QuerySet

from approvals import queries
from approvals.audit import trail
from approvals.audit.kinds import AuditKind
from approvals.audit.verified import reading_unchecked, refusing_nonsense
from approvals.gates import call_keys
from approvals.gates.terms import Call
from approvals.models import Approval, AuditEntry, Grant
from approvals.policy import in_force
from approvals.signing import keyring
from workflows.errors import CallHeld, GrantDenied, Tampered
from workflows.models import Run, Suspension
from workflows.store import rows
from workflows.store.locking import Prefetch, RunChange
from workflows.validation.values import Json, digest

from . import integrity, policy_check
from .integrity import Decision
from .tokens import authority_of

Arguments = dict[str, Json]
# Turns an answer into a connector's full arguments, or None if it does not fit the signature.
Bind = Callable[[Arguments], Arguments | None]
# Turns a grant's arguments into those that the connector's body gets.
Receive = Callable[[Arguments], Arguments]


def spend(
    change: RunChange,
    approval: Approval,
    grant: Grant,
    arguments: str,
    key: str,
    *,
    actor: str,
    **detail: Json,
) -> str:
    """Use `grant` for a call whose arguments have that digest. Returns its idempotency key."""
    repeated = grant.spent_at is not None
    if not repeated:
        grant.spent_at, grant.digest, grant.idempotency_key = change.now, arguments, key
    if grant.call_key is None:
        grant.call_key = call_keys.key_of(approval.workflow_id, grant.connector, arguments)
    grant.retryable = False
    rows.update(grant, "spent_at", "digest", "idempotency_key", "call_key", "retryable")
    trail.record(
        change,
        AuditKind.GRANT_RETRIED if repeated else AuditKind.GRANT_SPENT,
        actor=actor,
        approval=approval,
        connector=grant.connector,
        entry=grant.entry,
        arguments=arguments,
        key=digest(grant.idempotency_key),
        **detail,
    )
    return grant.idempotency_key


def _judged(
    change: RunChange,
    reads: tuple[Prefetch, ...],
    decision: Decision,
    connector: str,
    arguments: Arguments,
    receive: Receive | None,
) -> dict[str, Json]:
    """Raises unless the policy in force lets the call begin. Returns what the audit says of it."""
    if not (policy := in_force.from_reads(*reads)):
        return {}
    if "request" in policy.reads:
        decision.require_request()
    forms = [arguments, receive(arguments)] if receive else [arguments]
    policy_check.require_met(policy, change.run, decision.approval, connector, *forms)
    return {"policyVersion": policy.version}


def spent_under(run: Run, key: str) -> QuerySet[Grant]:
    """The grant of the run's call that has this idempotency key."""
    return Grant.objects.filter(approval__run=run, idempotency_key=key)


def released(run: Run, key: str = "") -> set[int]:
    """The grants that an operator has released from the run's hold. A later restore voids that.

    Branches may share a grant, so a native run's is released only for the call with that `key`.
    """
    assert run.held_since
    since = run.held_since.isoformat()
    return {found["grant"] for found in _releases(run, key) if found.get("heldSince") == since}


def _releases(run: Run, key: str) -> list[dict[str, Json]]:
    details = run.audit.filter(kind=AuditKind.CALL_RELEASED).values_list("detail", flat=True)
    return [detail for detail in details if detail["call"] in ("", key)]


class RetryRequest:
    """Another attempt at an idempotent call that failed, under the grant that the first spent."""

    receive: Receive | None = None

    def __init__(self, workflow_id: int, key: str, arguments: Arguments) -> None:
        self.key, self.arguments = key, arguments
        self._policy, self._keys = in_force.reading(workflow_id), queries.encrypted_keyring()
        self.reads = (*self._policy, self._keys)

    def spend(self, change: RunChange, key: str) -> str:
        with refusing_nonsense():
            found = list(spent_under(change.run, self.key).select_related("approval"))
        if len(found) != 1:
            raise Tampered("The grant of this call's first attempt was altered in the database.")
        [grant] = found
        decision = Decision(change.run, grant.approval.suspension_id, grant.approval, None)
        decision.require_grant(grant)
        call = grant.connector, self.arguments, self.receive
        judged = _judged(change, self._policy, decision, *call)
        keyring.require_readable(self._keys.get())
        self.authority = authority_of(grant.approval)
        return spend(change, grant.approval, grant, grant.digest, self.key, actor="", **judged)


class GrantRequest:
    """One call that wants a grant from one suspension.

    A call with typed arguments says which others are `equal` to its own, and takes on the grant's.
    """

    receive: Receive | None = None

    def __init__(
        self,
        workflow_id: int,
        run_pk: int,
        suspension_id: str,
        name: str,
        arguments: Arguments,
        bind: Bind,
        actor: str,
        idempotent: bool = False,
        equal: Callable[[Arguments], bool] | None = None,
    ) -> None:
        self.arguments, self.idempotent, self._equal = arguments, idempotent, equal
        self.name, self.digest, self.bind, self.actor = name, digest(arguments), bind, actor
        self._suspension_id = suspension_id
        self._decision: Decision | None = None
        with_content = integrity.needs_content(suspension_id)
        self._approval = queries.approval_of(suspension_id, with_content=with_content)
        self._audit = reading_unchecked(run_pk)
        self._wait = queries.suspension_to_spend_at(suspension_id)
        self._best = queries.usable_grant(suspension_id, name, self.digest, whole=True)
        self._doubts = queries.contradicted_grants(name)
        self._policy, self._keys = in_force.reading(workflow_id), queries.encrypted_keyring()
        of_the_gate = self._approval, self._audit, self._wait
        self.reads = (*self._policy, *of_the_gate, self._best, self._doubts, self._keys)

    def in_force(self, change: RunChange) -> tuple[Approval, Suspension]:
        """The approval and its suspension, if it approves just that and the run is still there."""
        run = change.run
        with refusing_nonsense():
            approval = self._approval.get()
            self._decision = Decision(run, self._suspension_id, approval, self._audit)
            wait = self._wait.get()
        if approval is None or approval.status != Approval.Status.APPROVED:
            raise self._denial(f"its gate is {approval.status if approval else 'not approved'}")
        approved = (
            approval.run_id,
            approval.step_path,
            approval.suspended_at,
            approval.resume_count,
        )
        if approved != (run.pk, wait.step_path, wait.suspended_at, wait.resume_count):
            raise self._denial("the approval is for another suspension")
        if run.is_final:
            raise self._denial(f"the run is {run.status}")
        if wait.superseded:
            raise self._denial("it was retired when the run moved past its gate")
        return approval, wait

    def spend(self, change: RunChange, key: str) -> str:
        """Returns the call's idempotency key, which for a retry is the first call's."""
        queries.load_unread(*self.reads)
        approval, wait = self.in_force(change)
        decision = self._decision
        assert decision
        with refusing_nonsense():
            grant = self._choose(approval, wait)
        if grant is None:
            decision.require_grants(approval.grants.all())
            raise self._denial(_why_none(approval, self.name))
        decision.require_grant(grant)
        if grant.call_key is None:
            call = Call(self.name)
            grant.call_key = call_keys.key_given(approval.workflow_id, call, self.arguments)
        self._hold_if_it_may_repeat(change.run, grant, key)
        # After the hold, since an operator must be able to say that a held call was made.
        judged = _judged(change, self._policy, decision, self.name, self.arguments, self.receive)
        keyring.require_readable(self._keys.get())
        self.authority = authority_of(approval)
        return spend(change, approval, grant, self.digest, key, actor=self.actor, **judged)

    def require_replay(self, grant: Grant) -> AuditEntry:
        """After `in_force`. The entry that has `grant` as spent in just this way, or it raises."""
        assert self._decision
        self._decision.require_grant(grant)
        return self._decision.spend_of(grant)

    def _choose(self, approval: Approval, wait: Suspension) -> Grant | None:
        grant = self._best.get()
        is_for_the_answer = grant and grant.from_whole_answer and not grant.digest
        if grant and is_for_the_answer and not _fits(grant, self.digest, self.bind):
            grant = queries.usable_grant(wait.pk, self.name, self.digest, whole=False).get()
        is_open = grant and grant.arguments is None and not grant.retryable
        if grant is None or is_open:
            grant = self._adopt_equal(approval) or grant
        return grant

    def _adopt_equal(self, approval: Approval) -> Grant | None:
        """A grant for the same values in another spelling, which becomes this call's."""
        if not self._equal:
            return None
        usable = approval.grants.filter(Q(spent_at=None) | Q(retryable=True), connector=self.name)
        for grant in usable.order_by("-retryable", "entry"):
            for allowed in _allowed(grant, self.bind):
                if self._equal(allowed) and grant.digest in ("", used := digest(allowed)):
                    self.arguments, self.digest = allowed, used
                    return grant
        return None

    def _hold_if_it_may_repeat(self, run: Run, grant: Grant, key: str) -> None:
        repeats = sorted(
            pk
            for pk, used, call_key in self._doubts.get()
            if used == self.digest or call_key == grant.call_key  # As with "10.5" and "10.50".
        )
        if repeats and not grant.retryable:
            known = {pk for found in _releases(run, key) for pk in found.get("contradictions", ())}
            if not known.issuperset(repeats):
                until = "acknowledges that" if run.is_outside else "settles or releases it"
                why = (
                    f"An earlier call to {self.name} with the same arguments did not end as its "
                    f"run was told. This one is held until an operator {until}."
                )
                raise CallHeld(why, Run.Cause.REPEAT_HELD, grant=grant.pk, contradictions=repeats)
        if run.held_since and not (self.idempotent or grant.pk in released(run, key)):
            why = (
                f"The database was restored from a backup, and this call to {self.name} may have "
                "been made since that backup. It is held until an operator settles or releases it."
            )
            raise CallHeld(why, Run.Cause.CALL_HELD, grant=grant.pk)

    def _denial(self, why: str) -> GrantDenied:
        return GrantDenied(f"{self.name} has no grant: {why}.")


def _fits(grant: Grant, used: str, bind: Bind) -> bool:
    """Whether the arguments `used` are the whole answer."""
    return any(digest(arguments) == used for arguments in _allowed(grant, bind))


def _allowed(grant: Grant, bind: Bind) -> list[Arguments]:
    """The arguments that a grant names. One for any arguments names none."""
    found = [grant.arguments]
    if grant.from_whole_answer:
        # The decision may have put `approved` in the answer, and that need not be an argument.
        without_flag = {k: v for k, v in grant.arguments.items() if (k, v) != ("approved", True)}
        found = [bind(grant.arguments), bind(without_flag)]
    return [arguments for arguments in found if arguments is not None]


def _why_none(approval: Approval, name: str) -> str:
    grants = approval.grants.filter(connector=name)
    if not grants.exists():
        return "the approved gate does not list it"
    if grants.filter(spent_at=None).exists():
        return "the approval allows it only with other arguments"
    return "each call that was approved has been made, and another takes a new approval"
