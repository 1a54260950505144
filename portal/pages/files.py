"""A gate's files: previews for its page, and downloads that no browser will run."""

import codecs
import io
from dataclasses import dataclass
from pathlib import PurePosixPath
from uuid import UUID

from django.core.paginator import Paginator
from django.db.models import BinaryField
from django.db.models.functions import Substr
from django.http import FileResponse, Http404, HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import render
from django.utils.safestring import SafeString
from django.views.decorators.http import require_safe

from approvals.access import Access
from approvals.models import Approval
from portal.hidden import reveal
from workflows import files
from workflows.models import EMPTY_WORKSPACE, Blob, Suspension, WorkspaceFile

from .lookup import approval_or_404, signed_in
from .readable import fitting, marked

LISTED = 50
_PREVIEWED = 10
_PREVIEW_BYTES = 24_000
_PREVIEW_LINES = 400
_DIFFS = {".diff", ".patch"}
_TEXTS = _DIFFS | {".csv", ".json", ".log", ".md", ".sql", ".tf", ".toml", ".txt", ".yaml", ".yml"}
_LINE_KINDS = {"+": "added", "-": "removed", "@": "hunk"}


@dataclass
class ShownFile:
    file: WorkspaceFile
    preview: SafeString | None = None
    is_cut: bool = False

    @property
    def is_text(self) -> bool:
        return self.file.is_text or _suffix(self.file) in _TEXTS


def files_of(approval: Approval) -> list[WorkspaceFile]:
    if approval.workspace_root == EMPTY_WORKSPACE:
        return []
    needed = ("run_id", "position", "workspace_root", "workspace_version")
    return files.shown_at(Suspension.objects.only(*needed).get(pk=approval.suspension_id))


def with_previews(listed: list[WorkspaceFile]) -> list[ShownFile]:
    """One query, which reads only the start of each file."""
    shown = [ShownFile(file) for file in listed]
    texts = [entry for entry in shown if entry.is_text][:_PREVIEWED]
    if texts:
        blobs = Blob.objects.filter(run=listed[0].run_id, digest__in=[e.file.digest for e in texts])
        start = Substr("content", 1, _PREVIEW_BYTES, output_field=BinaryField())
        starts = dict(blobs.values_list("digest", start))
        for entry in texts:
            _preview(entry, bytes(starts.get(entry.file.digest) or b""))
    return shown


def _preview(entry: ShownFile, start: bytes) -> None:
    is_all = len(start) == entry.file.size
    text = codecs.getincrementaldecoder("utf-8")("replace").decode(start, final=is_all)
    kept = "\n".join(fitting(text, _PREVIEW_BYTES).split("\n")[:_PREVIEW_LINES])
    entry.is_cut = not is_all or kept != text
    is_diff = _suffix(entry.file) in _DIFFS or text.startswith("diff --git ") or "\n@@ -" in text
    entry.preview = _coloured(kept) if is_diff else marked(kept)


def _coloured(diff: str) -> SafeString:
    lines = diff.replace("\r\n", "\n").removesuffix("\n").split("\n")
    kinds = [_LINE_KINDS.get(line[:1], "same") for line in lines]
    for index in range(len(lines) - 2):
        # Removing an SQL comment also gives "--- ", so a header is known by the lines after it.
        if [line[:4] for line in lines[index : index + 3]] == ["--- ", "+++ ", "@@ -"]:
            kinds[index] = kinds[index + 1] = "names"
    return SafeString(
        "".join(
            f'<span class="line {kind}">{marked(line)}\n</span>'
            for kind, line in zip(kinds, lines, strict=True)
        )
    )


def _suffix(file: WorkspaceFile) -> str:
    return PurePosixPath(file.path).suffix.lower()


@require_safe
@signed_in
def file_list(request: HttpRequest, access: Access, id: UUID) -> HttpResponse:
    approval = approval_or_404(access, id)
    page = Paginator(files_of(approval), LISTED).get_page(request.GET.get("page"))
    context = {"approval": approval, "page": page, "files": with_previews(list(page))}
    return render(request, "pages/files.html", context)


@require_safe
@signed_in
def download(request: HttpRequest, access: Access, id: UUID, path: str) -> HttpResponseBase:
    """The exact bytes as an attachment or, with `?read`, as plain text with nothing hidden."""
    file = next((file for file in files_of(approval_or_404(access, id)) if file.path == path), None)
    if file is None:
        raise Http404
    content = files.content(file)
    if "read" in request.GET:
        return as_plain_text(reveal(content.decode(errors="replace")))
    return FileResponse(
        io.BytesIO(content),
        as_attachment=True,
        filename=reveal(PurePosixPath(path).name),
        content_type="application/octet-stream",
        headers=_INERT,
    )


_INERT = {"Content-Security-Policy": "sandbox", "X-Content-Type-Options": "nosniff"}


def as_plain_text(text: str) -> HttpResponse:
    return HttpResponse(text, content_type="text/plain; charset=utf-8", headers=_INERT)
