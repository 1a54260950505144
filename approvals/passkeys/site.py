"""The one address at which passkeys work. Browsers tie each passkey to a host name."""

from ipaddress import ip_address
from urllib.parse import urlsplit

from django.conf import settings


def origin() -> str:
    """The base URL, with `localhost` in place of a loopback address, which WebAuthn refuses."""
    base = urlsplit(settings.COUNTERSIGN_BASE_URL)
    if base.hostname not in ("127.0.0.1", "::1"):
        return str(settings.COUNTERSIGN_BASE_URL)
    return f"{base.scheme}://localhost{f':{base.port}' if base.port else ''}"


def rp_id() -> str:
    return urlsplit(origin()).hostname or ""


def why_unusable() -> str:
    """Empty if a browser will use a passkey at `origin()`."""
    is_secure = origin().startswith("https:") or rp_id().rpartition(".")[2] == "localhost"
    if is_secure and not _is_ip_address(rp_id()):
        return ""
    return (
        f"Browsers refuse passkeys at {origin()}. An operator has to set COUNTERSIGN_BASE_URL to "
        "an https address with a host name."
    )


def _is_ip_address(host: str) -> bool:
    try:
        ip_address(host)
    except ValueError:
        return False
    return True
