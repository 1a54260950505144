"""What a test gets as `countersign`. It stands in for the worker, the clock and the people."""

import inspect
import os
import sys
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any
from unittest import mock

import jwt
from django.db.models import Min
from django.utils import timezone

from approvals import signing
from approvals.gates.decisions import decide
from approvals.policy import proposals
from approvals.policy.rules import parse_rules
from approvals.runs import start_run
from approvals.sweep import sweep
from workflows import models, signals
from workflows.errors import UnknownWorkflow
from workflows.inputs.typed import to_json
from workflows.inputs.uploads import File
from workflows.runtime import registry
from workflows.runtime.executor import execute
from workflows.validation.durations import Duration, to_seconds

from . import reports
from .people import People
from .runs import Run
from .stubs import Stub
from .uploads import Uploads

Function = Callable[..., Any]


class Countersign(ExitStack):
    """Every action returns once all runs have gone as far as they can."""

    def __enter__(self) -> "Countersign":
        self.now: datetime = timezone.now()  # It stands still until `advance`.
        self._people = People()
        self._uploads = Uploads()
        self.enter_context(mock.patch.object(timezone, "now", lambda: self.now))
        # A project's own settings may name a broker, and its workers must hear of none of this.
        self.enter_context(mock.patch.object(signals.run_due, "send_robust"))
        known = {name: dict(versions) for name, versions in registry.definitions.items()}
        self.callback(_restore_workflows, known, set(sys.modules))
        return self

    def start(
        self, workflow: Function | str, input: dict[str, Any] | None = None, /, **named: Any
    ) -> Run:
        """Start a run. Its input is a dict or keywords.

        `by`, `on_behalf_of` and `run_id` are options, unless the workflow takes them as keywords.
        """
        __tracebackhide__ = True
        definition = _definition(workflow)
        taken = inspect.signature(definition.function).parameters if input is None else {}
        by, on_behalf_of, run_id = (
            None if option in taken else named.pop(option, None)
            for option in ("by", "on_behalf_of", "run_id")
        )
        row = registry.get_workflow(definition.name)
        actor = self._people.acting(by or "requester", row)
        if on_behalf_of:
            self._people.account(on_behalf_of)
        given = self._uploads.attach(to_json((input or {}) | named, "The input"))
        # An earlier version starts as it did while it was the latest.
        versions = registry.definitions[definition.name]
        with mock.patch.dict(versions, {definition.version: definition}, clear=True):
            run, _ = start_run(row, given, actor=actor, run_id=run_id, on_behalf_of=on_behalf_of)
        self._work()
        return Run(run.pk, self._people, self._uploads, self._work)

    def advance(self, duration: Duration) -> None:
        """Move the clock. Each timer, retry and timeout on the way happens at its own moment."""
        __tracebackhide__ = True
        end = self.now + timedelta(seconds=to_seconds(duration, "The duration"))
        while (due := _next_due()) and self.now < due < end:
            self.now = due
            self._work()
        self.now = end
        self._work()

    def stub(
        self,
        target: Function,
        function: Function | None = None,
        /,
        *,
        returns: Any = None,
        raises: BaseException | type[BaseException] | None = None,
    ) -> Stub:
        """Replace a step's or connector's body for this test. A call still needs its grant."""
        __tracebackhide__ = True
        stub = Stub(target, function, returns, raises)
        self.enter_context(stub.in_place())
        return stub

    def person(self, name: str, *, groups: Iterable[str] = ()) -> str:
        """Put someone in exactly these groups, and return their name for `by=`."""
        self._people.describe(name, [groups] if isinstance(groups, str) else groups)
        return name

    def policy(self, workflow: Function | str, rules: Any) -> None:
        """Have `governor-1` propose these rules, as a list or `{"rules": […]}`, and `governor-2`
        approve them. Open gates are judged again.
        """
        __tracebackhide__ = True
        row = registry.get_workflow(_definition(workflow).name)
        given = to_json(rules.get("rules") if isinstance(rules, dict) else rules, "The policy")
        parsed = parse_rules(given)
        if [rule.as_json() for rule in parsed] == proposals.latest(row.pk)[1]:
            return
        self._people.create_groups(parsed)
        proposer, approver = (self._people.acting(f"governor-{n}", row) for n in (1, 2))
        decide(proposals.propose(row, given, actor=proposer), actor=approver, approve=True)
        self._work()

    def jwks(self) -> dict[str, Any]:
        """The public keys, for a service under test that checks grant tokens."""
        return signing.jwks()

    def claims(self, token: str) -> dict[str, Any]:
        """What a `grant_token()` says. Raises unless it is genuine and, by `now`, unexpired."""
        __tracebackhide__ = True
        key = jwt.PyJWK(self.jwks()["keys"][0])
        by_our_clock: Any = {"verify_aud": False, "verify_exp": False, "verify_iat": False}
        claims: dict[str, Any] = jwt.decode(token, key, options=by_our_clock | {"require": ["exp"]})
        if self.now.timestamp() >= claims["exp"]:
            raise jwt.ExpiredSignatureError("The grant token has expired.")
        return claims

    def upload(self, file: str | os.PathLike[str], content: str | bytes | None = None) -> File:
        """A `File` for an input or an answer: a file on disk, or a name and its content."""
        if content is None:
            content = Path(file).read_bytes()
        data = content.encode() if isinstance(content, str) else content
        return self._uploads.add(Path(file).name, data)

    def redefine(self, name: str, function: Function) -> None:
        """Give a workflow's latest version other code, as a deploy does under waiting runs."""
        __tracebackhide__ = True
        version = _definition(name).version
        del registry.definitions[name][version]
        registry.workflow(name, version=version)(function)

    def describe(self) -> str:
        """Where each run stands, in words."""
        return reports.of_all() or "No run was started."

    def _work(self) -> None:
        """Be the worker and the sweep, until neither has anything to do at this moment."""
        pending = models.Run.objects.filter(status=models.Run.Status.PENDING).order_by("pk")
        while True:
            self._people.create_excluded()
            sweep()
            if not [pk for pk in pending.values_list("pk", flat=True) if execute(pk)]:
                return


def _next_due() -> datetime | None:
    waits = models.Suspension.objects.filter(state=models.Suspension.State.OPEN)
    due: datetime | None = waits.aggregate(due=Min("due_at"))["due"]
    return due


def _definition(workflow: Function | str) -> registry.Definition:
    __tracebackhide__ = True
    if isinstance(workflow, str):
        if workflow in registry.definitions:
            return registry.latest(workflow)
        known = ", ".join(sorted(registry.definitions)) or "none"
        raise UnknownWorkflow(
            f"No workflow named {workflow!r} has been imported. Those that have: {known}."
        )
    for versions in registry.definitions.values():
        for _, definition in sorted(versions.items(), reverse=True):
            if inspect.unwrap(definition.function) is inspect.unwrap(workflow):
                return definition
    name = getattr(workflow, "__name__", repr(workflow))
    raise UnknownWorkflow(f'{name} is not a workflow. Put @workflow("name") above it.')


def _restore_workflows(known: dict[str, dict[int, registry.Definition]], modules: set[str]) -> None:
    """A test's own workflows end with it. Those of a module that it imported cannot come again."""
    for name, versions in registry.definitions.items():
        for version, definition in versions.items():
            if definition.function.__module__ not in modules:
                known.setdefault(name, {}).setdefault(version, definition)
    registry.definitions.clear()
    registry.definitions.update(known)
