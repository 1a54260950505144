"""What the policy asks of a gate, in words."""

from collections import Counter, defaultdict
from collections.abc import Collection
from decimal import Decimal
from typing import Any, NamedTuple

from django.utils.text import get_text_list

from approvals.models import Approval, Policy
from approvals.policy import sentences
from approvals.policy.needs import Need, Progress, rules_behind
from approvals.policy.places import Place
from approvals.policy.records import EXACT

_PLACES_NAMED = 3


class ShownPlace(NamedTuple):
    words: str
    by: list[str]
    open: int


class ShownRule(NamedTuple):
    """A rule that applies to a gate or that closed it. With no `name`, the gate's own terms."""

    name: str
    sentence: str
    why: str = ""
    places: Collection[ShownPlace] = ()

    @property
    def is_met(self) -> bool:
        return not any(place.open for place in self.places)


def open_places(progress: Progress) -> str:
    """Such as "2 from finance and 1 from cfo". One person may fill a place in each rule."""
    is_own_named = progress.approval.groups or progress.wants_anyone
    most, places = Counter[frozenset[str]](), {}
    for need in [*progress.rules, *([progress.own] if is_own_named else [])]:
        of_need = Counter[frozenset[str]]()
        for filled in need.places:
            of_need[filled.place.folded] += filled.open
            places[filled.place.folded] = filled.place
        most |= of_need
    named = [_briefly(places[groups], count) for groups, count in most.items()]
    if len(named) > _PLACES_NAMED:
        named[_PLACES_NAMED:] = ["others"]
    return str(get_text_list([*named], "and"))


def _briefly(place: Place, count: int) -> str:
    return f"{count} from {' or '.join(place.groups)}" if place.groups else f"{count} in all"


def needs_context(progress: Progress, status: str) -> dict[str, Any]:
    """For the gate's page. It makes no query if the policy has nothing to say."""
    approval = progress.approval
    if approval.is_proposal or not (progress.rules or progress.notes or approval.rule):
        return {}
    rules = rules_behind(approval)

    def said(name: str) -> str:
        return sentences.sentence(rules[name]) if name in rules else ""

    if approval.rule:
        closing = progress.allowed_by or [approval.rule]
        shown = [ShownRule(name, said(name)) for name in closing]
        return {"shown_rules": shown, **_standing_approval(approval)}
    # Only these keep the votes that filled their places.
    has_places = status in (Approval.Status.PENDING, Approval.Status.APPROVED)
    shown = [
        ShownRule(need.name, said(need.name), need.why, _places(need) if has_places else ())
        for need in progress.rules
    ]
    if shown and has_places and (approval.quorum > 1 or approval.groups):
        shown.append(ShownRule("", "", places=_places(progress.own)))
    return {
        "shown_rules": shown,
        "policy_notes": progress.notes,
        "rules_overlap": sum(bool(rule.places) for rule in shown) > 1,
    }


def _places(need: Need) -> list[ShownPlace]:
    return [
        ShownPlace(
            sentences.people(filled.place) if filled.place.groups else _anyone(filled.place.count),
            [*map(str, filled.by)],
            filled.open,
        )
        for filled in need.places
    ]


def _anyone(count: int) -> str:
    return f"Any {count} reviewers" if count > 1 else "Any reviewer"


def _standing_approval(approval: Approval) -> dict[str, Any]:
    """Who stands behind a rule's approval, and what it took from each budget."""
    if approval.status != Approval.Status.APPROVED:
        return {}
    version = Policy.objects.filter(workflow=approval.workflow_id, version=approval.policy_version)
    charged: dict[str, Decimal] = defaultdict(Decimal)
    for rule, amount in approval.charges.order_by("rule").values_list("rule", "amount"):
        charged[rule] = EXACT.add(charged[rule], Decimal(amount))
    return {
        "signers": version.values_list("proposed_by__username", "approved_by__username").first(),
        "charges": [(rule, sentences.number(amount)) for rule, amount in charged.items()],
    }
