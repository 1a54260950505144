"""A connector under test has a real grant token, which keeps the test's time."""

from datetime import timedelta

import jwt
import pytest

from approvals.sdk import grant_token
from tests.support.effects import pay
from tests.support.tokens import claims_of
from workflows.sdk import suspend_for

pytestmark = pytest.mark.django_db


def test_a_token_is_checked_by_the_clock_of_the_test(countersign, define):
    @define
    def payment():
        suspend_for({}, connectors=[pay.call(5)])
        pay(5)

    tokens = []
    countersign.stub(pay, lambda *_: tokens.append(grant_token()))
    run = countersign.start(payment)
    countersign.advance(timedelta(days=2))
    run.gate().approve(by="chief")
    (token,) = tokens
    assert countersign.claims(token) == claims_of(token, countersign.jwks())
    assert countersign.claims(token)["approvers"] == ["chief"]
    with pytest.raises(jwt.InvalidSignatureError):
        countersign.claims(f"{token.rpartition('.')[0]}.{'A' * 86}")
    countersign.advance(timedelta(minutes=5))
    with pytest.raises(jwt.ExpiredSignatureError):
        countersign.claims(token)
