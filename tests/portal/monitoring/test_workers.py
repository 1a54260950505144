"""What the probes, the metrics, Health, Stuck, a run's page and the API make of workers' rows."""

import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from approvals.accounts.permissions import permit
from approvals.runs import cancel_run
from approvals.stuck.detection import find_stuck
from approvals.stuck.reasons import Reason
from portal.api.serializers import SummarySerializer
from portal.web.links import run_path
from tests.portal.admin.conftest import as_staff, signed_in
from tests.support.runs.worker_rows import body, pending, running, worker
from tests.support.web.pages import words
from workflows.models import Run, Worker
from workflows.runtime import registry
from workflows.sdk import sleep
from workflows.workers import Workers

from .conftest import WITH_TOKEN

pytestmark = pytest.mark.usefixtures("clock")


@pytest.fixture
def full(world):
    """A worker whose slots are all held, and the run that has waited two minutes for one."""
    fetches = [body(running(world), age=age) for age in (30, 90)]
    worker(*fetches, body(running(world, "payroll"), "wire", "call"), slots=3, waiting=1)
    return pending(world, waited=120)


@pytest.mark.parametrize(
    ("rows", "each", "overall"),
    [
        ([], [], "dead"),
        ([{}], ["working"], "working"),
        ([{"slots": 1}], ["full"], "full"),
        ([{"waiting": 1}], ["full"], "full"),
        ([{"silent": 14}], ["working"], "working"),
        ([{"slots": 1, "silent": 16}], ["dead"], "dead"),
        ([{"silent": 50_000}], ["dead"], "dead"),
        ([{"states": ["retiring", "working"]}], ["working"], "working"),
        ([{"states": ["blocked", "working"]}], ["blocked"], "working"),
        ([{"states": ["frozen", "working"], "slots": 1}], ["frozen"], "full"),
        ([{"states": ["blocked", "blocked"]}], ["blocked"], "blocked"),
        ([{"states": ["frozen", "frozen"]}], ["frozen"], "frozen"),
        ([{"slots": 1}, {}], ["full", "working"], "working"),
        ([{"silent": 60}, {"slots": 1}], ["full", "dead"], "full"),
        ([{"silent": 601}, {}], ["working"], "working"),
    ],
)
def test_states_and_what_readyz_makes_of_them(world, client, rows, each, overall):
    for row in rows:
        worker(body(running(world)), **row)
    assert [report.state for report in Workers().shown] == each
    plain, strict = client.get("/readyz"), client.get("/readyz?workers")
    assert plain.status_code == 200
    assert plain.text.startswith(f"ready\nworkers: {overall} (")
    expected = (200, "ready") if overall == "working" else (503, "not ready")
    assert (strict.status_code, strict.text.splitlines()[0]) == expected


def test_a_worker_that_crashes_at_every_start_does_not_slow_the_probe(db, client):
    counted = []
    for _ in range(2):
        for _ in range(25):
            worker(silent=60)
        with CaptureQueriesContext(connection) as queries:
            client.get("/readyz")
        counted.append(len(queries))
    assert counted[0] == counted[1]


@pytest.mark.parametrize(
    ("token", "header"), [("", ""), ("", "Bearer "), ("right", ""), ("right", "Bearer wrong")]
)
def test_readyz_names_nothing_to_strangers(client, settings, full, token, header):
    settings.COUNTERSIGN_METRICS_TOKEN = token
    assert client.get("/readyz", headers={"Authorization": header}).text == (
        "ready\nworkers: full (working=0 full=1 blocked=0 frozen=0 dead=0 slots=3 busy=3)\n"
    )


def test_readyz_names_the_steps_to_the_metrics_token(client, scrape, full):
    worker(name="two\nlines", silent=40)
    assert client.get("/readyz?workers", headers=WITH_TOKEN).text.splitlines()[2:] == [
        'worker "host-a:41": full (slots=3 busy=3)',
        'worker "two\\nlines": dead (silent=40s)',
        'step "fetch" of "orders": 2 (oldest=90s)',
        'call "wire" of "payroll": 1 (oldest=5s)',
    ]


