"""Which files a browser is given to draw, as what, and with what it may do."""

import re
from pathlib import PurePosixPath

PDF = "application/pdf"
SVG = "image/svg+xml"
HEAD_BYTES = 1_024
_SUFFIXES = {".avif", ".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".pdf", ".png", ".svg", ".webp"}
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
    "image/avif": rb"....ftypavif",
    "image/bmp": rb"BM....\0\0\0\0",
    PDF: rb"[^<]*%PDF-",
    SVG: rb".*<svg[\s>]",
}
_NO_SCRIPT = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; frame-ancestors 'self'"


def headers(kind: str) -> dict[str, str]:
    """An image has no origin, even in a tab of its own. Safari shows no PDF that is sandboxed, and
    a browser's viewer keeps a PDF's scripts away from the site."""
    return {
        "Content-Security-Policy": _NO_SCRIPT if kind == PDF else f"sandbox; {_NO_SCRIPT}",
        "X-Content-Type-Options": "nosniff",
        "X-Frame-Options": "SAMEORIGIN",
    }


def may_be_media(path: str) -> bool:
    return PurePosixPath(path).suffix.lower() in _SUFFIXES


def media_type(path: str, content: bytes) -> str | None:
    """The name has to agree, or a script that begins like a picture would not be shown as text."""
    head = content[:HEAD_BYTES]
    found = (kind for kind, signature in _SIGNATURES.items() if re.match(signature, head, re.S))
    kind = next(found, None) if may_be_media(path) else None
    return kind if (kind == SVG) == path.lower().endswith(".svg") else None
