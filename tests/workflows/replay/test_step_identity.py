"""Replay tells a step from others of the same name, and follows one that its author moved."""

import os
import socket
import tempfile
import time
from dataclasses import dataclass
from datetime import datetime
from functools import partial

import pytest
from django.utils.functional import SimpleLazyObject
from pydantic import BaseModel

from approvals.runs import retry_run
from tests.support.runs import older
from workflows.errors import InvalidInput
from workflows.runtime.executor import divergence
from workflows.sdk import step, suspend_for


class Staging:
    @staticmethod
    @step
    def host():
        return "staging"


class Prod:
    @staticmethod
    @step
    def host():
        return "prod"


def in_module(module, decorator="@step", body="'staging'"):
    names = {"__name__": module, "step": step}
    exec(f"{decorator}\ndef host(): return {body}", names)
    return names["host"]


class Site:
    def __init__(self, name, api_key=""):
        self._name, self.api_key, self.calls = name, api_key, 0

    def plain_host(self):
        return self._name

    @step
    def host(self):
        self.calls += 1
        return self._name


class Mirror(Site):
    pass


@dataclass
class Region:
    name: str


class Zone(BaseModel):
    name: str


def closure(name):
    return step(lambda: name)


def host_of(name):
    return name


def before_a_gate(call):
    return lambda: [call(), suspend_for("?")][0]


def forget_identities(run):
    """Leave the journal as the first release wrote it."""
    for event in run.events.filter(type="step_completed"):
        data = {key: event.data[key] for key in ("name", "argumentsDigest", "result")}
        run.events.filter(pk=event.pk).update(data=data)
    older.upgrade()
    run.refresh_from_db()


NAMESAKES = {
    "classes": lambda: (Staging.host, Prod.host),
    "modules": lambda: (in_module("staging"), in_module("prod")),
    "closures": lambda: (closure("staging"), closure("prod")),
    "closures over objects": lambda: [
        (lambda region: step(lambda: region.name))(Region(name)) for name in ("staging", "prod")
    ],
    "closures over models": lambda: [
        (lambda zone: step(lambda: zone.name))(Zone(name=name)) for name in ("staging", "prod")
    ],
    "tuples": lambda: (closure(("eu", 1)), closure(("eu", 2))),
    "amounts": lambda: (closure(10.5), closure(11.5)),
    "none": lambda: (closure(None), closure("prod")),
    "bound defaults": lambda: [step(lambda name=name: name) for name in ("staging", "prod")],
    "lambdas": lambda: (step(lambda: "staging"), step(lambda: "prod")),
    "partials": lambda: [step(partial(host_of, name)) for name in ("staging", "prod")],
    "instances": lambda: (Site("staging").host, Site("prod").host),
    "subclasses": lambda: (Site("staging").host, Mirror("staging").host),
    "bound methods": lambda: [step(Site(name).plain_host) for name in ("staging", "prod")],
    "names": lambda: [step(name=name)(lambda: "staging") for name in ("staging", "prod")],
    "a name given up": lambda: (in_module("staging", "@step(name='host')"), Prod.host),
}


@pytest.mark.parametrize("pair", NAMESAKES.values(), ids=NAMESAKES)
def test_another_step_of_the_same_name_is_a_divergence(world, pair):
    staging, prod = pair()
    run = world.start(before_a_gate(staging))
    world.define(before_a_gate(prod))
    assert "the step" in (divergence(run) or "")
    assert world.approve(run).cause == "diverged"

    world.define(before_a_gate(pair()[0]))
    assert divergence(run) is None


@pytest.mark.parametrize("name", ["old.host", "host"])
@pytest.mark.parametrize("first_release", [False, True])
def test_a_step_moves_under_the_name_that_it_had(world, name, first_release):
    run = world.start(before_a_gate(in_module("old")))
    if first_release:
        forget_identities(run)
    world.define(before_a_gate(step(name=name)(lambda: "moved and renamed")))
    assert world.approve(run).result == "staging"


@pytest.mark.parametrize("first_release", [False, True])
def test_a_step_that_stays_may_take_any_name(world, first_release):
    run = world.start(before_a_gate(in_module("old")))
    if first_release:
        forget_identities(run)
    world.define(before_a_gate(in_module("old", "@step(name='find-host')")))
    assert world.approve(run).result == "staging"


def test_a_divergence_says_how_to_move_a_step(world):
    run = world.start(before_a_gate(in_module("old")))
    world.define(before_a_gate(in_module("new")))
    assert "the step host (new.host)" in divergence(run) and 'name="old.host"' in divergence(run)


def test_a_journal_of_the_first_release_is_matched_by_bare_name(world):
    run = world.start(before_a_gate(Staging.host))
    forget_identities(run)
    assert divergence(run) is None
    world.define(before_a_gate(closure("staging")))
    assert "holds the step host, but" in divergence(run)


