from portal.outbox import senders, tasks
from tests.support.world import YES_OR_NO
from workflows.sdk import suspend_for

HANGING_REPLY = b"HTTP/1.1 200 OK\r\nx-slow: "


def asking(title="Pay the invoice", **terms):
    def payout():
        return suspend_for({"iban": "private-request"}, YES_OR_NO, title=title, **terms)

    return payout


def deliver():
    """One pass, and the sends that it starts."""
    tasks.deliver()
    senders.wait(90)


def stall(world, run):
    """Deploy code that no longer matches the run's journal, and let the run meet it."""
    world.define(lambda: suspend_for({"other": 1}), name=run.workflow.name)
    assert world.approve(run).status == "stalled"
