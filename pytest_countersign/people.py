"""A test's accounts. Each is made when first named, and has every permission that it needs.

So what can refuse one is what a workflow's author chose: bars, quorums, groups and who is asked.
"""

from collections.abc import Iterable
from functools import cached_property
from itertools import count

from django.contrib.auth.models import Group

from approvals import questions
from approvals.access import Permission, access_of, find_account
from approvals.accounts.groups import ensure_group, set_groups
from approvals.accounts.permissions import permit
from approvals.accounts.profile import create_account
from approvals.errors import NotEligible
from approvals.gates import eligibility
from approvals.models import Account, Approval, Question
from approvals.names import fold
from approvals.policy.in_force import policy_of
from approvals.policy.rules import Rule
from workflows.models import Workflow

_ACTOR = "pytest"
_PERMISSIONS: list[Permission] = ["start", "review", "manage", "callback", "govern"]


class People:
    def __init__(self) -> None:
        self._described: set[str] = set()
        self._permitted: set[Workflow] = set()

    @cached_property
    def _everyone(self) -> Group:
        return ensure_group("everyone in this test", actor=_ACTOR)

    def account(self, name: str, *, service: bool = False) -> Account:
        return find_account(name) or create_account(
            name, actor=_ACTOR, groups=[self._everyone.name], service=service
        )

    def acting(self, name: str, workflow: Workflow, *, service: bool = False) -> Account:
        if workflow not in self._permitted:
            permit(self._everyone, _PERMISSIONS, [workflow], actor=_ACTOR)
            self._permitted.add(workflow)
        return self.account(name, service=service)

    def describe(self, name: str, groups: Iterable[str]) -> None:
        self._described.add(fold(name))
        joined = [ensure_group(group, actor=_ACTOR) for group in groups]
        set_groups(self.account(name), [self._everyone, *joined], actor=_ACTOR)

    def create_groups(self, rules: Iterable[Rule]) -> None:
        for group in _groups_of(rules):
            ensure_group(group, actor=_ACTOR)

    def reviewer(self, name: str, approval: Approval, also_in: Iterable[str] = ()) -> Account:
        """Someone whom the test has not described is taken to be in the gate's group."""
        account = self.acting(name, approval.workflow)
        groups = [*approval.review["groups"][:1], *also_in]
        if groups and fold(name) not in self._described:
            joined = [ensure_group(group, actor=_ACTOR) for group in groups]
            set_groups(account, [*account.groups.all(), *joined], actor=_ACTOR)
        return account

    def next_reviewer(self, approval: Approval) -> Account:
        """The first of reviewer-1, reviewer-2... who may decide this gate, and has not voted.

        They can fill any place of the policy, since which rules apply may depend on the answer.
        """
        policy = policy_of(approval.workflow_id)
        wanted = _groups_of(policy.rules if policy else ())
        voted = set(approval.votes.filter(void=False).values_list("voter_id", flat=True))
        for number in count(1):
            is_new = find_account(name := f"reviewer-{number}") is None
            account = self.reviewer(name, approval, wanted)
            refusal = eligibility.refusal(access_of(account), approval)
            if not refusal and account.pk not in voted:
                return account
            if is_new:
                break
        raise NotEligible(f"Nobody can decide {approval.title!r}. {refusal}")

    def answerer(self, question: Question) -> Account:
        """The first that it names. For a group with no members, an account of that name does."""
        asked = questions.answerers([question])[question]
        first = find_account(question.to[0])
        return asked[0] if asked and first not in asked else self.account(question.to[0])

    def create_excluded(self) -> None:
        """A gate is blocked while it excludes a name that no account has."""
        blocked = Approval.objects.filter(status=Approval.Status.PENDING).exclude(awaited_name="")
        for review in blocked.values_list("review", flat=True):
            for name in review["exclude"]:
                self.account(name)


def _groups_of(rules: Iterable[Rule]) -> list[str]:
    return sorted({group for rule in rules for place in rule.require for group in place.groups})
