"""Counting a person's gates. Django takes longer to build such a query than the database to run it.

So the statements are kept, for the inbox that asks again every ten seconds. No result ever is.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from django.core.exceptions import EmptyResultSet
from django.db import connection
from django.db.models import QuerySet

from approvals.access import Access
from approvals.models import Approval

Query = Callable[..., QuerySet[Approval, Any]]


@dataclass(frozen=True)
class _Person:
    """Equal to another while nothing that a query could read from `access` has changed."""

    facts: Hashable
    access: Access = field(compare=False)


def count(most: int, query: Query, access: Access, *arguments: Hashable) -> int:
    """Of `query(access, *arguments)`, which must read nothing else: no clock and no database."""
    facts = tuple(map(_facts, (access, *access.principals)))
    if not (statement := _statement(most, query, _Person(facts, access), arguments)):
        return 0
    with connection.cursor() as cursor:
        cursor.execute(*statement)
        return int(cursor.fetchone()[0])


def _facts(access: Access) -> Hashable:
    held = frozenset(
        (name, frozenset(workflows)) for name, workflows in access.held.items() if workflows
    )
    kind = access.is_active, access.is_person, access.is_superuser
    return access.account.pk, kind, frozenset(access.names), frozenset(access.groups), held


@lru_cache(maxsize=2_048)
def _statement(
    most: int, query: Query, person: _Person, arguments: tuple[Hashable, ...]
) -> tuple[str, tuple[Any, ...]] | None:
    try:
        sql, params = query(person.access, *arguments).values("pk")[:most].query.sql_with_params()
    except EmptyResultSet:
        return None
    return f"SELECT COUNT(*) FROM ({sql}) AS counted", tuple(params)
