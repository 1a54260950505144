"""Who is barred from a gate, and why. Bars are written and read only here.

A bar holds a name, not an account, so it reaches whoever is given that name later. Bars are added
while the run is locked, and nothing lifts one.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any
from uuid import UUID

from django.db.models import Func, OuterRef, Q, Subquery, TextField, Value
from django.db.models.functions import Coalesce

from approvals import queries
from approvals.errors import SelfDecision
from approvals.models import Approval, Bar
from approvals.names import fold
from workflows.models import Run, Suspension

Reason = Bar.Reason
# One gate's bars: the reason for each folded name.
Bars = dict[str, str]

_WHY = {
    Reason.REQUESTER: "You asked for this",
    Reason.EXCLUDED: "This gate excludes you by name",
    Reason.STARTER: "You started this run",
    Reason.ON_BEHALF_OF: "This run was started for you",
    Reason.ADVANCER: "Your decision brought the run to this gate",
    Reason.ANSWERER: "You answered a question of this run",
    Reason.SENDER: "You sent this run a callback",
    Reason.STILL_BARRED: "You were barred from the gate that this one revises",
    Reason.INHERITED: "You are barred in a parent or child of this run",
    Reason.REPORTED: "The engine named you as one of the people behind this run",
    Reason.FORMER_ALIAS: "An alias that you once had is barred from this gate",
    Reason.UNKNOWN: "You are barred from this gate for a reason that was not recorded",
}


def called_for(run: Run, gate: Suspension, excluded: Iterable[str]) -> Bars:
    """The bars that a gate is filed with."""
    names = {
        Reason.REQUESTER: [gate.requested_by],
        Reason.EXCLUDED: excluded,
        Reason.ADVANCER: gate.advanced_by,
        Reason.STILL_BARRED: gate.terms.get("stillBarred", ()),
    }
    for reason in set(run.barred.values()):
        names[Reason(reason)] = [name for name, why in run.barred.items() if why == reason]
    return _first_reasons(names | _people_behind(run))


def add(approval_id: UUID, bars: Bars) -> None:
    """A name that is barred already keeps its reason."""
    queries.insert_bars(approval_id, list(bars.items()))


def add_starters(run: Run, names: Iterable[str]) -> None:
    """Bar these newly reported `starters` of an outside run from its open gates."""
    reasons = _first_reasons(_people_behind(run))
    added = {name: reasons[name] for name in map(fold, names)}
    for pk in run.approvals.filter(status=Approval.Status.PENDING).values_list("pk", flat=True):
        add(pk, added)


def read(approval: Approval) -> queries.Read[Bars]:
    """One gate's bars, as a read that can travel with the run's lock."""
    return queries.bars(approval.pk)


def of_each(approval_ids: Iterable[UUID]) -> dict[UUID, Bars]:
    """At most one query."""
    found: dict[UUID, Bars] = defaultdict(dict)
    rows = Bar.objects.filter(approval__in=approval_ids)
    for pk, name, reason in rows.values_list("approval_id", "name", "reason"):
        found[pk][name] = reason
    return found


def reason_against(names: Collection[str], bars: Bars) -> Reason | None:
    """Why someone with these folded names is barred, if they are."""
    reasons = [Reason(bars[name]) for name in names if name in bars]
    return min(reasons, key=list(Reason).index) if reasons else None


def against(names: Iterable[str]) -> Q:
    """`reason_against`, as a filter on approvals. It costs one index lookup a gate.

    As NOT EXISTS, PostgreSQL would read every bar ever stored for a person who has few.
    """
    found = Bar.objects.filter(approval=OuterRef("pk"), name__in=sorted(names))
    return Q(Coalesce(Subquery(found.values(is_barred=Value(True))[:1]), False))


def refusal(reason: Reason) -> SelfDecision:
    return SelfDecision(f"{_WHY[reason]}, so someone else has to decide it.", str(reason.label))


def names_as_lines() -> Subquery:
    """An approval's barred names as one text, by which SQL can group gates that bar the same."""
    return Subquery(Bar.objects.filter(approval=OuterRef("pk")).values(lines=_Lines("name")))


class _Lines(Func):
    template = "COALESCE(STRING_AGG(%(expressions)s, CHR(10) ORDER BY %(expressions)s), '')"
    output_field = TextField()

    def as_sqlite(self, compiler: Any, connection: Any, **_: Any) -> Any:
        """The names come in the order of their index."""
        template = "COALESCE(GROUP_CONCAT(%(expressions)s, CHAR(10)), '')"
        return self.as_sql(compiler, connection, template=template)


def _people_behind(run: Run) -> dict[Reason, Iterable[str]]:
    return {
        Reason.STARTER: [run.started_by],
        Reason.ON_BEHALF_OF: [run.on_behalf_of],
        Reason.REPORTED: run.starters if run.is_outside else [],  # Reading them takes a query.
    }


def _first_reasons(names: dict[Reason, Iterable[str]]) -> Bars:
    bars: Bars = {}
    for reason in Reason:
        for name in filter(None, map(fold, names.get(reason, ()))):
            bars.setdefault(name, reason.value)
    return bars
