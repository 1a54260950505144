from tests.support.payments import payments  # noqa: F401