def test_metrics_tell_a_full_worker_from_a_dead_one(world, clock, scrape, full):
    worker(body(running(world), abandoned=True), name="host-b:7", slots=1, waiting=1)
    found = scrape()
    assert (found["workers", "full"], found["workers", "dead"]) == (2, 0)
    assert (found["worker_slots",], found["worker_slots_busy",]) == (4, 3)
    assert found["runs_waiting_for_slot",] == found["stuck_runs", "workers_full"] == 1
    assert found["work_under_way", "fetch", "orders", "step"] == 2
    assert found["oldest_work_age_seconds", "fetch", "orders", "step"] == pytest.approx(90)
    assert found["abandoned_work", "fetch", "orders", "step"] == 1

    clock.shift(20)
    found = scrape()
    assert (found["workers", "full"], found["workers", "dead"]) == (0, 2)
    assert found["worker_slots",] == found["runs_waiting_for_slot",] == 0
    assert (found["stuck_runs", "workers_full"], found["stuck_runs", "no_worker"]) == (0, 1)
    assert not [key for key in found if "fetch" in key]


def test_made_up_step_names_make_a_bounded_number_of_series(world, scrape):
    run = running(world)
    worker(*(body(run, f"order-{n}") for n in range(80)))
    series = {key: value for key, value in scrape().items() if key[0] == "work_under_way"}
    assert (len(series), sum(series.values())) == (51, 80)


def test_stuck_blames_the_steps_that_fill_the_worker_and_then_its_death(world, clock, full):
    operator = signed_in(world.operator)
    told = words(operator.get("/stuck"))
    assert (
        "but every worker is full. Slots in use: 3 of 3. "
        "The slots are held by the step fetch of orders (2), the call wire of payroll (1)."
    ) in told
    assert "beat" not in told and "No worker alive" not in told
    clock.shift(20)
    told = words(operator.get("/stuck"))
    assert "It is ready to go on, but no worker is alive." in told
    assert "fetch" not in told and "beat" not in told


@pytest.mark.parametrize(
    ("row", "reason", "why"),
    [
        ({"waiting": 1}, Reason.WORKERS_FULL, "no more slots for its workflow"),
        ({"states": ["blocked"]}, Reason.WORKERS_FULL, "processes are blocked"),
        ({"states": ["frozen"], "slots": 1}, Reason.NO_WORKER, "processes are frozen"),
        ({}, Reason.NO_WORKER, "though one has room"),
    ],
)
def test_other_causes_of_a_wait_for_a_worker(world, row, reason, why):
    worker(body(running(world)), **row)
    pending(world, waited=30)
    run = pending(world, waited=61)
    (found,) = find_stuck(None)
    assert (found.run, found.reason) == (run, reason)
    assert why in found.why


def test_a_slot_would_not_help_a_run_whose_code_is_missing(full):
    del registry.definitions["orders"]
    assert [(found.reason, found.cause) for found in find_stuck(None)] == [
        (Reason.NO_WORKER, "version_missing")
    ]


def test_a_late_timer_is_blamed_on_beat_alone_while_a_worker_is_alive(world, clock):
    world.start(lambda: sleep(1))
    clock.shift(120)
    assert find_stuck(None)[0].remedy.how.startswith("Start beat and a worker")
    worker()
    assert find_stuck(None)[0].remedy.how.startswith("A worker is alive, so check beat")


@pytest.mark.parametrize(
    ("kind", "named", "advice"),
    [
        ("step", "the step fetch", "have the step given a timeout="),
        ("call", "the call fetch", "not stop or undo the call"),
    ],
)
def test_work_is_stuck_after_ten_minutes(world, clock, kind, named, advice):
    run = running(world)
    worker(body(run, kind=kind, age=599))
    assert find_stuck(None) == []
    clock.shift(2)
    (found,) = find_stuck(None)
    assert (found.run, found.reason) == (run, Reason.SLOW)
    assert found.why == f"It has been in {named} for 10 minutes, on the worker host-a:41."
    assert advice in found.remedy.how
    cancel_run(run, actor=world.operator)
    assert find_stuck(None) == []


