"""Seal what native runs have stored so far, so that no run is ever replayed unchecked.

It shares a transaction with the new columns, so it cannot be made to run again by editing rows.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any

from django.db import migrations, models

from workflows import seals
from workflows.replay.chain import Chain
from workflows.store import journals

RUNS_A_BATCH = 200
ROWS_A_WRITE = 2_000
LARGE = 20


def seal_runs(apps: Any, editor: Any) -> None:
    def rows(model: str) -> Any:
        return apps.get_model("workflows", model).objects.using(editor.connection.alias)

    def store(table: str, column: str, sealed: Iterable[tuple[str, object]]) -> None:
        statement = f"UPDATE workflows_{table} SET {column} = %s WHERE id = %s"
        sealed = list(sealed)  # SQLite would not read a table reliably while it is written.
        with editor.connection.cursor() as cursor:
            for start in range(0, len(sealed), ROWS_A_WRITE):
                cursor.executemany(statement, sealed[start : start + ROWS_A_WRITE])

    def store_each(table: str, column: str, found: Any, covered: Callable[[Any], str]) -> None:
        store(table, column, ((seals.make(covered(row)), row.pk) for row in found.iterator(LARGE)))

    def chained(runs: dict[int, Any]) -> Iterator[tuple[str, int]]:
        in_order = rows("Event").filter(run__in=runs).order_by("run", "seq")
        events: Any = journals.stored(in_order, "run", "pk")
        for pk, own in groupby(events.iterator(LARGE), itemgetter(8)):
            run, chain = runs[pk], Chain()
            for _, type, position, step_path, data, run.workspace_root, at, _, _, id in own:
                yield chain.append(run, type, position, step_path, data, at)[-1], id

    rows("Run").filter(journal_format__gt=3).update(journal_format=3)  # `verify_audit` reports it.
    native, last = rows("Run").exclude(version=None).filter(purged_at=None).order_by("pk"), 0
    light = native.select_related("workflow").defer("input", "result")
    while runs := {run.pk: run for run in light.filter(pk__gt=last)[:RUNS_A_BATCH]}:
        last = max(runs)
        store("event", "seal", chained(runs))
        store("run", "journal_head", ((run.journal_head, pk) for pk, run in runs.items()))
        completed = native.filter(pk__in=runs, status="completed").only("key", "result")
        store_each("run", "result_seal", completed, seals.of_result)
        store_each("suspension", "seal", rows("Suspension").filter(run__in=runs), seals.of_wait)
        files = rows("WorkspaceFile").filter(run__in=runs)
        store_each("workspacefile", "seal", files, lambda f: seals.of_file(runs[f.run_id], f))
        early = rows("Callback").filter(run__in=runs, state="early")
        store_each("callback", "seal", early, lambda c: seals.of_callback(runs[c.run_id], c))


class Migration(migrations.Migration):

    dependencies = [
        ('workflows', '0012_govern_permission'),
    ]

    operations = [
        migrations.AddField(
            model_name='callback',
            name='seal',
            field=models.CharField(default='', editable=False, max_length=49),
        ),
        migrations.AddField(
            model_name='event',
            name='seal',
            field=models.CharField(default='', editable=False, max_length=49),
        ),
        migrations.AddField(
            model_name='run',
            name='journal_head',
            field=models.CharField(default='', editable=False, max_length=49),
        ),
        migrations.AddField(
            model_name='run',
            name='result_seal',
            field=models.CharField(default='', editable=False, max_length=49),
        ),
        migrations.AddField(
            model_name='suspension',
            name='seal',
            field=models.CharField(default='', editable=False, max_length=49),
        ),
        migrations.AddField(
            model_name='workspacefile',
            name='seal',
            field=models.CharField(default='', editable=False, max_length=49),
        ),
        migrations.AlterField(
            model_name='run',
            name='cause',
            field=models.CharField(choices=[('diverged', 'Diverged'), ('outcome_unknown', 'Outcome Unknown'), ('crashing', 'Crashing'), ('looping', 'Looping'), ('refused', 'Refused'), ('grant_denied', 'Grant Denied'), ('call_held', 'Call Held'), ('repeat_held', 'Repeat Held'), ('retryable', 'Retryable'), ('policy', 'Policy'), ('tampered', 'Tampered'), ('key_missing', 'Key Missing')], default='', max_length=24),
        ),
        migrations.AlterField(
            model_name='run',
            name='journal_format',
            field=models.SmallIntegerField(default=4),
        ),
        migrations.RunPython(seal_runs, migrations.RunPython.noop),
    ]
