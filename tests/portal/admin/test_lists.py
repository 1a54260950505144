import json
import re
from datetime import timedelta

import pytest
from django.contrib import admin
from django.db import connection
from django.test.utils import CaptureQueriesContext

from approvals.accounts.permissions import permit
from approvals.models import Account, Approval, AuditEntry, Grant
from approvals.sdk import Review
from portal.admin.base import ReadOnlyAdmin
from tests.support.runs import scenes
from tests.support.web.pages import words
from workflows.models import Event, Run, Suspension
from workflows.sdk import suspend_for

from .conftest import address, as_staff, listed

RECORDS = [Run, Approval, Suspension, Grant, Event, AuditEntry]


def keys(*rows):
    return [str(row.pk) for row in rows]


def test_staff_see_only_the_workflows_that_they_may_view(world, paid):
    other = scenes.outcome_unknown(world)
    permit(world.outsider, ["view"], [paid.workflow], actor="test")
    staff = as_staff(world.outsider)
    hidden = [other, other.approvals.get(), other.suspensions.get(), other.events.first()]
    hidden += [other.audit.first(), other.approvals.get().grants.first()]
    for row in [*hidden, AuditEntry.objects.filter(run=None).first()]:
        assert staff.get(address(row)).status_code == 404
        page = staff.get(address(type(row)))
        assert listed(page)
        assert str(row.pk) not in listed(page)
        assert "payout" not in page.text
        assert not listed(staff.get(address(type(row)), {"q": other.run_id}))
    assert "Stuck runs 0" in words(staff.get("/admin/"))
    assert address(Account) not in staff.get(address(paid.approvals.get())).text
    exported = staff.get("/admin/export/", {"format": "jsonl"}).getvalue().splitlines()
    assert {json.loads(line)["runId"] for line in exported[:-1]} == {paid.run_id}


@pytest.mark.parametrize("model", [*RECORDS, Account])
def test_paging_meets_every_row_once_and_counts_nothing(world, console, monkeypatch, model):
    monkeypatch.setattr(ReadOnlyAdmin, "list_per_page", 3)
    scenes.wide(world, 4), *(scenes.paid(world) for _ in range(4))
    seen, query = [], {}
    while True:
        with CaptureQueriesContext(connection) as queries:
            page = console.get(address(model), query)
        assert not [q for q in queries if "COUNT(" in q["sql"] or "OFFSET" in q["sql"]]
        assert len(queries) <= 7
        seen += listed(page)
        if "Next page" not in page.text:
            break
        query = {"after": seen[-1]}
    assert sorted(seen) == sorted(keys(*model.objects.all()))


def test_search_and_filters_narrow_a_list(world, console, paid, clock):
    clock.shift(timedelta(days=2))
    waiting = world.start(scenes.refund, run_id="Invoice-77", amount=1)
    gate, today = world.gate(waiting), f"{waiting.created_at:%d %B %Y}"

    def found(model, **query):
        return listed(console.get(address(model), query))

    assert found(Run, q=" invoice-7 ") == found(Run, status="suspended") == keys(waiting)
    assert found(Run, **{"from": today, "to": today}) == keys(waiting)
    assert found(Run, to="yesterday") == found(Run, status="completed") == keys(paid)
    assert found(Run, q="%") == []
    assert found(Approval, q=str(gate.pk)) == found(Approval, q="order a-1") == keys(gate)
    assert found(Approval, q="INVOICE") == found(Approval, run=waiting.pk) == keys(gate)
    assert found(Suspension, q=gate.suspension_id) == [gate.suspension_id]
    assert len(found(Grant, use="spent", workflow="refund")) == 2
    assert len(found(Event, q="r-1", type="call_started")) == 2
    assert len(found(AuditEntry, about="decisions")) == 3
    assert len(found(AuditEntry, q="outsider")) == 1
    assert len(found(AuditEntry, q="Grant spent")) == 2
    assert len(found(AuditEntry, q="THIRD", about="decisions")) == 1
    assert found(Account, q="SECOND@example") == keys(world.second)


def test_a_query_string_cannot_probe_a_hidden_column(console, paid):
    for start in (paid.key[:2], "zz"):
        assert listed(console.get(address(Run), {"key__startswith": start})) == keys(paid)
        for lookup in ("run__key__startswith", "run__key__gt", "workflow__name", "status__gt"):
            assert len(listed(console.get(address(Approval), {lookup: start}))) == 1


@pytest.mark.parametrize("name", ["o", "p", "e", "all", "_facets", "_popup", "__", "\0"])
def test_djangos_own_parameters_neither_sort_nor_count(world, console, paid, name):
    later = world.start(scenes.refund, run_id="0", amount=1)
    for value in ("0", "2", "-1.key", ""):
        with CaptureQueriesContext(connection) as queries:
            assert listed(console.get(address(Run), {name: value})) == keys(later, paid)
        assert not [q for q in queries if "COUNT(" in q["sql"]]


