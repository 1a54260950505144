"""The package as users get it: built from what the Dockerfile copies, and run far from here."""

import json
import re
import shutil
import sys
import zipfile

import httpx
import pytest

from tests.support import needs
from tests.support.installation.driving import Installation
from tests.support.installation.wheels import install, run
from tests.support.processes import ROOT, free_port, wait_for


@pytest.fixture(scope="module")
def countersign(wheel, tmp_path_factory):
    return str(install(wheel, tmp_path_factory.mktemp("environment")) / "countersign")


def elsewhere(folder, **environment):
    site = Installation(folder, **environment)
    del site.environment["PYTHONPATH"], site.environment["COUNTERSIGN_DATA_DIR"]
    return site


def start(site, *command):
    port = free_port()
    return site.listening(site.spawn(*command, "--port", str(port)), port)


def contents(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_the_wheel_has_every_template_and_static_file_and_the_licence(wheel):
    names = set(contents(wheel))
    for folder, prefix in (("templates", "portal/"), ("portal/static", "")):
        files = [path for path in (ROOT / folder).rglob("*") if path.is_file()]
        assert files and {f"{prefix}{path.relative_to(ROOT)}" for path in files} <= names
    assert any(name.endswith("licenses/LICENSE") for name in names)


def test_a_git_url_gives_the_very_same_wheel(source, wheel, tmp_path):
    git = needs.program("git")
    repository = shutil.copytree(source, tmp_path / "repository")
    shutil.copy(ROOT / ".gitignore", repository)
    identity = "-c", "user.name=Sample", "-c", "user.email=sample@example.com"
    run(git, "init", cwd=repository)
    run(git, "add", ".", cwd=repository)
    run(git, *identity, "commit", "--no-gpg-sign", "-m", "Sample", cwd=repository)
    options = "--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir", "-w", tmp_path
    run(sys.executable, "-m", "pip", "wheel", *options, f"git+{repository.as_uri()}")
    assert contents(next(tmp_path.glob("*.whl"))) == contents(wheel)


def test_installed_serve_runs_a_workflow_from_the_working_folder(countersign, tmp_path):
    with elsewhere(tmp_path, COUNTERSIGN_WORKFLOWS="flows") as site:
        shutil.copy(ROOT / "tests/support/installation/flows.py", tmp_path)
        python = countersign.removesuffix("countersign") + "python"
        site.tokens = json.loads(
            site.run(python, shutil.copy(ROOT / "tests/support/installation/seed.py", tmp_path))
        )
        start(site, countersign, "serve")
        site.start("payment", "installed", order="installed")
        assert site.approve(site.gate("installed"), by="requester").status_code == 403
        site.pay("installed")


def test_installed_demo_lets_a_reviewer_approve_the_refund_by_its_pages(countersign, tmp_path):
    with elsewhere(tmp_path, COUNTERSIGN_WORKFLOWS="") as site:
        printed = start(site, countersign, "demo").log.read_text()
        password = re.search(r"sample-reviewer-1 +(\w+)", printed)[1]
        options = {"follow_redirects": True, "trust_env": False, "timeout": 90}
        with httpx.Client(base_url=site.url, **options) as browser:

            def submit(page, **fields):
                hidden = re.findall(r'type="hidden" name="([^"]+)" value="([^"]*)"', page.text)
                return browser.post(page.url, data=dict(hidden) | fields).raise_for_status()

            inbox = submit(browser.get("/"), login="sample-reviewer-1", password=password)
            for asset in re.findall(r'"(/static/[^"]+)"', inbox.text):
                browser.get(asset).raise_for_status()
            found = browser.get("/workflows/refund/runs/sample-refund")
            gate = re.search(r'href="(/approvals/[0-9a-f-]{36})', found.text)[1]
            submit(browser.get(gate), action="approve")

        effects = tmp_path / ".countersign/demo/effects.log"
        wait_for(lambda: effects.exists() and effects.read_text(), "the payment")
        assert effects.read_text() == "paid 129.50 EUR for A-1042\n"
