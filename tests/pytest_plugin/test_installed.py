"""The fixture in projects that have only installed the wheel, far from this checkout."""

import shutil
import subprocess
from pathlib import Path
from textwrap import dedent

import pytest

from tests.docs.pages import blocks
from tests.support.installation.wheels import install
from tests.support.processes import ROOT

GUIDE = "docs/how-to/test-a-workflow.md"
FLOWS = """
    from approvals.sdk import connector
    from workflows.sdk import suspend_for, workflow

    @connector("bank")
    def pay(amount: int) -> str:
        return f"paid {amount}"

    @workflow("payout")
    def payout(amount: int) -> str:
        suspend_for(amount, title="Pay", connectors=[pay.call(amount)])
        return pay(amount)
"""
PAYS = """
    import pytest

    @pytest.mark.parametrize("amount", [1, 2])
    def test_pays(countersign, amount):
        from flows import payout

        run = countersign.start(payout, amount=amount, run_id="the same each time")
        run.gate().approve()
        assert run.result == f"paid {amount}"
"""


@pytest.fixture(scope="module")
def python(wheel, tmp_path_factory):
    also = "pytest", "pytest-django", "pytest-xdist"
    return install(wheel, tmp_path_factory.mktemp("environment"), *also) / "python"


@pytest.fixture
def project(tmp_path):
    (folder := tmp_path / "project").mkdir()
    return folder


