"""The statements that every gate and API call goes through, as in `workflows.store.queries`."""

from collections.abc import Collection
from datetime import datetime
from functools import partial
from operator import itemgetter
from typing import Any
from uuid import UUID

from workflows.db.mapping import all_but, first, reading
from workflows.db.presumptions import Steady
from workflows.db.transactions import IS_POSTGRESQL, Read, execute, load
from workflows.models import Run, Suspension
from workflows.store.postgresql import NOT_REPLACED

from .models import Account, Approval, AuditEntry, Grant, Tally

# Each number of rows makes another prepared statement.
_BARS_A_STATEMENT = 16
# With a workflow's ID, the key of an advisory lock.
_POLICY_LOCK = 0x706F6C69

_IDENTITY = ("step_path", "suspended_at", "resume_count")
_TO_JUDGE = ("requested_by", "rule", "approvers")
_DECIDED = (*_IDENTITY, *_TO_JUDGE, "workflow", "run", "suspension", "status")
_CONTENT = (*Approval.LARGE_FIELDS, "title", "review", "workspace_root")
_TO_SPEND, _TO_CHECK = all_but(Approval, *_DECIDED), all_but(Approval, *_DECIDED, *_CONTENT)
_TO_SPEND_AT = all_but(Suspension, *_IDENTITY, "superseded", "reported")

# As a join, each look-up by ID would read and hash its whole table.
_ACCESS = """
SELECT id, 'active', CASE WHEN is_service THEN 'automation' ELSE 'person' END,
       CASE WHEN is_superuser THEN 1 ELSE 0 END
  FROM approvals_account WHERE is_active AND id IN ({ids}) AND {not_replaced}
UNION ALL
SELECT account_id, 'name', folded, 0 FROM approvals_name WHERE account_id IN ({ids})
UNION ALL
SELECT m.account_id, 'group', (SELECT name FROM auth_group WHERE id = m.group_id), 0
  FROM approvals_account_groups m WHERE m.account_id IN ({ids})
UNION ALL
SELECT u.user_id, 'permission', (SELECT codename FROM auth_permission WHERE id = u.permission_id),
       u.content_object_id
  FROM approvals_workflowuserpermission u WHERE u.user_id IN ({ids})
UNION ALL
SELECT m.account_id, 'permission',
       (SELECT codename FROM auth_permission WHERE id = g.permission_id), g.content_object_id
  FROM approvals_account_groups m JOIN approvals_workflowgrouppermission g USING (group_id)
 WHERE m.account_id IN ({ids})
UNION ALL
SELECT s.stand_in_id, 'stands for', CAST(s.ends_at AS TEXT), s.person_id
  FROM approvals_standin s JOIN approvals_account a ON a.id = s.person_id AND NOT a.is_held
 WHERE s.stand_in_id IN ({ids}) AND s.starts_at <= %s AND s.ends_at > %s
"""
_access = partial(_ACCESS.format, not_replaced=NOT_REPLACED)
_ACCESS_OF_ONE = _access(ids="%s")


def access_rows(
    account_ids: Collection[int], now: datetime
) -> Read[list[tuple[int, str, str, int]]]:
    """(account, kind of fact, text, number), from django-guardian's tables among others."""
    ids = [*account_ids]
    if len(ids) == 1:
        return Read(_ACCESS_OF_ONE, [*ids * 6, now, now], list)
    if IS_POSTGRESQL:
        return Read(_access(ids="SELECT unnest(%s::bigint[])"), [*[ids] * 6, now, now], list)
    return Read(_access(ids=", ".join(str(int(pk)) for pk in ids)), [now, now], list)


def token_holder(digest: str, now: datetime) -> Account | None:
    where = (
        "is_active AND id = (SELECT user_id FROM approvals_token "
        f"WHERE digest = %s AND (expiry IS NULL OR expiry > %s)) AND {NOT_REPLACED}"
    )
    return first(reading(Account, where, [digest, now]).get())


def run_named(workflow_pk: int, run_id: str) -> Run | None:
    where = "workflow_id = %s AND run_id = %s"
    return first(reading(Run, where, [workflow_pk, run_id], without=("input",)).get())


def account_id_named(folded: str) -> Read[int | None]:
    return Steady("SELECT account_id FROM approvals_name WHERE folded = %s", [folded])


def policy_lock(workflow_id: int, *, shared: bool) -> tuple[Read[str], ...]:
    """A statement sees what was committed before it began, so the policy's read must be another.

    SQLite has one writer anyway.
    """
    if not IS_POSTGRESQL:
        return ()
    function = "pg_advisory_xact_lock_shared" if shared else "pg_advisory_xact_lock"
    return (Steady(f"SELECT {function}({_POLICY_LOCK}, %s::int)::text", [workflow_id]),)


_ROW_VERSION = "xmin::text" if IS_POSTGRESQL else "version || MD5(rules)"
_POLICY_STAMP = f"""
SELECT COALESCE(c.policies_seal, '') || '/' || w.name || '/' || COALESCE(
       (SELECT p.id || ' ' || {_ROW_VERSION} || ' ' || COALESCE(c.audit_head, '')
          FROM approvals_policy p WHERE workflow_id = w.id ORDER BY version DESC LIMIT 1), '')
  FROM workflows_workflow w LEFT JOIN approvals_accountschain c ON c.id = 1 WHERE w.id = %s
"""


