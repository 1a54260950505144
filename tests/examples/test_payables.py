"""examples/payables, set up as its guide says, on PostgreSQL with a Celery worker, in a browser."""

import csv
import json
import re
import shutil
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.docs.pages import blocks
from tests.support import needs
from tests.support.processes import ROOT, Site, free_port, scratch_database, wait_for

GUIDE = "docs/how-to/build-accounts-payable.md"
DESKTOP, PHONE = {"width": 1280, "height": 900}, {"width": 390, "height": 844}
expect.set_options(timeout=90_000)


def shell(site, commands):
    script = f'countersign() {{ "{sys.executable}" "{ROOT}/manage.py" "$@"; }}\n{commands}'
    options = {"env": site.environment, "cwd": site.folder, "text": True}
    return subprocess.check_output(["sh", "-ec", script], **options)


@pytest.fixture(scope="module")
def office(tmp_path_factory, browser):
    """The running site, with each person's browser state in `sessions`."""
    folder = shutil.copytree(ROOT / "examples/payables", tmp_path_factory.mktemp("site") / "copy")
    address = f"http://127.0.0.1:{(port := free_port())}"
    variables = {"CELERY_BROKER_URL": needs.redis_url(), "COUNTERSIGN_BASE_URL": address}
    with (
        scratch_database(needs.postgresql_url()) as url,
        Site(folder, DATABASE_URL=url, COUNTERSIGN_URL=address, **variables) as site,
    ):
        set_up, _, propose, _ = blocks(GUIDE, "sh")
        printed = shell(site, f"countersign migrate\n{set_up}\nenv | grep ^COUNTERSIGN_")
        site.environment |= re.findall(r"^(COUNTERSIGN_\w+)=(.*)", printed, re.M)
        site.worker(), site.beat(), site.web(port), site.spawn(sys.executable, "bank.py")

        reply = json.loads(shell(site, propose.replace("http://127.0.0.1:8000", address)))
        assert reply["isProposal"] and "Too few people" in str(reply["warnings"])

        site.sessions = {}
        clerk, approver, *_, governor = re.findall(r"^http\S+", printed, re.M)
        for person, invitation in {"clerk": clerk, "approver": approver, "": governor}.items():
            with browser.new_context() as context:
                (page := context.new_page()).goto(invitation)
                for field in page.locator("[type=password]").all():
                    field.fill("a sample pass phrase")
                page.get_by_role("button", name="Set password").click()
                expect(page.get_by_role("heading", name="Inbox")).to_be_visible()
                if person:
                    site.sessions[person] = context.storage_state()
                else:
                    page.get_by_role("link", name="Change the policy of supplier-invoice").click()
                    page.get_by_role("button", name="Approve").click()
                    expect(page.get_by_text("Approved by you")).to_be_visible()
        yield site


@pytest.fixture(params=[DESKTOP, PHONE], ids=["desktop", "phone"])
def people(request, office, browser):
    """The clerk's page and the approver's."""
    pages = []
    for session in office.sessions.values():
        context = browser.new_context(storage_state=session, viewport=request.param)
        context.set_default_timeout(90_000)
        pages.append(context.new_page())
    yield pages
    for page in pages:
        page.context.close()


def look(page):
    """The page fits its screen."""
    page.wait_for_load_state()
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), page.url


def open_from_inbox(office, page, title):
    link = page.get_by_role("link", name=title).first
    wait_for(lambda: page.goto(office.url) and link.is_visible(), f"{title} in the inbox")
    look(page)
    link.click()


def start(office, clerk, workflow):
    clerk.goto(office.url)
    clerk.get_by_role("link", name="Start a run").first.click()
    clerk.get_by_role("link", name=workflow).click()


def submit(office, clerk, number, amount):
    start(office, clerk, "supplier-invoice")
    clerk.get_by_label("Supplier", exact=True).fill("Sample Paper Ltd")
    clerk.get_by_label("Invoice number").fill(number)
    clerk.get_by_label("Amount").fill(amount)
    clerk.get_by_label("bank account").fill("SAMPLE-ACCOUNT-001")
    clerk.locator("[type=file]").set_input_files(office.folder / "samples/invoice.pdf")
    look(clerk)
    clerk.get_by_role("button", name="Start the run").dblclick()
    expect(clerk.get_by_role("link", name=f"for invoice {number}").first).to_be_visible()
    return clerk.url


def records(office, book, containing):
    texts = (path.read_text() for path in office.folder.glob(f"books/{book}/*.json"))
    return [json.loads(text) for text in texts if containing in text]


