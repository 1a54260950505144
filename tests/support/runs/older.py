"""Runs whose records have been rewritten as an earlier release would have left them."""

from importlib import import_module
from types import SimpleNamespace

from django.apps import apps
from django.db import connection

from workflows.models import Run


def upgrade(journal_format=3):
    """Seal every run as it now is, as the upgrade to sealed journals does."""
    Run.objects.update(journal_format=journal_format)
    seal_runs = import_module("workflows.migrations.0013_seals").seal_runs
    seal_runs(apps, SimpleNamespace(connection=connection))
