import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from approvals.access import access_of, get_account
from tests.support.runs import scenes, wait_scenes
from tests.support.runs.audited import command
from tests.support.world import PASSWORD


class Operator:
    """A superuser at a browser. Each page that they look at must pass axe and the CSP."""

    def __init__(self, page):
        self.page, self.refusals = page, []
        page.on("console", lambda m: "Content Security" in m.text and self.refusals.append(m.text))

    def press(self, name):
        buttons = self.page.get_by_role("main").locator("a, button")
        with self.page.expect_navigation():
            buttons.get_by_text(name, exact=True).first.click()

    def submit(self, **fields):
        for name, value in fields.items():
            self.page.locator(f"main [name={name}]").fill(value)
        with self.page.expect_navigation():
            self.page.locator("main form button").first.click()

    def look(self, heading):
        page = self.page
        expect(page.get_by_role("heading", level=1)).to_contain_text(heading, timeout=60_000)
        for theme, width in [("dark", 375), ("light", 1360)]:
            page.emulate_media(color_scheme=theme)
            page.set_viewport_size({"width": width, "height": 800})
            assert Axe().run(page).generate_report() == "Found 0 accessibility violations:\n"
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert self.refusals == []


@pytest.fixture
def operator(root, live_server, page):
    page.goto(f"{live_server.url}/admin/")
    assert "/accounts/login/" in page.url
    return Operator(page)


def test_an_operator_goes_from_health_to_settling_a_call_and_exporting(world, operator, tmp_path):
    scenes.nested(world), scenes.paid(world), scenes.denied(world)
    run, page = scenes.outcome_unknown(world), operator.page
    world.sweep()
    operator.submit(login="root", password=PASSWORD)
    operator.look("Health")
    operator.press(run.run_id)
    operator.look(run.run_id)
    operator.press("Settle the call")
    page.get_by_label("It took effect").check()
    operator.submit()
    operator.look("Settle the call")
    operator.submit(comment="The bank's statement shows it.")
    expect(page.get_by_role("status")).to_contain_text("You settled the call")
    assert run.audit.get(kind="call_settled").actor == "root"

    operator.press("Approvals")
    operator.look("Approvals")
    operator.submit(q="suppliers")
    operator.press("Pay the suppliers")
    operator.look("Pay the suppliers")
    operator.press("Run's audit")
    operator.look("Audit")

    operator.press("Export")
    operator.look("Export the audit")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download").click()
    download.value.save_as(tmp_path / "audit.csv")
    assert command("verify_audit", "--heads", tmp_path / "audit.csv").endswith("5. No findings.\n")


def test_an_operator_goes_from_health_to_a_child_and_to_questions_and_callbacks(world, operator):
    parent = wait_scenes.of_every_kind(world, run_id="june")
    wait_scenes.with_untaken_callbacks(world)
    operator.submit(login="root", password=PASSWORD)
    operator.look("Health")
    operator.press("a child run")
    operator.press("child")
    operator.press(parent.children.get().run_id)
    operator.press("june")
    operator.press("Child runs")
    operator.look("Runs")
    for menu, row in (("Questions", "Correct the bill"), ("Callbacks", "bank")):
        operator.press(menu)
        operator.look(menu)
        operator.press(row)
        operator.look(row)


def test_a_superuser_invites_a_person_and_lets_them_review(world, operator):
    workflow, page = world.define(scenes.refund), operator.page
    operator.submit(login="root", password=PASSWORD)
    operator.press("Accounts")
    operator.look("Accounts")
    operator.press("Invite a person")
    page.get_by_label("viewers", exact=True).check()
    operator.submit(username="newcomer")
    operator.look("Invitation for newcomer")
    operator.press("Done")
    operator.press("newcomer")
    operator.press("Give permissions")
    page.get_by_label("Review: decide gates").check()
    page.get_by_label("refund").check()
    operator.look("Give permissions")
    operator.submit()
    operator.look("newcomer")
    assert access_of(get_account("newcomer")).may("review", workflow.pk)
