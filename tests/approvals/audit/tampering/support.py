"""An intruder who can write to the database, and lacks the key."""

from django.db import connection

from approvals.models import Approval, Grant
from tests.support import tables


def change(model, *where, **values):
    return lambda: model.objects.filter(*where).update(**values)


def sql(statement):
    def run():
        with connection.cursor() as cursor:
            cursor.execute(statement)

    return run


def add_grant(**values):
    return Grant.objects.create(approval=Approval.objects.get(is_proposal=False), **values)


def copy_of(*models):
    """Returns a function that puts their tables back as they are now."""
    rows = tables.records([model._meta.db_table for model in models])
    return lambda: tables.put_back(rows)
