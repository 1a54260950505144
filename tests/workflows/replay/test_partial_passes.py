"""A resume of a wide `parallel` runs only the branches that it wakes, to the same effect."""

import random
from functools import partial

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from approvals.gates.decisions import decide
from approvals.runs import resume_run
from tests.support.effects import WorkerDied, dies, note, pay
from workflows import limits
from workflows.primitives import parallel as primitive
from workflows.replay.journal import Journal
from workflows.runtime.executor import divergence
from workflows.sdk import Rejected, parallel, step, suspend_for
from workflows.store import checkpoints


@pytest.fixture(autouse=True)
def three_is_wide(monkeypatch):
    monkeypatch.setattr(primitive, "WIDE", 3)


def fan_out(function, names="abcd", **options):
    return parallel({name: partial(function, name) for name in names}, **options)


def ask(name):
    return suspend_for(name, {})


def test_a_decision_runs_and_reads_only_its_own_branch(world, log, monkeypatch):
    monkeypatch.undo()
    entered, read, index = [], [], Journal._index

    def invoice(n):
        entered.append(n)
        note(n)
        suspend_for(n, connectors=[pay.call(n)])
        pay(n)
        return parallel(check=partial(ask, n), file=partial(note, n))

    run = world.start(lambda: parallel({str(n): partial(invoice, n) for n in range(40)}))
    entered.clear()
    monkeypatch.setattr(Journal, "_index", lambda it, rows: [read.extend(rows), index(it, rows)])
    world.approve(run, "7")
    assert ("paid", 7, "EUR") in log
    read.clear()  # Each event is read once, by the pass after the one that wrote it.
    world.approve(run, "7.check", by=world.second)
    assert entered == [7, 7] and len(world.gates(run)) == 39
    assert {row[2].partition('"/')[0] for row in read} == {"", "0", '0/"7'}


def test_opening_a_gate_does_not_look_through_the_runs_others(world):
    run = world.start(lambda: fan_out(lambda name: [ask(name), ask(name)]))
    with CaptureQueriesContext(connection) as captured:
        world.approve(run, "a")
    assert len(world.gates(run)) == 4
    assert not [query for query in captured if "kind = 'gate'" in query["sql"]]


def test_a_nested_join_replays_only_the_branch_that_it_is_in(world):
    entered = []

    def region(name):
        entered.append(name)
        return [fan_out(ask, "xyz"), ask("next")]

    run = world.start(lambda: fan_out(region))
    entered.clear()
    for key in ("b.z", "b.x", "b.y"):
        world.approve(run, key)
    assert set(entered) == {"b"} and "b" in world.gates(run)


def test_names_that_differ_in_case_are_different_branches(world, log):
    def region(name):
        return fan_out(lambda tax: [note(name + tax), ask(tax)], "xyz" if name == "eu" else "x")

    run = world.start(lambda: fan_out(region, ["eu", "EU", "e%"]))
    decide(world.gate(run, "eu.y"), actor=world.reviewer, approve=True)
    assert world.approve(run, "EU.x").status == "suspended" and len(log) == 5


def test_an_answer_that_arrives_during_a_pass_is_not_missed(world, log):
    entered = []

    @step
    def approve_c():
        decide(world.gate(run, "c"), actor=world.reviewer, approve=True)

    def branch(name):
        entered.append(name)
        ask(name)
        return approve_c() if name == "a" else note(name)

    run = world.start(lambda: fan_out(branch))
    entered.clear()
    assert world.approve(run, "a").status == "suspended"
    assert (log, entered) == (["c"], ["a", "c"])


def test_a_rejection_withdraws_the_gates_of_branches_that_were_skipped(world):
    run = world.reject(world.approve(world.start(lambda: fan_out(ask)), "a"), "b")
    assert run.status == "rejected" and not run.suspensions.filter(state="open")
    assert (run.checkpoint_seq, run.checkpoint) == (0, None)


