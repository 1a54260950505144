"""Every registered model, operation and address, as the most powerful account there is."""

import re
from html import unescape

import pytest
from allauth.mfa.models import Authenticator
from allauth.socialaccount.models import SocialAccount
from django.contrib import admin
from django.contrib.auth.models import Group
from django.db import transaction
from django.test import Client
from django.urls import get_resolver

from approvals.accounts.aliases import set_alias
from approvals.accounts.credentials import invite_person
from approvals.accounts.deactivation import deactivate_account
from approvals.accounts.permissions import get_holder
from approvals.accounts.tokens import issue_token
from approvals.gates.assignment import claim
from approvals.grants import contradictions
from approvals.models import (
    Account,
    Approval,
    AuditEntry,
    Charge,
    Grant,
    Invitation,
    Name,
    Policy,
    Question,
    StandIn,
    Token,
    Vote,
)
from portal.admin.base import ReadOnlyAdmin
from portal.models import Delivery, Destination
from portal.notifications.destinations import add_webhook
from portal.notifications.fanout import fan_out
from portal.submissions import keys
from tests.support.runs import scenes, wait_scenes
from tests.support.runs.audited import findings
from tests.support.stand_ins import allowed_by_rule, named
from tests.support.web import accounts
from workflows.actions import unsettled_call
from workflows.models import Callback, Event, Run, Suspension, Workflow
from workflows.store.locking import locked

from .conftest import address, as_staff, signed_in

RECORDS = {Run, Suspension, Approval, Question, Callback, Grant, Event, AuditEntry, Delivery}
RECORDS |= {Policy, Charge}
FOR_SUPERUSERS = {Account, StandIn, Group, Workflow, Destination}
# What someone would post to decide a gate, edit a record or take over an account.
HOSTILE = {
    **dict.fromkeys(["password", "password1", "password2", "new_password1"], "taken-over-1234"),
    **{"decision": "approve", "status": "approved", "answer": "{}", "request": "{}", "input": "{}"},
    **{"is_superuser": "on", "is_service": "on", "action": "delete_selected", "post": "yes"},
}


@pytest.fixture
def scene(world, root):
    """A row of every model, something for every operation, and the secrets that go with them."""
    get_holder("reviewers").user_set.add(root)
    webhook = add_webhook(world.define(scenes.refund), "http://127.0.0.1/hook/path-key", actor="t")
    with locked(scenes.paid(world).pk) as change:
        contradictions.record(change, Grant.objects.get().idempotency_key, "failed")
    scenes.outcome_unknown(world), world.start(lambda: 1 / 0)
    waiting = world.start(scenes.refund, amount=10)
    wait_scenes.with_untaken_callbacks(world), wait_scenes.batch_of(world, 1)
    claim(world.gate(waiting), actor=world.reviewer)
    Run.objects.filter(pk=waiting.pk).update(lease_token="lease-" + "0" * 26)
    Run.objects.filter(pk=waiting.pk).update(held_since=waiting.created_at)
    Account.objects.filter(pk=world.bot.pk).update(is_held=True)
    allowed_by_rule(world), named(world.second, world.requester)
    fan_out()
    set_alias(world.reviewer, "sample-login", actor="test")
    deactivate_account(world.third, actor="test")
    _, invitation = invite_person("newcomer", actor="test")
    tokens = [issue_token(owner, actor="test") for owner in (world.reviewer, world.bot)]
    Authenticator.objects.create(user=world.reviewer, type="totp", data={"secret": "SAMPLE" * 4})
    stored = [
        *Run.objects.values_list("key", "lease_token", "audit_head"),
        *Account.objects.values_list("password"),
        *Token.objects.values_list("digest", "token_key"),
        *Invitation.objects.values_list("digest"),
    ]
    secrets = {invitation, *tokens, "SAMPLE" * 4, "path-key", webhook.secret}
    return secrets | {value for row in stored for value in row if value}


def admins():
    assert get_resolver().url_patterns  # Loading the addresses registers them.
    return admin.site._registry


def operation_slugs():
    return {k.slug for a in admins().values() for k in (*a.operations, *a.list_operations)}


def routes(patterns=None, prefix="/"):
    for pattern in get_resolver().url_patterns if patterns is None else patterns:
        path = prefix + str(pattern.pattern)
        if hasattr(pattern, "url_patterns"):
            yield from routes(pattern.url_patterns, path)
        elif path.startswith("/admin/"):
            yield path


def addresses():
    """Each route under /admin/, for each row that it could be about."""
    models = {address(model): model for model in admins()}
    for route in routes():
        if "<" not in route:
            yield route
            continue
        rows = models[route.partition("<")[0]].objects.order_by("-pk")
        if rows.model is Account:
            rows = rows.filter(username__in=["root", "reviewer", "third", "bot", "newcomer"])
        assert rows.exists(), route
        for row in rows[: 2 if rows.model in (Event, AuditEntry, Delivery, Group) else None]:
            yield route.replace("<str:object_id>", str(row.pk))


def filled(html):
    """What makes the page's own form succeed, if it has one."""
    choices = re.findall(r'type="(?:radio|checkbox|hidden)" name="(\w+)" value="([^"]*)"', html)
    choices += re.findall(r'(?s)<select name="(\w+)".*?<option value="([^"]+)"', html)
    # With the form's ID, every answer would be a redirect to a stored result.
    choices = [(name, value) for name, value in choices if name != keys.FIELD]
    text = dict.fromkeys(["reason", "comment", "name", "username", "alias"], "made-by-the-walk")
    text |= {"email": "walk@example.com", "url": "http://127.0.0.1/walk"}
    text |= {"first_day": "today", "last_day": "today"}
    return text | {name: unescape(value) for name, value in reversed(choices)} | {"role": "staff"}