@pytest.fixture
def run_pytest(python, project, tmp_path):
    """Write `files`, run pytest on them, and see that it leaves nothing behind."""
    (scratch := tmp_path / "scratch").mkdir()

    def run_pytest(files, *options, django=False, exit_code=0, **variables):
        for name, text in files.items():
            (project / name).parent.mkdir(exist_ok=True)
            (project / name).write_text(dedent(text))
        before = set(project.rglob("*"))
        command = [python, "-m", "pytest", "-q", "-Werror", "-p", "no:cacheprovider"]
        command += [f"--basetemp={tmp_path / 'pytest'}", *options, *["-pno:django"] * (not django)]
        variables |= {"HOME": Path.home(), "TMPDIR": scratch}
        done = subprocess.run(command, cwd=project, env=variables, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (exit_code, ""), done.stdout
        left = [*set(project.rglob("*")) - before, *scratch.iterdir()]
        assert [path for path in left if "__pycache__" not in path.parts] == []
        return done.stdout

    return run_pytest


def test_the_payables_example_s_tests_pass(run_pytest, project):
    shutil.copytree(ROOT / "examples/payables", project, dirs_exist_ok=True)
    assert "10 passed" in run_pytest({})


def test_other_tests_meet_neither_django_nor_our_packages(run_pytest):
    files = {
        "portal.py": "own = True",
        "workflows/__init__.py": "",
        "workflows/sdk.py": "own = True",
        "test_other.py": """
            import os, sys, portal, workflows.sdk

            def test_other():
                assert portal.own and workflows.sdk.own and "pytest_countersign" in sys.modules
                assert not {"django", "approvals", "pydantic"} & set(sys.modules)
                assert not [name for name in os.environ if name.startswith(("DJANGO", "COUNTERS"))]
        """,
    }
    assert "1 passed" in run_pytest(files)


def test_tests_share_nothing_and_the_shell_s_settings_are_not_read(run_pytest, project):
    files = {
        "flows.py": FLOWS,
        "test_1.py": """
            import logging, os
            from datetime import UTC, datetime, timedelta

            VARIABLES, LEVEL = dict(os.environ), logging.root.level

            def test_one(countersign):
                from workflows.sdk import workflow

                assert countersign.start(workflow("own")(lambda: 1)).result == 1
                countersign.advance(timedelta(days=400))

            def test_two(countersign):
                from workflows.sdk import workflow

                assert countersign.describe() == "No run was started."
                assert countersign.start(workflow("own")(lambda: 2)).result == 2

            def test_without_the_fixture():
                from workflows.sdk import now

                assert now() <= datetime.now(UTC) and logging.root.level == LEVEL
                assert {n for n, _ in os.environ.items() ^ VARIABLES.items()} == {
                    "PYTEST_CURRENT_TEST"
                }
        """,
        "test_2.py": PAYS,
    }
    shell = {
        "DJANGO_SETTINGS_MODULE": "portal.settings",
        "DATABASE_URL": f"sqlite:///{project}/real.sqlite3",
        "COUNTERSIGN_WORKFLOWS": "no_such_module",
        "CELERY_BROKER_URL": "not a URL",
    }
    assert "5 passed" in run_pytest(files, **shell)


def test_a_conftest_may_import_workflows_under_xdist_and_an_idle_pytest_django(run_pytest):
    files = {"flows.py": FLOWS, "conftest.py": "import flows", "test_pays.py": PAYS}
    assert "2 passed" in run_pytest(files, "-n2", django=True)


def test_the_guide_s_tests_pass_and_a_failure_shows_where_the_runs_stand(run_pytest):
    refunds, tests, under_a_policy = blocks(GUIDE, "python")
    tests += under_a_policy + dedent("""
        def test_one_vote_is_not_enough(countersign):
            run = countersign.start(refund, order="A-1", amount=1)
            run.gate().approve(by="first")
            assert run.status == "completed"
    """)
    files = {"refunds.py": refunds, "test_refunds.py": tests}
    printed = run_pytest(files, django=True, exit_code=1)
    assert "1 failed, 3 passed" in printed and blocks(GUIDE, "text")[0] in printed


@pytest.mark.parametrize("django", [True, False])
def test_steps_use_a_project_s_own_models_and_never_its_real_database(run_pytest, tmp_path, django):
    files = {
        "flows.py": FLOWS,
        "shop/__init__.py": "",
        "shop/settings.py": f"""
            from portal.settings import *
            INSTALLED_APPS += ["shop"]
            DATABASES["default"]["TEST"] = {{"NAME": "{tmp_path}/test.sqlite3"}}
        """,
        "shop/models.py": "from django.db import models\nclass Order(models.Model): pass",
        "test_pays.py": PAYS,
        "test_shop.py": """
            import pytest
            from workflows.sdk import step, workflow
            from shop.models import Order

            @step
            def add():
                Order.objects.create()
                return Order.objects.count()

            ordering = workflow("ordering")(lambda: add())
            marks = [pytest.mark.django_db, pytest.mark.django_db(transaction=True)]

            @pytest.mark.parametrize("_", [0, *(pytest.param(1, marks=m) for m in marks), 2])
            def test_orders(countersign, _):
                Order.objects.create()
                assert countersign.start(ordering).result == 2
        """,
    }
    variables = {
        "DJANGO_SETTINGS_MODULE": "shop.settings",
        "COUNTERSIGN_DATA_DIR": tmp_path / "data",
        "COUNTERSIGN_WORKFLOWS": "flows",
    }
    options = ["-Wignore::pytest.PytestUnknownMarkWarning"]
    assert "6 passed" in run_pytest(files, *options, django=django, **variables)
    assert (tmp_path / "data/db.sqlite3").read_bytes() == b""


def test_another_django_project_is_left_alone_and_told_what_to_do(run_pytest):
    files = {
        "other.py": """
            INSTALLED_APPS = ["django.contrib.auth", "django.contrib.contenttypes"]
            DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}}
        """,
        "test_other.py": """
            def test_own_users(db, django_user_model):
                assert django_user_model.objects.create()._meta.label == "auth.User"

            def test_a_workflow(countersign):
                pass
        """,
    }
    printed = run_pytest(files, "--ds=other", django=True, exit_code=1)
    assert "1 passed, 1 error" in printed and "Workflows cannot run under other" in printed
