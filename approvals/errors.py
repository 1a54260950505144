"""Why an action on a gate, question or account was refused. The API reports each `code`."""

from workflows.errors import CountersignError

from .policy.problems import Problem


class Forbidden(CountersignError):
    code = "forbidden"


class NotEligible(Forbidden):
    """`brief` says the same in a few words, to someone else."""

    code = "not_eligible"

    def __init__(self, message: str, brief: str = "not eligible") -> None:
        super().__init__(message)
        self.brief = brief


class SelfDecision(NotEligible):
    code = "self_decision"


class PasskeyRequired(Forbidden):
    code = "passkey_required"


class PasskeyRefused(PasskeyRequired):
    """A passkey's reply was given, and does not hold."""


class GateConflict(CountersignError):
    """The gate is not in a state that allows this."""

    code = "conflict"


class AlreadyClosed(GateConflict):
    code = "already_closed"


class NotClosed(GateConflict):
    code = "not_closed"


class Blocked(GateConflict):
    code = "blocked"


class AlreadyVoted(GateConflict):
    code = "already_voted"


class AnswerDiffers(GateConflict):
    code = "answer_differs"


class AlreadyClaimed(GateConflict):
    code = "already_claimed"


class NotRevisable(GateConflict):
    code = "not_revisable"


class PolicyChanged(GateConflict):
    code = "policy_changed"


class InvalidTerms(CountersignError, ValueError):
    """A gate's `review` or `connectors` cannot be understood."""

    code = "invalid_terms"


class InvalidPolicy(CountersignError, ValueError):
    """`problems` has every one. The message has the first few."""

    code = "invalid_policy"

    def __init__(self, problems: list[Problem]) -> None:
        more = f" And {len(problems) - 5:,} more." if len(problems) > 5 else ""
        super().__init__(" ".join(map(str, problems[:5])) + more)
        self.problems = problems


class UnknownName(CountersignError):
    code = "unknown_name"


class NameTaken(CountersignError):
    code = "name_taken"


class InvitationGone(CountersignError):
    code = "invitation_gone"
