"""Naming a chain, and checking its links under whichever key signed each of them."""

from collections.abc import Iterator
from typing import NamedTuple

from django.db import DEFAULT_DB_ALIAS

from approvals.models import AccountsChain, AuditEntry
from workflows.keys import Key, known_keys
from workflows.models import Run

from . import trail

ACCOUNTS = "Account changes"


class Finding(NamedTuple):
    """Something that does not add up. It names records and never quotes their content."""

    where: str
    what: str

    def __str__(self) -> str:
        return f"{self.where}: {self.what}"


def run_named(workflow: str, run_id: str) -> str:
    return f"Run {workflow}/{run_id}"


def chain_of(run: Run | None) -> str:
    return run_named(run.workflow.name, run.run_id) if run else ACCOUNTS


def has_latest_key(database: str = DEFAULT_DB_ALIAS) -> bool:
    """Whether this process knows the key that signed the latest entry, if there is one."""
    latest = AuditEntry.objects.using(database).order_by("pk").values_list("key_id").last()
    return latest is None or latest[0] in known_keys()


class Chain:
    """Takes a chain's entries in order. A break is reported once, not at each later link."""

    def __init__(self, keys: dict[str, Key], run: Run | None) -> None:
        self._keys, self._run = keys, run
        self._seal: str | None = ""  # None where it cannot be known.
        self.length = 0

    def add(self, entry: AuditEntry) -> Iterator[str]:
        key = self._keys.get(entry.key_id)
        if entry.seq > self.length + 1:
            yield _removed(self.length + 1, entry.seq - 1)
        elif key and self._seal is not None:  # noqa: SIM102
            if trail.entry_hash(key, self._seal, self._run, entry) != entry.hash:
                yield f"audit entry {entry.seq} was edited, moved or forged."
        self._seal = trail.seal(key, entry.hash) if key else None
        self.length = entry.seq

    def end(self, kept: Run | AccountsChain) -> Iterator[str]:
        """Compare with the end of the chain, which is kept apart from the entries."""
        if not self.length:
            yield "the whole audit chain is gone."
        elif self.length < kept.audit_length:
            yield _removed(self.length + 1, kept.audit_length)
        elif self.length > kept.audit_length or self._seal not in (None, kept.audit_head):
            yield f"the chain was not sealed at entry {self.length}: its end was cut or replaced."


def _removed(first: int, last: int) -> str:
    if first == last:
        return f"audit entry {first} was removed."
    return f"audit entries {first} to {last} were removed."
