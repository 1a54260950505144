"""Django takes longer to build a query of a person's gates than the database takes to run it.

So the queries are kept, for the inbox that asks again every ten seconds. No result ever is. Each
is `query(access, *arguments)`, which must read nothing else: no clock and no database.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from django.core.exceptions import EmptyResultSet
from django.db import connection
from django.db.models import DateTimeField, Expression, QuerySet
from django.utils import timezone

from approvals.access import Access
from approvals.models import Approval

Query = Callable[..., QuerySet[Approval, Any]]


@dataclass(frozen=True)
class _Person:
    """Equal to another while nothing that a query could read from `access` has changed."""

    facts: Hashable
    access: Access = field(compare=False)


class Clock(Expression):
    """The time at which a query is run, where `timezone.now()` is that at which it was built."""

    output_field = DateTimeField()

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, tuple[Any, ...]]:
        return "%s", (connection.ops.adapt_datetimefield_value(timezone.now()),)


def built(query: Query, access: Access, *arguments: Hashable) -> QuerySet[Approval, Any]:
    return _built(query, _person(access), arguments).all()


def count(most: int, query: Query, access: Access, *arguments: Hashable) -> int:
    """Its SQL is kept too, so it cannot use a `Clock`."""
    if not (statement := _statement(most, query, _person(access), arguments)):
        return 0
    with connection.cursor() as cursor:
        cursor.execute(*statement)
        return int(cursor.fetchone()[0])


def _person(access: Access) -> _Person:
    return _Person(tuple(map(_facts, (access, *access.principals))), access)


def _facts(access: Access) -> Hashable:
    held = frozenset(
        (name, frozenset(workflows)) for name, workflows in access.held.items() if workflows
    )
    kind = access.is_active, access.is_person, access.is_superuser
    return access.account.pk, kind, frozenset(access.names), frozenset(access.groups), held


@lru_cache(maxsize=256)
def _built(
    query: Query, person: _Person, arguments: tuple[Hashable, ...]
) -> QuerySet[Approval, Any]:
    return query(person.access, *arguments)


@lru_cache(maxsize=2_048)
def _statement(
    most: int, query: Query, person: _Person, arguments: tuple[Hashable, ...]
) -> tuple[str, tuple[Any, ...]] | None:
    try:
        sql, params = query(person.access, *arguments).values("pk")[:most].query.sql_with_params()
    except EmptyResultSet:
        return None
    return f"SELECT COUNT(*) FROM ({sql}) AS counted", tuple(params)
