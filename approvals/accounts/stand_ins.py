"""Naming someone to vote in a person's place for set dates.

Unlike other changes to accounts, these hand over a say in what is approved, so they take the
actor's account and ask whether it may.
"""

from datetime import UTC, datetime, timedelta

from django.db.models import Q, QuerySet
from django.dispatch import Signal
from django.utils import timezone

from approvals.access import Access, access_of, access_of_each, holders
from approvals.audit.kinds import AuditKind
from approvals.errors import Forbidden
from approvals.models import Account, StandIn
from approvals.passkeys import challenges, proofs
from workflows import limits
from workflows.errors import InvalidInput

from .changes import locked_accounts, record
from .lapsed_votes import judge_again

# Sent with `row`, `kind` and `actor`, inside the transaction that records the change.
stand_in_changed = Signal()


def name_stand_in(
    person: Account,
    stand_in: Account,
    *,
    actor: Account,
    ends_at: datetime,
    starts_at: datetime | None = None,
    passkey: str = "",
) -> StandIn:
    """It never starts in the past. Naming the same person for the same dates changes nothing.

    An actor who has a `passkey` proves it.
    """
    with locked_accounts():
        if actor != person and not access_of(actor).is_superuser:
            raise Forbidden(f"Only {person} or a superuser can name their stand-in.")
        _check_people(person, stand_in, actor)
        now = timezone.now()
        starts_at = max(starts_at or now, now)
        _check_dates(starts_at, ends_at, now)
        named = list(current().filter(person=person))
        for other in named:
            if (
                other.stand_in == stand_in
                and other.starts_at < ends_at
                and starts_at < other.ends_at
            ):
                if (max(other.starts_at, now), other.ends_at) == (starts_at, ends_at):
                    return other
                raise InvalidInput(
                    f"{stand_in} already stands in for {person} on some of those days. "
                    "To add days, choose only the new ones."
                )
        if len(named) >= limits.STAND_INS:
            raise InvalidInput(
                f"A person can have {limits.STAND_INS} stand-ins named at a time. End one first."
            )
        proofs.check_if_held(actor, challenges.NAMING_A_STAND_IN, passkey, to="name a stand-in")
        row = StandIn.objects.create(
            person=person, stand_in=stand_in, starts_at=starts_at, ends_at=ends_at, named_by=actor
        )
        _record(AuditKind.STAND_IN_NAMED, row, actor.username)
    return row


def end_stand_in(row: StandIn, *, actor: Account) -> None:
    """End it now, or cancel it if it has not begun. Its votes on open gates stop counting."""
    with locked_accounts():
        if actor.pk not in (row.person_id, row.stand_in_id) and not access_of(actor).is_superuser:
            raise Forbidden(f"Only {row.person}, {row.stand_in} or a superuser can end this.")
        _end(row, actor.username)


def end_all(account: Account, *, actor: str) -> None:
    """Those that an account has named, and those in which it is named."""
    with locked_accounts():
        for row in involving(account):
            _end(row, actor)


def current() -> QuerySet[StandIn]:
    """Those in force or still to come."""
    return StandIn.objects.filter(ends_at__gt=timezone.now()).select_related("person", "stand_in")


def involving(account: Account) -> QuerySet[StandIn]:
    return current().filter(Q(person=account) | Q(stand_in=account))


def candidates(access: Access) -> list[Access]:
    """The other people who review any workflow that this one does."""
    return [
        other
        for other in holders("review", access.held["review"])
        if other.account != access.account
    ]


def _end(row: StandIn, actor: str) -> None:
    row.refresh_from_db()
    if row.ends_at > (now := timezone.now()):
        row.ends_at = now
        row.save(update_fields=["ends_at"])
        _record(AuditKind.STAND_IN_ENDED, row, actor)
        judge_again([row.stand_in])


def _check_people(person: Account, stand_in: Account, actor: Account) -> None:
    if stand_in == person:
        raise InvalidInput("Nobody can be their own stand-in.")
    if stand_in == actor:
        raise Forbidden(f"You cannot name yourself. {person} or another superuser has to.")
    own, other = access_of_each([person, stand_in])
    for access in (own, other):
        if not access.is_active:
            raise InvalidInput(f"{access.account} is deactivated.")
        if not access.is_person:
            raise InvalidInput(f"{access.account} is an automation, and automations never decide.")
    if not own.held["review"] & other.held["review"]:
        raise InvalidInput(
            f"{stand_in} does not have the review permission on any workflow that {person} reviews."
        )


def _check_dates(starts_at: datetime, ends_at: datetime, now: datetime) -> None:
    if ends_at <= now:
        raise InvalidInput("The end is in the past.")
    if ends_at <= starts_at:
        raise InvalidInput("The end is before the start.")
    if ends_at - starts_at > timedelta(days=limits.STAND_IN_DAYS, hours=1):  # Clocks go back.
        raise InvalidInput(f"A stand-in can be named for {limits.STAND_IN_DAYS} days at most.")


def _record(kind: AuditKind, row: StandIn, actor: str) -> None:
    record(
        kind,
        row.person,
        actor,
        id=row.pk,
        standIn=row.stand_in.username,
        startsAt=row.starts_at.astimezone(UTC).isoformat(),
        endsAt=row.ends_at.astimezone(UTC).isoformat(),
    )
    stand_in_changed.send(StandIn, row=row, kind=kind, actor=actor)
