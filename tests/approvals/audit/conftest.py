from tests.support.runs.audited import paid  # noqa: F401
from tests.support.runs.corrections import corrected  # noqa: F401
from tests.support.runs.outside_engine import engine  # noqa: F401
