"""Aliases: an outside engine's name for a person, such as a GitHub login."""

from approvals.audit import trail
from approvals.audit.kinds import AuditKind
from approvals.errors import UnknownName
from approvals.gates import bars
from approvals.models import Account, Approval, Name
from approvals.names import fold
from approvals.sweep import unblock_known_names
from workflows.errors import InvalidInput
from workflows.models import Run
from workflows.store.locking import locked

from .changes import clean_name, clean_reason, locked_accounts, record
from .lapsed_votes import judge_again


def set_alias(account: Account, alias: str, *, actor: str) -> None:
    """Add an alias. The account keeps any others."""
    alias = _clean(alias)
    with locked_accounts(account):
        before = _aliases(account)
        account.claim_name(alias, Name.Kind.ALIAS)
        if (after := _aliases(account)) != before:
            record(AuditKind.ALIAS_SET, account, actor, alias=alias, before=before, after=after)
            judge_again([account])
    unblock_known_names()


def move_alias(alias: str, to: Account | None, *, actor: str, reason: str = "") -> None:
    """Correct an alias that was given to the wrong account. With no `to`, nobody has it.

    The account that loses it stays barred from the open gates that it was barred from, and from
    the later gates of runs that were started under the alias.
    """
    alias, reason = _clean(alias), clean_reason(reason)
    with locked_accounts():
        name = Name.objects.filter(folded=fold(alias)).select_related("account").first()
        if name is None:
            raise UnknownName(f"No account has the alias {alias}.")
        loser = name.account
        if name.is_permanent:
            raise InvalidInput(
                f"{alias} is or was the username or email of {loser}, so it stays with them."
            )
        if loser == to:
            return
        _keep_barred(loser, name.folded, actor)
        name.delete()
        if to:
            to.claim_name(alias, Name.Kind.ALIAS)
            judge_again([to])
        trail.record_account_change(
            AuditKind.ALIAS_MOVED,
            actor=actor,
            subject=alias,
            before=loser.username,
            after=to.username if to else None,
            reason=reason,
        )


def _keep_barred(account: Account, alias: str, actor: str) -> None:
    """Bar the account by its username, which is permanent, wherever `alias` is barred."""
    gates = Approval.objects.filter(bars.against([alias]), status=Approval.Status.PENDING)
    live = Run.objects.filter(Run.outside()).exclude(status__in=Run.FINAL)
    started = {pk for pk, names in live.values_list("pk", "starters") if alias in map(fold, names)}
    for run_pk in sorted(started | set(gates.values_list("run_id", flat=True))):
        with locked(run_pk) as change:
            if run_pk in started:
                change.run.starters = [*change.run.starters, account.username]
                trail.record(change, AuditKind.BAR_KEPT, actor=actor, on=account.username)
            for approval in gates.filter(run_id=run_pk):
                bars.add(approval.pk, {fold(account.username): bars.Reason.FORMER_ALIAS.value})
                trail.record(
                    change, AuditKind.BAR_KEPT, actor=actor, approval=approval, on=account.username
                )


def _aliases(account: Account) -> list[str]:
    return sorted(account.names.filter(kind=Name.Kind.ALIAS).values_list("folded", flat=True))


def _clean(alias: str) -> str:
    return clean_name(alias, "An alias", Name.CHARACTERS)
