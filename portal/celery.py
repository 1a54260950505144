"""The Celery app: `celery -A portal worker` and `celery -A portal beat`."""

from celery import Celery, signals
from django.apps import apps

from .ops import startup


@signals.import_modules.connect
def load_django(**_: object) -> None:
    """Connected before the app exists, so that it runs ahead of Celery's own Django set-up."""
    if not apps.ready:
        startup.load_separate_process()


@signals.setup_logging.connect
def keep_our_logging(**_: object) -> None:
    """With a receiver here, Celery adds no handlers of its own, which would log error texts."""


startup.read_settings()
app = Celery("countersign")
app.config_from_object("django.conf:settings", namespace="CELERY")