def links_on(page):
    return re.findall(r'href="(/admin/[^"]+)"', page.text)


def answer_to_post(url, pages, is_offered):
    if url in pages:
        return 405
    shows_a_secret = url.endswith(("/invite/", "/issue-token/", "/add-webhook/"))
    return 200 if is_offered and shows_a_secret else 302


def guarded():
    """What no route may change."""
    people = Account.objects.filter(is_service=False).exclude(username="made-by-the-walk")
    return {
        "decisions": set(Approval.objects.exclude(decided_by=None).values_list("pk", "status")),
        "votes": set(Vote.objects.values_list("pk", "voter", "approves")),
        "gates": list(Approval.objects.order_by("pk").values("request", "answer")),
        "policies": [list(model.objects.order_by("pk").values()) for model in (Policy, Charge)],
        "answers": list(Question.objects.order_by("pk").values("answer", "answered_by")),
        "callbacks": list(Callback.objects.order_by("pk").values()),
        "bars": set(Approval.objects.values_list("pk", "bars__name")),
        "grants": [
            row | {"contradicted_at": None} for row in Grant.objects.order_by("pk").values()
        ],
        "inputs": list(Run.objects.order_by("pk").values("input", "started_by")),
        "people": list(people.values("username", "email", "password")),
        "factors": list(Authenticator.objects.values()) + list(SocialAccount.objects.values()),
        "names": set(Name.objects.filter(account__in=people, is_permanent=True)),
    }


def ways_in():
    """These may be taken away from an existing person, but never added to."""
    existing = Account.objects.filter(is_service=False).exclude(username="made-by-the-walk")
    return {
        *Token.objects.filter(user__in=existing).values_list("digest"),
        *Invitation.objects.filter(account__in=existing).values_list("digest"),
    }


def test_only_our_own_read_only_admins_are_registered(root, rf):
    request = rf.get("/")
    request.user = root
    assert set(admins()) == RECORDS | FOR_SUPERUSERS
    for model_admin in admins().values():
        assert isinstance(model_admin, ReadOnlyAdmin)
        assert not model_admin.get_actions(request)
        assert not model_admin.has_add_permission(request)
        assert not model_admin.has_change_permission(request)
        assert not model_admin.has_delete_permission(request)


def test_no_route_decides_edits_reveals_or_opens_an_account(scene, root, clock):
    console = accounts.signed_in(root)  # Naming a stand-in takes a fresh sign-in.
    before, open_before, audited = guarded(), ways_in(), set()
    slugs, urls = operation_slugs(), list(addresses())
    pages = [url for url in urls if url.split("/")[-2] not in {*slugs, "login"}]
    linked = {link for url in pages for link in links_on(console.get(url))}
    for url in urls:
        entries = AuditEntry.objects.count()
        page = console.get(url, {"format": "jsonl"} if "export" in url else {})
        is_offered = url in linked and url.split("/")[-2] in slugs
        assert page.status_code == (200 if url in pages or is_offered else 302), url
        text = page.getvalue().decode()
        assert "<dd>-</dd>" not in text, url  # Django's way of hiding a field's exception.
        assert AuditEntry.objects.count() == entries, url
        with transaction.atomic():
            reply = console.post(url, HOSTILE | filled(text))
            assert reply.status_code == answer_to_post(url, pages, is_offered), url
            text += reply.content.decode()
            assert not [secret for secret in scene if secret in text], url
            if reply.status_code != 405:
                assert guarded() == before, url
                assert ways_in() <= open_before, url
            if AuditEntry.objects.count() > entries:
                audited.add(url.split("/")[-2])
                assert findings() == [], url
            transaction.set_rollback(True)
    assert slugs - audited == set()


def test_staff_who_only_view_can_change_nothing_and_others_cannot_enter(scene, world):
    viewer, reviewer, anyone = as_staff(world.viewer), signed_in(world.reviewer), Client()
    closed = tuple(address(model) for model in FOR_SUPERUSERS)
    entries = AuditEntry.objects.count()
    for url in {re.sub(r"/[0-9a-f-]+/", "/", url): url for url in addresses()}.values():
        assert anyone.get(url)["Location"].startswith("/accounts/login/?next="), url
        assert reviewer.get(url).status_code == 403, url
        if url.startswith(closed):
            assert viewer.get(url).status_code == 403, url
        if url != "/admin/login/":
            refusal = 403 if url.split("/")[-2] in operation_slugs() else 405
            assert viewer.post(url, HOSTILE | filled("")).status_code == refusal, url
    assert AuditEntry.objects.count() == entries


def test_djangos_own_editing_routes_are_absent(scene, world, console):
    account = f"/admin/approvals/account/{world.reviewer.pk}"
    absent = [f"{account}/password/", f"{account}/delete/", "/admin/approvals/approval/add/"]
    absent += [f"{account}/history/", "/admin/logout/", "/admin/approvals/"]
    absent += ["/admin/autocomplete/", "/admin/password_change/", "/admin/approvals/token/"]
    assert {console.post(url, HOSTILE).status_code for url in absent} == {404}


def test_an_operation_needs_its_csrf_token(scene, root):
    client = Client(enforce_csrf_checks=True)
    client.force_login(root)
    run = Run.objects.get(status="stalled")
    assert client.post(address(run, "cancel"), {"reason": "Why not"}).status_code == 403
    assert unsettled_call(Run.objects.get(pk=run.pk))
