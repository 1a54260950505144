"""What a connector answers when the engine asks about its calls."""

from dataclasses import dataclass

from workflows.store.locking import RunChange

from . import contradictions
from .spending import Arguments, Bind, GrantRequest, RetryRequest, spent_under


@dataclass
class NativeGuard:
    bind: Bind
    idempotent: bool

    def request_grant(self, suspension_id: str, name: str, arguments: Arguments) -> GrantRequest:
        return GrantRequest(suspension_id, name, arguments, self.bind, "", self.idempotent)

    def request_retry(self, key: str) -> RetryRequest:
        return RetryRequest(key)

    def allow_retry(self, change: RunChange, key: str) -> None:
        spent_under(change.run, key).update(retryable=True)
        contradictions.record_if_made(change, key)

    def stands_failed(self, change: RunChange, key: str) -> bool:
        return spent_under(change.run, key).filter(retryable=True).exists()

    def contradict(self, change: RunChange, key: str, outcome: str) -> None:
        contradictions.record(change, key, outcome)
