"""The test database's tables as plain rows, to compare or to put back."""

from contextlib import contextmanager

from django.db import connection, transaction

# The bookkeeping of sign-in and of forms, which any page may write to.
NOT_RECORDS = {"django_session", "portal_cacheentry", "portal_submission", "portal_upload"}


def records(tables=None):
    found = {}
    with connection.cursor() as cursor:
        for name in tables or set(connection.introspection.django_table_names(True)) - NOT_RECORDS:
            cursor.execute(f"SELECT * FROM {connection.ops.quote_name(name)} ORDER BY 1")
            found[name] = cursor.fetchall()
    return found


def changed_since(before):
    return sorted(name for name, rows in records(before).items() if rows != before[name])


def put_back(tables):
    """Make each table hold just the rows that `records` read from it."""
    with transaction.atomic(), connection.cursor() as cursor:
        for name, rows in tables.items():
            table = connection.ops.quote_name(name)
            cursor.execute(f"DELETE FROM {table}")
            if rows:
                places = ", ".join(["%s"] * len(rows[0]))
                cursor.executemany(f"INSERT INTO {table} VALUES ({places})", rows)


@contextmanager
def undone():
    with transaction.atomic():
        yield
        transaction.set_rollback(True)
