"""Single sign-on against a real OpenID Connect provider on loopback."""

from urllib.parse import parse_qs, urlsplit

import httpx
import pytest
from axe_playwright_python.sync_playwright import Axe
from django.core.exceptions import ImproperlyConfigured
from django.test import Client

from approvals.access import find_account, get_account
from approvals.accounts.credentials import find_invitation, invite_person
from approvals.accounts.profile import set_email
from tests.support.passkeys import Device
from tests.support.processes import free_port
from tests.support.web.accounts import (
    NEW_PASSWORD,
    audited,
    choose_password,
    code_for,
    element,
    give_authenticator,
    manage,
    signed_in,
    try_password,
    who,
)

UNLINKED = "No account here is linked"
FAILED = "did not complete"


@pytest.fixture(autouse=True)
def configured(world, configure):
    configure()


pytestmark = pytest.mark.filterwarnings("ignore:'portal.settings.signin' found in sys.modules")


def at_provider(client, sub, claims, route="/accounts/sso/", form=None, action=""):
    """Sign in at the provider. Returns the address that it sends the browser back to."""
    authorize = client.post(route, form).url
    with httpx.Client(trust_env=False, timeout=60) as browser:
        user = httpx.URL(authorize).copy_with(path=f"/users/{sub}", query=None)
        browser.put(user, json=claims).raise_for_status()
        return browser.post(authorize, data={"sub": sub, "action": action}).headers["location"]


def sso(sub="1", client=None, route="/accounts/sso/", form=None, **claims):
    """Returns who is then signed in, and the text of the page that they land on."""
    client = client or Client()
    landing = client.get(at_provider(client, sub, claims, route, form))
    page = client.get("/accounts/" if landing.url == "/" else landing.url)
    return who(client), page.text


def verified(email):
    return {"email": email, "email_verified": True}


def groups_of(name):
    return {group.name for group in get_account(name).groups.all()}


@pytest.fixture
def key():
    _, key = invite_person("new", actor="test", email="new@example.com", groups=["own"])
    return key


def test_the_sign_in_page_offers_the_provider_and_the_trip_uses_pkce(client, configure):
    configure(NAME="Sample ID")
    assert "Continue with Sample ID" in client.get("/accounts/login/").text
    assert client.get("/accounts/sso/").status_code == 405
    query = parse_qs(urlsplit(client.post("/accounts/sso/").url).query)
    assert query["code_challenge_method"] == ["S256"]
    assert query["redirect_uri"] == ["http://testserver/accounts/sso/callback/"]


def test_a_browser_makes_the_trip_under_our_content_security_policy(key, live_server, page):
    # The provider's own page asks for a stylesheet from the internet.
    page.route(lambda url: urlsplit(url).hostname != "localhost", lambda route: route.abort())
    for path, button in (
        (f"invitation/?key={key}", "Use single sign-on instead"),
        ("login/", "Continue with single sign-on"),
    ):
        page.context.clear_cookies()
        page.goto(f"{live_server.url}/accounts/{path}")
        assert Axe().run(page).violations_count == 0
        page.get_by_role("button", name=button).click()
        page.locator("input[name=sub]").first.fill("browser")
        page.keyboard.press("Enter")
        page.get_by_role("link", name="Account: new").wait_for()


def test_without_a_provider_its_routes_do_not_exist(client, configure):
    configure(ISSUER="", CLIENT_ID="", CLIENT_SECRET="")
    assert "Continue with" not in client.get("/accounts/login/").text
    assert client.post("/accounts/sso/").status_code == 404
    assert client.get("/accounts/sso/callback/").status_code == 404


def test_a_new_person_gets_in_by_the_verified_address_they_were_invited_under(key, client):
    back = at_provider(client, "1", verified("NEW@example.com"), form={"next": "/runs"})
    assert client.get(back).url == "/runs" and who(client) == "new"
    assert find_invitation(key) is None
    assert sso(email="changed@example.com")[0] == "new"
    assert sso("2", **verified("new@example.com"))[0] is None
    assert [entry["identity"] for entry in audited("identity_linked")] == ["1"]


