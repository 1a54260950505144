"""Every route, as each kind of caller. The table is in `who_sees_what`."""

import json
import re
from collections import defaultdict
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit

import pytest
import time_machine
from django.contrib.sessions.models import Session
from django.core.cache import cache
from django.test import Client
from django.urls import get_resolver, resolve
from django.utils import timezone

from approvals.accounts.deactivation import deactivate_account
from approvals.accounts.profile import set_superuser
from approvals.accounts.tokens import issue_token
from approvals.models import Approval, AuditEntry, Grant
from approvals.signing import jwks, keyring
from portal.monitoring.probes import PROBES
from tests.support.runs.marked_runs import CAST, PLANTED, join, markers_in, plant
from tests.support.sampling import cases
from tests.support.tables import changed_since, records, undone
from tests.support.web.pages import Tab
from tests.support.web.who_sees_what import KNOWN, OK, SIGN_IN, VIEW, table
from tests.support.world import PASSWORD

METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
# The least and the most powerful callers, who also try the methods that a route has no row for.
TRY_EVERY_METHOD = {"anonymous", "staff_outsider", "reviewer", "superuser"}
METRICS_TOKEN = "sample-" + "metrics-token-for-tests"
CSRF = "c" * 32
# A form's masked CSRF token and its ID.
PER_PAGE = re.compile(r'name="(csrfmiddlewaretoken|form_id)" value="[^"]*"')
# ES256 signs the same text differently each time. What is signed is still compared.
SIGNATURE = re.compile(r'(?<=\.)[\w-]{86}(?=")')


class Reply(NamedTuple):
    outcome: str | int
    text: str  # With its headers.


class Caller:
    """Sends all that the account has: its session, its API token and a CSRF token."""

    def __init__(self, account):
        self.client = Client(enforce_csrf_checks=True)
        self.cookies, self.headers = {"csrftoken": CSRF}, {"X-CSRFToken": CSRF}
        if account:
            self.headers["Authorization"] = f"Bearer {issue_token(account, actor='test')}"
            browser = Client()
            browser.post("/accounts/login/", {"login": account.username, "password": PASSWORD})
            if session := browser.cookies.get("sessionid"):
                self.cookies["sessionid"] = session.value
        self.sessions = list(Session.objects.all())

    def send(self, method, address, body=None, headers=None):
        self.client.cookies.clear()
        self.client.cookies.load(self.cookies)
        if method in ("GET", "HEAD"):
            content = ()
        elif address.startswith("/api/"):
            content = (json.dumps(body), "application/json")
        else:
            content = (urlencode(body), "application/x-www-form-urlencoded")
        sent = self.headers if headers is None else headers
        response = self.client.generic(method, address, *content, headers=sent)
        if re.match(r"[^?]*\?sent=", response.get("Location", "")):  # Where its result is shown.
            response = self.client.get(response["Location"], headers=sent)
        if "sessionid" in response.cookies:  # Signing out must not pass for later refusals.
            for session in self.sessions:
                session.save()
        text = (response.serialize_headers() + response.getvalue()).decode()
        to_sign_in = response.get("Location", "").startswith("/accounts/login/")
        if response.status_code == 401 or to_sign_in or "HX-Refresh" in response:
            return Reply(SIGN_IN, text)
        return Reply(OK if response.status_code < 400 else response.status_code, text)


@pytest.fixture(autouse=True)
def still_clock_and_metrics(settings):
    settings.COUNTERSIGN_METRICS_TOKEN = METRICS_TOKEN
    with time_machine.travel(timezone.now(), tick=False):
        yield


def caller_for(world, name):
    account = join(world, name)
    caller = Caller(account)
    if name == "deactivated":
        deactivate_account(account, actor="test")
    return caller


def routes(patterns, prefix=""):
    for pattern in patterns:
        route = prefix + str(pattern.pattern).removeprefix("^")
        if hasattr(pattern, "url_patterns"):
            yield from routes(pattern.url_patterns, route)
        else:
            yield route


def by_route(rows):
    grouped = defaultdict(list)
    for row in rows:
        path = urlsplit(row.address).path
        grouped[path if path in PROBES else resolve(path).route].append(row)
    return grouped


def other_methods(rows, name):
    """Each method that a route has no row for, with what it may answer."""
    for listed in by_route(rows).values():
        taken = {row.method: row for row in listed}
        for method in (method for method in METHODS if method not in taken):
            if method == "HEAD" and (row := taken.get("GET")):
                signs_in = row.address.startswith("/accounts/sso/callback/")
                yield method, row, {405 if signs_in else row.expected(name)}
                continue
            row = listed[-1]
            # Probes answer any method alike, and django-allauth's pages take more than they use.
            is_lenient = row.address.startswith(("/accounts/", "/admin/login/", *PROBES))
            usual = {405, row.expected(name)}
            yield method, row, usual | {OK} if is_lenient else usual - {OK}


def test_every_route_has_a_row(world):
    assert set(by_route(table(plant(world)))) == {*routes(get_resolver().url_patterns), *PROBES}


