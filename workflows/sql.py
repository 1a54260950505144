"""The statements that every run goes through.

Building a query through the ORM costs several times what running it does, so these are written
once, for both databases. Everything else uses the ORM.
"""

from django.conf import settings

from .database import execute, is_postgresql, query
from .models import Event, Run, Suspension, Workflow
from .rows import first, reader_for, select

_LEAST_PATIENCE_SECONDS = 10


def lock_run(pk: int, *, wait: bool) -> Run | None:
    """The run, locked until the transaction ends. Its large values load only if they are read.

    None if there is no such run or, without `wait`, if another transaction has it.
    """
    name = "(SELECT name FROM workflows_workflow WHERE id = workflow_id)"
    reader = reader_for(Run, ("input", "result", "starters"))
    lock = ""  # SQLite has one writer anyway.
    if is_postgresql():
        lock = " FOR NO KEY UPDATE" if wait else " FOR NO KEY UPDATE SKIP LOCKED"
        # A process that freezes while it holds the lock loses it, as it does its lease.
        patience = max(settings.COUNTERSIGN_LEASE_SECONDS, _LEAST_PATIENCE_SECONDS)
        execute(f"SET LOCAL idle_in_transaction_session_timeout = {int(patience * 1000)}", ())
    found = query(f"SELECT {reader.columns}, {name} FROM workflows_run WHERE id = %s{lock}", [pk])
    if not found:
        return None
    run: Run = reader.build(found[0])
    row = (run.workflow_id, found[0][-1], run.is_outside)
    run._state.fields_cache["workflow"] = reader_for(Workflow, ()).build(row)
    return run


def workflow_named(name: str) -> Workflow | None:
    return first(select(Workflow, "name = %s", [name]))


def journal_rows(run_pk: int) -> list[tuple[int, str, str, str, str]]:
    return query(
        f"SELECT seq, type, position, step_path, data FROM {Event._meta.db_table} "
        "WHERE run_id = %s ORDER BY seq",
        [run_pk],
    )


def suspension(suspension_id: str) -> Suspension:
    without = ("request", "response_schema", "connectors", "review")
    return select(Suspension, "id = %s", [suspension_id], without=without)[0]


def supersede(suspension_id: str) -> None:
    execute("UPDATE workflows_suspension SET superseded = TRUE WHERE id = %s", [suspension_id])
