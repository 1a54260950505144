from tests.support import needs
from tests.support.installation.driving import Installation
from tests.support.processes import scratch_database

CORRECT = """
from tests.support.runs.corrections import correct
from tests.support.runs.governed import fill_the_record
from tests.support.world import World
correct(world := World())
fill_the_record(world)
"""
COUNT = """
from approvals.models import Approval, Charge, Policy, Question, StandIn
from workflows.models import Callback, Run
print(*(m.objects.count() for m in (Run, Question, Callback, Approval.ancestors.through)), end=' ')
print(*(m.objects.count() for m in (Policy, Charge, StandIn)))
"""


def test_questions_callbacks_children_and_policies_move_and_still_verify(tmp_path):
    with Installation(tmp_path) as site, scratch_database(needs.postgresql_url()) as url:
        site.manage("migrate")
        site.manage("shell", "-c", CORRECT)
        site.environment["SECRET_KEY"] = (site.folder / "data/secret_key").read_text()
        site.environment["DATABASE_URL"] = url
        site.manage("move_from_sqlite", "data/db.sqlite3")
        assert site.manage("shell", "-c", COUNT).stdout.splitlines()[-1] == "10 2 2 1 2 1 1"
        assert "No findings" in site.manage("verify_audit").stdout
