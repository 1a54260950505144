"""A real worker whose database, broker or own processes fail while steps are under way."""

import os
import signal
from contextlib import contextmanager
from urllib.parse import urlsplit

import kombu
import psycopg
import pytest

from tests.support import needs
from tests.support.installation.hanging import LEASE_SECONDS, Hanging, is_running
from tests.support.processes import free_port, scratch_database, wait_for


@pytest.fixture(scope="module")
def web(tmp_path_factory):
    """The web process and beat run, on RabbitMQ."""
    with (
        scratch_database(needs.postgresql_url()) as url,
        Hanging(
            tmp_path_factory.mktemp("site"),
            DATABASE_URL=url,
            CELERY_BROKER_URL=needs.rabbitmq_url(),
        ) as site,
    ):
        site.manage("migrate")
        site.seed()
        site.beat()
        site.serve("web")
        yield site


@pytest.fixture
def site(web):
    environment = web.environment.copy()
    yield web
    web.environment = environment
    for process in web.processes[2:]:
        web.kill(process)


@contextmanager
def refusing_connections(site):
    """Yields a connection from before."""
    url = site.environment["DATABASE_URL"]
    allow = f"ALTER DATABASE {urlsplit(url).path[1:]} ALLOW_CONNECTIONS "
    with (
        psycopg.connect(url, autocommit=True) as earlier,
        psycopg.connect(needs.postgresql_url(), autocommit=True) as admin,
    ):
        admin.execute(allow + "false")
        try:
            yield earlier
        finally:
            admin.execute(allow + "true")


def wait_for_a_sweep(site, after):
    swept = f"SELECT 1 FROM approvals_sweep WHERE finished_at > '{after}'"
    wait_for(lambda: site.query(swept), "a sweep")


def holds(database, condition, name):
    query = f"SELECT {condition} FROM workflows_run WHERE run_id = %s"
    return lambda: database.execute(query, [name]).fetchone()[0]


def test_a_worker_goes_on_while_the_database_refuses_new_connections(site):
    site.worker()
    pid = site.hang("refused")
    with refusing_connections(site) as database:
        two_leases_on = f"due_at > updated_at + interval '{3 * LEASE_SECONDS} s'"
        wait_for(holds(database, two_leases_on, "refused"), "the lease to be renewed")
        site.release("refused")
        wait_for(holds(database, "status = 'completed'", "refused"), "the step's result")
    assert site.pids("refused") == [pid]


def test_a_runner_that_cannot_connect_leaves_the_runs_to_one_that_is_connected(site):
    worker = site.worker()
    connected = site.hang("connected")
    (supervisor,) = children(worker.pid)
    os.kill(supervisor, signal.SIGSTOP)
    site.start("hanging", "offered", name="offered")
    with refusing_connections(site):
        (other,) = set(children(supervisor)) - {connected}
        os.kill(other, signal.SIGKILL)
        os.kill(supervisor, signal.SIGCONT)
        assert wait_for(lambda: site.pids("offered"), "the run to begin") == [connected]
    for name in ("connected", "offered"):
        site.finish(name)
    assert f"Runner {other} died with status -9" in worker.log.read_text()


def test_a_step_that_outlasts_an_outage_keeps_its_lease(site):
    worker = site.worker()
    pid = site.hang("outlasting")
    with refusing_connections(site) as database:
        database.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
            "WHERE datname = current_database() AND pid <> pg_backend_pid()"
        )
        wait_for(holds(database, "due_at < now()", "outlasting"), "the lease to lapse")
        (supervisor,) = children(worker.pid)
        os.kill(supervisor, signal.SIGSTOP)  # So that the sweep is first to reconnect.
        (back,) = database.execute("SELECT now()").fetchone()
    wait_for_a_sweep(site, back)
    os.kill(supervisor, signal.SIGCONT)
    wait_for(lambda: site.call("reviewer", "/runs").is_success, "the web process")
    site.finish("outlasting")
    assert site.pids("outlasting") == [pid]


def test_a_full_worker_holds_no_message_for_rabbitmq_to_time_out(site):
    ((before,),) = site.query("SELECT now()")
    worker = site.worker("--concurrency=1")
    wait_for_a_sweep(site, before)  # So it has declared its queues, and takes from them.
    site.hang("full")
    for n in range(8):
        site.start("hanging", f"full-{n}", name=f"full-{n}")
    wait_for(lambda: site.query("SELECT 1 FROM workflows_worker WHERE waiting = 8"), "a backlog")
    with kombu.Connection(site.environment["CELERY_BROKER_URL"]) as broker:

        def runs_queue():
            name = f"{site.environment['COUNTERSIGN_QUEUE_PREFIX']}.runs"
            return broker.default_channel.queue_declare(name, passive=True)

        wait_for(lambda: runs_queue().message_count == 0, "the messages to be taken")
        site.kill(worker)  # RabbitMQ puts back what was not acknowledged.
        wait_for(lambda: runs_queue().consumer_count == 0, "RabbitMQ to notice")
        assert runs_queue().message_count == 0
    site.release("full")


def test_runs_go_on_with_the_broker_down_and_sigterm_lets_a_step_finish(site):
    site.environment["CELERY_BROKER_URL"] = f"redis://127.0.0.1:{free_port()}/0"
    worker = site.worker()
    pid = site.hang("unheard")
    os.killpg(worker.pid, signal.SIGTERM)
    wait_for(lambda: "Stopping" in worker.log.read_text(), "the signal to arrive")
    site.release("unheard")
    assert worker.wait(90) == 0
    assert (site.status("hanging", "unheard"), site.pids("unheard")) == ("completed", [pid])
    assert not site.query(f"SELECT 1 FROM workflows_worker WHERE name LIKE '%:{worker.pid}'")


@pytest.mark.parametrize("victim", ["main", "supervisor"])
def test_no_process_of_a_worker_outlives_its_main_one_or_its_supervisor(site, victim):
    worker = site.worker()
    runner = site.hang(victim, "hold the GIL")
    (supervisor,) = children(worker.pid)
    os.kill(worker.pid if victim == "main" else supervisor, signal.SIGKILL)
    try:
        assert worker.wait(90) == (-signal.SIGKILL if victim == "main" else 1)
        wait_for(lambda: not (is_running(supervisor) or is_running(runner)), "the others to end")
    finally:
        site.release(victim)


def test_a_hangup_is_for_the_main_process_alone(site):
    """Under nohup, a shell that closes still sends one to the whole group."""
    worker = site.worker()
    runner = site.hang("hangup")
    for pid in (*children(worker.pid), runner):
        os.kill(pid, signal.SIGHUP)
    site.release("hangup")
    wait_for(lambda: worker.poll() or site.status("hanging", "hangup") == "completed", "the step")
    assert (worker.poll(), site.pids("hangup")) == (None, [runner])


def test_autoscale_is_refused(site):
    worker = site.worker("--autoscale=8,2")
    assert worker.wait(45) == 1
    assert "Remove --autoscale" in worker.log.read_text()


def test_a_worker_for_housekeeping_alone_executes_no_runs(site):
    prefix = site.environment["COUNTERSIGN_QUEUE_PREFIX"]
    ((before,),) = site.query("SELECT now()")
    worker = site.worker("-Q", f"{prefix}.sweeps,{prefix}.outbox", "--pool=processes", "-c2")
    wait_for_a_sweep(site, before)
    assert children(worker.pid) == []


def children(pid):
    with open(f"/proc/{pid}/task/{pid}/children") as listed:
        return [int(child) for child in listed.read().split()]
