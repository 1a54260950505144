import pytest

from approvals.sdk import answered, connector
from tests.support.payments import AMOUNT, payments  # noqa: F401
from workflows.sdk import suspend_for


@pytest.fixture
def made():
    """The amount of each payment that began."""
    return []


@pytest.fixture
def paying(world, made):
    @connector("pay")
    def pay(amount):
        made.append(amount)

    def paying(quorum=1, times=1):
        calls = [pay.call(answered("amount"))]
        review = {"quorum": quorum}
        answer = suspend_for({"payee": "x"}, AMOUNT, connectors=calls, review=review, timeout=600)
        for _ in range(times):
            pay(answer["amount"])

    return world.define(paying)
