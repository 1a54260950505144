"""A person's draft of a policy, kept until they propose or discard it.

A draft is read as changes to the version in force, rule by rule. So it follows a colleague's
change, and never undoes one unseen.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from approvals.errors import PolicyChanged
from approvals.models import Account, Approval
from approvals.names import fold
from approvals.policy import proposals
from approvals.policy.rules import parse_rules
from portal.models import PolicyDraft
from workflows.models import Workflow
from workflows.store.lock_limits import short_transaction
from workflows.validation.values import Json, digest, validate_for_storage


@dataclass
class Draft:
    version: int
    in_force: list[Json]
    rules: list[Json]
    # Names of the rules in which it replaces a change that a colleague made meanwhile.
    clashes: set[str]

    @property
    def is_changed(self) -> bool:
        return _by_name(self.rules) != _by_name(self.in_force)

    @property
    def state(self) -> str:
        """For a form to say what its page showed."""
        return digest([self.version, self.rules])

    def rule(self, name: str) -> Json:
        return _by_name(self.rules).get(fold(name))

    def with_rule(self, rule: Json, replacing: str) -> list[Json]:
        if old := self.rule(replacing):
            return [rule if each is old else each for each in self.rules]
        return [*self.rules, rule]


def draft_of(workflow: Workflow, account: Account) -> Draft:
    """With no draft kept, it is the policy in force."""
    version, in_force = proposals.latest(workflow.pk)
    row = PolicyDraft.objects.filter(workflow=workflow, account=account).first()
    if not row:
        return Draft(version, in_force, in_force, set())
    rules, clashes = _merged(row.base, row.rules, in_force)
    return Draft(version, in_force, rules, clashes | set(row.clashes))


def save_rule(
    workflow: Workflow, rule: Json, *, actor: Account, replacing: str = "", seen: str = ""
) -> None:
    """`seen` is the digest of the rule that the form was opened with."""
    with _editing(workflow, actor) as draft:
        old = draft.rule(replacing)
        is_overtaken = seen and seen != digest(old) and old in draft.in_force
        if is_overtaken or replacing in draft.clashes:
            draft.clashes.add(rule["name"])
        rules = draft.with_rule(validate_for_storage(rule, "The rule"), replacing)
        draft.rules = [each.as_json() for each in parse_rules(rules)]


def remove_rule(workflow: Workflow, name: str, *, actor: Account) -> None:
    with _editing(workflow, actor) as draft:
        draft.rules = [rule for rule in draft.rules if rule is not draft.rule(name)]


def restore_rule(workflow: Workflow, name: str, *, actor: Account, renamed_to: str = "") -> None:
    """Put the rule in force back in the draft."""
    with _editing(workflow, actor) as draft:
        mine, original = _by_name(draft.rules), _by_name(draft.in_force)
        if fold(name) in original:
            mine.pop(fold(renamed_to), None)
            mine[fold(name)] = original[fold(name)]
            draft.rules = [mine[key] for key in original | mine if key in mine]
            draft.clashes -= {name, renamed_to}


def start_from(
    workflow: Workflow, rules: list[Json], *, actor: Account, seen: str, base: Json = None
) -> None:
    """Replace the draft with `rules` or, given their `base`, with the changes that they made."""
    with _editing(workflow, actor) as draft:
        _require_seen(draft, seen)
        base = draft.in_force if base is None else base
        draft.rules, draft.clashes = _merged(base, rules, draft.in_force)


def discard(workflow: Workflow, *, actor: Account, seen: str) -> None:
    with _editing(workflow, actor) as draft:
        _require_seen(draft, seen)
        draft.rules = draft.in_force


def propose(workflow: Workflow, *, actor: Account, seen: str, comment: str) -> Approval:
    """`seen` is the `state` of the draft that was read. The draft stays if this is refused."""
    with _editing(workflow, actor) as draft:
        if seen != draft.state:
            raise PolicyChanged(
                "Your draft or the policy changed while you had this open, so nothing was "
                "proposed. Read the changes again."
            )
        rules, draft.rules = draft.rules, draft.in_force
        return proposals.propose(
            workflow, rules, actor=actor, comment=comment, base_version=draft.version
        )


def _require_seen(draft: Draft, seen: str) -> None:
    """A page that was left open must not throw away what was written since."""
    if draft.is_changed and draft.state != seen:
        raise PolicyChanged("Your draft changed while you had this open, so it was kept.")


@contextmanager
def _editing(workflow: Workflow, account: Account) -> Iterator[Draft]:
    with short_transaction():
        # Orders the edits of two tabs, before there is a row to lock.
        Account.objects.select_for_update(no_key=True).only("pk").get(pk=account.pk)
        draft = draft_of(workflow, account)
        yield draft
        if draft.is_changed:
            kept = {"base": draft.in_force, "rules": draft.rules, "clashes": sorted(draft.clashes)}
            PolicyDraft.objects.update_or_create(kept, workflow=workflow, account=account)
        else:
            PolicyDraft.objects.filter(workflow=workflow, account=account).delete()


def _merged(base: list[Json], mine: list[Json], theirs: list[Json]) -> tuple[list[Json], set[str]]:
    """`theirs` with the changes that `mine` made to `base`, and the rules that both changed."""
    if base == theirs:
        return mine, set()
    was, now, other = _by_name(base), _by_name(mine), _by_name(theirs)
    touched = {key for key in was | now if was.get(key) != now.get(key)}
    rules = [(now if key in touched else other).get(key) for key in other | now]
    clashes = {key for key in touched if other.get(key) not in (was.get(key), now.get(key))}
    return [rule for rule in rules if rule], {(other | now)[key]["name"] for key in clashes}


def _by_name(rules: list[Json]) -> dict[str, Json]:
    return {fold(rule["name"]): rule for rule in rules}
