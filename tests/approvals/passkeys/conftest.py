import pytest

from tests.support.passkeys import KEY_RULE, Device
from tests.support.payments import payments  # noqa: F401


@pytest.fixture
def device(payments):  # noqa: F811
    """A reviewer's, on a workflow whose payments over 100 need a passkey."""
    payments.rules(KEY_RULE)
    return Device().enrol(payments.person("finance-1"))
