from importlib import import_module

from django.apps import AppConfig, apps
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.signals import connection_created
from django.db.models.signals import post_migrate


class PortalConfig(AppConfig):
    name = "portal"

    def ready(self) -> None:
        from workflows import signals

        import_module("portal.people.receivers")
        import_module("portal.ops.receivers")
        signals.run_due.connect(_hint_run)
        connection_created.connect(_tune_planner)
        post_migrate.connect(_store_workflows, sender=apps.get_app_config("workflows"))


def _hint_run(run_pk: int, **_: object) -> None:
    from . import hints

    hints.send("countersign.execute", run_pk)


def _tune_planner(connection: BaseDatabaseWrapper, **_: object) -> None:
    """Compiling the inbox's queries takes longer than running them. So does planning the prepared
    statements, which PostgreSQL would do afresh the first five times on each connection."""
    if connection.vendor == "postgresql":
        connection.connection.execute("SET jit = off; SET plan_cache_mode = force_generic_plan")


def _store_workflows(**_: object) -> None:
    from workflows.registry import store_workflows

    store_workflows()
