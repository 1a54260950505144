from importlib import import_module

from django.apps import AppConfig
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured


class WorkflowsConfig(AppConfig):
    name = "workflows"

    def ready(self) -> None:
        for module in settings.COUNTERSIGN_WORKFLOWS:
            try:
                import_module(module)
            except ImportError as error:
                raise ImproperlyConfigured(
                    f"COUNTERSIGN_WORKFLOWS names {module!r}, which cannot be imported: {error}"
                ) from error