def test_a_new_body_a_rotated_key_and_an_object_s_own_state_are_no_divergence(world):
    site = Site("staging", api_key="first")
    run = world.start(lambda: [in_module("a")(), site.host(), site.host(), suspend_for("?")])
    site.api_key = "second"
    edited = in_module("a", body="'edited'")
    world.define(lambda: [edited(), site.host(), site.host(), suspend_for("?")])
    assert world.approve(run).result == ["staging", "staging", "staging", {}]


class Pages:
    def __init__(self, number=0):
        self.number = number

    @step
    def following(self):
        self.number += 1

    @step
    def current(self):
        return self.number


def count_on_an_object():
    pages = Pages()
    return [pages.following(), pages.following(), pages.current(), step(lambda: pages.number)()][2]


def count_in_a_closure():
    count = 0
    for _ in range(2):

        @step
        def following():
            nonlocal count
            count += 1

        following()
    return step(lambda: count)()


@pytest.mark.parametrize("count", [count_on_an_object, count_in_a_closure])
def test_what_steps_change_identifies_no_step(world, count):
    assert world.approve(world.start(before_a_gate(count))).result == 2


CIRCUMSTANCES = {
    "process": lambda: os.getpid(),
    "host": lambda: f"worker@{socket.gethostname()}",
    "seconds": lambda: int(time.time()),
    "fractions": lambda: (time.time(), time.monotonic()),
    "nanoseconds": lambda: time.time_ns(),
    "timestamp": lambda: datetime.now().isoformat(),
    "file name": lambda: f"backup_{datetime.now():%Y%m%d%H%M%S}.sql",
    "temporary folder": lambda: tempfile.mktemp(),
}


@pytest.mark.parametrize("read", CIRCUMSTANCES.values(), ids=CIRCUMSTANCES)
def test_where_and_when_a_step_was_made_does_not_identify_it(world, clock, monkeypatch, read):
    run = world.start(before_a_gate(lambda: closure(read())()))
    clock.shift(3 * 86_400)
    monkeypatch.setattr(os, "getpid", lambda: 54321)
    monkeypatch.setattr(socket, "gethostname", lambda: "another-host")
    assert divergence(run) is None


@pytest.mark.parametrize(
    ("make", "call"),
    [("Site", "{}.host()"), ("Site", "step({}.plain_host)()"), ("closure", "{}()")],
)
def test_what_a_module_keeps_in_a_variable_may_be_set_up_anew(world, make, call):
    def deployed(called, **addresses):
        names = {"step": step, "suspend_for": suspend_for}
        names |= {name: globals()[make](address) for name, address in addresses.items()}
        exec(f"def flow(): return [{call.format(called)}, suspend_for('?')]", names)
        return names["flow"]

    run = world.start(deployed("staging", staging="https://old", prod="https://prod"))
    world.define(deployed("staging", staging="https://new", prod="https://prod"))
    assert divergence(run) is None
    world.define(deployed("renamed", renamed="https://old"))
    assert divergence(run) is None
    world.define(deployed("prod", prod="https://prod"))
    assert "another value for" in divergence(run)


def test_an_object_s_variable_excuses_only_the_object_s_own_values(world):
    def deployed(region):
        names = {"step": step, "partial": partial, "hosts": Hosts(), "region": region}
        exec("def call(): return step(partial(hosts.of, region))()", names)
        return before_a_gate(names["call"])

    class Hosts:
        def of(self, region):
            return region

    run = world.start(deployed("eu"))
    world.define(deployed("us"))
    assert "another value for argument 1" in divergence(run)


def test_a_lazy_object_that_a_step_holds_is_left_alone(world):
    unready = SimpleLazyObject(lambda: 1 / 0)
    assert world.start(lambda: step(lambda: unready is None)()).result is False


def test_a_failed_step_may_be_set_up_anew_before_its_retry(world):
    def divide(by):
        return lambda: step(lambda: 6 // by)()

    run = world.start(divide(0))
    world.define(divide(2))
    assert world.advance(retry_run(run, actor=world.operator)).result == 3


def test_a_name_is_what_pages_and_errors_call_the_step(world):
    run = world.start(lambda: step(name="find-host")(lambda: 1 / 0)())
    assert run.error.startswith("StepFailed: find-host failed")


@pytest.mark.parametrize("name", ["", 7, "x" * 201])
def test_a_bad_name_is_refused_when_declared(name):
    with pytest.raises(InvalidInput, match="A step's name"):
        step(name=name)


def test_a_name_is_given_by_keyword():
    with pytest.raises(TypeError, match="name="):
        step("find-host")
