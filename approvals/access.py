"""What an account may do with each workflow, read once and then asked many times."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal, get_args
from uuid import UUID

from django.db.models import Q, QuerySet
from django.utils import timezone

from workflows.models import Run, Workflow

from . import queries
from .errors import Forbidden, UnknownName
from .models import Account, Approval, Name, WorkflowGroupPermission, WorkflowUserPermission
from .names import fold

Permission = Literal["view", "start", "review", "manage", "report", "callback", "govern"]
PERMISSIONS: tuple[Permission, ...] = get_args(Permission)
# Another company's system may send callbacks, and must learn nothing of runs.
IMPLY_VIEW = frozenset(PERMISSIONS) - {"callback"}
# Running the installation gives no say in what is approved.
NOT_FOR_SUPERUSERS = frozenset({"review", "govern"})


@dataclass
class Access:
    """Each permission but `callback` implies `view`. A superuser holds nearly all."""

    account: Account
    is_active: bool = False
    is_person: bool = False
    is_superuser: bool = False
    names: set[str] = field(default_factory=set)  # Folded, the former ones too.
    groups: set[str] = field(default_factory=set)  # Folded.
    held: dict[str, set[int]] = field(default_factory=lambda: defaultdict(set))
    # The accounts that it stands in for now, and until when. Not those held after a restore.
    stands_for: dict[int, datetime] = field(default_factory=dict)
    _principals: "list[Access] | None" = field(default=None, repr=False, compare=False)

    @property
    def principals(self) -> "list[Access]":
        """Those that it stands in for, by username. Two queries at first, or none for nobody.

        Stand-ins do not chain, so nothing asks for a principal's own principals.
        """
        if self._principals is None:
            _load_principals([self])
        return self._principals or []

    def may(self, permission: Permission, workflow_id: int) -> bool:
        return self.is_active and (
            self._everywhere(permission) or workflow_id in self.held[permission]
        )

    def require(self, permission: Permission, workflow: Workflow) -> None:
        if not self.may(permission, workflow.pk):
            raise Forbidden(f"You do not have the {permission} permission on {workflow}.")

    def where(self, permission: Permission, workflow_field: str = "workflow_id") -> Q:
        """`may`, as a filter on rows that name their workflow in `workflow_field`."""
        if self.is_active and self._everywhere(permission):
            return Q()
        held = sorted(self.held[permission]) if self.is_active else []
        return Q(**{f"{workflow_field}__in": held})

    def workflows(self, permission: Permission = "view") -> QuerySet[Workflow]:
        return Workflow.objects.filter(self.where(permission, "pk"))

    def runs(self) -> QuerySet[Run]:
        return Run.objects.filter(self.where("view"))

    def approvals(self) -> QuerySet[Approval]:
        return Approval.objects.filter(self.where("view"))

    def find_run(
        self, workflow: Workflow, run_id: str, permission: Permission = "view"
    ) -> Run | None:
        # The database would refuse a NUL.
        if not (self.may(permission, workflow.pk) and run_id.isprintable()):
            return None
        if run := queries.run_named(workflow.pk, run_id):
            run.workflow = workflow
        return run

    def find_approval(self, id: UUID) -> Approval | None:
        found = queries.approval(id).get()
        return found[0] if found and self.may("view", found[0].workflow_id) else None

    def is_named(self, name: str) -> bool:
        return fold(name) in self.names

    def _everywhere(self, permission: Permission) -> bool:
        return self.is_superuser and permission not in NOT_FOR_SUPERUSERS


def access_of(account: Account, *also: queries.Read[object]) -> Access:
    """Other reads can share its round trip."""
    queries.load_unread(access := reading_access(account), *also)
    return access.get()


def reading_access(account: Account) -> queries.Read[Access]:
    facts = queries.access_rows([account.pk], timezone.now())
    return facts.then(lambda found: _assemble([account], found)[0])


def access_of_each(accounts: Iterable[Account]) -> list[Access]:
    """With their principals. One query, and two more if any principal is not among them."""
    _load_principals(found := _read_each(accounts))
    return found


def _read_each(accounts: Iterable[Account]) -> list[Access]:
    if not (listed := list(accounts)):
        return []
    return _assemble(listed, queries.access_rows({a.pk for a in listed}, timezone.now()).get())


def _load_principals(accesses: list[Access]) -> None:
    known = {access.account.pk: access for access in accesses}
    if missing := {pk for access in accesses for pk in access.stands_for} - known.keys():
        known |= {a.account.pk: a for a in _read_each(Account.objects.filter(pk__in=missing))}
    for access in accesses:
        principals = (known[pk] for pk in access.stands_for)
        access._principals = sorted(principals, key=lambda other: other.account.username)


def _assemble(accounts: list[Account], facts: list[tuple[int, str, str, int]]) -> list[Access]:
    found = {account.pk: Access(account) for account in accounts}
    for pk, fact, text, number in facts:
        access = found[pk]
        if fact == "active":
            access.is_active, access.is_person = True, text == "person"
            access.is_superuser = bool(number)
        elif fact == "name":
            access.names.add(text)
        elif fact == "group":
            access.groups.add(fold(text))
        elif fact == "stands for":
            end = datetime.fromisoformat(text)
            access.stands_for[number] = end if end.tzinfo else end.replace(tzinfo=UTC)
        elif (permission := text.removesuffix("_workflow")) in PERMISSIONS:
            access.held[permission].add(number)
            if permission in IMPLY_VIEW:
                access.held["view"].add(number)
    return list(found.values())


def holders(permission: Permission, workflow_ids: Iterable[int]) -> list[Access]:
    """The active people who were given `permission` on any of the workflows, in two queries."""
    given = Q(permission__codename=f"{permission}_workflow", content_object__in=set(workflow_ids))
    users = WorkflowUserPermission.objects.filter(given).values("user_id")
    groups = WorkflowGroupPermission.objects.filter(given).values("group_id")
    members = Account.groups.through.objects.filter(group_id__in=groups).values("account_id")
    people = Account.objects.filter(is_active=True, is_service=False)
    return access_of_each(people.filter(Q(pk__in=users) | Q(pk__in=members)))


def find_token_holder(digest: str) -> Account | None:
    """The active account that has this API token, unless the token has expired."""
    return queries.token_holder(digest, timezone.now())


def find_account(name: str) -> Account | None:
    """The account with this username, email or alias, in any letter case."""
    folded = fold(name)
    return Account.objects.filter(names__folded=folded).first() if folded.isprintable() else None


def unmatched(names: Collection[str]) -> set[str]:
    """Those that are no account's username, email or alias. At most one query."""
    held = Name.objects.filter(folded__in={fold(name) for name in names})
    known = set(held.values_list("folded", flat=True))
    return {name for name in names if fold(name) not in known}


def get_account(name: str, what: str = "The name") -> Account:
    if account := find_account(name):
        return account
    raise UnknownName(f"{what} matches no account's username, email or alias.")