def test_old_work_that_a_run_does_not_wait_for_is_not_stuck(world):
    run = running(world)
    worker(body(run, age=900, abandoned=True), body(run))
    worker(body(run, age=900), states=["frozen", "working"])
    worker(body(run, age=900), silent=60)
    assert find_stuck(None) == []


def test_a_run_that_looped_has_its_own_advice(world):
    Run.objects.filter(pk=running(world).pk).update(status="stalled", cause=Run.Cause.LOOPING)
    assert "the loop in the workflow function" in find_stuck(None)[0].remedy.how


def test_health_tells_a_full_worker_from_a_dead_one(world, clock, full):
    console = as_staff(world.operator)
    told = words(console.get("/admin/"))
    assert "alive but full, and 1 run waits for a slot. The slots are held by the step" in told
    assert "host-a:41 Full 3 of 3" in told
    assert re.search(r"Step fetch 2 in orders The oldest is in run \S+ Began 1 minute ago", told)
    clock.shift(20)
    told = words(console.get("/admin/"))
    assert "No worker is alive" in told and "host-a:41 Dead" in told and "fetch" not in told


@pytest.mark.parametrize("state", ["blocked", "frozen", "retiring"])
def test_health_names_a_troubled_runner_s_process_and_its_runs(world, state):
    run, elsewhere = running(world), running(world)
    worker(body(run), body(elsewhere, "other") | {"pid": 1}, states=[state, "working"])
    told = words(as_staff(world.operator).get("/admin/"))
    assert f"is {state}. Runs under way in it: {run.run_id}" in told
    assert re.findall(r"Its runner, process (\d+)", told) == ["0"]
    assert "in process 1 of host-a:41" in told and told.count(elsewhere.run_id) == 1


def test_having_no_worker_is_not_logged_at_every_probe(db, client, caplog):
    assert (client.get("/readyz?workers").status_code, caplog.records) == (503, [])


def test_people_see_the_names_only_of_workflows_that_they_may_view(world, full):
    hidden = Worker.objects.get().work[2]["run"]
    worker(body(Run.objects.get(pk=hidden), "wire", "call", age=900), slots=1)
    permit(world.outsider, ["view"], [full.workflow], actor="test")
    client = as_staff(world.outsider)
    for path in ("/stuck", "/admin/", run_path(full)):
        told = words(client.get(path))
        assert "fetch of orders (2), work of workflows that you may not view (2)" in told
        assert "wire" not in told and "payroll" not in told


def test_a_runs_page_and_summary_show_what_is_under_way(world):
    run, viewer = running(world), signed_in(world.viewer)
    poll = re.search(r'hx-get="([^"]+/live[^"]+)"', viewer.get(run_path(run)).text)[1]
    assert viewer.get(poll).status_code == 204
    worker(body(run, "<b>old</b>", age=60, abandoned=True), body(run), body(running(world), "x"))
    told = words(viewer.get(poll))
    assert "Under way Step <b>old</b> Abandoned Since" in told
    assert re.search(r"Step fetch Since [^.]+, on the worker host-a:41\.", told)
    summary = SummarySerializer(run).data["underWay"]
    assert [(b["kind"], b["name"], b["worker"], b["abandoned"]) for b in summary] == [
        ("step", "<b>old</b>", "host-a:41", True),
        ("step", "fetch", "host-a:41", False),
    ]
    assert summary[0]["since"] < summary[1]["since"]

    Run.objects.filter(pk=run.pk).update(status="completed", due_at=None)
    told = words(viewer.get(run_path(run)))
    assert "Abandoned" in told and "fetch" not in told


def test_health_says_why_a_full_worker_has_free_slots(world):
    worker(body(running(world)), waiting=1)
    told = words(as_staff(world.operator).get("/admin/"))
    assert "fetch of orders (1). The free slots are kept for other workflows." in told
