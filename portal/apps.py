from typing import TYPE_CHECKING

from django.apps import AppConfig
from django.conf import settings

if TYPE_CHECKING:
    from workflows.models import Run


class PortalConfig(AppConfig):
    name = "portal"

    def ready(self) -> None:
        from workflows.signals import run_due

        from .monitoring import receivers  # noqa: F401
        from .notifications import passkeys, stand_ins  # noqa: F401
        from .ops import database, restores  # noqa: F401

        run_due.connect(_dispatch_run)


def _dispatch_run(run: "Run", **_: object) -> None:
    # Only now, since most commands have no need of Celery.
    from .worker import dispatch, supervision
    from .worker.backlog import Pending

    pending = Pending(run.pk, run.workflow_id, run.is_urgent, run.crashes)
    if settings.COUNTERSIGN_EMBEDDED:
        supervision.hint(pending)
    else:
        dispatch.send("countersign.execute", *pending)
