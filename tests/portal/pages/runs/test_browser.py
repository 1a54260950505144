"""The pages in Chromium. Set SCREENSHOTS to a folder to keep a picture of each."""

import os
import re

import pytest
from axe_playwright_python.sync_playwright import Axe
from django.conf import settings
from playwright.sync_api import expect

from approvals.sdk import Review
from portal.web.links import run_path
from tests.support.runs import scenes, wait_scenes
from workflows.models import Run

PATIENCE = 60_000
VIEWS = {
    "desktop-light": (1280, "light"),
    "phone-dark": (360, "dark"),
    "desktop-dark": (1280, "dark"),
    "phone-light": (360, "light"),
}


@pytest.fixture
def open_as(live_server, world, page, visit):
    """Opens a page as someone. Any script error or breach of the CSP fails the test."""
    faults = []
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("console", lambda note: "Content Security" in note.text and faults.append(note.text))

    def go(account, path):
        name = settings.SESSION_COOKIE_NAME
        session = visit(account).cookies[name].value
        page.context.add_cookies([{"name": name, "value": session, "url": live_server.url}])
        page.goto(live_server.url + path)

    yield go
    page.goto("about:blank")
    assert faults == []


def faults_of(pages, world, page, open_as):
    folder, faults = os.environ.get("SCREENSHOTS"), []
    for name, path in pages.items():
        open_as(world.requester if "start" in path else world.operator, path)
        for view in list(VIEWS)[: None if folder else 2]:
            width, theme = VIEWS[view]
            page.set_viewport_size({"width": width, "height": 700})
            page.emulate_media(color_scheme=theme)
            if folder:
                page.screenshot(path=f"{folder}/{name}-{view}.png", full_page=True)
            if page.evaluate("document.documentElement.scrollWidth") > width:
                faults.append((name, view, "wider than the screen"))
            for found in Axe().run(page).response["violations"]:
                faults.append((name, view, found["id"], found["nodes"][0]["html"]))
    return faults


def test_a_run_is_started_from_its_form_and_followed_live(world, page, open_as):
    world.define(scenes.refund)
    open_as(world.requester, "/start")
    page.get_by_role("link", name="refund").click()
    page.get_by_label("Amount").fill(" 10 ")
    page.get_by_role("button", name="Start the run").dblclick()
    expect(page.get_by_text("Waiting for a worker")).to_be_visible(timeout=PATIENCE)
    page.get_by_text("As JSON").click()

    run = world.advance(Run.objects.get())
    expect(page.get_by_text("Waiting for a decision")).to_be_visible(timeout=PATIENCE)
    expect(page.locator("#input pre")).to_be_visible()
    world.approve(run)
    expect(page.locator("#announced")).to_have_text("The run is now completed.", timeout=PATIENCE)
    expect(page.locator("[hx-get]")).to_have_count(0)


def test_rows_are_added_to_a_list_and_enter_starts_the_run(world, page, open_as):
    world.define(scenes.rollout)
    open_as(world.requester, "/workflows/rollout/start")
    page.get_by_label("Version").fill("2.0")
    page.get_by_label("On behalf of").fill("second")
    page.get_by_role("button", name=re.compile("^Add")).click()
    page.wait_for_load_state()
    assert not Run.objects.exists()
    for number, box in enumerate(page.locator(".sf fieldset input[type=text]").all()):
        box.fill(f"region-{number}")
    page.get_by_label("Version").press("Enter")
    page.wait_for_url("**/runs/*")
    run = Run.objects.get()
    assert (run.input["regions"][0], run.on_behalf_of) == ("region-0", "second")


def test_a_stuck_run_is_found_and_settled(world, page, open_as):
    run = scenes.outcome_unknown(world)
    open_as(world.operator, "/stuck")
    page.get_by_role("link", name="payout").click()
    page.get_by_role("link", name="Settle the call").click()
    page.get_by_label("It did not take effect").check()
    page.get_by_label("How did you find out?").fill("The bank has no record of it.")
    page.get_by_role("button", name="Settle the call").click()
    expect(page.get_by_text("Settled as failed by operator")).to_be_visible(timeout=PATIENCE)
    assert world.advance(run).status == "failed"


def test_branches_stand_side_by_side_even_on_a_phone(world, page, open_as):
    page.set_viewport_size({"width": 360, "height": 740})
    open_as(world.viewer, run_path(scenes.wide(world, 2)))
    left, right = (lane.bounding_box() for lane in page.locator(".lane").all())
    assert left["y"] == right["y"]
    assert left["x"] + left["width"] < right["x"]


