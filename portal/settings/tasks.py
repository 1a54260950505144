"""Celery. A message is only a hint, so nothing here tries hard to deliver one."""

from django.core.exceptions import ImproperlyConfigured

from . import environment
from .engine import COUNTERSIGN_RECONCILE_SECONDS

_schemes = ["redis", "rediss", "redis+socket", "amqp", "amqps", "pyamqp", "memory"]
_broker = environment.url("CELERY_BROKER_URL", _schemes, "memory://")
if _broker.scheme in ("redis", "rediss") and not (_broker.path.strip("/") or "0").isdecimal():
    raise ImproperlyConfigured("CELERY_BROKER_URL must end with a Redis database's number: /0.")
CELERY_BROKER_URL = environment.text("CELERY_BROKER_URL", "memory://localhost")
# With no broker, `serve` runs the worker and beat in its own process.
COUNTERSIGN_EMBEDDED = CELERY_BROKER_URL.startswith("memory://")

_SOCKET_SECONDS = 5
CELERY_BROKER_TRANSPORT_OPTIONS: dict[str, object]
if COUNTERSIGN_EMBEDDED:
    CELERY_BROKER_TRANSPORT_OPTIONS = {"polling_interval": 0.01}
elif CELERY_BROKER_URL.startswith(("amqp", "pyamqp")):
    CELERY_BROKER_TRANSPORT_OPTIONS = {
        "max_retries": 0,
        "read_timeout": _SOCKET_SECONDS,
        "write_timeout": _SOCKET_SECONDS,
    }
else:
    CELERY_BROKER_TRANSPORT_OPTIONS = {
        "max_retries": 0,
        # No record of unacknowledged hints, and no priorities: both cost Redis calls for each one.
        "ack_emulation": False,
        "priority_steps": [0],
        "socket_timeout": _SOCKET_SECONDS,
        "socket_connect_timeout": _SOCKET_SECONDS,
    }
CELERY_BROKER_CONNECTION_RETRY_ON_STARTUP = True
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_TASK_PUBLISH_RETRY = False
CELERY_TASK_IGNORE_RESULT = True

CELERY_IMPORTS = ["portal.tasks", "portal.outbox.tasks"]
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

CELERY_WORKER_CONCURRENCY = 4
CELERY_WORKER_DISABLE_RATE_LIMITS = True
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_WORKER_HIJACK_ROOT_LOGGER = False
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
    }.items()
}
