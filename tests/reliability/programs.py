"""Generated programs in the language of `model`, and a workflow that carries them out."""

import asyncio
import threading
import time
from contextlib import suppress
from functools import partial
from queue import SimpleQueue

from hypothesis import strategies as st

from approvals.sdk import Review, connector
from tests.support.runs.checker import Effect
from tests.support.world import YES_OR_NO
from workflows.errors import CountersignError
from workflows.sdk import (
    ask,
    child_run,
    current_run,
    idempotency_key,
    parallel,
    sleep,
    step,
    suspend_for,
    wait_for_callback,
)

REVIEWERS = ("reviewer", "second", "third", "fourth", "fifth", "sixth")
_MOMENT = 0.001
_NUMBER = {"type": "integer"}
_ERRORS = {"failed": ValueError, "lost": ConnectionResetError}


def tried(*statement):
    return ("try", [statement])


def _sequences(parts):
    return st.lists(parts, min_size=1, max_size=3).map(lambda chosen: sum(chosen, ()))


def _joins(branches, concurrency, fewest):
    names = st.sampled_from(["a", "b", "a.b", "main"])
    bodies = st.dictionaries(names, branches, min_size=fewest, max_size=3)
    return st.tuples(st.just("parallel"), bodies, st.booleans(), concurrency)


_gates = st.tuples(
    st.just("gate"),
    st.sampled_from([1, 1, 2]),
    st.sampled_from([None, None, 50]),
    st.sampled_from([1, 2, 0]),
    st.booleans(),
    st.just(False),
)
_CALLS = [
    *[tried("call", "plain", "done")] * 2,
    tried("call", "async", "done"),
    ("call", "plain", "done"),
    tried("call", "async", "failed"),
]
_SLOW = tried("call", "slow", None)
_STALLING = [_SLOW, _SLOW, ("call", "plain", "lost"), tried("call", "async", "lost")]
_STEPS = [
    *(("step", kind, False) for kind in ("plain", "async", "timed")),
    ("sleep", 20),
    tried("hang", "plain"),
    ("step", "plain", True),
    tried("step", "async", True),
    ("hang", "async"),
]
_calls, _steps = st.sampled_from(_CALLS + _STALLING), st.sampled_from(_STEPS)
# Most gates have a call after them, as in real workflows. A slow one may be asked for again.
_plain = st.one_of(
    st.tuples(_gates, _calls),
    st.tuples(_gates, _calls | _steps),
    st.tuples(_gates | _calls | _steps),
    st.just((("loop", 2, [("gate", 1, None, 1, False, False), _SLOW]),)),
)
# These end the same way in any order: none shares a grant, and none stalls its siblings.
_independent = _sequences(st.tuples(_steps) | st.tuples(_steps, _gates, st.sampled_from(_CALLS)))


def _blocks(depth):
    if not depth:
        return _sequences(_plain)
    inner = _blocks(depth - 1)
    joins = _joins(inner, st.just(1), 1)
    overlapping = st.tuples(_joins(_independent, st.sampled_from([2, 3]), 2))
    caught = st.tuples(st.just("try"), st.tuples(joins) | inner | overlapping)
    loops = st.tuples(st.just("loop"), st.just(2), inner)
    return _sequences(st.one_of(overlapping, _plain, st.tuples(joins), st.tuples(caught | loops)))


programs = _blocks(2)


def _end_as(outcome):
    if outcome in _ERRORS:
        raise _ERRORS[outcome]


def _delay(label):
    """So that overlapping branches end in many orders."""
    return sum(label.encode()) % 3 * _MOMENT if "~" in label else 0


class Interpreter:
    def __init__(self, effects):
        self.steps, self.effects = [], effects
        self._slow, self._begun = [], SimpleQueue()
        self._over = threading.Event()

    def wait_for_slow_calls(self, count):
        """A body's timeout may pass before its thread has begun it."""
        while len(self._slow) < count:
            self._slow.append(self._begun.get(timeout=60))

    def end_slow_call(self, number, outcome):
        """Returns once its worker has recorded that."""
        thread, answers = self._slow[number]
        answers.put(outcome)
        thread.join()

    def end_all(self):
        self._over.set()
        for number in range(len(self._slow)):
            self.end_slow_call(number, "lost")

    def _steps(self):
        def work(label, fails):
            time.sleep(_delay(label))
            self.steps.append(label)
            _end_as("failed" if fails else "done")

        async def work_async(label, fails):
            await asyncio.sleep(_delay(label))
            work(label, fails)

        def hang():
            self._over.wait()

        async def hang_async():
            await asyncio.Event().wait()

        return {
            ("step", "plain"): step(work),
            ("step", "async"): step(work_async),
            ("step", "timed"): step(work, name="timed", timeout=60),
            ("hang", "plain"): step(hang, timeout=_MOMENT),
            ("hang", "async"): step(hang_async, timeout=_MOMENT),
        }

    def _connectors(self):
        def act(name, **arguments):
            self.effects.append(Effect(current_run().id, idempotency_key(), name, arguments))
            _end_as(arguments.get("outcome"))

        @connector("plain")
        def plain(label, outcome):
            act("plain", label=label, outcome=outcome)

        @connector("async")
        async def awaited(label, outcome):
            await asyncio.sleep(_delay(label))
            act("async", label=label, outcome=outcome)

        @connector("slow", timeout=_MOMENT)
        def slow():
            act("slow")
            self._begun.put((threading.current_thread(), answers := SimpleQueue()))
            _end_as(answers.get())

        return {"plain": plain, "async": awaited, "slow": slow}

    def workflow(self):
        """It carries out the program that it is given as input. It must be named `program`."""
        steps, connectors = self._steps(), self._connectors()

        def note(label, value):
            steps["step", "plain"](f"{label}={value}", False)

        def block(body, label):
            for index, statement in enumerate(body):
                here = f"{label}{index}/"
                match statement:
                    case ["step", kind, fails]:
                        steps["step", kind](here, fails)
                    case ["hang", kind]:
                        steps["hang", kind]()
                    case ["call", "slow", None]:
                        connectors["slow"]()
                    case ["call", kind, outcome]:
                        connectors[kind](here, outcome)
                    case ["sleep", seconds]:
                        sleep(seconds)
                    case ["gate", quorum, timeout, calls, has_flag, revisable]:
                        schema = YES_OR_NO if has_flag else {"type": "object"}
                        allowed = [*connectors.values()] * calls
                        terms = {"connectors": allowed, "review": Review(quorum=quorum)}
                        suspend_for(here, schema, timeout=timeout, revisable=revisable, **terms)
                    case ["ask", people, timeout]:
                        note(here, ask(here, _NUMBER, to=people, timeout=timeout))
                    case ["callback", name, timeout]:
                        note(here, wait_for_callback(name, _NUMBER, timeout=timeout))
                    case ["child", inner]:
                        note(here, child_run("program", {"program": inner, "label": here}))
                    case ["try", inner]:
                        with suppress(CountersignError):
                            block(inner, here)
                    case ["loop", times, inner]:
                        for count in range(times):
                            block(inner, f"{here}{count}/")
                    case ["parallel", bodies, return_exceptions, concurrency]:
                        here += "~" if concurrency > 1 else ""
                        named = {
                            n: partial(block, each, f"{here}{n}/") for n, each in bodies.items()
                        }
                        parallel(named, return_exceptions, concurrency=concurrency)

        def carry_out(program, label=""):
            block(program, label)
            return label

        return carry_out
