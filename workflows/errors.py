"""What the engine raises. Each `code` is the one that the REST API reports."""


class CountersignError(Exception):
    """A refusal whose message is safe to show and to store."""

    code = "error"


class Unretainable(CountersignError):
    """A request, schema or value that cannot be kept."""

    code = "unretainable"


class SecretDetected(Unretainable):
    code = "secret_detected"


class InvalidInput(CountersignError):
    code = "invalid_input"


class InvalidAnswer(CountersignError):
    """`problems` pairs the path to each faulty part with what is wrong there."""

    code = "invalid_answer"

    def __init__(
        self, message: str, problems: list[tuple[tuple[str | int, ...], str]] | None = None
    ) -> None:
        super().__init__(message)
        self.problems = problems or [((), message)]


class UnknownWorkflow(CountersignError):
    code = "unknown_workflow"


class RunConflict(CountersignError):
    """The run is not in a state that allows this."""

    code = "conflict"


class AlreadyFinal(RunConflict):
    code = "already_final"


class CallHeld(RunConflict):
    """This call may have been made already. `grant` is the one that it would use.

    A native run stalls for `cause`, and journals `detail`.
    """

    code = "call_held"

    def __init__(self, message: str, cause: str, grant: int, **detail: object) -> None:
        super().__init__(message)
        self.cause, self.grant, self.detail = cause, grant, detail


class Tampered(RunConflict):
    """A record is not as it was written. A native run stalls, so workflow code never sees this."""

    code = "tampered"


class KeyMissing(Tampered):
    """A record cannot be checked, since this process lacks the key that sealed it."""

    code = "key_missing"

    def __init__(self, key_id: str) -> None:
        super().__init__(
            f"This server lacks the key {key_id}, so it cannot check the run's records. "
            "Add the earlier SECRET_KEY to COUNTERSIGN_RETIRED_KEYS. "
            "If SECRET_KEY was never changed, those records were altered."
        )
        self.key_id = key_id


class NotInWorkflow(CountersignError):
    """A durable call was made outside a workflow function, or inside a step."""


class FileConflict(CountersignError):
    """Branches wrote one path differently, and nothing has written it since they joined."""


class StepFailed(CountersignError):
    """A step or connector raised. It carries only text, so replay raises an equal error."""

    def __init__(self, step: str, error_type: str, message: str) -> None:
        super().__init__(f"{step} failed: {error_type}: {message}")
        self.step = step
        self.error_type = error_type
        self.message = message


class ResultRefused(StepFailed, Unretainable):
    """A step finished, but what it returned cannot be kept."""


class GrantDenied(CountersignError):
    """No approval allows this connector call. The connector's body did not start."""

    code = "grant_denied"


class CallRefused(GrantDenied):
    """The call has a grant, but what was approved is not enough for it now.

    The grant stays unspent. A native run stalls, so workflow code never sees this.
    """


class Rejected(CountersignError):
    """The gate was rejected, and its schema has no way to say so in an answer.

    If a `rule` of the policy rejected it, `decided_by` says so in words.
    """

    def __init__(self, decided_by: str, comment: str = "", rule: str | None = None) -> None:
        super().__init__(f"Rejected by {decided_by}" + (f": {comment}" if comment else "."))
        self.decided_by = decided_by
        self.comment = comment
        self.rule = rule


class ChangesRequested(Rejected):
    """A reviewer sent a revisable gate back, and says in `comment` what to change."""

    def __str__(self) -> str:
        return f"Changes requested by {self.decided_by}: {self.comment}"


class Expired(CountersignError):
    """A gate, question or callback had no answer before its timeout."""


class ChildFailed(CountersignError):
    """A child run ended with no result. `status` is failed, rejected, expired or cancelled."""

    def __init__(self, workflow: str, run_id: str, status: str, message: str) -> None:
        super().__init__(
            f"The child run {run_id} of {workflow} ended as {status}. {message}".strip()
        )
        self.workflow = workflow
        self.run_id = run_id
        self.status = status
        self.message = message
