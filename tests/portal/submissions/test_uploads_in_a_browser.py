"""Choosing files in Chromium, at phone width."""

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.support.fake_secrets import GITHUB
from workflows.models import Run

from .support import button, leave_and_come_back, press
from .test_uploads import ADDRESS, claim, result


def file(name, content=b"one"):
    return {"name": name, "mimeType": "text/plain", "buffer": content}


@pytest.fixture
def filled(world, visitor):
    def open_form(javascript=True):
        world.define(claim)
        clerk = visitor(world.requester, javascript=javascript)
        clerk.page.set_viewport_size({"width": 390, "height": 844})
        clerk.page.goto(ADDRESS)
        clerk.page.get_by_label("Payee").fill("Acme")
        clerk.page.get_by_label("Amount").fill("12.50")
        clerk.page.get_by_label("Invoice").set_input_files(file("a.txt"))
        return clerk

    return open_form


def held(page):
    return page.locator(".sf-files li > :first-child")


def test_back_and_reload_keep_files_that_were_only_chosen(world, filled):
    page = filled().page
    long = "Zoë " + "請求書" * 40 + ".txt"
    page.get_by_label("Receipts").set_input_files([file(long), file("c.txt"), file("d.txt")])
    button(page, "Remove c.txt").click()
    for move in (lambda: None, page.reload, lambda: leave_and_come_back(page)):
        move()
        expect(held(page)).to_have_text(["a.txt", long, "d.txt"])
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert Axe().run(page).response["violations"] == []
    page.get_by_label("Invoice").set_input_files(file("b.txt", b"two"))
    with page.expect_navigation():
        button(page, "Start the run").dblclick()
    page.go_back()
    expect(held(page)).to_have_text(["b.txt", long, "d.txt"])
    press(page, "Start the run")
    assert result(world) == ["Acme", "12.50", "b.txt: two", f"{long}: one", "d.txt: one"]


@pytest.mark.parametrize("javascript", [True, False])
def test_a_refused_file_stops_the_form_once_and_the_rest_is_kept(world, filled, javascript):
    page = filled(javascript).page
    bad = [file("big.pdf", b"x" * 11 * 2**20), file("keys.txt", GITHUB.encode()), file("b.txt")]
    page.get_by_label("Receipts").set_input_files(bad)
    press(page, "Start the run")
    page.reload()
    summary = page.locator(".sf-summary")
    expect(summary).to_contain_text("The file big.pdf is larger than the limit of 10 MiB.")
    expect(summary).to_contain_text("The file keys.txt holds a secret")
    assert not Run.objects.exists()
    press(page, "Add item to Tags")
    page.get_by_label("Item 1").fill("rent")
    press(page, "Start the run")
    assert result(world) == ["Acme", "12.50", "a.txt: one", "b.txt: one"]


@pytest.mark.parametrize("javascript", [True, False])
def test_an_empty_file_is_pointed_out(filled, javascript):
    page = filled(javascript).page
    page.get_by_label("Receipts").set_input_files([file("none.txt", b""), file("b.txt")])
    if not javascript:
        press(page, "Add item to Tags")
    expect(held(page)).to_have_text(["a.txt", "none.txt", "b.txt"])
    empty = page.locator(".sf-files li", has_text="Empty file")
    expect(empty).to_contain_text("none.txt")


def test_a_file_that_a_proxy_refuses_costs_nothing_else(filled):
    page = filled().page
    expect(held(page)).to_have_text(["a.txt"])
    page.route("**/start", lambda route: route.fulfill(status=413), times=1)
    page.get_by_label("Invoice").set_input_files(file("b.txt"))
    expect(page.get_by_role("alert")).to_contain_text("b.txt is too large for a proxy")
    expect(page.get_by_label("Payee")).to_have_value("Acme")
    expect(held(page)).to_have_text(["a.txt"])


def test_a_file_chosen_after_the_session_ended_is_kept(world, filled):
    clerk = filled()
    clerk.end_session()
    clerk.page.get_by_label("Order").set_input_files(file("b.txt"))
    press(clerk.page, "Start the run")
    sent_to = clerk.posts[-1].headers["location"]
    clerk.sign_in()
    clerk.page.goto(sent_to)
    press(clerk.page, "Start the run")
    assert result(world) == ["Acme", "12.50", "a.txt: one", "b.txt: one"]
