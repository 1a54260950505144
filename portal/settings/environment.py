"""Reading the environment, with errors that name the variable."""

import math
import os
import secrets
import tempfile
from pathlib import Path

from django.core.exceptions import ImproperlyConfigured


def text(name: str, default: str = "") -> str:
    return os.environ.get(name, "").strip() or default


def items(name: str) -> list[str]:
    return [item.strip() for item in text(name).split(",") if item.strip()]


def seconds(name: str, default: float) -> float:
    try:
        value = float(text(name, str(default)))
    except ValueError:
        value = math.nan
    if not 0 < value < math.inf:
        raise ImproperlyConfigured(f"{name} must be a positive number of seconds.")
    return value


def count(name: str, default: int) -> int:
    value = text(name, str(default))
    if not value.isdecimal() or int(value) == 0:
        raise ImproperlyConfigured(f"{name} must be a whole number from 1, in digits alone.")
    return int(value)


def data_dir() -> Path:
    path = Path(text("COUNTERSIGN_DATA_DIR", ".countersign")).expanduser().resolve()
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise ImproperlyConfigured(f"COUNTERSIGN_DATA_DIR cannot be used: {error}") from None
    return path


def generated_secret_key() -> str:
    """The key in the data folder, made on first use."""
    path = data_dir() / "secret_key"
    if not path.exists():
        # Linking a finished file means that two processes starting together agree on one key.
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft:
            draft.write(secrets.token_urlsafe(50))
            draft.flush()
            os.fsync(draft.fileno())
            try:
                os.link(draft.name, path)
            except FileExistsError:
                return path.read_text().strip()
    return path.read_text().strip()
