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
from ..errors import CountersignError, GrantDenied, InvalidInput, Unreachable
from ..records import Approval, Json
from .attachments import read_attachments
from .exits import Exit, NotRun, say
from .jobs import current_job, is_bot
from .options import parse
from .process import Command, Interrupted

STEP = "command"
CONNECTOR = "run-command"
_PROGRESS_SECONDS = 30
# GitHub kills a cancelled step ten seconds after it first signals it.
_FAREWELL_SECONDS = 3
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
        self.files = read_attachments(options.attach, options.attach_binary)
        self.call: dict[str, Json] = {"argv": options.command}
        if self.files:
            self.call["sha256"] = {file.name: file.sha256 for file in self.files}
        self.summary = self._summary()

    def run(self) -> int:
        try:
            self.command.take_signals()
            approval = self._wait(self._file())
            self._redeem(approval)
            say(f"{approval.outcome} Running {shlex.join(self.command.argv)}")
            self.command.start()
        except Interrupted as interruption:
            self._give_up("cancelled", f"Interrupted by {interruption.signal.name}.")
            raise
        except NotRun as error:
            endings = {Exit.REJECTED: "rejected", Exit.EXPIRED: "expired"}
            self._give_up(endings.get(error.status, "cancelled"), str(error))
            raise
        finally:
            self.command.stop_interrupting()

        self._tell({"status": "running"}, patience=0)
        status = self.command.wait()
        ending = f"The command exited with status {status}."
        outcome = {"status": "failed", "error": ending} if status else {"status": "completed"}
        self._tell(outcome | {"result": {"exitStatus": status}}, min(30, self.options.patience))
        say(ending)
        return status

    def _summary(self) -> dict[str, Json]:
        options, job = self.options, current_job(os.environ)
        names = [options.requested_by or "", *job.people]
        people = list(dict.fromkeys(name.strip() for name in names if name.strip()))
        if not people:
            raise NotRun(Exit.USAGE, "Say who is asking with --requested-by.")
        requester, *others = people
        line = shlex.join(self.command.argv)
        payload = {
            "title": options.title or (line if len(line) <= 100 else f"{line[:99]}…"),
            "command": line,
            "directory": os.getcwd(),
            # As content, so that someone else who returns to this gate cannot then decide it.
            "requester": requester,
            **job.details,
            "connectors": [{"connector": CONNECTOR, "arguments": self.call}],
            "timeout": options.timeout,
            "review": {
                "quorum": options.quorum,
                "groups": options.group,
                "priority": options.priority,
                # Unlike an unknown startedBy, an unknown name here blocks the gate.
                "exclude": [*(name for name in others if not is_bot(name)), *options.exclude],
            },
        }
        return {
            "status": "suspended",
            "requestedBy": requester,
            "requestedByKind": "service" if is_bot(requester) else "human",
            "suspended": [[STEP]],
            "suspendPayload": {STEP: payload},
            "attachments": {STEP: [{"path": file.name, **file.content} for file in self.files]},
        }

    def _file(self) -> Approval:
        approvals = self.client.report(self.options.workflow, self.run_id, self.summary)
        if not approvals:
            raise NotRun(Exit.REFUSED, f"The run {self.run_id} has ended. Use another --run-id.")
        say(f"Review it at {approvals[0].url}")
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

    def _redeem(self, approval: Approval) -> None:
        self._check_files()
        try:
            self.client.redeem(approval, CONNECTOR, self.call)
        except GrantDenied as denial:
            # The run is left as it is: whoever spent the grant may be running the command now.
            raise GrantDenied(f"{denial} An earlier attempt may have run the command.") from None
        self._check_files()  # Through an outage, redeeming can take minutes.

    def _check_files(self) -> None:
        for file in self.files:
            file.check_unchanged()

    def _give_up(self, status: str, reason: str) -> None:
        """End the run, which withdraws the gate, so that nobody approves it in vain."""
        self.command.stop_interrupting()
        self._tell({"status": status, "error": reason}, _FAREWELL_SECONDS)

    def _tell(self, summary: dict[str, Json], patience: float) -> None:
        """The outcome stands whether or not the server hears of it."""
        self.client.patience = patience
        try:
            self.client.report(self.options.workflow, self.run_id, summary)
        except CountersignError as error:
            say(f"Could not report the run as {summary['status']}. {error}")
