from collections import defaultdict
from typing import Any

from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

from approvals.names import fold
from workflows.validation.values import encode

# A failed run can be retried, and so can still make a call.
_MAY_CALL = ("pending", "running", "suspended", "stalled", "failed")


def record_approvers(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    """So that a policy can judge the calls that were approved before the upgrade.

    Nothing recorded the voters' groups at the time, so today's stand for them.
    """
    account, grant, vote = (
        apps.get_model("approvals", name) for name in ("Account", "Grant", "Vote")
    )
    groups = defaultdict(set)
    for pk, name in account.groups.through.objects.values_list("account", "group__name"):
        groups[pk].add(fold(name))
    gates = grant.objects.filter(approval__run__status__in=_MAY_CALL).values("approval")
    votes = vote.objects.filter(approval__in=gates, approves=True, void=False).order_by("pk")
    approvers: dict[Any, list[dict[str, Any]]] = defaultdict(list)
    for gate, voter, name in votes.values_list("approval", "voter", "voter__username").iterator():
        approvers[gate].append({"name": name, "groups": sorted(groups[voter])})

    connection, key = schema_editor.connection, vote._meta.get_field("approval")
    rows = [(encode(v), key.get_db_prep_value(pk, connection)) for pk, v in approvers.items()]
    with connection.cursor() as cursor:  # `bulk_update` is many times slower.
        cursor.executemany("UPDATE approvals_approval SET approvers = %s WHERE id = %s", rows)


class Migration(migrations.Migration):
    dependencies = [("approvals", "0012_policies_and_stand_ins")]

    operations = [migrations.RunPython(record_approvers, migrations.RunPython.noop)]
