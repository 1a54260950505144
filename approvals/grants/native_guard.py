"""What a connector answers when the engine asks about one of its calls."""

from dataclasses import dataclass

from workflows.models import Run
from workflows.store.locking import RunChange
from workflows.validation.values import Json

from . import contradictions
from .arguments import Arguments, Signature
from .spending import GrantRequest, RetryRequest, spent_under


@dataclass
class NativeGuard:
    signature: Signature
    arguments: Arguments
    idempotent: bool

    def write_arguments(self) -> dict[str, Json]:
        return self.arguments.write()

    def request_grant(
        self, run: Run, suspension_id: str, name: str, arguments: dict[str, Json]
    ) -> GrantRequest:
        bind, equal = self.signature.from_answer, self.arguments.equal
        options = self.idempotent, equal if self.arguments.typed else None
        gate = run.workflow_id, run.pk, suspension_id
        request = GrantRequest(*gate, name, arguments, bind, "", *options)
        request.receive = self.arguments.received if self.arguments.typed else None
        return request

    def request_retry(self, workflow_id: int, key: str, arguments: dict[str, Json]) -> RetryRequest:
        request = RetryRequest(workflow_id, key, arguments)
        request.receive = self.arguments.received if self.arguments.typed else None
        return request

    def allow_retry(self, change: RunChange, key: str) -> None:
        spent_under(change.run, key).update(retryable=True)
        contradictions.record_if_made(change, key)

    def stands_failed(self, change: RunChange, key: str) -> bool:
        return spent_under(change.run, key).filter(retryable=True).exists()

    def contradict(self, change: RunChange, key: str, outcome: str) -> None:
        contradictions.record(change, key, outcome)
