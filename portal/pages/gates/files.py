"""A gate's files: previews for its page, and downloads that no browser will run."""

import io
from dataclasses import dataclass
from itertools import accumulate
from pathlib import PurePosixPath
from uuid import UUID

from django.http import FileResponse, Http404, HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import render

from approvals.access import Access
from approvals.models import Approval
from portal.pages.lookup import approval_or_404, page_view, paginate
from portal.web.invisible_text import reveal
from workflows import limits
from workflows.models import EMPTY_WORKSPACE, Blob, Suspension, WorkspaceFile
from workflows.store import files

from .previews import Preview, Text, preview, text_of

LISTED = 50
_PREVIEWED = 10
# What one page reads, smallest file first. Any single file fits.
_PAGE_BYTES = limits.FILE_BYTES + 2**20


@dataclass
class ShownFile:
    """A file that the page did not read has no `text`, and may still be text."""

    file: WorkspaceFile
    is_binary: bool = False
    text: Text | None = None
    preview: Preview | None = None


def files_of(approval: Approval) -> list[WorkspaceFile]:
    if approval.workspace_root == EMPTY_WORKSPACE:
        return []
    needed = ("run_id", "position", "workspace_root", "workspace_version", "branch_files_only")
    gate = Suspension.objects.only(*needed, "terms").get(pk=approval.suspension_id)
    return files.shown_at(gate)


def with_previews(listed: list[WorkspaceFile]) -> list[ShownFile]:
    """Only all of a file says how it is encoded. One query reads them."""
    shown = [ShownFile(file) for file in listed]
    contents = _contents(listed) if listed else {}
    for entry in shown:
        if entry.file.digest in contents:
            entry.text = text_of(entry.file, contents[entry.file.digest])
            entry.is_binary = entry.text is None
    for entry, text in [(entry, entry.text) for entry in shown if entry.text][:_PREVIEWED]:
        entry.preview = preview(entry.file.path, text.content)
    return shown


def _contents(listed: list[WorkspaceFile]) -> dict[str, bytes]:
    by_size = sorted(listed, key=lambda file: file.size)
    totals = zip(by_size, accumulate(file.size for file in by_size), strict=True)
    digests = [file.digest for file, total in totals if total <= _PAGE_BYTES]
    blobs = Blob.objects.filter(run=listed[0].run_id, digest__in=digests)
    return {digest: bytes(content) for digest, content in blobs.values_list("digest", "content")}


@page_view
def file_list(request: HttpRequest, access: Access, id: UUID) -> HttpResponse:
    approval = approval_or_404(access, id)
    page = paginate(request, files_of(approval), LISTED)
    context = {"approval": approval, "page": page, "files": with_previews(list(page))}
    return render(request, "pages/files.html", context)


@page_view
def download(request: HttpRequest, access: Access, id: UUID, path: str) -> HttpResponseBase:
    """The exact bytes as an attachment or, with `?read`, as plain text with nothing hidden."""
    file = next((file for file in files_of(approval_or_404(access, id)) if file.path == path), None)
    if file is None:
        raise Http404
    content = files.content(file)
    if "read" in request.GET:
        text = text_of(file, content)
        return as_plain_text(
            reveal(text.content) if text else "This file is not text. Download it."
        )
    return FileResponse(
        io.BytesIO(content),
        as_attachment=True,
        filename=reveal(PurePosixPath(path).name),
        content_type="application/octet-stream",
        headers=_SANDBOX_HEADERS,
    )


_SANDBOX_HEADERS = {"Content-Security-Policy": "sandbox", "X-Content-Type-Options": "nosniff"}


def as_plain_text(text: str) -> HttpResponse:
    return HttpResponse(text, content_type="text/plain; charset=utf-8", headers=_SANDBOX_HEADERS)
