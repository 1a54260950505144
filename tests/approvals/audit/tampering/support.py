"""An intruder who can write to the database, and lacks the key."""

from django.db import connection

from approvals.audit import trail
from approvals.audit.kinds import AuditKind
from approvals.models import AccountsChain, Approval, AuditEntry, Grant, Vote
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


def pass_for_a_new_installation():
    """Hide the votes and the account changes while the server makes one, and keep its seals."""
    changes = AuditEntry.objects.filter(run=None)
    hidden, end = [[*changes], [*Vote.objects.all()]], ("audit_length", "audit_head")
    true_end = AccountsChain.objects.values(*end).get()
    changes.delete()
    Vote.objects.all().delete()
    AccountsChain.objects.update(audit_length=0, audit_head="")
    trail.record_account_change(AuditKind.TOKEN_ISSUED, actor="", subject="reviewer")
    changes.delete()
    AuditEntry.objects.bulk_create(hidden[0])
    Vote.objects.bulk_create(hidden[1])
    AccountsChain.objects.update(**true_end)
