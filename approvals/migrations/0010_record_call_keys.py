from collections.abc import Iterator
from itertools import islice
from typing import Any

from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

from approvals.gates.call_keys import exact_keys, key_given, key_of
from approvals.gates.terms import Call, calls_of


def record_call_keys(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    """So that a new gate points out a repeat of a call from before the upgrade."""
    approval, further, grant = (
        apps.get_model("approvals", name) for name in ("Approval", "FurtherCall", "Grant")
    )
    gates = approval.objects.filter(status="pending").values_list("pk", "workflow", "connectors")
    for pk, workflow, connectors in gates.iterator(20):
        if keys := exact_keys(workflow, calls_of(connectors)):
            approval.objects.filter(pk=pk).update(call_key=keys[0])
            further.objects.bulk_create(further(approval_id=pk, call_key=key) for key in keys[1:])
    keyed = _keys_of_grants(grant.objects)
    while batch := list(islice(keyed, 2_000)):
        with schema_editor.connection.cursor() as cursor:  # `bulk_update` is many times slower.
            cursor.executemany("UPDATE approvals_grant SET call_key = %s WHERE id = %s", batch)


def _keys_of_grants(grants: Any) -> Iterator[tuple[int | None, int]]:
    columns = ("pk", "approval__workflow", "connector")
    known = grants.exclude(digest="").values_list(*columns, "digest")
    for pk, workflow, connector, digest in known.iterator():
        yield key_of(workflow, connector, digest), pk
    # Where the arguments are still there, they give the key instead.
    given = grants.values_list(*columns, "arguments", "from_whole_answer")
    for pk, workflow, connector, arguments, is_whole in given.iterator(200):
        if arguments is not None:
            yield key_given(workflow, Call(connector, {}, is_whole), arguments), pk


class Migration(migrations.Migration):
    dependencies = [("approvals", "0009_questions_and_sending_back")]

    operations = [migrations.RunPython(record_call_keys, migrations.RunPython.noop)]
