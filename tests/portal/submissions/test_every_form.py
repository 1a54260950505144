"""Every form that changes something, through all that a browser and a slow link can do to it."""

import re
from urllib.parse import urljoin, urlsplit

import pytest
from django.core.cache import cache
from django.urls import resolve
from playwright.sync_api import expect

from tests.support.runs.marked_runs import plant
from tests.support.tables import changed_since, put_back, records
from tests.support.web.bills import CSV, filed, sent_back, upload
from tests.support.web.pages import as_, credit
from tests.support.web.schema_forms import Inputs
from tests.support.web.who_sees_what import table

from .forms import GROUPS
from .support import entries

NEVER_KEPT = re.compile(r"(old)?password\d?|code")
TEXT_AND_VALUES = (
    "it => it.innerText + [...it.querySelectorAll('input, textarea')].map(field => field.value)"
)


@pytest.fixture
def scene(world, configure):
    """All that the forms act on, and one person who may use every one of them."""
    configure()
    me = world.person("root", superuser=True, groups=["reviewers", "governors"])
    scene = plant(world)
    scene.shared = world.gate(
        world.approve(world.start(credit, quorum=2), by=world.second, answer={"amount": 40})
    ).pk
    scene.me = me
    scene.asked = sent_back(world, filed(world, upload("bill.csv", CSV), to=["root"])).pk
    return scene


@pytest.mark.parametrize("group", GROUPS)
def test_every_form_survives_the_browser(visitor, scene, group):
    forms = group(scene)
    person, plain = visitor(scene.me), visitor(None, javascript=False)
    other_tab = person.context.new_page()
    before = records()
    for form in forms:
        try:
            walk(form, person, other_tab, plain)
        except Exception as error:
            error.add_note(f"The form was {form}.")
            raise
        cache.clear()
        put_back({name: before[name] for name in changed_since(before)})
        scene.me.refresh_from_db()


def walk(form, person, other_tab, plain):
    for tab in person.context.pages:
        tab.goto("about:blank")  # A run's page would reload itself on finding its session gone.
    person.context.clear_cookies()
    person.sign_in()
    form.prepare(person)
    page = person.page
    page.goto(form.page)
    typed = fill(page, form)
    before = records()

    if typed and not page.locator("[type=password]").count():
        page.goto("/healthz")
        page.go_back()
        assert keepable(page, form) == typed, "Back lost an entry."
        without_javascript(form, person, plain, typed)

    if form.needs_account:
        person.end_session()
        send(page, form, leaves=True)
        expect(page.get_by_role("heading", level=1)).to_have_text("Sign in")
        assert changed_since(before) == []
        person.sign_in()
        before = records()
        page.reload()
    else:
        person.change_csrf_token()
        send(page, form, leaves=True)
    was_not_recorded(page, form, typed)
    assert changed_since(before) == []

    other_tab.goto(form.page)
    fill(other_tab, form)
    fill(page, form)
    done = {}
    with person.losing_the_first_reply(lambda: done.update(records())) as first:
        reply = send(page, form)
    assert urlsplit(reply.url).path == urlsplit(form.to or form.page).path
    assert reply.headers["location"] == first[0].headers["location"]
    # Showing recovery codes notes that they were seen. Making them again would be audited.
    assert set(changed_since(done)) <= {"mfa_authenticator"}, "The repeat acted again."
    assert (done != before) == form.changes_records
    expect(page.locator(".error, .errorlist")).to_have_count(0)
    assert not re.search("Nothing was changed|not recorded|nothing to", page.inner_text("body"))

    sent, shown = len(person.posts), secrets_on(page)
    if page.url.startswith(person.url):
        page.reload()
        assert secrets_on(page) == shown
        page.go_back()
        expect(page.locator(".masthead")).to_be_visible()
        assert len(person.posts) == sent

    # To the other tab, a colleague has acted first.
    done = records()
    send(other_tab, form)
    if changed_since(done) == [] and not form.page.startswith("/accounts/"):
        left = other_tab.locator("main").evaluate(TEXT_AND_VALUES)
        assert [text for _, text in typed if " " in text and text not in left] == []


