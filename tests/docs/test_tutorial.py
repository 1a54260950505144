"""docs/tutorial.md, followed from an empty folder with its commands and code as written."""

import re
import shutil
import signal
import subprocess
import sysconfig

import pytest

from tests.docs.pages import blocks
from tests.support import needs
from tests.support.processes import ROOT, free_port

TUTORIAL = "docs/tutorial.md"
GATE = "Pay 40 to sample-payee"


@pytest.fixture
def repository(tmp_path):
    """The working tree as a repository, so that uncommitted changes are what gets cloned."""
    folder, git = tmp_path / "repository", needs.program("git")
    packages = "approvals", "portal", "pytest_countersign", "workflows"
    for name in (*packages, "examples/payables", "templates"):
        shutil.copytree(ROOT / name, folder / name)
    for name in (".gitignore", "LICENSE", "README.md", "pyproject.toml"):
        shutil.copy(ROOT / name, folder)
    identity = "-c", "user.name=Sample", "-c", "user.email=sample@example.com"
    for command in (["init"], ["add", "."], [*identity, "commit", "--no-gpg-sign", "-m", "Sample"]):
        subprocess.run([git, *command], cwd=folder, check=True, capture_output=True)
    return folder


def shell(site, commands):
    """Run `commands`, and keep what they export for the next ones, as one shell would."""
    script = f"{commands}\nprintf '\\0'; env -0"
    done = subprocess.run(
        ["sh", "-ec", script], env=site.environment, cwd=site.folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    printed, *variables = done.stdout.removesuffix("\0").split("\0")
    site.environment = dict(variable.split("=", 1) for variable in variables)
    return printed


def accept(page, invitation):
    page.goto(invitation)
    for field in page.locator("[type=password]").all():
        field.fill("a sample pass phrase")
    page.get_by_role("button", name="Set password").click()


def test_a_newcomer_gets_from_an_empty_folder_to_one_approved_payment(site, page, repository):
    install, export, accounts, serve, read_log, read_audit, test = blocks(TUTORIAL, "sh")
    port = free_port()
    del site.environment["COUNTERSIGN_DATA_DIR"]
    site.environment |= {
        "REPOSITORY": str(repository),
        "COUNTERSIGN_BASE_URL": f"http://127.0.0.1:{port}",
        # pip finds the dependencies already installed here, and downloads nothing.
        "PATH": f"{sysconfig.get_path('scripts')}:{site.environment['PATH']}",
        "PYTHONPATH": sysconfig.get_path("purelib"),
        "PIP_NO_INDEX": "1",
        "PIP_NO_BUILD_ISOLATION": "0",  # pip reads this one inverted.
    }
    shell(site, install)
    for name, code in zip(("payouts", "test_payouts"), blocks(TUTORIAL, "python"), strict=True):
        (site.folder / f"{name}.py").write_text(code)
    shell(site, export)
    requester, reviewer = re.findall(r"^http\S+", shell(site, accounts), re.M)
    server = site.listening(site.spawn(*serve.split(), "--port", str(port)), port)

    accept(page, requester)
    page.get_by_role("link", name="Start a run").first.click()
    page.get_by_role("link", name="payout").click()
    page.get_by_label("Payee").fill("sample-payee")
    page.get_by_label("Amount").fill("40")
    page.get_by_role("button", name="Start").click()
    page.get_by_role("link", name=GATE).first.click()
    page.get_by_text("You cannot decide this").wait_for()
    assert page.get_by_role("button", name="Approve").count() == 0
    assert "paid" not in shell(site, read_log)

    page.get_by_role("button", name="Sign out").click()
    page.get_by_role("button", name="Sign in").wait_for()
    accept(page, reviewer)
    page.get_by_role("link", name=GATE).click()
    page.get_by_role("heading", name="If you approve").wait_for()
    page.get_by_role("button", name="Approve").click()
    page.get_by_role("link", name="See the run").click()
    page.get_by_text("receipt-1").first.wait_for()

    server.send_signal(signal.SIGINT)
    assert server.wait() == 0
    assert [shell(site, read_log)] == blocks(TUTORIAL, "text")
    assert "sample-reviewer" in shell(site, read_audit)
    assert "1 passed" in shell(site, test)
