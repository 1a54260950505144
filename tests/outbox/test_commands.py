from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from approvals.models import AuditEntry
from portal.models import Delivery, Destination
from portal.outbox.fanout import fan_out
from tests.support.world import World

from .support import asking

URL = "http://127.0.0.1:9/private?token=private"
CHANNEL = "json://127.0.0.1:9/private"


@pytest.fixture
def world(db):
    """Nothing is sent here, so nothing needs committing."""
    world = World()
    world.define(asking())
    return world


def manage(*arguments):
    output = StringIO()
    call_command(*arguments, stdout=output)
    return output.getvalue()


def test_adding_and_removing_is_audited_without_credentials(world):
    secret = manage("add_webhook", "payout", f" {URL} ").splitlines()[-1]
    assert secret == Destination.objects.get().secret
    manage("add_channel", "payout", CHANNEL)
    webhook, channel = Destination.objects.all()
    world.start(asking())
    fan_out()
    assert manage("list_destinations").splitlines() == [
        f"payout: webhook {webhook.pk} (127.0.0.1:9), 1 pending, 0 failed",
        f"payout: channel {channel.pk} (json), 1 pending, 0 failed",
    ]

    manage("remove_webhook", "payout", URL)
    manage("remove_channel", "payout", str(channel.pk))
    assert not Destination.objects.exists()
    assert not Delivery.objects.exists()
    entries = list(AuditEntry.objects.filter(run=None).order_by("seq").values("kind", "detail"))
    assert [entry["kind"] for entry in entries[-4:]] == [
        *("webhook_added", "channel_added", "webhook_removed", "channel_removed")
    ]
    assert secret not in str(entries)
    assert "private" not in str(entries)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("add_webhook", "payout", URL), "already has that URL"),
        (("add_webhook", "missing", URL), "no workflow named"),
        (("add_webhook", "payout", "example.com/hook"), "must look like"),
        (("add_webhook", "payout", "https://"), "must look like"),
        (("add_webhook", "payout", "http://127.0.0.1:99999/"), "must look like"),
        (("add_webhook", "payout", "http://[/"), "must look like"),
        (("add_webhook", "payout", f"{URL}\nx"), "control character"),
        (("add_webhook", "payout", URL + "x" * 2_000), "past the limit"),
        (("add_channel", "payout", "unheard-of://x"), "Apprise does not know"),
        (("remove_webhook", "payout", "0"), "payout has: webhook"),
        (("remove_channel", "payout", URL), "payout has: none"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(world, arguments, message):
    manage("add_webhook", "payout", URL)
    with pytest.raises(CommandError, match=message):
        manage(*arguments)
    assert Destination.objects.count() == 1