def without_javascript(form, person, plain, typed):
    """A browser may forget ticks by itself, but it must bring back all the text."""
    plain.context.clear_cookies()
    plain.context.add_cookies(person.context.cookies())
    plain.page.goto(form.page)
    fill(plain.page, form)
    # A page without the site's Cross-Origin-Opener-Policy, as /healthz is, gets another process,
    # and going back at once can then outrun the old one's note of the fields.
    plain.page.goto("/start")
    plain.page.go_back()
    for name, text in typed:
        field = plain.page.locator(f"[name='{name}']:not([type=checkbox], [type=radio])")
        if field.count():
            expect(field).to_have_value(text)


def fill(page, form):
    """Returns the entries that ought to be kept."""
    for name, value in form.fields.items():
        text = str(value(page) if callable(value) else value)
        match = "^=" if name.endswith(":") else "="
        fields = page.locator(f"main [name{match}'{name}']:not([type=hidden])")
        if not fields.count():
            continue
        kind = fields.first.evaluate(
            "it => (it.closest('details')?.setAttribute('open', ''), it.type)"
        )
        if kind in ("checkbox", "radio"):
            fields.and_(page.locator(f"[value='{text}']")).check()
        elif kind == "select-one":
            fields.select_option(text)
        else:
            fields.fill(text)
    return keepable(page, form)


def keepable(page, form):
    found = entries(page.locator(form.button))
    return [(name, text) for name, text in found if text and not NEVER_KEPT.fullmatch(name)]


def send(page, form, leaves=False):
    """Press the button, and wait for what follows. Returns the reply to the POST."""
    control = page.locator(form.button)
    with page.expect_response(lambda reply: reply.request.method == "POST") as reply:
        if control.get_attribute("hx-post") and not leaves:
            with page.expect_response(lambda reply: reply.request.method == "GET"):
                control.click()
            expect(page.locator(".htmx-request, .htmx-settling")).to_have_count(0)
        else:
            with page.expect_navigation():
                control.click()
    return reply.value


def was_not_recorded(page, form, typed):
    expect(page.get_by_role("alert").filter(has_text="was not recorded")).to_be_visible()
    assert keepable(page, form) == typed
    for field in page.locator("[type=password], [name=code]").all():
        expect(field).to_have_value("")


def secrets_on(page):
    return page.locator(".shown-once, .secret, .codes").all_inner_texts()


def route_of(address, action=None):
    found = resolve(urlsplit(address).path)
    return found.route, found.kwargs.get("action"), action


def test_the_walk_leaves_out_no_route_or_button(scene):
    """`who_sees_what` lists every route and method, as its own tests prove."""
    pressed = re.compile(r"\[name=action\]\[value=(\w+)")
    walked = {
        route_of(form.to or form.page, next(iter(pressed.findall(form.button)), None))
        for group in GROUPS
        for form in group(scene)
    }
    rows = [row for row in table(scene) if not row.address.startswith("/api/")]
    offered = {route_of(r.address, r.body.get("action")) for r in rows if r.method == "POST"}
    client = as_(scene.me)
    for address in (f"/approvals/{scene.shared}", *(r.address for r in rows if r.method == "GET")):
        html = client.get(address).getvalue().decode()
        for form in re.findall(r'<form[^>]* method="post".*?</form>', html, re.DOTALL):
            parsed = Inputs(re.sub(r"<input(?![^>]* value=)", '<input value=""', form))
            assert "form_id" in parsed.data, f"A form on {address} lacks {{% csrf_token %}}."
            to = urljoin(address, parsed.tags[0][1].get("action", ""))
            actions = [it["value"] for _, it in parsed.tags if it.get("name") == "action"]
            offered |= {route_of(to, action) for action in actions or [None]}
    # Ticking all only draws the table again.
    missing = {each for each in offered - walked if each[2] != "tick_all"}
    # These take an authenticator, which tests/portal/auth/test_passkeys_in_a_browser.py has.
    missing = {each for each in missing if "passkey" not in each[0]}
    assert not missing, "Add these to tests/portal/submissions/forms.py."
