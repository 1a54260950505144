from datetime import timedelta

import pytest
from django.utils import timezone

from approvals.access import access_of, access_of_each
from approvals.accounts.stand_ins import name_stand_in
from tests.support.web.accounts import ask

DAY = timedelta(days=1)


@pytest.fixture(autouse=True)
def workflow(world):
    return world.define(ask)


def named(person, stand_in, by=None, starts=0, ends=1):
    now = timezone.now()
    dates = {"starts_at": now + starts * DAY, "ends_at": now + ends * DAY}
    return name_stand_in(person, stand_in, actor=by or person, **dates)


def test_it_holds_from_its_start_until_its_end(world, clock):
    row = named(world.reviewer, world.second, starts=1, ends=2)
    assert access_of(world.second).stands_for == {}
    clock.shift(DAY)
    assert access_of(world.second).stands_for == {world.reviewer.pk: row.ends_at}
    for access in (access_of(world.second), access_of_each([world.second, world.third])[0]):
        assert [(p.account, p.groups) for p in access.principals] == [
            (world.reviewer, {"reviewers"})
        ]
    clock.shift(DAY)
    assert access_of(world.second).principals == []
