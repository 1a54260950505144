import pytest
from django.utils import timezone

from approvals.sdk import Review
from tests.support.runs import wait_scenes
from workflows.sdk import suspend_for

from .conftest import TOKEN


@pytest.mark.parametrize("host", ["10.1.2.3:8000", "under_score", ""])
def test_healthz_needs_no_database_and_no_known_host(client, host):
    # This test asks for no database, so a query would fail it.
    assert client.get("/healthz", headers={"Host": host}).text == "ok"


def test_pages_still_need_a_known_host(client, db, caplog):
    assert client.get("/accounts/login/", headers={"Host": "elsewhere.test"}).status_code == 400
    assert "'elsewhere.test' was refused. Check COUNTERSIGN_BASE_URL" in caplog.text


def test_readyz_asks_the_database(client, db, django_assert_num_queries):
    with django_assert_num_queries(2):
        assert client.get("/readyz").text.splitlines()[0] == "ready"


@pytest.mark.parametrize("header", ["", "Bearer", "Bearer ", f"Bearer {TOKEN}"])
def test_metrics_are_off_until_a_token_is_set(client, header):
    assert client.get("/metrics", headers={"Authorization": header}).status_code == 404


@pytest.mark.parametrize(
    "header", ["", "Bearer ", "Bearer é", f"Basic {TOKEN}", f"Bearer {TOKEN}x"]
)
def test_metrics_refuse_any_other_token(client, scrape, header):
    assert client.get("/metrics", headers={"Authorization": header}).status_code == 401


def test_metrics_follow_the_state_of_runs(world, clock, scrape):
    def ask():
        suspend_for({}, review=Review(sla=60))

    first, second = world.start(ask), world.start(ask)
    assert scrape()["last_sweep_timestamp_seconds",] == 0
    clock.shift(600)
    found = scrape()
    assert found["runs", "ask", "suspended"] == found["open_gates", "ask"] == 2
    assert found["stuck_runs", "overdue"] == found["outbox_messages", "new"] == 2
    assert found["oldest_gate_age_seconds", "ask"] == 600
    assert found["outbox_oldest_age_seconds",] == 600

    world.approve(first)
    world.approve(second)
    world.sweep()
    found = scrape()
    assert found["runs", "ask", "suspended"] == found["open_gates", "ask"] == 0
    assert found["stuck_runs", "overdue"] == found["oldest_gate_age_seconds", "ask"] == 0
    swept = found["last_sweep_timestamp_seconds",]
    assert swept == pytest.approx(timezone.now().timestamp(), abs=100)


def test_each_kind_of_wait_is_counted_apart(world, clock, scrape):
    def of(found, name, workflow):
        kinds = ("gate", "question", "callback", "child", "timer")
        return [found[name, *sorted((kind, workflow))] for kind in kinds]

    run = wait_scenes.of_every_kind(world)
    wait_scenes.sent_back(world)
    clock.shift(600)
    wait_scenes.send(run, {"reference": "R-1"})
    found = scrape()
    assert of(found, "open_waits", "everything") == [1, 1, 0, 1, 1]
    assert of(found, "oldest_wait_age_seconds", "everything") == [600, 600, 0, 600, 600]
    assert of(found, "open_waits", "payable") == [0, 1, 0, 0, 0]
    assert (found["open_gates", "payable"], found["open_gates", "invoice"]) == (0, 1)


@pytest.mark.parametrize("path", ["/accounts/login/", "/api/v1/runs"])
def test_a_body_past_the_limit_is_refused_unread_on_every_route(client, path):
    reply = client.post(path, CONTENT_LENGTH=str(8 * 2**20 + 1))
    assert reply.status_code == 413
    assert "limit of 8 MiB" in reply.text
