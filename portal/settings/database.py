"""The database, and the secret key that has to travel with it."""

from typing import Any

import environ
from django.core.exceptions import ImproperlyConfigured

from . import environment

SQLITE = "django.db.backends.sqlite3"
POSTGRESQL = "django.db.backends.postgresql"


def _database() -> dict[str, Any]:
    if url := environment.text("DATABASE_URL"):
        database: dict[str, Any] = environ.Env.db_url_config(url) if "://" in url else {}
    else:
        path = environment.data_dir() / "db.sqlite3"
        if not path.exists():
            path.touch(mode=0o600)
        database = {"ENGINE": SQLITE, "NAME": str(path)}

    if database.get("ENGINE") == SQLITE:
        options = {
            # Taking the write lock at BEGIN makes writers queue instead of failing midway.
            "transaction_mode": "IMMEDIATE",
            "timeout": 60,
            "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL",
        }
    elif database.get("ENGINE") == POSTGRESQL:
        # Only workflows.sql prepares statements; the ORM keeps client-side binding.
        options = {"prepare_threshold": 2, "connect_timeout": 5}
    else:
        raise ImproperlyConfigured("DATABASE_URL must start with postgresql:// or sqlite://.")
    database["OPTIONS"] = options | database.get("OPTIONS", {})
    return database | {"CONN_MAX_AGE": None, "CONN_HEALTH_CHECKS": True}


def _secret_key() -> str:
    if key := environment.text("SECRET_KEY"):
        return key
    if environment.text("DATABASE_URL"):
        raise ImproperlyConfigured(
            "SECRET_KEY is required with DATABASE_URL: every process must sign with the same key."
        )
    return environment.generated_secret_key()


DATABASES = {"default": _database()}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
SECRET_KEY = _secret_key()
# Earlier secret keys. They verify old audit entries and sign nothing.
COUNTERSIGN_RETIRED_KEYS = environment.items("COUNTERSIGN_RETIRED_KEYS")
