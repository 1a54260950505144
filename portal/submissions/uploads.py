"""A form's files are stored as they arrive, and from then on the form holds only their paths.

So whatever keeps a form's entries, or tells a repeat by them, does the same for its files.
"""

import base64
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property

from django.core.files.uploadedfile import UploadedFile
from django.db.models import QuerySet
from django.http import HttpRequest, QueryDict
from django.utils import timezone

from portal.models import Upload
from workflows import limits
from workflows.errors import Unretainable
from workflows.inputs.uploads import clean_name, is_stored, path_for, paths_in
from workflows.models import Run
from workflows.secret_scanning.archives import Allowance
from workflows.secret_scanning.time_limit import time_limit
from workflows.store.lock_limits import short_transaction
from workflows.validation.values import Json, validate_bytes, validate_text

KEPT_FOR = timedelta(days=1)
# For each account. The oldest go first.
MOST_FILES = 5 * limits.UPLOADS
MOST_BYTES = 4 * limits.UPLOAD_BYTES
TOO_LARGE = f"is larger than the limit of {limits.FILE_BYTES >> 20} MiB."
TOO_MANY = f"Send at most {limits.UPLOADS} files and {limits.UPLOAD_BYTES >> 20} MiB at once."


def receive(request: HttpRequest, account_id: int) -> QueryDict:
    """Store the posted files. `FIELD:added` then lists paths, and `FIELD:refused` reasons."""
    entries, allowance = QueryDict(mutable=True), Allowance()
    posted = [(field, file) for field, files in request.FILES.lists() for file in files]
    with time_limit():
        for field, file in posted[: limits.UPLOADS]:
            try:
                entries.appendlist(f"{field}:added", _store(account_id, file, allowance))
            except Unretainable as refusal:
                entries.appendlist(f"{field}:refused", str(refusal))
    for field in dict(posted[limits.UPLOADS :]):
        entries.appendlist(f"{field}:refused", f"Some files were left out. {TOO_MANY}")
    _make_room(account_id)
    return entries


def _store(account_id: int, file: "UploadedFile[bytes]", allowance: Allowance) -> str:
    given = (file.name or "").replace("%22", '"')  # As browsers escape it.
    name = validate_text(clean_name(given), "The file's name", limits.NAME_CHARACTERS)
    content, size = file.read(), file.size or 0
    if size > limits.FILE_BYTES:
        raise Unretainable(f"The file {name} {TOO_LARGE}")
    if size > len(content):
        raise Unretainable(f"The file {name} was left out. {TOO_MANY}")
    validate_bytes(content, f"The file {name}", allowance)
    path, until = path_for(name, content), timezone.now() + KEPT_FOR
    with short_transaction():
        Upload.objects.bulk_create(
            [
                Upload(
                    account_id=account_id, path=path, size=size, expires_at=until, content=content
                )
            ],
            update_conflicts=True,
            unique_fields=["account_id", "path"],
            update_fields=["expires_at"],
        )
    return path


def _make_room(account_id: int) -> None:
    own = Upload.objects.filter(account_id=account_id).order_by("-expires_at")
    total = 0
    for count, (expires_at, size) in enumerate(own.values_list("expires_at", "size")):
        total += size
        if count >= MOST_FILES or total > MOST_BYTES:
            own.filter(expires_at__lte=expires_at).delete()
            break


@dataclass(frozen=True)
class FormUploads:
    """The files that one form may hold: its account's uploads, and those that it began with."""

    account_id: int
    # The address of a file that it began with.
    link: Callable[[str], str] | None = None
    # Their paths, which `SchemaForm` takes from its `initial`.
    earlier: frozenset[str] = frozenset()

    @cached_property
    def sizes(self) -> dict[str, int]:
        """Of each file that it may hold, by path. An earlier one is not sent again."""
        return dict(self._own.values_list("path", "size")) | dict.fromkeys(self.earlier, 0)

    def as_sent(self, value: Json) -> Json:
        """`value` with each new file as the API takes it."""
        new = self._own.filter(path__in=set(paths_in(value)) - self.earlier)
        contents = dict(new.values_list("path", "content"))

        def sent(part: Json) -> Json:
            if is_stored(part) and part["path"] in contents:
                text = base64.b64encode(contents[part["path"]]).decode()
                return {"name": part["name"], "base64": text}
            if isinstance(part, dict):
                return {key: sent(item) for key, item in part.items()}
            return list(map(sent, part)) if isinstance(part, list) else part

        return sent(value)

    @property
    def _own(self) -> QuerySet[Upload]:
        return Upload.objects.filter(account_id=self.account_id, expires_at__gt=timezone.now())


def prune() -> None:
    Upload.objects.filter(expires_at__lte=timezone.now()).delete()


def forget_run(run: Run) -> None:
    Upload.objects.filter(path__in=run.files.values("path")).delete()
