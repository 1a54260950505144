from tests.support.installation.wheels import source, wheel  # noqa: F401