def test_a_branch_that_only_replays_beside_its_siblings_does_not_stall(world):
    def numbered():
        numbers = iter(range(9))
        return fan_out(lambda _: ask(next(numbers)))

    run = world.approve(world.start(numbered), "c")
    assert run.status == "suspended" and not world.events(run, "run_stalled")


@pytest.mark.parametrize("how", ["resume", "crash", "check"])
def test_what_must_see_every_branch_does(world, clock, how):
    changed = []

    @step
    def crash():
        if not changed:
            raise WorkerDied

    def branch(name):
        ask(name + "".join(changed) if name == "d" else name)
        crash()

    run = world.start(lambda: fan_out(branch))
    if how == "crash":
        dies(world.approve, run, "a")
        clock.shift(3_600)
    changed.append("!")
    if how == "check":
        assert "another request" in divergence(run)
        return
    if how == "resume":
        resume_run(run, actor=world.operator)
    world.sweep()
    assert world.advance(run).cause == "diverged"


def test_the_limit_on_open_waits_counts_those_of_skipped_branches(world, monkeypatch):
    monkeypatch.setattr(limits, "OPEN_WAITS", 4)
    run = world.start(lambda: fan_out(lambda name: [ask(name), fan_out(ask, "xy")]))
    assert "limit of 4 open waits" in world.approve(run, "a").error


def random_program(rng, depth=0):
    kinds = ["gate", "gate", "step", "raise"][: 3 + (rng.random() < 0.1)]
    program = [rng.choice(kinds) for _ in range(rng.randint(1, 2) if depth else 0)]
    if depth < 3 and rng.random() < (1, 0.5, 0.2)[depth]:
        inner = {name: random_program(rng, depth + 1) for name in "abcd"[: rng.randint(2, 4)]}
        program.insert(rng.randint(0, len(program)), (inner, rng.random() < 0.7))
    return program


def interpret(program):
    results = []
    for item in program:
        if item == "raise":
            raise Rejected("nobody")
        if isinstance(item, str):
            results.append((note if item == "step" else ask)(len(str(results))))
        else:
            branches = {name: partial(interpret, inner) for name, inner in item[0].items()}
            results.append(str(parallel(branches, return_exceptions=item[1])))
    return results


@pytest.mark.parametrize("seed", range(8))
def test_partial_passes_write_what_full_passes_do(world, monkeypatch, seed):
    program = random_program(random.Random(seed))
    workflow = world.define(lambda: [interpret(program), ask("last")])

    def journal():
        rng, run = random.Random(seed), world.start(workflow)
        while gates := world.gates(run):
            for key in rng.sample(sorted(gates), min(len(gates), rng.randint(1, 2))):
                fresh = world.person(f"reviewer-{run.pk:05}-{run.event_count}-{key}")
                fresh.groups.set(world.reviewer.groups.all())
                decide(gates[key], actor=fresh, approve=rng.random() < 0.85)
            world.advance(run)
            if run.checkpoint:
                whole = checkpoints.read_whole(run)
                assert run.checkpoint["openSuspensions"] == whole.open_suspensions
                assert run.checkpoint["size"] == pytest.approx(whole.size, rel=0.25)
        said = [(e.type, e.position, e.data.get("request")) for e in world.events(run)]
        asked = sorted((s.position, s.resume_count, s.requested_by) for s in run.suspensions.all())
        # Its key is padded, since requests hold the lengths of names.
        return str([run.status, run.result, said, asked]).replace(f"reviewer-{run.pk:05}-", "")

    partly = journal()
    monkeypatch.setattr(primitive, "WIDE", 10**6)
    assert partly == journal()


def test_a_nested_join_does_not_have_its_branch_change_an_item_twice(world, log):
    def flow():
        amounts = dict.fromkeys("abcd", 100)

        def region(name):
            amounts[name] += 5
            fan_out(ask, "xyz")
            note(amounts[name])

        fan_out(region)

    run = world.start(flow)
    for key in ("b.x", "b.y", "b.z"):
        world.approve(run, key)
    assert log == [105]