@pytest.mark.parametrize("name", cases(reversed(CAST)))
def test_each_caller_gets_what_the_table_says(world, name):
    caller, rows = caller_for(world, name), table(plant(world))
    keyring.load()  # As a server does when it starts.
    before, faults, seen = records(), [], set()

    def check(method, row, outcomes):
        reply = caller.send(method, row.address, row.body)
        seen.update(found := markers_in(reply.text))
        if reply.outcome not in outcomes:
            faults.append(f"{method} {row.address} {row.body}: {reply.outcome}, not {outcomes}")
        if found and (name not in VIEW or row.expected(name) == SIGN_IN):
            faults.append(f"{method} {row.address} shows {found}")

    for row in rows:
        if row.method == "GET":
            check("GET", row, {row.expected(name)})
    assert changed_since(before) == [], "A GET changed these tables."

    for method, row, outcomes in other_methods(rows, name) if name in TRY_EVERY_METHOD else ():
        check(method, row, outcomes)
    for row in rows:
        if row.method != "GET" and not row.changes_for(name):
            check(row.method, row, {row.expected(name)})
    assert changed_since(before) == [], "A request that should do nothing changed these tables."

    likeliest_first = sorted(before, key=lambda table: table != AuditEntry._meta.db_table)
    cache.clear()  # Those requests used up the password form's allowance.
    for row in rows:
        if row.changes_for(name):
            with undone():
                check(row.method, row, {OK})
                if not any(changed_since({t: before[t]}) for t in likeliest_first):
                    faults.append(f"{row} did nothing")
    assert not faults, "\n".join(faults)
    assert seen == (PLANTED if name in VIEW else set())


@pytest.mark.parametrize("name", cases(sorted(KNOWN - VIEW)))
def test_nothing_shows_an_outsider_that_the_marked_runs_exist(world, name):
    """Lists, counts, searches, exports and refusals read the same with those runs and without."""
    caller = caller_for(world, name)
    deactivate_account(world.third, actor="test")  # As `plant` does. A colleague is no secret.
    jwks()  # A key that is made on first use would differ.

    def replies(rows):
        for row in rows:
            holds_keys = re.match("/accounts/.", row.address)  # And nothing of runs.
            if not holds_keys and not (row.is_marked and name in row.allowed):
                text = caller.send(row.method, row.address, row.body).text
                yield str(row), SIGNATURE.sub("", PER_PAGE.sub("", text))

    with undone():
        rows = table(plant(world))
        with_them = dict(replies(rows))
    for request, text in replies(rows):
        assert with_them[request] == text, request


def test_the_metrics_hold_no_marker(world):
    plant(world)
    headers = {"Authorization": f"Bearer {METRICS_TOKEN}"}
    reply = Caller(None).send("GET", "/metrics", headers=headers)
    assert 'countersign_open_gates{workflow="payout"} 4' in reply.text
    assert not markers_in(reply.text)


@pytest.mark.parametrize("name", ["reviewer", "superuser"])
def test_a_session_changes_nothing_without_its_csrf_token(world, name):
    caller, rows = caller_for(world, name), table(plant(world))
    from_elsewhere = {"X-CSRFToken": CSRF, "Origin": "https://elsewhere.example"}
    before = records()
    for row in (row for row in rows if row.method != "GET"):
        refusal = SIGN_IN if row.address.startswith("/api/") else 403
        for headers in ({}, from_elsewhere):
            reply = caller.send(row.method, row.address, row.body, headers)
            assert reply.outcome == refusal, str(row)
    assert changed_since(before) == []


@pytest.mark.parametrize("decision", ["approve", "reject"])
def test_a_requester_who_is_a_reviewer_and_a_superuser_is_refused_on_every_route(world, decision):
    set_superuser(world.requester, True, actor="test")
    gate = plant(world).gate
    own, colleague = Caller(world.requester), Caller(world.reviewer)
    page, listing = f"/approvals/{gate}", "/workflows/payout/runs/waiting/gates"
    api, console = "/api/v1/approvals", "/admin/approvals/approval"
    [item] = re.findall(r'name="(item:[^"]+)"', Tab(world.reviewer, listing).html)
    pressed, decided = {"action": decision, item: "on"}, {"decision": decision}
    to_self = {"to": world.requester.pk, "reason": "Mine."}
    in_words, code = "You asked for this", '"self_decision"'
    before = records()

    for caller, address, body, outcome, told in [
        (own, page, pressed, 403, in_words),
        (own, page, {"action": "claim"}, 403, in_words),
        (own, listing, pressed, OK, in_words),
        (own, f"{api}/{gate}/decide", decided, 403, code),
        (own, f"{api}/{gate}/decide", decided | {"amend": True}, 403, code),
        (own, f"{api}/batch/decide", {"items": [{"id": str(gate), **decided}]}, OK, code),
        (own, f"{api}/{gate}/claim", {}, 403, code),
        (own, f"{api}/{gate}/delegate", {"to": "requester"}, 403, code),
        (colleague, f"{api}/{gate}/delegate", {"to": "REQUESTER@example.com"}, 403, code),
        (colleague, page, {"action": "delegate", "to": "requester"}, 403, "cannot be handed"),
        (own, f"{console}/{gate}/reassign/", to_self, 400, "valid choice"),
        (own, f"{console}/{gate}/change/", {"status": "approved", "_save": "Save"}, 405, ""),
        (own, f"{console}/", {"action": decision, "_selected_action": gate}, 405, ""),
    ]:
        reply = caller.send("POST", address, body)
        assert (reply.outcome, told in reply.text) == (outcome, True), (address, body)
    assert changed_since(before) == []

    assert colleague.send("POST", listing, pressed).outcome == OK
    assert Approval.objects.get(pk=gate).decided_by == world.reviewer
    assert Grant.objects.filter(approval=gate).exists() == (decision == "approve")
