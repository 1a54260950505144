"""The other gates of a workflow that allow, allowed or would allow the same call as a gate.

A repeat is only pointed out. Whether it is a mistake is for a reviewer to say.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby, islice
from typing import NamedTuple, TypeVar
from uuid import UUID

from django.db import connection
from django.db.models import BigIntegerField, Case, Model, Q, QuerySet, Value, When
from django.db.models.expressions import RawSQL
from django.utils import timezone

from approvals.grants.call_states import CallState, states_of
from approvals.models import Approval, FurtherCall, Grant
from workflows.errors import InvalidAnswer
from workflows.validation.values import Json, encode

from .call_keys import key_given
from .terms import Call, calls_of

M = TypeVar("M", bound=Model)

# A call with no arguments may have been made at every gate, so only its latest uses are read.
_LATEST = 12
_DESCRIBED = 1_000  # Shared between the gates that are asked about.
_READ = (
    *("title", "status", "requested_by", "created_at", "closed_at", "suspension__superseded"),
    *("run__run_id", "run__workflow__name", "run__version", "run__status", "run__due_at"),
    *("run__purged_at", "decided_by__username", "rule"),
)
_GRAVITY = {state: rank for rank, state in enumerate(CallState)}

# A gate's calls by key: the index of each in its `connectors`, and the connector's name.
Keys = dict[int, tuple[int, str]]


@dataclass(frozen=True)
class Repeat:
    """`gate` is the other gate, and `outcome` is what became of its call."""

    key: int
    entry: int
    connector: str
    gate: Approval
    outcome: CallState

    @property
    def may_take_effect(self) -> bool:
        return self.outcome not in (CallState.FAILED, CallState.RETIRED)

    @property
    def is_allowed(self) -> bool:
        """Its gate was approved, and its call was made or still may be."""
        return self.may_take_effect and self.outcome != CallState.OPEN


class _Use(NamedTuple):
    key: int
    gate: UUID
    grant: int | None
    rank: int  # A spent grant, an open gate or an unspent grant.


def repeats_of(approval: Approval, answer: Json = None) -> list[Repeat]:
    """An open gate is taken as if approved with `answer`. A gate that allowed nothing has none."""
    keys: Keys = {}
    if approval.is_pending:
        given = approval.answer if answer is None else answer  # The one that stands, if any.
        keys = keys_of(approval, calls_of(approval.connectors), given)
    elif approval.status == Approval.Status.APPROVED:
        grants = approval.grants.order_by("-entry").values_list("call_key", "entry", "connector")
        keys = {key: (entry, name) for key, entry, name in grants if key is not None}
    return repeats_among({approval: keys})[approval]


def keys_of(approval: Approval, calls: list[Call], answer: Json) -> Keys:
    """Without the calls whose arguments are open, or are left open by `answer`."""
    keys: Keys = {}
    for entry, call in enumerate(calls):
        with suppress(InvalidAnswer):
            key = key_given(approval.workflow_id, call, call.arguments_given(answer))
            if key is not None:
                keys.setdefault(key, (entry, call.connector))
    return keys


def repeats_among(gates: Mapping[Approval, Keys]) -> dict[Approval, list[Repeat]]:
    """The gravest first. One query if there is none, and at most six."""
    uses = defaultdict(list)
    # No index has the arguments that an answer would set, but these gates' are at hand.
    given = {_Use(k, g.pk, None, 1) for g, keys in gates.items() if g.is_pending for k in keys}
    for use in given | _stored_uses({key for keys in gates.values() for key in keys}):
        uses[use.key].append(use)

    most, kept = max(4, _DESCRIBED // max(1, len(gates))), {}
    for key, of_key in uses.items():
        uses[key] = _newest(of_key, most + 1)
    for gate, keys in gates.items():
        kept[gate] = _newest((u for key in keys for u in uses[key] if u.gate != gate.pk), most)
    described = _describe({use for each in kept.values() for use in each})

    def repeats(gate: Approval) -> list[Repeat]:
        found = (Repeat(u.key, *gates[gate][u.key], *described[u]) for u in kept[gate])
        return sorted(dict.fromkeys(found), key=lambda repeat: _GRAVITY[repeat.outcome])

    return {gate: repeats(gate) for gate in gates}


def _newest(uses: Iterable[_Use], most: int) -> list[_Use]:
    """`most` of each rank, so that no number of open gates hides one that was approved."""
    in_order = sorted(uses, key=lambda use: (use.rank, -use.gate.int, use.key))
    ranks = groupby(in_order, key=lambda use: use.rank)
    return [use for _, of_rank in ranks for use in islice(of_rank, most)]


def _stored_uses(keys: Collection[int]) -> set[_Use]:
    if not keys:
        return set()
    no_grant, is_open = Value(None, BigIntegerField()), Value(1)
    is_spent = Case(When(spent_at=None, then=2), default=0)
    in_time = Q(deadline=None) | Q(deadline__gt=timezone.now())
    late = Q(approval__deadline__lte=timezone.now())
    granted = _latest(Grant, keys).values_list("call_key", "approval", "pk", is_spent)
    first = _latest(Approval, keys, "status = 'pending'").filter(in_time)
    further = _latest(FurtherCall, keys).exclude(late)
    found = granted.union(
        first.values_list("call_key", "pk", no_grant, is_open),
        further.values_list("call_key", "approval", no_grant, is_open),
        all=True,
    )
    return {_Use(*row) for row in found}


def _latest(model: type[M], keys: Collection[int], where: str = "TRUE") -> QuerySet[M]:
    """The last few rows of each key, by one short walk of an index each. The ORM cannot say it."""
    table = model._meta.db_table
    of_key = f"SELECT id FROM {table} WHERE call_key = k.value AND {where} ORDER BY id DESC"
    of_key += f" LIMIT {_LATEST}"
    if connection.vendor == "postgresql":
        sql = f"SELECT t.id FROM unnest(%s::bigint[]) k(value), LATERAL ({of_key}) t"
        ids = RawSQL(sql, [list(keys)])
    else:
        sql = f"SELECT t.id FROM json_each(%s) k CROSS JOIN {table} t WHERE t.id IN ({of_key})"
        ids = RawSQL(sql, [encode(list(keys))])
    return model._default_manager.filter(pk__in=ids)


def _describe(uses: set[_Use]) -> dict[_Use, tuple[Approval, CallState]]:
    related = Approval.objects.select_related("run__workflow", "suspension", "decided_by")
    gates = related.only(*_READ).in_bulk({use.gate for use in uses})
    grants = Grant.objects.defer("arguments").in_bulk({use.grant for use in uses if use.grant})
    for grant in grants.values():
        grant.approval = gates[grant.approval_id]
    states = states_of(grants.values())
    return {
        use: (gates[use.gate], states[grants[use.grant]] if use.grant else CallState.OPEN)
        for use in uses
    }
