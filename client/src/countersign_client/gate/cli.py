"""File the gate, wait, redeem, run."""

import logging
import os
import shlex
import sys
import time
import uuid
from argparse import Namespace
from collections.abc import Sequence
from datetime import timedelta

from ..client import Client
from ..errors import CountersignError, GrantDenied, InvalidInput, Refused, Unreachable
from ..records import Approval, Json
from .attachments import check_unchanged, read_files
from .exit_codes import Exit, NotRun, say
from .jobs import KEEP_APART, Job
from .options import parse
from .people import check_starter_known, excluded, people_behind
from .process import Command, Interrupted

STEP = "command"
_PROGRESS_SECONDS = 30
# GitHub kills a cancelled step ten seconds after it first signals it.
_LAST_REPORT_SECONDS = 3
_CLOSED = {"rejected": Exit.REJECTED, "expired": Exit.EXPIRED, "withdrawn": Exit.WITHDRAWN}


def main(arguments: Sequence[str] | None = None) -> int:
    logging.basicConfig(format="countersign-gate: %(message)s")
    try:
        options = parse(sys.argv[1:] if arguments is None else arguments)
        with Client(patience=options.patience) as client:
            return Gate(client, options).run()
    except NotRun as error:
        status, reason = int(error.status), str(error)
    except InvalidInput as error:
        status, reason = Exit.USAGE, str(error)
    except Unreachable as error:
        status, reason = Exit.UNREACHABLE, str(error)
    except CountersignError as error:
        status, reason = Exit.REFUSED, str(error)
        if isinstance(error, Refused) and error.code == "unknown_name":
            status, reason = Exit.BLOCKED, f"{error} Or name one with --requested-by."
    except Interrupted as error:
        status, reason = 128 + error.signal, f"Interrupted by {error.signal.name}."
    # A usage error may quote an argument, and someone may have passed the token as one.
    token = os.environ.get("COUNTERSIGN_TOKEN", "").strip()
    say(reason.replace(token, "[token]") if token else reason)
    say(f"The command was not run (exit status {status:d}).")
    return int(status)


