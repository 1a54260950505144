"""A default worker on PostgreSQL, and `serve` on SQLite, with steps that wait, hang and crash."""

import os
import resource
import signal
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from tests.support import needs
from tests.support.installation.hanging import Hanging, is_running
from tests.support.processes import scratch_database, wait_for


@pytest.fixture(scope="module", params=["worker", "serve"])
def installation(request, tmp_path_factory):
    with ExitStack() as stack:
        settings = {}
        if request.param == "worker":
            url = stack.enter_context(scratch_database(needs.postgresql_url()))
            settings = {"DATABASE_URL": url, "CELERY_BROKER_URL": needs.redis_url()}
        site = stack.enter_context(Hanging(tmp_path_factory.mktemp("site"), **settings))
        site.manage("migrate")
        site.seed()
        site.manage("permit", "reviewer", "manage", "--all")
        if settings:
            site.environment["PGAPPNAME"] = "worker"
            site.worker()
            del site.environment["PGAPPNAME"]
            site.beat()
        site.serve("web" if settings else "serve")
        wait_for(lambda: site.query("SELECT 1 FROM workflows_worker"), "the worker")
        yield site


@pytest.fixture
def site(installation):
    wait_for(lambda: [*installation.states().values()] == ["working"] * 2, "a worker at rest")
    return installation


def test_hundreds_of_steps_wait_at_once_and_stop_nothing_else(site):
    for n in range(260):
        site.start("hanging", f"crowd-{n}", name=f"crowd-{n}", how=["query", "await query"][n % 2])
        assert n % 10 or site.connections() <= 20
    wait_for(lambda: len(site.reported("work")) >= 200 and site.reported("waiting"), "a full share")
    assert {body["name"] for body in site.reported("work")} == {"query", "await-query"}
    wait_for(lambda: len(site.pids("crowd")) >= 200, "each to have made its query", seconds=30)
    assert site.connections() <= 20
    site.works("behind-a-crowd")
    site.release("crowd")
    unfinished = "SELECT 1 FROM workflows_run WHERE status <> 'completed' AND run_id LIKE 'crowd%'"
    wait_for(lambda: not site.query(unfinished), "the crowd to finish")
    assert len(site.pids("crowd")) == 260


@pytest.mark.parametrize("how", ["hold the GIL", "block the loop"])
def test_a_step_that_blocks_its_process_keeps_its_lease_and_stops_nothing_else(site, how):
    name = how.split()[-1]
    pid = site.hang(name, how)
    wait_for(lambda: site.states()[pid] == "blocked", "the supervisor to notice")
    assert [body["name"] for body in site.reported("work")] == [how.lower().replace(" ", "-")]
    site.works(f"beside-{name}")
    wait_for(lambda: len(site.states()) == 3, "a new runner, which takes two leases")
    site.finish(name)
    assert site.pids(name) == [pid]


def test_a_cancel_frees_the_slot_and_stops_an_async_step(site):
    site.hang("unwanted", "await")
    site.hang("deaf")
    for name in ("unwanted", "deaf"):
        site.call("reviewer", f"/workflows/hanging/runs/{name}/cancel", {}).raise_for_status()
    wait_for(lambda: site.reported("busy") == 0, "the slots")
    wait_for(lambda: "cancelled unwanted" in site.effects(), "the async step to be cancelled")
    wait_for(lambda: not is_running(site.pids("deaf")[0]), "the other's process to be replaced")


def test_a_cancel_frees_a_call_s_slot_and_lets_it_finish(site):
    site.begin_call("ongoing")
    site.call("reviewer", "/workflows/calling/runs/ongoing/cancel", {}).raise_for_status()
    wait_for(lambda: [body["abandoned"] for body in site.reported("work")] == [True], "the slot")
    assert site.reported("busy") == 0
    site.release("ongoing")
    wait_for(lambda: "call_completed" in str(site.read("/workflows/calling/runs/ongoing/events")))