def policy_stamp(workflow_id: int) -> Read[str]:
    """It begins with the policies' seal. It changes with the workflow's latest version, also if
    that is edited, and under a policy with any account, since rules read their names.
    """
    return Steady(_POLICY_STAMP, [workflow_id])


def audit_after(run_pk: int, seq: int) -> Read[list[AuditEntry]]:
    return reading(AuditEntry, "run_id = %s AND seq > %s ORDER BY seq", [run_pk, seq])


_ADD = (
    f"UPDATE approvals_tally SET total = MOD(total + %s, {Tally.MODULUS}), runs = runs + 1 "
    "WHERE id = (SELECT id FROM approvals_tally ORDER BY id DESC LIMIT 1 FOR UPDATE SKIP LOCKED)"
)
_ADD_OR_INSERT = (
    f"WITH added AS ({_ADD} RETURNING id) INSERT INTO approvals_tally (total, runs) "
    "SELECT %s, 1 WHERE NOT EXISTS (SELECT FROM added)"
)
_ADD_ON_SQLITE = (
    f"UPDATE approvals_tally SET total = (total + %s) & {Tally.MODULUS - 1}, runs = runs + 1 "
    "WHERE id = (SELECT MAX(id) FROM approvals_tally)"
)


def add_to_tally(term: int) -> None:
    """To a row that nobody has locked, or else a new one, so that it never waits."""
    if IS_POSTGRESQL:
        execute(_ADD_OR_INSERT, [term, term])
    else:
        execute(_ADD_ON_SQLITE, [term])


def has_votes(approval_id: UUID) -> Read[bool]:
    statement = "SELECT 1 FROM approvals_vote WHERE approval_id = %s AND NOT void LIMIT 1"
    return Read(statement, [approval_id], bool)


def approval(approval_id: UUID) -> Read[list[Approval]]:
    return reading(Approval, "id = %s", [approval_id])


def approval_of(suspension_id: str, *, with_content: bool) -> Read[Approval | None]:
    """With what it takes to spend one of its grants, as is `suspension_to_spend_at`."""
    without = _TO_CHECK if with_content else _TO_SPEND
    return reading(Approval, "suspension_id = %s", [suspension_id], without=without).then(first)


def suspension_to_spend_at(suspension_id: str) -> Read[Suspension]:
    return reading(Suspension, "id = %s", [suspension_id], without=_TO_SPEND_AT).then(itemgetter(0))


def bars(approval_id: UUID) -> Read[dict[str, str]]:
    statement = "SELECT name, reason FROM approvals_bar WHERE approval_id = %s"
    return Read(statement, [approval_id], dict)


def insert_bars(approval_id: UUID, named: list[tuple[str, str]]) -> None:
    """Each is a name and a reason. A name that the approval bars already is skipped."""
    for start in range(0, len(named), _BARS_A_STATEMENT):
        batch = named[start : start + _BARS_A_STATEMENT]
        execute(
            "INSERT INTO approvals_bar (approval_id, name, reason) "
            f"VALUES {', '.join(['(%s, %s, %s)'] * len(batch))} ON CONFLICT DO NOTHING",
            [value for bar in batch for value in (approval_id, *bar)],
        )


def to_reconcile(run_pk: int, *also: Read[Any]) -> tuple[list[Suspension], list[Approval]]:
    """Open gates with no approval or a blocked one, and pending approvals that are blocked or
    whose suspension has ended. `also` are loaded in the same round trip.
    """
    gates = reading(
        Suspension,
        # As NOT EXISTS, a plan made while the table is small would read all of it each time.
        "run_id = %s AND state = 'open' AND kind = 'gate' AND COALESCE((SELECT blocked <> '' "
        "FROM approvals_approval a WHERE a.suspension_id = workflows_suspension.id), TRUE) "
        "ORDER BY created_at, position, step_key",
        [run_pk],
    )
    approvals = reading(
        Approval,
        "run_id = %s AND status = 'pending' AND (blocked <> '' OR 'open' <> "
        "(SELECT state FROM workflows_suspension s WHERE s.id = suspension_id))",
        [run_pk],
    )
    load(gates, approvals, *also)
    return gates.get(), approvals.get()


def load_unread(*reads: Read[Any]) -> None:
    """Those that did not travel with the run's lock share one round trip."""
    if unread := [read for read in reads if read.rows is None]:
        load(*unread)


def encrypted_keyring() -> Read[list[tuple[str]]]:
    return Read("SELECT encrypted FROM approvals_keyring WHERE id = 1", [], list)


def contradicted_grants(connector: str) -> Read[list[tuple[int, str, int | None]]]:
    """The ID, digest and call key of each. They are few, since each is on Stuck."""
    statement = (
        "SELECT id, digest, call_key FROM approvals_grant "
        "WHERE contradicted_at IS NOT NULL AND connector = %s"
    )
    return Read(statement, [connector], list)


def usable_grant(
    suspension_id: str, connector: str, digest: str, *, whole: bool
) -> Read[Grant | None]:
    """The best grant for a call: a retry, an exact one, one for the `whole` answer, an open one."""
    where = (
        "approval_id = (SELECT id FROM approvals_approval WHERE suspension_id = %s) "
        "AND connector = %s AND digest IN (%s, '') "
        "AND (spent_at IS NULL OR retryable) AND (%s OR digest <> '' OR NOT from_whole_answer) "
        "ORDER BY retryable DESC, digest DESC, from_whole_answer DESC, entry LIMIT 1"
    )
    return reading(Grant, where, [suspension_id, connector, digest, whole]).then(first)