class Gate:
    def __init__(self, client: Client, options: Namespace) -> None:
        self.client = client
        self.options = options
        self.run_id = options.run_id or str(uuid.uuid4())
        self.command = Command(options.command)
        self.variables = {name: text.strip() for name, text in os.environ.items() if text.strip()}
        self.people = people_behind(self.variables, options)
        self.job = Job(self.variables, options)
        token = self.variables["COUNTERSIGN_TOKEN"]
        if token in repr(options):
            raise NotRun(Exit.USAGE, "An argument holds the API token, which reviewers would see.")
        self.files = read_files(options.attach, options.pin, token)
        self.call: dict[str, Json] = {"argv": options.command}
        if self.files:
            self.call["sha256"] = {file.name: file.sha256 for file in self.files}

    def run(self) -> int:
        self.command.handle_signals()
        summary = self._summary(self._first_attempt())
        try:
            approval = self._wait(self._file(summary))
            grant = self._redeem(approval)
            say(f"{approval.outcome} Running {shlex.join(self.command.argv)}")
            self.command.start(grant)
        except Interrupted as interruption:
            self._end_run("cancelled", f"Interrupted by {interruption.signal.name}.")
            raise
        except NotRun as error:
            endings = {Exit.REJECTED: "rejected", Exit.EXPIRED: "expired"}
            self._end_run(endings.get(error.status, "cancelled"), str(error))
            raise
        finally:
            self.command.stop_interrupting()

        self._try_to_report({"status": "running"}, patience=0)
        status = self.command.wait()
        ending = f"The command exited with status {status}."
        outcome = {"status": "failed", "error": ending} if status else {"status": "completed"}
        result = {"result": {"exitStatus": status}}
        self._try_to_report(outcome | result, min(30, self.options.patience))
        say(ending)
        return status

    def _first_attempt(self) -> dict[str, str]:
        """The attempt that files, or filed, this job's gate. Another job's gate is left alone."""
        run = {"workflow": self.options.workflow, "run_id": self.run_id}
        earlier = next(self.client.approvals(**run), None) if self.options.run_id else None
        check_starter_known(self.variables, self.options.requested_by, has_gate=bool(earlier))
        if earlier is None or not isinstance(filed := earlier.raw["request"], dict):
            return self.job.attempt
        if why := self.job.why_different_job(filed):
            raise NotRun(
                Exit.BLOCKED, f"The gate of the run {self.run_id} is blocked to this job. {why}"
            )
        if self.job.is_lookalike(filed):
            reason = f"Two jobs that look the same share the run {self.run_id}. {KEEP_APART}"
            # Once they are re-run, nothing could show which of them was approved.
            if self.client.run(**run)["status"] == "suspended":
                self._end_run("cancelled", reason)
            raise NotRun(Exit.BLOCKED, reason)
        return filed.get("attempt", {})

    def _summary(self, attempt: dict[str, str]) -> dict[str, Json]:
        options = self.options
        line = shlex.join(self.command.argv)
        facts = {
            # As content, so that the gate cannot be taken over in someone else's name.
            "requester": options.requested_by,
            "Pinned, not uploaded": [file.name for file in self.files if file.content is None],
            **self.job.details,
            "attempt": attempt,
        }
        payload = {
            "title": options.title or (line if len(line) <= 100 else f"{line[:99]}…"),
            "command": line,
            "directory": os.getcwd(),
            **{name: fact for name, fact in facts.items() if fact},
            "connectors": [{"connector": options.connector, "arguments": self.call}],
            "timeout": options.timeout,
            "review": {
                "quorum": options.quorum,
                "groups": options.group,
                "priority": options.priority,
                "exclude": excluded(self.variables, options),
            },
        }
        attached = [{"path": file.name, **file.content} for file in self.files if file.content]
        return {
            "status": "suspended",
            **self.people,
            "suspended": [[STEP]],
            "suspendPayload": {STEP: payload},
            "attachments": {STEP: attached},
        }

    def _file(self, summary: dict[str, Json]) -> Approval:
        approvals = self.client.report(self.options.workflow, self.run_id, summary)
        if not approvals:
            raise NotRun(Exit.REFUSED, f"The run {self.run_id} has ended. Use another --run-id.")
        say(f"Review it at {approvals[0].url}")
        if names := approvals[0].raw["unmatchedNames"]:
            say(f"No account has these names, so nobody is barred for them: {', '.join(names)}.")
        return approvals[0]

    def _wait(self, approval: Approval) -> Approval:
        began = time.monotonic()
        while approval.is_pending:
            if approval.blocked:
                raise NotRun(Exit.BLOCKED, f"The gate is blocked. {approval.blocked}")
            waited = timedelta(seconds=round(time.monotonic() - began))
            say(f"Waiting for approval ({waited} so far).")
            approval = self.client.wait(approval, timeout=_PROGRESS_SECONDS)
        if approval.status != "approved":
            raise NotRun(_CLOSED[approval.status], approval.outcome)
        return approval

    def _redeem(self, approval: Approval) -> str | None:
        """Returns the grant token."""
        check_unchanged(self.files)
        try:
            grant = self.client.redeem_for_token(approval, self.options.connector, self.call).token
        except GrantDenied as denial:
            if str(denial).startswith("The policy"):
                raise  # The grant is unspent, so a retried job is judged again.
            # The run is left as it is: whoever spent the grant may be running the command now.
            raise GrantDenied(f"{denial} An earlier attempt may have run the command.") from None
        check_unchanged(self.files)  # Through an outage, redeeming can take minutes.
        if grant is None:
            say("COUNTERSIGN_GRANT is not set: it expired in an outage, or the server issues none.")
        return grant

    def _end_run(self, status: str, reason: str) -> None:
        """End the run, which withdraws the gate, so that nobody approves it in vain."""
        self.command.stop_interrupting()
        self._try_to_report({"status": status, "error": reason}, _LAST_REPORT_SECONDS)

    def _try_to_report(self, summary: dict[str, Json], patience: float) -> None:
        """The outcome stands whether or not the server hears of it."""
        self.client.patience = patience
        try:
            self.client.report(self.options.workflow, self.run_id, summary)
        except CountersignError as error:
            say(f"Could not report the run as {summary['status']}. {error}")
