"""Claiming a submission, and keeping its result for a while.

A result may hold a one-time secret, a session's cookie, or text that the secret gate refused. It is
encrypted under the submission's key, which is stored nowhere, so that not even the database and
SECRET_KEY together can read it.
"""

import base64
import hashlib
import json
import time
import zlib
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any
from urllib.parse import unquote

from cryptography.fernet import Fernet, InvalidToken
from django.db import IntegrityError
from django.db.models import Q, QuerySet
from django.urls import reverse
from django.utils import timezone
from django.utils.crypto import salted_hmac

from portal.models import Submission
from portal.web.links import gate_path, run_path
from workflows.models import Run
from workflows.store.lock_limits import short_transaction

from . import uploads

KEPT_FOR = timedelta(days=1)
SECRETS_KEPT_FOR = timedelta(minutes=15)
# For each account, and for everyone who is not signed in together. The oldest go first.
MOST_RESULTS = 500
MOST_BYTES = 32 * 2**20
# How long after a submission began a repeat will still wait for its result.
LONGEST_WAIT = timedelta(seconds=30)

_REASSIGN = "admin:approvals_approval_reassign"


@dataclass
class Result:
    """Stored as JSON that outlives an upgrade, so a field cannot be renamed."""

    location: str
    # Who is signed in afterwards, and digests of the browser's cookie before and afterwards.
    account_id: int | None
    browsers: list[str]
    # For how many seconds sending it again is a repeat. After that it is a new attempt.
    stands_for: float
    cookies: list[str] = field(default_factory=list)
    messages: list[tuple[int, str]] = field(default_factory=list)
    # The status, headers and body, if the view answered with a page.
    page: dict[str, Any] | None = None
    # The arguments of a `SavedForm`, if there are entries to draw again.
    kept: dict[str, Any] | None = None


def claim(key: str, account_id: int | None, path: str) -> bool:
    """True for only one of all the requests with this key, in whichever process."""
    now = timezone.now()
    try:
        with short_transaction():
            Submission.objects.create(
                id=_id(key),
                account_id=account_id,
                path=path.replace("\0", ""),
                created_at=now,
                expires_at=now + KEPT_FOR,
            )
    except IntegrityError:
        return False
    return True


def claim_again(row: Submission) -> bool:
    now = timezone.now()
    same = Submission.objects.filter(pk=row.pk, created_at=row.created_at)
    return bool(same.update(result="", size=0, created_at=now, expires_at=now + KEPT_FOR))


def release(key: str) -> None:
    Submission.objects.filter(pk=_id(key)).delete()


def find(key: str) -> Submission | None:
    """The row, once its view has answered or has had its time."""
    give_up = time.monotonic() + LONGEST_WAIT.total_seconds()
    while True:
        row = Submission.objects.filter(pk=_id(key)).first()
        is_running = row and not row.result and timezone.now() - row.created_at <= LONGEST_WAIT
        if not is_running or time.monotonic() > give_up:
            return row
        time.sleep(0.05)


def read(key: str, row: Submission) -> Result | None:
    if row.expires_at <= timezone.now():
        return None
    try:
        return Result(**json.loads(zlib.decompress(_cipher(key).decrypt(row.result))))
    except InvalidToken:  # It has no result, or SECRET_KEY has changed.
        return None


def save(key: str, account_id: int | None, result: Result, kept_for: timedelta) -> bool:
    """False if the claim has been removed meanwhile."""
    text = _cipher(key).encrypt(zlib.compress(json.dumps(vars(result)).encode(), 1)).decode()
    row = Submission.objects.filter(pk=_id(key))
    saved = row.update(result=text, size=len(text), expires_at=timezone.now() + kept_for)
    own = Submission.objects.filter(account_id=account_id).order_by("-created_at")
    total = 0
    for count, (created_at, size) in enumerate(own.values_list("created_at", "size")):
        total += size
        if count >= MOST_RESULTS or (count and total > MOST_BYTES):
            own.filter(created_at__lte=created_at).exclude(pk=_id(key)).delete()
            break
    return bool(saved)


def sent_since(row: Submission) -> QuerySet[Submission]:
    return Submission.objects.filter(account_id=row.account_id, created_at__gt=row.created_at)


def prune() -> None:
    Submission.objects.filter(expires_at__lte=timezone.now()).delete()
    uploads.prune()


def forget_run(run: Run) -> None:
    """Delete whatever was sent to start this run, or to a page of the run or of its gates."""
    uploads.forget_run(run)
    start = unquote(reverse("start-run", args=[run.workflow.name]))
    about = Q(path=start, created_at__lte=run.created_at)
    about |= Q(path__startswith=f"{unquote(run_path(run))}/")
    about |= Q(path__startswith=f"/admin/workflows/run/{run.pk}/")
    Submission.objects.filter(about).delete()
    gates = list(run.approvals.only("pk"))
    for first in range(0, len(gates), 200):
        paths = [
            path
            for gate in gates[first : first + 200]
            for path in (gate_path(gate), reverse(_REASSIGN, args=[gate.pk]))
        ]
        Submission.objects.filter(path__in=paths).delete()


def _id(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()


def _cipher(key: str) -> Fernet:
    derived = salted_hmac("countersign.submission", key, algorithm="sha256").digest()
    return Fernet(base64.urlsafe_b64encode(derived))
