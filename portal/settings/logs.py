"""Logs and metrics."""

import sys

from django.core.exceptions import ImproperlyConfigured

from . import environment

_format = environment.choice(
    "COUNTERSIGN_LOG_FORMAT", ["json", "text"], "text" if sys.stderr.isatty() else "json"
)
_level = environment.choice("COUNTERSIGN_LOG_LEVEL", ["info", "warning", "error"], "info").upper()
_libraries = "ERROR" if _level == "ERROR" else "WARNING"

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "safe": {
            "()": "portal.monitoring.logs.Formatter",
            "as_json": _format == "json",
            "error_text": environment.flag("COUNTERSIGN_LOG_ERROR_TEXT"),
        }
    },
    "filters": {"host": {"()": "portal.monitoring.logs.UnknownHost"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "safe"}},
    "root": {"handlers": ["stderr"], "level": _level},
    "loggers": {
        # Below a warning, these name addresses that hold keys, or every task or passkey.
        **{
            name: {"level": _libraries} for name in ("apprise", "celery", "fido2", "httpx", "kombu")
        },
        # Naming Django's logger drops its own handlers, one of which mails requests to ADMINS.
        "django": {"level": _libraries},
        # A 404 or a queued request is nothing for an operator to act on.
        "django.request": {"level": "ERROR"},
        "waitress.queue": {"level": "ERROR"},
        "django.security.DisallowedHost": {"filters": ["host"]},
    },
}

COUNTERSIGN_METRICS_TOKEN = environment.text("COUNTERSIGN_METRICS_TOKEN")
if 0 < len(COUNTERSIGN_METRICS_TOKEN) < 16:
    raise ImproperlyConfigured("COUNTERSIGN_METRICS_TOKEN must have at least 16 characters.")
