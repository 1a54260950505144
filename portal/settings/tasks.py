"""Celery. Workers also find their work from rows, so nothing here tries hard to deliver."""

from . import environment
from .engine import COUNTERSIGN_RECONCILE_SECONDS

CELERY_TASK_PUBLISH_RETRY = False
CELERY_TASK_IGNORE_RESULT = True

CELERY_IMPORTS = ["portal.worker.tasks", "portal.notifications.tasks"]
# Workers take from the queues in turn, so a backlog of runs does not starve the sweep.
_prefix = environment.text("COUNTERSIGN_QUEUE_PREFIX", "countersign")
CELERY_TASK_DEFAULT_QUEUE = f"{_prefix}.runs"
CELERY_TASK_QUEUES: dict[str, dict[str, str]] = {
    name: {"exchange": name, "routing_key": name}
    for name in (f"{_prefix}.runs", f"{_prefix}.sweeps", f"{_prefix}.outbox")
}
CELERY_TASK_ROUTES = {
    "countersign.reconcile": {"queue": f"{_prefix}.sweeps"},
    "countersign.outbox.*": {"queue": f"{_prefix}.outbox"},
}

CELERY_WORKER_CONCURRENCY = 256  # How many runs it executes at once.
CELERY_WORKER_DISABLE_RATE_LIMITS = True
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_DB_REUSE_MAX = 100_000  # Celery would otherwise reconnect for each task.

CELERY_BEAT_SCHEDULER = "celery.beat:Scheduler"  # In memory: there is no state worth a file.
CELERY_BEAT_SCHEDULE = {
    task: {
        "task": f"countersign.{task}",
        "schedule": seconds,
        "options": {"expires": max(60, 2 * seconds)},
    }
    for task, seconds in {
        "reconcile": COUNTERSIGN_RECONCILE_SECONDS,
        "outbox.deliver": COUNTERSIGN_RECONCILE_SECONDS,
        "outbox.alert": min(60, 30 * COUNTERSIGN_RECONCILE_SECONDS),
        "outbox.prune": 600,
        "submissions.prune": 300,
    }.items()
}
