"""What a supervisor, a load balancer and Prometheus ask."""

import json
import logging
from collections.abc import Iterator

from django.conf import settings
from django.db import Error
from django.http import HttpRequest, HttpResponse
from django.utils.crypto import constant_time_compare
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from workflows.workers import State, Workers, work_of

from .metrics import Metrics, age

logger = logging.getLogger(__name__)

_MOST_NAMED = 20


def alive(request: HttpRequest) -> HttpResponse:
    return _plain("ok")


def ready(request: HttpRequest) -> HttpResponse:
    """Pages and decisions need no broker and no worker. Only `?workers` fails for lack of one."""
    try:
        workers = Workers()
        state = workers.state
        lines = [_count(workers), *(_describe(workers) if _has_token(request) else ())]
    except Error as error:
        return _unavailable(error)
    is_ready = state == State.WORKING or "workers" not in request.GET
    lines.insert(0, "ready" if is_ready else "not ready")
    response = _plain("\n".join(lines) + "\n", 200 if is_ready else 503)
    # This 503 is an answer. Django logs any other 5xx as an error.
    response._has_been_logged = True  # type: ignore[attr-defined]
    return response


def metrics(request: HttpRequest) -> HttpResponse:
    if not settings.COUNTERSIGN_METRICS_TOKEN:
        return _plain("Metrics are off. Set COUNTERSIGN_METRICS_TOKEN.", 404)
    if not _has_token(request):
        response = _plain("Send the metrics token as Authorization: Bearer TOKEN.", 401)
        response["WWW-Authenticate"] = "Bearer"
        return response
    try:
        return _plain(generate_latest(Metrics()).decode(), content_type=CONTENT_TYPE_PLAIN_0_0_4)
    except Error as error:
        return _unavailable(error)


def _has_token(request: HttpRequest) -> bool:
    expected = settings.COUNTERSIGN_METRICS_TOKEN
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    matches = bool(expected) and constant_time_compare(token.strip(), expected)
    return matches and scheme.lower() == "bearer"


def _count(workers: Workers) -> str:
    """For anyone, so it names nothing."""
    counts = " ".join(f"{state}={count}" for state, count in workers.counts.items())
    return f"workers: {workers.state} ({counts} slots={workers.slots} busy={workers.busy})"


def _describe(workers: Workers) -> Iterator[str]:
    for report in workers.shown:
        row = report.row
        if report.is_alive:
            yield f"worker {_quoted(row.name)}: {report.state} (slots={row.slots} busy={row.busy})"
        else:
            yield f"worker {_quoted(row.name)}: {report.state} (silent={age(row.seen_at):.0f}s)"
    for work in work_of(workers.alive)[:_MOST_NAMED]:
        yield (
            f"{'abandoned ' * work.is_abandoned}{work.kind} {_quoted(work.name)} "
            f"of {_quoted(work.workflow)}: {work.bodies} (oldest={age(work.oldest.since):.0f}s)"
        )


def _quoted(name: str) -> str:
    return json.dumps(name)  # So that no name can start a line of its own.


def _unavailable(error: Exception) -> HttpResponse:
    logger.warning("The database did not answer a probe: %s", error)
    return _plain("The database cannot be reached.", 503)


def _plain(text: str, status: int = 200, content_type: str = "text/plain") -> HttpResponse:
    headers = {"Cache-Control": "no-store", "Content-Length": str(len(text.encode()))}
    return HttpResponse(text, status=status, content_type=content_type, headers=headers)


PROBES = {"/healthz": alive, "/readyz": ready, "/metrics": metrics}
