"""Parents and children on the pages, and what a viewer of only one of them learns."""

import re
from html import unescape

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from approvals.accounts.permissions import permit
from approvals.gates.decisions import decide
from approvals.runs import cancel_run, retry_run
from portal.web.links import run_path
from tests.support.runs import wait_scenes as scenes
from tests.support.web.pages import words
from workflows.models import Run
from workflows.sdk import child_run, step


def listed(page):
    return re.findall(r'class="run-link" href="([^"]+)"', page.text)


def stall(run):
    Run.objects.filter(pk=run.pk).update(status="stalled", cause="crashing", error="It crashes.")


def test_a_parent_and_its_children_link_to_each_other_and_say_how_each_stands(world, visit, read):
    run, (paid, rejected, stalled, waiting) = scenes.batch_of(world, 4, run_id="june")
    world.approve(paid), world.reject(rejected, comment="Twice."), stall(stalled)
    text = read(scenes.work(run))
    for expected in (
        "Waiting for 2 child runs invoice (n2) Stalled invoice (n3) Suspended",
        'n0 Done Child run invoice Completed · just now "paid 0"',
        "n1 Stopped Child run invoice Rejected",
        "n2 Waiting Child run invoice Stalled It crashes.",
        "n3 Waiting Child run invoice Waiting About",
        "Child runs 1 suspended, 1 stalled, 1 completed, 1 rejected",
        "The child run invoice (n0) completed",
        "The child run invoice (n1) was rejected",
    ):
        assert expected in text
    viewer = visit(world.viewer)
    page = viewer.get(run_path(run)).text
    assert all(f'href="{run_path(child)}"' in page for child in (paid, rejected, stalled, waiting))
    assert f'href="{run_path(run)}"' in viewer.get(run_path(paid)).text
    ended = world.events(run, "suspension_ended")[0]
    assert f"Completed Child run {paid.run_id}" in read(run, f"/events/{ended.seq}")
    assert "Child of batch june" in read(paid)
    assert "started the run As a child of batch june" in read(paid, "/history")
    assert f"stuck (Stalled). It is invoice {stalled.run_id}." in words(viewer.get("/stuck"))


def test_a_viewer_of_the_parent_alone_learns_only_what_the_parent_holds(world, visit, read):
    run, (paid, stalled) = scenes.batch_of(world, 2)
    world.approve(paid), stall(stalled), scenes.work(run)
    permit(world.outsider, ["view"], [run.workflow], actor="test")
    client = visit(world.outsider)
    text = read(run, by=world.outsider)
    assert "1 child run of a workflow that you may not view" in text
    assert 'invoice Completed · just now "paid 0"' in text
    assert "n1 Waiting Child run invoice Waiting" in text
    own = [run_path(run) + suffix for suffix in ("", "/parts/1", "/history", "/events/3")]
    for path in (*own, "/runs", f"/runs?parent={run.pk}", "/stuck"):
        page = client.get(path).text
        for hidden in ("/workflows/invoice/", "It crashes.", "Pay invoice", "badge stalled"):
            assert hidden not in page, path


def test_a_viewer_of_the_child_alone_gets_its_parents_name_and_no_more(world, visit, read):
    run, (child,) = scenes.batch_of(world, 1, run_id="june")
    permit(world.outsider, ["view"], [child.workflow], actor="test")
    assert "Child of batch june" in read(child, by=world.outsider)
    for path in (run_path(child), "/runs", f"/runs?parent={run.pk}"):
        assert "/workflows/batch/" not in visit(world.outsider).get(path).text
    hidden = world.start(lambda: None, run_id="hidden")
    assert "hidden<" not in visit(world.outsider).get(f"/runs?parent={hidden.pk}").text


def test_a_batch_stays_short_and_takes_no_query_for_each_child(world, visit, read):
    client, counted = visit(world.reviewer), []
    for count in (5, 50):
        run, _ = scenes.batch_of(world, count)
        with CaptureQueriesContext(connection) as queries:
            for path in (run_path(run), f"{run_path(run)}/parts/1", f"/runs?parent={run.pk}"):
                assert client.get(path).status_code == 200
        counted.append(len(queries))
    assert counted[0] == counted[1]
    text = read(run)
    assert "Waiting for 50 child runs" in text and "See all 50 child runs" in text
    assert "See their 50 open gates in one table" in text
    assert text.count("Child run invoice") == 12
    assert read(run, "/parts/1").count("Child run invoice") == 50


def test_the_list_marks_children_hides_them_and_narrows_to_one_parents(world, visit):
    other, _ = scenes.batch_of(world, 1)
    run, (paid, waiting) = scenes.batch_of(world, 2, run_id="june")
    world.approve(paid), scenes.work(run)
    client = visit(world.viewer)
    text = words(client.get("/runs"))
    assert f"{waiting.run_id} Child of batch june Suspended Waits for Pay invoice 1" in text
    assert "june Suspended Waits for a child run of invoice" in text
    assert listed(client.get("/runs?top=on")) == [run_path(run), run_path(other)]
    narrowed = client.get(f"/runs?parent={run.pk}")
    assert listed(narrowed) == [run_path(waiting), run_path(paid)]
    assert "Child runs Of batch june" in words(narrowed)
    link = re.search('id="children-completed" href="([^"]+)"', client.get(run_path(run)).text)
    assert listed(client.get(unescape(link[1]))) == [run_path(paid)]


@pytest.mark.parametrize("value", ["x", "0", "9" * 30])
def test_a_parent_that_makes_no_sense_is_explained(world, visit, value):
    assert visit(world.viewer).get(f"/runs?parent={value}").status_code == 400


def test_a_parents_page_is_drawn_again_when_only_its_child_has_changed(world, visit, clock):
    clock.move_to(timezone.now().replace(second=0))
    run, (child,) = scenes.batch_of(world, 1)
    client = visit(world.viewer)
    address = re.search('hx-get="([^"]+)"', client.get(run_path(run)).text)[1]
    assert client.get(address).status_code == 204
    decide(world.gate(child), actor=world.reviewer, approve=True)
    assert "Child run invoice Waiting for a worker" in words(client.get(address))


def test_cancelling_a_parent_shows_on_both_pages(world, read):
    run, (child, _) = scenes.batch_of(world, 2)
    assert "Its 2 unfinished child runs are cancelled too" in read(run, "/cancel", world.operator)
    cancel_run(run, actor=world.operator)
    assert read(run).count("Child run invoice Cancelled") == 2
    assert "The run was cancelled Its parent no longer waits for it." in read(child)


def test_a_retried_parent_keeps_the_failure_beside_the_success(world, visit, read):
    broken = [True]

    @step
    def post():
        assert not broken, "The ledger is closed."

    def ledger():
        return post()

    world.define(ledger)
    run = scenes.work(world.start(lambda: child_run("ledger")))
    assert "that child is retried" in read(run, "/retry", world.operator)
    assert "If it made its parent fail, retry the parent." in read(run.children.get())
    broken.clear()
    retry_run(run, actor=world.operator)
    text = read(scenes.work(run))
    assert re.search("ledger Failed .*The ledger is closed.* Child run ledger Completed", text)
    assert "Child runs 1 completed" in text
    page = visit(world.viewer).get(run_path(run)).text
    links = re.findall(r'class="node-name" id="[^"]+" href="([^"]+)"', page)
    assert links == [run_path(run.children.get())] * 2