def test_every_page_is_accessible_and_fits_its_screen(world, page, open_as, clock):
    world.start(scenes.gate("Sign the contract", review=Review(quorum=5, sla=60)))
    world.start(scenes.gate("W" * 200, review=Review(exclude=["newcomer"])))
    clock.shift(61)
    world.sweep()
    nested, unknown = run_path(scenes.nested(world)), run_path(scenes.outcome_unknown(world))
    wide = run_path(scenes.wide(world, 15))
    held = world.start(scenes.refund, amount=10)
    Run.objects.filter(pk=held.pk).update(held_since=held.created_at)
    pages = {
        "held": run_path(world.approve(held)),
        "release": f"{run_path(held)}/release",
        "nested": nested,
        "paid": run_path(scenes.paid(world)),
        "denied": run_path(scenes.denied(world)),
        "unknown": unknown,
        "outside": run_path(scenes.outside(world)),
        "long": run_path(scenes.long(world, 30)),
        "wide": wide,
        "part": f"{wide}/parts/1",
        "event": f"{nested}/events/2",
        "history": f"{nested}/history",
        "cancel": f"{nested}/cancel",
        "settle": f"{unknown}/settle",
        "runs": "/runs",
        "stuck": "/stuck",
        "start": "/start",
        "form": "/workflows/rollout/start",
    }
    assert faults_of(pages, world, page, open_as) == []


def test_every_kind_of_wait_is_accessible_and_fits_its_screen(world, page, open_as):
    every = wait_scenes.of_every_kind(world)
    batch, children = wait_scenes.batch_of(world, 50, run_id="june")
    world.approve(children[0]), world.reject(children[1], comment="Billed twice.")
    Run.objects.filter(pk=children[2].pk).update(status="stalled", error="It keeps crashing.")
    wait_scenes.work(batch)
    pages = {
        "every-kind": run_path(every),
        "untaken": run_path(wait_scenes.with_untaken_callbacks(world)),
        "batch": run_path(batch),
        "child": run_path(children[1]),
        "child-event": f"{run_path(batch)}/events/4",
        "children": f"/runs?parent={batch.pk}&status=rejected",
        "marked": "/runs?status=stalled",
        "cancel-parent": f"{run_path(every)}/cancel",
        "stuck-child": "/stuck",
    }
    assert faults_of(pages, world, page, open_as) == []


def test_a_batch_is_followed_to_a_child_and_back_and_cancelled_once(world, page, open_as):
    run, children = wait_scenes.batch_of(world, 6, run_id="june")
    open_as(world.operator, run_path(run))
    page.get_by_role("link", name="See all 6 child runs").click()
    page.get_by_label("Run ID or person").fill("n3")
    page.get_by_role("button", name="Filter").click()
    expect(page.locator(".run-row")).to_have_count(1)
    page.locator(".run-link").click()
    page.get_by_role("link", name="batch june").click()
    page.get_by_role("link", name="Cancel the run").click()
    expect(page.get_by_text("6 unfinished child runs are cancelled too")).to_be_visible()
    page.get_by_role("button", name="Cancel the run").dblclick()
    expect(page.get_by_role("link", name="6 cancelled")).to_be_visible(timeout=PATIENCE)
    page.reload(), page.go_back()
    assert children[3].audit.filter(kind="run_cancelled").count() == 1


def test_how_to_send_a_callback_stays_open_while_the_page_changes(world, page, open_as):
    run = wait_scenes.with_untaken_callbacks(world)
    page.set_viewport_size({"width": 390, "height": 740})
    open_as(world.viewer, run_path(run))
    page.get_by_text("How to send it").click()
    wait_scenes.send(run, {}, "customs")
    expect(page.get_by_text(re.compile("sent the callback .?customs"))).to_be_visible(
        timeout=PATIENCE
    )
    expect(page.get_by_text("/callbacks/bank")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert Axe().run(page).response["violations"] == []
    with page.expect_download() as download:
        page.get_by_role("link", name="bill.csv").click()
    assert download.value.path().read_bytes() == wait_scenes.SCAN


@pytest.mark.parametrize("of_a_run", [True, False], ids=["run", "inbox"])
def test_a_page_that_polls_says_when_the_server_is_down(world, page, open_as, of_a_run):
    run = scenes.nested(world)
    page.clock.install()
    open_as(world.reviewer, run_path(run) if of_a_run else "/")
    warning = page.get_by_role("alert").filter(has_text="The server is not answering")
    page.context.set_offline(True)
    page.clock.run_for(11_000)
    expect(warning).to_have_count(1, timeout=PATIENCE)
    page.context.set_offline(False)
    page.clock.run_for(11_000)
    expect(warning).to_have_count(0, timeout=PATIENCE)
