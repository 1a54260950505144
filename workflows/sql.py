"""The statements that every run goes through.

Building a query through the ORM costs several times what running it does, so these are written
once, for both databases. Everything else uses the ORM.
"""

from .database import execute, is_postgresql, query
from .models import Event, Run, Suspension, Workflow
from .rows import first, reader_for, select


def lock_run(pk: int) -> Run:
    """The run, locked until the transaction ends. Its large values load only if they are read."""
    name = "(SELECT name FROM workflows_workflow WHERE id = workflow_id)"
    reader = reader_for(Run, ("input", "result", "starters"))
    lock = " FOR NO KEY UPDATE" if is_postgresql() else ""  # SQLite has one writer anyway.
    found = query(f"SELECT {reader.columns}, {name} FROM workflows_run WHERE id = %s{lock}", [pk])
    if not found:
        raise Run.DoesNotExist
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
