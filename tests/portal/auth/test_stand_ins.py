from datetime import UTC, datetime

import pytest

from approvals.accounts.permissions import permit
from approvals.models import StandIn
from approvals.outside_engines.registration import add_outside_workflow
from tests.support.stand_ins import named
from tests.support.web.accounts import ask, signed_in
from tests.support.web.pages import words

NAME = "/accounts/stand-ins/"
FORM = {"stand_in": "second", "first_day": "2040-03-24", "last_day": "2040-03-25"}


@pytest.fixture
def me(world, clock):
    world.define(ask)
    return signed_in(world.reviewer)


def test_both_days_are_whole_days_in_the_zone_that_the_form_showed(world, me):
    me.cookies["time_zone"] = "Asia/Tokyo"
    page = me.post(
        NAME, FORM | {"zone": "Europe/Berlin", "last_day": " 25 march 2040"}, follow=True
    )
    row = StandIn.objects.get()
    # The clocks go forward on the last day.
    assert row.starts_at == datetime(2040, 3, 23, 23, tzinfo=UTC)
    assert row.ends_at == datetime(2040, 3, 25, 22, tzinfo=UTC)
    assert "second for you To come" in words(page)
    assert "until 25 Mar 2040, 21:59 UTC" in words(signed_in(world.second).get("/accounts/"))


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"stand_in": "viewer"}, "Choose someone else who reviews"),
        ({"stand_in": "reviewer"}, "Choose someone else who reviews"),
        ({"stand_in": "a\0"}, "Null characters"),
        ({"last_day": "04/05/2040"}, "This could mean 5 April 2040 or 4 May 2040"),
        ({"last_day": "9999-12-31"}, "Type a date such as"),
        ({"last_day": "2040-03-23"}, "The end is before the start"),
        ({"last_day": "2042-03-23", "zone": "../x"}, "366 days at most"),
    ],
)
def test_a_refusal_names_its_cause_and_keeps_the_entries(me, entries, message):
    page = me.post(NAME, FORM | entries)
    assert (page.status_code, message in words(page)) == (400, True)
    assert 'value="2040-03-24"' in page.text
    assert not StandIn.objects.exists()


def test_it_takes_a_recent_sign_in(me, clock):
    clock.shift(600)
    assert me.post(NAME, FORM)["Location"].startswith("/accounts/reauthenticate/")
    assert not StandIn.objects.exists()


def test_the_page_says_what_is_not_covered_and_either_person_ends_it(world, me):
    permit(world.reviewer, ["review"], [add_outside_workflow("deploy", actor="t")[0]], actor="t")
    end = f"{NAME}{named(world.reviewer, world.second).pk}/end/"
    assert "Not on deploy, which they may not review." in words(me.get("/accounts/"))
    theirs = signed_in(world.second)
    assert "deploy" not in words(theirs.get("/accounts/"))
    assert signed_in(world.third).post(end).status_code == 404
    assert "second no longer stands in for reviewer." in words(theirs.post(end, follow=True))
    assert "second for you" not in words(me.get("/accounts/"))


def test_someone_who_reviews_nothing_is_offered_nobody(world, me):
    viewer = signed_in(world.viewer)
    assert "Stand-in" not in words(viewer.get("/accounts/"))
    refused = viewer.post(NAME, FORM)
    assert (refused.status_code, "third" in refused.text) == (400, False)
