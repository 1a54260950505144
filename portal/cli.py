"""The `countersign` command."""

import os
import sys
from pathlib import Path

from django.core.management import execute_from_command_line


def main() -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "portal.settings")
    sys.path.append(os.getcwd())  # COUNTERSIGN_WORKFLOWS may name modules in this folder.
    if sys.argv[1:2] == ["demo"]:
        _isolate_demo()
    execute_from_command_line(sys.argv)


def _isolate_demo() -> None:
    """Keep sample accounts and runs away from real data. Must run before settings load."""
    for name in ("DATABASE_URL", "CELERY_BROKER_URL", "EMAIL_URL"):
        os.environ.pop(name, None)
    data = Path(os.environ.get("COUNTERSIGN_DATA_DIR") or ".countersign")
    os.environ["COUNTERSIGN_DATA_DIR"] = str(data / "demo")
    own = os.environ.get("COUNTERSIGN_WORKFLOWS", "")
    os.environ["COUNTERSIGN_WORKFLOWS"] = f"portal.demo.workflows,{own}"
