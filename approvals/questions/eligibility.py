"""Who is asked a question. Being asked is enough: it takes no permission on the workflow.

The rule is here twice: `refusal` tests one question, and `asked_of` filters a list of them.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import reduce
from operator import or_

from django.contrib.auth.models import Group
from django.db.models import Q
from django.utils import timezone

from approvals.access import Access, access_of_each
from approvals.errors import NotEligible
from approvals.models import Account, Name, Question
from approvals.names import fold, fold_all, listed, pack, unpack


def addressed(to: Iterable[str], starters: Iterable[str]) -> dict[str, str]:
    """A question's `people` and `groups`. A name may be either, unless it is a starter's."""
    return {"people": pack(to), "groups": pack(fold_all(to) - fold_all(starters))}


def refusal(access: Access, question: Question) -> NotEligible | None:
    """Why this account may not answer, whether or not the question is open. It makes no query."""
    if not access.is_active:
        return NotEligible("Your account is deactivated.")
    if not access.is_person:
        return NotEligible("Automations never answer a question. A person has to.")
    if not (access.names & unpack(question.people) or access.groups & unpack(question.groups)):
        return NotEligible(f"This question is for {listed(question.to)}.", "not asked")
    return None


def asked_of(access: Access) -> Q:
    """The questions that are, or were, put to this person."""
    if not access.is_person:
        return Q(pk__in=[])
    by_name = [Q(people__contains=pack([name])) for name in sorted(access.names)]
    by_group = [Q(groups__contains=pack([name])) for name in sorted(access.groups) if name]
    return reduce(or_, by_name + by_group)


def awaiting(access: Access) -> Q:
    """Open questions that want this person's answer."""
    in_time = Q(deadline=None) | Q(deadline__gt=timezone.now())
    return Q(status=Question.Status.PENDING) & in_time & asked_of(access)


def visible_to(access: Access) -> Q:
    """Someone who is only asked may see the question, and nothing else of its run."""
    viewed = access.where("view")
    return viewed and viewed | asked_of(access)  # An empty Q is everything, which `|` would drop.


def answerers(questions: Iterable[Question]) -> dict[Question, list[Account]]:
    """Who may answer each question, by username. At most three queries."""
    questions = list(questions)
    if not questions:
        return {}
    names = set().union(*(unpack(question.people) for question in questions))
    groups = [pk for pk, name in Group.objects.values_list("pk", "name") if fold(name) in names]
    named = Name.objects.filter(folded__in=names).values("account_id")
    members = Account.groups.through.objects.filter(group_id__in=groups).values("account_id")
    candidates = defaultdict(list)
    for access in access_of_each(Account.objects.filter(Q(pk__in=named) | Q(pk__in=members))):
        for name in access.names | access.groups:
            candidates[name].append(access)

    def of(question: Question) -> list[Account]:
        possible = (access for name in unpack(question.people) for access in candidates[name])
        return sorted({a.account for a in possible if not refusal(a, question)}, key=str)

    return {question: of(question) for question in questions}
