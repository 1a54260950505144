"""A multipart body as the server receives it, so that a huge file takes no room on the disk."""

from tempfile import SpooledTemporaryFile
from typing import IO

from .body_limits import fits

_IN_MEMORY = 2**19
_LONGEST_HEADERS = 2_048


class TrimmedForm:
    """A waitress buffer. A file that does not fit is replaced by a header that gives its size."""

    def __init__(self, boundary: bytes) -> None:
        self._file = SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        self._delimiter = b"\r\n--" + boundary
        self._unread = b""  # It may be the start of a delimiter.
        self._file_bytes = self.parts = 0
        self._begin_part()

    @property
    def other_bytes(self) -> int:
        """How much is held that is not the content of a file."""
        if self._headers_end:
            return self._start + self._headers_end - self._file_bytes
        return self._file.tell() - self._file_bytes

    def append(self, data: bytes) -> None:
        *ended, rest = (self._unread + data).split(self._delimiter)
        for piece in ended:
            self._add(piece)
            self._end_part()
        self._add(rest[: -len(self._delimiter)])
        self._unread = rest[-len(self._delimiter) :]

    def finish(self) -> int:
        """Make it ready to read, and return its length."""
        self._file.write(self._unread)
        length = self._file.tell()
        self._file.seek(0)
        return length

    def __len__(self) -> int:
        return self._file.tell()

    def getfile(self) -> IO[bytes]:
        return self._file

    def close(self) -> None:
        self._file.close()

    def _begin_part(self) -> None:
        self.parts += 1
        self._start, self._length = self._file.tell(), 0
        self._opening = b""
        self._headers_end = 0  # Only for a file.

    @property
    def _size(self) -> int:
        """Of the file in this part, so far."""
        return self._length - self._headers_end - len(b"\r\n\r\n") if self._headers_end else 0

    def _add(self, piece: bytes) -> None:
        if self._length < _LONGEST_HEADERS:
            self._opening += piece[:_LONGEST_HEADERS]
            headers, ended, _ = self._opening.partition(b"\r\n\r\n")
            self._headers_end = len(headers) if ended and b"filename=" in headers else 0
        self._length += len(piece)
        if fits(self._size, self._file_bytes):
            self._file.write(piece)

    def _end_part(self) -> None:
        if fits(self._size, self._file_bytes):
            self._file_bytes += self._size
        else:
            self._file.seek(self._start)
            self._file.truncate()
            self._file.write(self._opening[: self._headers_end])
            self._file.write(b"\r\nContent-Length: %d\r\n\r\n" % self._size)
        self._file.write(self._delimiter)
        self._begin_part()
