"""Telling those who manage a run that it is stuck: once for each reason, until that is fixed."""

from functools import cache

from django.conf import settings

from approvals.models import Notice
from approvals.stuck.detection import StuckRuns
from approvals.stuck.reasons import Stuck
from portal.models import Delivery, Destination, StuckAlert
from workflows.store.lock_limits import short_transaction

from . import recipients
from .fanout import gathered, mail_server

_ALERTS_AT_ONCE = 500


def alert_on_stuck_runs() -> bool:
    """Safe to run from several processes at once. True if there are more to tell of."""
    channels = list(Destination.objects.filter(kind=Destination.Kind.CHAT))
    if not settings.COUNTERSIGN_SENDS_MAIL and not channels:
        return False
    # Read before the stuck runs, so that an alert raised meanwhile is not taken for a fixed one.
    rows = StuckAlert.objects.values_list("pk", "reason", "run_id")
    alerted = {(reason, run_pk): pk for pk, reason, run_pk in rows}
    stuck_runs = StuckRuns(None)
    current = {(reason, run_pk) for reason, pks in stuck_runs.runs.items() for run_pk in pks}
    fixed = [alerted[pair] for pair in alerted.keys() - current][:_ALERTS_AT_ONCE]
    if fixed:
        StuckAlert.objects.filter(pk__in=fixed).delete()
    new = sorted(pair for pair in current if pair not in alerted)  # One order, so no deadlock.
    if news := stuck_runs.explain_each(new[:_ALERTS_AT_ONCE]):
        _alert(news, channels)
    return (bool(news) and len(new) > _ALERTS_AT_ONCE) or len(fixed) == _ALERTS_AT_ONCE


@short_transaction()
def _alert(news: list[Stuck], channels: list[Destination]) -> None:
    managers, server = cache(recipients.managers), cache(mail_server)
    deliveries = []
    for stuck in news:
        run = stuck.run
        if StuckAlert.objects.get_or_create(run=run, reason=stuck.reason.value)[1]:
            # Fixed words only: `stuck.why` may quote an error, and through that a request.
            about = {"event": Notice.Kind.STUCK, "run": run, "payload": stuck.reason.label}
            for channel in channels:
                if channel.workflow_id == run.workflow_id:
                    deliveries.append(gathered(channel, **about))
            for person in managers(run.workflow_id):
                deliveries.append(gathered(server(), recipient=person, **about))
    Delivery.objects.bulk_create(deliveries, batch_size=1_000)