@pytest.mark.parametrize(
    "claims",
    [
        {"email": "new@example.com"},
        {"email": "new@example.com", "email_verified": "false"},
        {"preferred_username": "new"},
        verified("reviewer@example.com"),
        verified("stranger@example.com") | {"groups": ["reviewers"]},
    ],
)
def test_nothing_else_that_a_provider_says_opens_an_account(key, claims):
    name, page = sso(**claims)
    assert name is None and UNLINKED in page


@pytest.mark.parametrize("victim", ["reviewer", "new", "without-email"])
@pytest.mark.parametrize("reinvited", [False, True])
def test_an_operator_cannot_take_an_account_by_changing_its_email(key, victim, reinvited):
    invite_person("without-email", actor="test")
    set_email(get_account(victim), "mine@example.com", actor="operator")
    if reinvited:
        manage("invite", victim)
    assert sso(**verified("mine@example.com"))[0] is None


def test_an_invitation_links_any_identity_once(key):
    assert sso(form={"invitation": key})[0] == "new"
    name, page = sso("2", form={"invitation": key})
    assert name is None and "has been used" in page


def test_one_identity_never_holds_two_accounts(world, key):
    sso(client=signed_in(world.reviewer), route="/accounts/sso/connect/")
    assert "already signs in as reviewer" in sso(form={"invitation": key})[1]
    assert find_invitation(key)


def test_a_person_has_a_password_or_an_identity_never_both(world, client):
    here, elsewhere = signed_in(world.reviewer), signed_in(world.reviewer)
    assert sso(client=here, route="/accounts/sso/connect/")[0] == "reviewer"
    assert who(elsewhere) is None and sso()[0] == "reviewer"
    assert try_password(client, "reviewer").status_code == 200
    assert here.get("/accounts/password/change/").url == "/accounts/"
    assert "another identity" in sso("2", here, "/accounts/sso/connect/")[1]

    choose_password(client, manage("invite", "reviewer")[-1])
    signed_in(world.reviewer, NEW_PASSWORD)
    assert sso()[0] is None


def test_an_older_session_gives_the_password_before_switching(world, clock):
    client = signed_in(world.reviewer)
    clock.shift(301)
    assert client.post("/accounts/sso/connect/").url.startswith("/accounts/reauthenticate/")


def test_someone_with_no_password_can_make_a_token(key, client, clock):
    sso(client=client, form={"invitation": key})
    clock.shift(301)
    assert element(client.post("/accounts/tokens/", {"name": "laptop"}), "token")


def test_mapped_groups_follow_the_claim_at_each_sign_in(key):
    sso(form={"invitation": key}, groups=["reviewers", "Finance Team", "operators", {"odd": 1}])
    assert groups_of("new") == {"own", "reviewers", "finance"}
    sso(groups="Finance Team")
    assert groups_of("new") == {"own", "finance"}
    sso()
    assert groups_of("new") == {"own"}
    assert audited("groups_changed")[-1] == {
        "actor": "single sign-on",
        "subject": "new",
        "before": ["finance", "own"],
        "after": ["own"],
    }


@pytest.mark.parametrize(
    ("name", "claims"),
    [
        ("realm_access.roles", {"realm_access": {"roles": ["reviewers"]}}),
        ("https://example.com/groups", {"https://example.com/groups": ["reviewers"]}),
    ],
)
def test_the_groups_claim_may_be_nested_or_namespaced(key, configure, name, claims):
    configure(GROUPS_CLAIM=name)
    sso(form={"invitation": key}, **claims)
    assert "reviewers" in groups_of("new")


