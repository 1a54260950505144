"""The examples in the docs, run as they are written."""

import json
import re

import pytest

from approvals import questions
from approvals.gates.decisions import request_changes
from approvals.outside_engines.reports import report
from tests.docs.pages import blocks
from workflows import callbacks
from workflows.models import Workflow
from workflows.runtime import registry
from workflows.sdk import suspend_for


@pytest.fixture
def guide():
    registry.definitions.clear()  # The demo, which other tests import, uses the same names.
    names = {"__name__": "guide"}
    for block in blocks("docs/reference/workflows.md", "python"):
        exec(block, names)
    return names


def test_the_release_example(world, guide, clock):
    run = world.start(guide["release"], version="1.4")
    world.approve(run, "security")
    world.approve(run, "legal")
    world.approve(run, by=world.second)
    clock.shift(6)
    world.sweep()
    assert world.advance(run).result == "deployed app:1.4"


def test_the_refund_example(world, guide):
    lowered, refused = (world.start(guide["refund"], order="A-1", amount=90) for _ in range(2))
    for reviewer in (world.reviewer, world.second):
        world.approve(lowered, by=reviewer, answer={"amount": 45.5})
    assert lowered.result == "paid 45.5 for A-1"
    assert world.reject(refused).result == "refused by reviewer"


def test_the_invoices_example(world, guide):
    run = world.start(guide["invoices"], amounts={"A-1": 10, "A-2": 20})
    world.reject(run, "A-1")
    assert world.approve(run, "A-2").result == ["A-2"]


def test_the_middleware_example(world, guide, settings, monkeypatch):
    monkeypatch.setitem(globals(), "policy", guide["require_exact_calls"])
    settings.COUNTERSIGN_SUSPENSION_MIDDLEWARE = [f"{__name__}.policy"]
    assert world.start(guide["refund"], order="A-1", amount=1).status == "suspended"
    assert "exact calls" in world.start(lambda: suspend_for("?", connectors=["payments"])).error


def test_the_invoice_and_batch_examples(world):
    names = {"__name__": "waits"}
    for block in blocks("docs/reference/waits.md", "python"):
        exec(block, names)
    world.define(names["invoice"])
    run = world.start(names["batch"], bills=[{"id": id, "amount": "1.10"} for id in "ab"])
    paid, refused = map(world.advance, run.children.order_by("pk"))
    world.reject(refused)
    request_changes(world.gate(paid), actor=world.reviewer, comment="Too much.")
    question = world.advance(paid).questions.get()
    questions.answer(question, actor=world.requester, answer={"id": "a", "amount": "0.90"})
    world.approve(world.advance(paid))
    callbacks.send(paid.pk, "bank", {"reference": "R-1"}, actor="bot")
    assert (world.advance(paid).result, world.advance(run).result) == ("R-1", ["b"])


def test_the_summary_example(world):
    world.person("sample-requester")
    workflow = world.open_to_cast(Workflow.objects.create(name="refunds", outside=True))
    summary = json.loads(blocks("docs/reference/outside-engines.md", "json")[0])
    (gate,) = report(workflow, "run-1", summary, actor=world.bot)
    assert (gate.title, gate.request, gate.blocked) == ("Refund order A-1", {"amount": 1200}, "")


def test_the_readme_s_first_workflow(site, page):
    (site.folder / "payouts.py").write_text(blocks("README.md", "python")[0])
    site.environment["COUNTERSIGN_WORKFLOWS"] = "payouts"
    printed = site.serve("demo").log.read_text()

    def sign_in(name):
        page.context.clear_cookies()
        page.goto(site.url)
        page.fill("[name=login]", name)
        page.fill("[name=password]", re.search(rf"{name} +(\S+)", printed)[1])
        page.press("[name=password]", "Enter")

    sign_in("sample-requester")
    page.get_by_role("link", name="Start a run").first.click()
    page.get_by_role("link", name="payout").click()
    page.get_by_label("Payee").fill("sample-payee")
    page.get_by_label("Amount").fill("40")
    page.get_by_role("button", name="Start").click()
    page.get_by_text("Pay 40").first.wait_for()
    run_page = page.url

    sign_in("sample-reviewer-1")
    page.get_by_role("link", name="Pay 40").click()
    page.get_by_role("button", name="Approve").click()
    page.goto(run_page)
    page.get_by_text("paid 40 to sample-payee").first.wait_for()
