"""Suspension middleware: an installation's own say in whether a wait may open."""

from copy import deepcopy
from dataclasses import dataclass

from django.conf import settings
from django.utils.module_loading import import_string

from workflows.models import Suspension
from workflows.runtime import scopes
from workflows.runtime.context import RunContext
from workflows.validation.values import Json, error_text


class RefuseWait(Exception):
    """Raised by middleware. A native run stalls with this message; a reported gate is blocked."""


@dataclass(frozen=True)
class Wait:
    """A published wait, as middleware sees it. Changing it changes nothing."""

    workflow: str
    run_id: str
    step_path: list[str]
    suspension_id: str
    is_timer: bool
    title: str
    request: Json
    response_schema: Json
    connectors: list[Json]
    review: Json
    kind: str = Suspension.Kind.GATE.value
    is_outside: bool = False  # Another engine reported it.


def refusal(context: RunContext, step_path: list[str], published: dict[str, Json]) -> str | None:
    """`ask`, about a native run's wait."""
    run, kind = context.run, Suspension.kind_of(published)
    wait = Wait(
        workflow=run.workflow.name,
        run_id=run.run_id,
        step_path=step_path,
        suspension_id=published["suspensionId"],
        is_timer=kind in Suspension.UNATTENDED,
        kind=kind,
        title=published.get("title", ""),
        request=published.get("request"),
        response_schema=published.get("responseSchema"),
        connectors=published.get("connectors", []),
        review=published.get("review", {}),
    )
    # Middleware belongs to no branch, so it can make no durable call.
    with scopes.entering(None), context.connections.for_workflow_code():
        return ask(wait)


def ask(wait: Wait) -> str | None:
    """Why the wait may not open, if any middleware raises. What they return is ignored."""
    for path in settings.COUNTERSIGN_SUSPENSION_MIDDLEWARE:
        try:
            import_string(path)(deepcopy(wait))
        except RefuseWait as error:
            return f"The wait was refused by {path}: {error_text(error)}"
        except (Exception, SystemExit) as error:
            return f"The middleware {path} failed: {type(error).__name__}: {error_text(error)}"
    return None
