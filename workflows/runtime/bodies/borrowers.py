"""What the pool of steps' connections needs to know of the code that a thread works for."""

from dataclasses import dataclass

from workflows.runtime import scopes
from workflows.runtime.branch import Branch
from workflows.runtime.current import StepContext
from workflows.runtime.interrupts import Aborted


@dataclass(eq=False)
class Borrower:
    scope: scopes.Scope

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Borrower) and self.scope is other.scope

    def is_call(self) -> bool:
        return isinstance(self.scope, StepContext) and self.scope.is_call

    def is_stopped(self) -> bool:
        """By a timeout or a cancel. A call never is, since how it ends still matters."""
        step = self.scope
        if not isinstance(step, StepContext) or step.is_call:
            return False
        return step.timed_out or isinstance(step.branch.context.interrupted_by, Aborted)

    def has_ended(self) -> bool:
        return isinstance(self.scope, StepContext) and self.scope.ended

    def may_wait_for(self, other: "Borrower") -> bool:
        """A step may wait for its threads, and a workflow function for its steps and branches."""
        if isinstance(self.scope, Branch):
            branch = other.scope.branch if isinstance(other.scope, StepContext) else other.scope
            return isinstance(branch, Branch) and branch.context is self.scope.context
        return self == other


def current() -> Borrower:
    return Borrower(scopes.current())
