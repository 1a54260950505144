"""What a native run's records are sealed over, so that an edit without the key shows.

A seal is a key's ID and a keyed digest. Seals are stored, so what they cover can never change.
"""

from datetime import UTC, datetime
from typing import Any

from django.conf import settings

from .errors import KeyMissing, Tampered
from .keys import Key, key_from, known_keys
from .validation.values import Json, encode

_ID_LENGTH, _DIGEST_LENGTH = 16, 32
LENGTH = _ID_LENGTH + 1 + _DIGEST_LENGTH

# A model's instance. The migration that seals older runs has models of its own.
Row = Any


def current_key() -> Key:
    return key_from(settings.SECRET_KEY)


def make(covered: str, key: Key | None = None) -> str:
    key = key or current_key()
    return f"{key.id}:{key.sign(covered)[:_DIGEST_LENGTH]}"


def key_of(seal: object, likely: Key | None = None) -> Key | None:
    """The key that `seal` names, or None if it is no seal at all."""
    if not isinstance(seal, str) or len(seal) != LENGTH:
        return None
    key_id, key = seal[:_ID_LENGTH], likely or current_key()
    if key.id == key_id:
        return key
    if not (found := known_keys().get(key_id)):
        raise KeyMissing(key_id if key_id.isalnum() else "that a seal names")
    return found


def holds(seal: object, covered: str) -> bool:
    """Raises `KeyMissing` if this process cannot tell."""
    key = key_of(seal)
    return key is not None and make(covered, key) == seal


def require(seal: object, covered: str, what: str) -> None:
    if not holds(seal, covered):
        raise altered(what)


def altered(what: str) -> Tampered:
    return Tampered(f"{what} was changed in the database.")


def of_event(run: Row, row: tuple[Any, ...]) -> str:
    """`row` is a `StoredEvent`. The first event also vouches for the run's own columns."""
    seq, type, position, step_path, data, root, at = row[:7]
    covered = ["event", run.pk, run.key, seq, type, position, step_path, root, _moment(at)]
    if seq == 1:
        covered += [run.workflow.name, run.run_id, run.version, run.journal_format]
        covered += [run.started_by, run.on_behalf_of, run.parent_id, run.root_id]
    return f"{encode(covered)}{data}"


def of_result(run: Row) -> str:
    return encode(["result", run.pk, run.key, run.result])


def of_checkpoint(run: Row, saved: Json) -> str:
    return encode(["checkpoint", run.pk, run.key, run.checkpoint_seq, saved])


def of_wait(wait: Row) -> str:
    """What decides when it ends, and where its end is journaled. A child's wait has no deadline."""
    due_at = None if wait.kind == "child" else _moment(wait.due_at)
    covered = ["wait", wait.pk, wait.position, wait.kind, due_at]
    if wait.kind == "callback":
        covered += [wait.title, wait.response_schema, wait.terms]
    return encode(covered)


def of_file(run: Row, file: Row) -> str:
    written = [file.version, file.branch, file.path, file.digest, file.size, file.is_text]
    return encode(["file", run.key, *written])


def of_callback(run: Row, callback: Row) -> str:
    sent = [callback.name, callback.key, callback.sent_by, callback.data]
    return encode(["callback", run.pk, run.key, callback.pk, callback.state, *sent])


def _moment(at: object) -> float | None:
    """SQLite's own rows have no time zone, and its columns take anything."""
    if not isinstance(at, datetime):
        return None
    return (at if at.tzinfo else at.replace(tzinfo=UTC)).timestamp()
