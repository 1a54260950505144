"""How large a request's body may be. Only a route that takes uploads allows more than usual."""

import io
from collections.abc import Callable
from typing import Any, TypeVar

from django.conf import settings
from django.core.files.uploadedfile import UploadedFile
from django.core.files.uploadhandler import FileUploadHandler
from django.urls import Resolver404, resolve

from portal.api.exceptions import ROOT as API_ROOT
from workflows import limits

View = TypeVar("View", bound=Callable[..., Any])

# Base64 adds a third, and its line breaks a little more.
API_UPLOAD_BYTES = limits.UPLOAD_BYTES * 3 // 2
# A form is read this far for the sake of what was typed in it. Files past the limits are dropped.
FORM_BYTES = 2 * 2**30


def takes_uploads(view: View) -> View:
    """An API view sets this attribute on its class."""
    vars(view)["takes_uploads"] = True
    return view


def is_for_uploads(view: Callable[..., Any]) -> bool:
    return getattr(getattr(view, "view_class", view), "takes_uploads", False)


def body_limit(method: str, path: str, content_type: str) -> int:
    usual: int = settings.DATA_UPLOAD_MAX_MEMORY_SIZE
    try:
        if method != "POST" or not is_for_uploads(resolve(path).func):
            return usual
    except Resolver404:
        return usual
    if path.startswith(f"{API_ROOT}/"):
        return usual + API_UPLOAD_BYTES
    return FORM_BYTES if content_type.startswith("multipart/form-data") else usual


def fits(size: int, earlier: int) -> bool:
    """Whether a form's file is kept, after `earlier` bytes of its other files."""
    return size <= limits.FILE_BYTES and earlier + size <= limits.UPLOAD_BYTES


class UploadHandler(FileUploadHandler):
    """Keeps a form's files in memory. One that does not fit keeps its size, and no content."""

    _earlier = 0

    def new_file(self, *arguments: Any, **options: Any) -> None:
        super().new_file(*arguments, **options)
        self._content = io.BytesIO()

    def receive_data_chunk(self, raw_data: bytes, start: int) -> None:
        if fits(start + len(raw_data), self._earlier):
            self._content.write(raw_data)
        else:
            self._content = io.BytesIO()

    def file_complete(self, file_size: int) -> "UploadedFile[bytes]":
        self._earlier += self._content.tell()
        self._content.seek(0)
        size = max(file_size, self.content_length or 0)  # See `TrimmedForm`.
        return UploadedFile(self._content, self.file_name, size=size)
