"""Making a receipt. None is stored, so each has its calls as they stand when it is asked for."""

from typing import NamedTuple

from django.conf import settings
from django.utils import timezone

from approvals.audit.verify import Verifier, snapshot
from approvals.errors import NotClosed
from approvals.models import Approval
from approvals.signing import keyring, sign
from workflows.errors import KeyMissing, Tampered
from workflows.validation.values import Json

from .contents import ClosedGate

TYPE = "countersign-receipt+jws"
FORMAT = 1


class Receipt(NamedTuple):
    jws: str
    payload: dict[str, Json]
    key_id: str


def issue(approval: Approval) -> Receipt:
    """Raises `NotClosed`, `CannotDecrypt`, or `Tampered` if the audit does not vouch for it."""
    _require_closed(approval)
    keys = keyring.load()
    with snapshot():  # What is signed is what was checked.
        _require_intact(approval.run_id)
        gate = ClosedGate(approval.run_id, approval.pk)
        _require_closed(gate.approval)
        if gate.proposal:
            _require_intact(gate.proposal.run_id)
        contents = gate.contents()
    issued = {"iss": settings.COUNTERSIGN_BASE_URL, "iat": int(timezone.now().timestamp())}
    payload = {"format": FORMAT, **issued, **contents}
    return Receipt(sign(payload, TYPE, keys), payload, keys.current["kid"])


def _require_closed(approval: Approval) -> None:
    if approval.is_pending:
        raise NotClosed("This gate is still open. It has a receipt once it is closed.")


def _require_intact(run_pk: int) -> None:
    verifier = Verifier()
    findings = verifier.check_runs([run_pk])
    if missing := next(verifier.check_keys(), None):
        raise KeyMissing(missing.where.removeprefix("Key "))
    if findings:
        raise Tampered(
            "The records behind this gate disagree with the audit, so no receipt was signed. "
            "An operator can run verify_audit to see what was altered."
        )
