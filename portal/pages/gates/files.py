"""A gate's files: previews for its page, and downloads that no browser will run."""

import io
from collections import Counter
from dataclasses import dataclass
from itertools import accumulate
from pathlib import PurePosixPath
from uuid import UUID

from django.db.models import BinaryField
from django.db.models.functions import Substr
from django.http import FileResponse, Http404, HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import render

from approvals.access import Access
from approvals.models import Approval
from portal.pages.lookup import approval_or_404, page_view, paginate
from portal.web.invisible_text import reveal
from workflows import limits
from workflows.charsets import decode
from workflows.errors import Tampered
from workflows.inputs.uploads import name_of
from workflows.models import EMPTY_WORKSPACE, Blob, Suspension, WorkspaceFile
from workflows.store import files

from . import media
from .previews import Preview, Text, is_table, preview, text_of
from .tables import TablePreview, table_preview

LISTED = 50
_PREVIEWED = 10
# What one page reads, smallest file first. Any single file fits.
_PAGE_BYTES = limits.FILE_BYTES + 2**20


@dataclass
class ShownFile:
    """A file that the page did not read has no `text`, and may still be text."""

    file: WorkspaceFile
    media_type: str | None = None
    shares_name: bool = False
    is_binary: bool = False
    text: Text | None = None
    is_previewed: bool = False
    preview: Preview | None = None
    table: TablePreview | None = None
    table_fault: str = ""

    @property
    def name(self) -> str:
        return _name(self.file)

    @property
    def is_pdf(self) -> bool:
        return self.media_type == media.PDF


def files_of(approval: Approval) -> list[WorkspaceFile]:
    if approval.workspace_root == EMPTY_WORKSPACE:
        return []
    needed = ("run_id", "position", "workspace_root", "workspace_version", "branch_files_only")
    gate = Suspension.objects.only(*needed, "terms").get(pk=approval.suspension_id)
    return sorted(files.shown_at(gate), key=_name)


def _name(file: WorkspaceFile) -> str:
    return name_of(file.path) or file.path


def with_previews(listed: list[WorkspaceFile]) -> list[ShownFile]:
    """Only all of a file says how it is encoded. One query reads them."""
    heads = _heads([file for file in listed if media.may_be_media(file.path)])
    shown = [ShownFile(f, media.media_type(f.path, heads.get(f.digest, b""))) for f in listed]
    names = Counter(entry.name for entry in shown)
    for entry in shown:
        entry.shares_name = names[entry.name] > 1
    textual = [entry for entry in shown if entry.media_type in (None, media.SVG)]
    contents = _contents([entry.file for entry in textual]) if textual else {}
    for entry in textual:
        if entry.file.digest in contents:
            entry.text = text_of(entry.file, contents[entry.file.digest])
            entry.is_binary = entry.text is None
    for entry in [entry for entry in shown if entry.text or entry.media_type][:_PREVIEWED]:
        entry.is_previewed = True
        if entry.text and is_table(entry.file.path):
            try:
                entry.table = table_preview(decode(contents[entry.file.digest]).text)
            except ValueError as fault:
                entry.table_fault = str(fault)
        if entry.text and not entry.table:
            entry.preview = preview(entry.file.path, entry.text.content)
    return shown


def _heads(listed: list[WorkspaceFile]) -> dict[str, bytes]:
    if not listed:
        return {}
    blobs = Blob.objects.filter(run=listed[0].run_id, digest__in=[file.digest for file in listed])
    head = Substr("content", 1, media.HEAD_BYTES, output_field=BinaryField())
    return {digest: bytes(start or b"") for digest, start in blobs.values_list("digest", head)}


def _contents(listed: list[WorkspaceFile]) -> dict[str, bytes]:
    by_size = sorted(listed, key=lambda file: file.size)
    totals = zip(by_size, accumulate(file.size for file in by_size), strict=True)
    digests = [file.digest for file, total in totals if total <= _PAGE_BYTES]
    return files.intact_contents(listed[0].run_id, digests)


@page_view
def file_list(request: HttpRequest, access: Access, id: UUID) -> HttpResponse:
    approval = approval_or_404(access, id)
    page = paginate(request, files_of(approval), LISTED)
    context = {"approval": approval, "page": page, "files": with_previews(list(page))}
    return render(request, "pages/files.html", context)


@page_view
def download(request: HttpRequest, access: Access, id: UUID, path: str) -> HttpResponseBase:
    file = next((file for file in files_of(approval_or_404(access, id)) if file.path == path), None)
    if file is None:
        raise Http404
    return serve(request, file)


def serve(request: HttpRequest, file: WorkspaceFile) -> HttpResponseBase:
    """The exact bytes as an attachment. `?read` gives plain text with nothing hidden, and `?show`
    gives an image or a PDF to draw."""
    try:
        content = files.content(file)
    except Tampered as found:
        return as_plain_text(reveal(str(found)), status=409)
    if "read" in request.GET:
        text = text_of(file, content)
        return as_plain_text(
            reveal(text.content) if text else "This file is not text. Download it."
        )
    kind = media.media_type(file.path, content) if "show" in request.GET else None
    return FileResponse(
        io.BytesIO(content),
        as_attachment=kind is None,
        filename=reveal(PurePosixPath(file.path).name),
        content_type=kind or "application/octet-stream",
        headers=media.headers(kind) if kind else _SANDBOX_HEADERS,
    )


_SANDBOX_HEADERS = {"Content-Security-Policy": "sandbox", "X-Content-Type-Options": "nosniff"}


def as_plain_text(text: str, status: int = 200) -> HttpResponse:
    return HttpResponse(
        text, content_type="text/plain; charset=utf-8", status=status, headers=_SANDBOX_HEADERS
    )