def test_an_invoice_is_sent_back_corrected_paid_once_and_confirmed(office, people):
    clerk, approver = people
    number = f"INV-{clerk.viewport_size['width']}"
    run = submit(office, clerk, number, "1420.50")
    look(clerk)

    open_from_inbox(office, approver, f"Pay 1,420.50 EUR for invoice {number}")
    expect(approver.get_by_role("region", name="Files")).to_contain_text("invoice.pdf")
    approver.get_by_label("Comment").first.fill("The invoice says 1,240.50.")
    look(approver)
    approver.get_by_role("button", name="Request changes").dblclick()

    open_from_inbox(office, clerk, f"Correct invoice {number}")
    expect(clerk.get_by_text("The invoice says 1,240.50.").first).to_be_visible()
    expect(clerk.get_by_label("Amount")).to_have_value("1420.50")
    expect(clerk.locator("form.question-form")).to_contain_text("invoice.pdf")
    look(clerk)
    clerk.get_by_label("Amount").fill("1240.505")
    clerk.get_by_role("button", name="Send the answer").click()
    expect(clerk.get_by_label("Amount")).to_have_attribute("aria-invalid", "true")
    look(clerk)
    clerk.get_by_label("Amount").fill("1240.50")
    clerk.get_by_role("button", name="Send the answer").dblclick()
    expect(clerk.get_by_text("Answered by you")).to_be_visible()

    open_from_inbox(office, approver, f"Pay 1,240.50 EUR for invoice {number}")
    changed = approver.get_by_role("region", name="What changed")
    expect(changed).to_contain_text(re.compile(r"Was\s+1420\.50\s+Now\s+1240\.50"))
    look(approver)
    assert records(office, "transfers", number) == []
    approver.get_by_role("button", name="Approve").dblclick()
    expect(approver.get_by_text("Approved by you")).to_be_visible()
    approver.go_back(), approver.reload()

    clerk.goto(run)
    (entry,) = wait_for(lambda: records(office, "ledger", number), "the ledger's entry")
    (transfer,) = records(office, "transfers", number)
    assert transfer["amount"] == entry["invoice"]["amount"] == "1240.50"
    assert (entry["approvers"], entry["run"]) == (["sample-approver"], run)
    expect(clerk.get_by_text(entry["bank_reference"]).first).to_be_visible()
    expect(clerk.locator(".badge.completed").first).to_be_visible()
    look(clerk)

    submit(office, clerk, number, "1240.5")
    open_from_inbox(office, approver, f"Pay 1,240.50 EUR for invoice {number}")
    expect(approver.get_by_text("Approving may make it twice")).to_be_visible()
    look(approver)
    approver.get_by_role("button", name="Reject").click()
    expect(approver.get_by_text("Rejected by you")).to_be_visible()
    assert records(office, "transfers", number) == [transfer]


def test_a_rule_approves_a_small_invoice(office, people):
    clerk, _ = people
    submit(office, clerk, number := f"SMALL-{clerk.viewport_size['width']}", "64")
    (entry,) = wait_for(lambda: records(office, "ledger", number), "the ledger's entry")
    assert (entry["approvers"], entry["rule"]) == ([], "Small invoices")


def test_one_rejection_stops_no_other_invoice_of_a_batch(office, people, tmp_path):
    clerk, approver = people
    series = f"B{clerk.viewport_size['width']}-"  # Or the second batch would repeat the first.
    text = (office.folder / "samples/batch.csv").read_text().replace("INV-", series)
    (sheet := tmp_path / "batch.csv").write_text(text)
    start(office, clerk, "invoice-batch")
    clerk.locator("[type=file]").set_input_files(sheet)
    clerk.get_by_role("button", name="Start the run").click()
    expect(clerk.get_by_text("Waiting for 50 child runs")).to_be_visible()
    look(clerk)

    open_from_inbox(office, approver, "and 49 more")
    approver.get_by_role("checkbox", name=f"{series}2007").check()
    approver.get_by_label("Comment").fill("We did not order this.")
    look(approver)
    approver.get_by_role("button", name="Reject").click()
    approver.get_by_role("button", name="Tick all 49").click()
    approver.get_by_role("button", name="Approve").dblclick()
    expect(approver.get_by_text("This run has no open gate")).to_be_visible()

    wait_for(lambda: len(records(office, "ledger", series)) == 49, "the ledger", seconds=300)
    due = {row["number"]: row["amount"] for row in csv.DictReader(text.splitlines())}
    del due[f"{series}2007"]
    paid = [(each["reference"], each["amount"]) for each in records(office, "transfers", series)]
    assert sorted(paid) == sorted(due.items())
    clerk.reload()
    expect(clerk.get_by_text("Paid 117.35 EUR.", exact=True)).to_be_visible()
    expect(clerk.get_by_text("Ended as rejected").first).to_contain_text("We did not order this.")
    look(clerk)
    office.manage("verify_audit")