def test_a_runner_that_gathers_hung_bodies_is_replaced_once_its_healthy_call_has_ended(site):
    pid = site.begin_call("healthy")
    for n in range(80):
        site.start("hanging", f"hung-{n}", name=f"hung-{n}", how="time out")
    wait_for(lambda: pid in site.pids("hung") and site.states()[pid] == "retiring", "it to retire")
    site.works("after-retiring")
    for _ in range(2):  # The supervisor has looked at it again since.
        seen = site.reported("seen_at")
        wait_for(lambda seen=seen: site.reported("seen_at") != seen)
    assert is_running(pid)
    site.finish("healthy", "calling")
    wait_for(lambda: not any(map(is_running, site.pids("hung"))), "the hung bodies to be gone")
    assert "TimeoutError" in site.read("/workflows/hanging/runs/hung-0")["error"]


def test_a_branch_pays_while_its_siblings_hang(site):
    site.start("overlapping", "fan", name="fan", branches=60)
    wait_for(lambda: len(site.pids("fan")) == 60, "every branch to begin")
    site.approve(site.gate("fan")).raise_for_status()
    wait_for(lambda: "paid fan" in site.effects(), "the payment")
    assert site.connections() <= 20
    site.finish("fan", "overlapping")
    assert len(site.pids("fan")) == 60 and site.steps_of("fan") == ["prepared", "paid"]


def test_an_endless_loop_stalls_its_run_until_it_is_fixed(site):
    for name, swallows in (("plain", False), ("stubborn", True)):
        site.start("looping", name, name=name, swallows=swallows)
    for name in ("plain", "stubborn"):
        site.reach("looping", name, "stalled")
        error = site.read(f"/workflows/looping/runs/{name}")["error"]
        assert " s with no durable call" in error and "endless loop at hanging_flows.py:" in error
    wait_for(lambda: not is_running(site.pids("stubborn")[0]), "its process to be replaced")
    site.release("plain")
    site.call("reviewer", "/workflows/looping/runs/plain/resume", {}).raise_for_status()
    site.reach("looping", "plain", "completed")


def test_a_frozen_runner_loses_its_leases(site):
    pid = site.hang("frozen")
    os.kill(pid, signal.SIGSTOP)
    try:
        wait_for(lambda: len(site.pids("frozen")) == 2, "another runner to take over")
        site.finish("frozen")
    finally:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)


def test_a_step_that_crashes_its_process_stalls_no_other_run(site):
    names = [f"bystander-{n}" for n in range(4)]
    for name in names:
        site.hang(name)
    site.hang("poison", "crash")
    for pid in set(site.pids("bystander")):  # So each of them has only its last chance left.
        os.kill(pid, signal.SIGKILL)
    wait_for(lambda: len(site.pids("bystander")) == 8 and len(site.pids("poison")) == 2)
    for pid in set(site.pids("bystander")[4:] + site.pids("poison")[1:]):
        os.kill(pid, signal.SIGKILL)
    wait_for(lambda: len(site.pids("bystander") + site.pids("poison")) > 10, "a last chance")
    site.release("poison")
    site.release("bystander")
    site.reach("hanging", "poison", "stalled")
    for name in names:
        site.reach("hanging", name, "completed")
    assert site.pids("poison")[2] not in site.pids("bystander")


def test_a_step_can_end_a_process_that_it_forked(site):
    site.start("hanging", "forks", name="forks", how="end a process")
    wait_for(lambda: site.status("hanging", "forks") in ("completed", "failed"), "the step")
    assert site.status("hanging", "forks") == "completed"


def test_output_that_cannot_be_written_ends_no_runner(site):
    pid = site.hang("mute", "close the output")
    wait_for_reports(site, 2)
    site.finish("mute")
    assert site.pids("mute") == [pid]


def test_a_call_goes_on_while_no_new_runner_can_be_started(site):
    pid = site.begin_call("scarce")
    (other,) = site.states().keys() - {pid}
    supervisor = int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])
    usual = resource.prlimit(supervisor, resource.RLIMIT_NOFILE)
    resource.prlimit(supervisor, resource.RLIMIT_NOFILE, (4, usual[1]))
    os.kill(other, signal.SIGKILL)
    wait_for(lambda: [*site.states()] == [pid] or not is_running(pid), "a try at a new runner")
    resource.prlimit(supervisor, resource.RLIMIT_NOFILE, usual)
    site.finish("scarce", "calling")
    assert site.pids("scarce") == [pid]


def wait_for_reports(site, count):
    seen = set()

    def enough():
        seen.update(site.query("SELECT seen_at FROM workflows_worker"))
        return len(seen) > count

    wait_for(enough, "the worker to report")