def test_a_deactivated_person_is_refused_and_gains_no_group(key):
    sso(form={"invitation": key})
    manage("deactivate_account", "new")
    name, page = sso(groups=["reviewers"])
    assert name is None and "deactivated" in page and groups_of("new") == {"own"}


def test_the_second_factor_is_still_asked_for(key, client):
    secret = give_authenticator(get_account("new"))
    assert sso(client=client, form={"invitation": key})[0] is None
    client.post("/accounts/2fa/authenticate/", {"code": code_for(secret)})
    assert who(client) == "new"


def test_accounts_are_created_on_request_for_members_of_mapped_groups(configure):
    configure(CREATE_ACCOUNTS="true")
    fresh, member = verified("fresh@example.com"), {"groups": ["reviewers"]}
    assert UNLINKED in sso(**fresh, groups=["other"])[1]
    assert "no verified email" in sso(email="fresh@example.com", **member)[1]
    assert "once had" in sso(**verified("reviewer@example.com"), **member)[1]
    assert "once had" in sso(**fresh, preferred_username="Bot", **member)[1]
    assert find_account("fresh@example.com") is None
    assert sso(**fresh, preferred_username="fresh", **member)[0] == "fresh"


def test_the_same_subject_at_another_issuer_is_someone_else(key, configure, issuer):
    assert sso(form={"invitation": key})[0] == "new"
    configure(ISSUER=issuer.replace("localhost", "127.0.0.1"))
    assert UNLINKED in sso()[1]


def test_a_return_link_works_only_in_the_browser_that_left(key, client):
    back = at_provider(Client(), "1", verified("new@example.com"))
    assert FAILED in client.get(back, follow=True).text and who(client) is None


def test_cancelling_at_the_provider_says_so(client):
    back = at_provider(client, "1", {}, action="deny")
    assert client.get(back).url == "/accounts/login/" and who(client) is None


def test_a_provider_that_is_down_gets_a_message(client, configure):
    back = at_provider(client, "1", {})
    configure(ISSUER=f"http://127.0.0.1:{free_port()}")
    assert FAILED in client.get(back, follow=True).text
    assert FAILED in client.post("/accounts/sso/", follow=True).text


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("CLIENT_SECRET", ""),
        ("ISSUER", "http://id.example.com"),
        ("GROUPS", "theirs="),
        ("GROUPS", "CN=Finance,OU=Groups=finance"),
        ("GROUPS", "reviewers, cn=Finance, dc=example, dc=com"),
        ("GROUPS", r"CN=Finance\, Europe,OU=Groups=finance"),
        ("GROUPS", '"Finance, Europe"=finance'),
        ("GROUPS", "reviewers,Finance, Europe=finance"),
        ("GROUPS", '{"theirs": "ours"'),
        ("GROUPS", '{"theirs": ["ours"]}'),
        ("GROUPS", '["reviewers", "finance"]'),
        ("AUTH_METHOD", "private_key_jwt"),
        ("CREATE_ACCOUNTS", "perhaps"),
    ],
)
def test_a_wrong_setting_is_named(configure, name, value):
    with pytest.raises(ImproperlyConfigured, match=f"COUNTERSIGN_OIDC_{name}"):
        configure(**{name: value})


def test_a_first_passkey_takes_a_fresh_visit_to_the_provider_by_this_session(world, clock):
    me, add, claims = Client(), "/accounts/passkeys/add/", verified("new@example.com")
    invite_person("new", actor="test", email="new@example.com")
    assert sso(client=me, **claims)[0] == "new"
    clock.shift(301)
    sso(**claims)  # In another browser.
    made = Device().create(me.post("/accounts/passkeys/ask/add/", {"name": "Key"}).json()["create"])
    entries = {"name": "Key", "passkey_made": made}
    assert "first show that it is you" in me.post(add, entries).text
    assert not audited("passkey_added")
    assert "Your browser asks" in sso(client=me, form={"next": add}, **claims)[1]
    me.post(add, entries)
    assert audited("passkey_added")
