"""Setting Django up when it is first needed: the SDK cannot be imported without it."""

import os
import secrets
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

_SDK = ("workflows.sdk", "approvals.sdk")
_SERVER_SETTINGS = "portal.settings"
_APPS = ["django.contrib.auth", "django.contrib.contenttypes", "django.contrib.sessions"]
_APPS += ["approvals", "workflows", "guardian", "knox"]


class OnSdkImport:
    """For `sys.meta_path`. It finds no module, and only prepares for the SDK's."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> None:
        __tracebackhide__ = True
        if name in _SDK and path and _is_ours(Path(path[0])) and not _is_loading():
            set_up_django()


def _is_ours(package: Path) -> bool:
    """A project may have a `workflows.sdk` of its own."""
    return (package.parent / "portal/ops/startup.py").exists()


def _is_loading() -> bool:
    """Django's own set-up imports the modules in COUNTERSIGN_WORKFLOWS."""
    registry = sys.modules.get("django.apps")
    return bool(registry and registry.apps.loading and not registry.apps.ready)


def set_up_django() -> None:
    """With the project's settings if it has any, and otherwise with ours."""
    __tracebackhide__ = True
    import django
    from django.apps import apps
    from django.conf import settings
    from django.core.exceptions import ImproperlyConfigured

    named = os.environ.get("DJANGO_SETTINGS_MODULE") or _SERVER_SETTINGS
    if not settings.configured and named == _SERVER_SETTINGS:
        settings.configure(**_own_settings())
    if not apps.ready:
        django.setup()
    if not (apps.is_installed("workflows") and apps.is_installed("approvals")):
        raise ImproperlyConfigured(
            f"Workflows cannot run under {settings.SETTINGS_MODULE or 'these Django settings'}, "
            "whose INSTALLED_APPS lack Countersign's. Test them in a pytest run of their own, with "
            "no DJANGO_SETTINGS_MODULE and with `-p no:django`, or under the settings that your "
            "workers use, which begin `from portal.settings import *`."
        )


def _own_settings() -> dict[str, Any]:
    """The server's defaults. The shell's variables may name a real database, so none is read."""
    from unittest import mock

    given = {"DATABASE_URL": "sqlite:///unused", "SECRET_KEY": secrets.token_hex()}
    with mock.patch.dict(os.environ, given, clear=True):
        defaults = vars(import_module(_SERVER_SETTINGS))
    chosen = {name: value for name, value in defaults.items() if name.isupper()}
    return chosen | {
        "INSTALLED_APPS": _APPS,  # Without the web's, which take most of the time to load.
        "CACHES": {"default": {"BACKEND": "django.core.cache.backends.dummy.DummyCache"}},
        # It has no name, so only the fixture's tests, which get one of their own, can connect.
        "DATABASES": {
            "default": chosen["DATABASES"]["default"] | {"NAME": "", "TEST": {"MIGRATE": False}}
        },
        "LOGGING_CONFIG": None,
    }