def test_a_record_cannot_be_looked_up_by_another_column(console, paid):
    for url in (address(Run), f"{address(Run)}{paid.key}/change/", f"{address(Run)}zz/change/"):
        assert console.get(url, {"_to_field": "key"}).status_code == 400


@pytest.mark.parametrize("model", RECORDS)
def test_a_list_leaves_large_json_unread(console, paid, model):
    with CaptureQueriesContext(connection) as queries:
        assert listed(console.get(address(model)))
    large = r'"\."(input|result|request|response_schema|answer|data|arguments)"'
    assert not [q for q in queries if re.search(large, q["sql"])]


def test_djangos_usual_options_extend_an_admin(world, console, paid, monkeypatch):
    class Starter(admin.SimpleListFilter):
        title = parameter_name = "starter"

        def lookups(self, request, model_admin):
            return [("requester", "The requester"), ("bot", "The bot")]

        def queryset(self, request, queryset):
            return queryset.filter(started_by=self.value()) if self.value() else queryset

    @admin.display(description="Shouted")
    def shouted(run):
        return f"{run.status.upper()}\u202e"

    waiting = world.start(scenes.refund, amount=1)
    console.get("/admin/")  # Loading the addresses registers the admins.
    runs = admin.site.get_model_admin(Run)
    monkeypatch.setattr(runs, "list_filter", [Starter, "status"])
    monkeypatch.setattr(runs, "list_display", ["run_id", "workflow__name", shouted])
    monkeypatch.setattr(runs, "fieldsets", [("Outcome", {"fields": [("status", shouted)]})])

    page = console.get(address(Run), {"starter": "requester", "status__exact": "suspended"})
    assert listed(page) == keys(waiting)
    assert f"Run ID Name Shouted {waiting.run_id} refund SUSPENDED" in words(page)
    assert "\u202e" not in page.text
    assert "The bot" in page.text and "status__exact=completed" in page.text
    assert listed(console.get(address(Run), {"starter": "bot"})) == []
    assert "Outcome Status Completed Shouted COMPLETED" in words(console.get(address(paid)))


@pytest.mark.parametrize("value", ["\0", "9" * 30, "-1", "03/04/2025", "x" * 300, "<b>"])
def test_nonsense_in_an_address_is_never_a_server_error(console, paid, value):
    for model in RECORDS:
        query = dict.fromkeys(["q", "run", "from", "workflow", "status"], value)
        for each in (query, {"after": value}):
            page = console.get(address(model), each)
            assert (page.status_code, listed(page)) == (200, [])
        assert console.get(f"{address(model)}{value}/change/").status_code == 404


def test_users_text_stays_text(world, console):
    text = "<script>alert(1)</script>\u202e"
    gate = world.gate(world.start(lambda: suspend_for({text: text}, title=text)))
    for url in (address(Approval), address(gate), address(gate, "reassign")):
        html = console.get(url).text
        assert "&lt;script&gt;" in html
        assert "<script>alert" not in html
        assert "\u202e" not in html


def test_health_counts_gates_and_draws_their_waits(world, root, console, clock):
    assert "Reconciliation has never run" in words(console.get("/admin/"))
    world.start(lambda: suspend_for({}, review=Review(sla=60)))
    decided = world.start(scenes.refund, amount=10)
    clock.shift(timedelta(hours=2))
    world.approve(decided), scenes.wide(world, 3), world.sweep()
    page = console.get("/admin/")
    assert "Open gates 4 Overdue gates 1 Stuck runs 1 Last reconciled just now" in words(page)
    assert "Outbox backlog 7" in words(page)
    assert "time waited. Under 5 min: 3. 5 to 60 min: 0. 1 to 4 hours: 1." in page.text
    assert "time taken. Under 5 min: 0. 5 to 60 min: 0. 1 to 4 hours: 1." in page.text
    clock.shift(600)
    assert "Reconciliation has stopped" in words(console.get("/admin/"))


def test_the_download_streams_and_explains_a_doubtful_date(console, paid):
    reply = console.get("/admin/export/", {"format": "csv", "to": "today"})
    assert reply.streaming
    assert reply["Content-Disposition"].startswith("attachment")
    assert b"grant_spent" in reply.getvalue()
    doubtful = console.get("/admin/export/", {"format": "csv", "from": "03/04/2025"})
    assert doubtful.status_code == 400
    assert "could mean 4 March 2025 or 3 April 2025" in words(doubtful)
