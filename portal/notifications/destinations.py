"""Adding and removing a workflow's webhooks and channels. The audit gets no URL and no secret."""

import base64
import re
import secrets
from urllib.parse import urlsplit

import httpx

from approvals.accounts.changes import locked_accounts
from approvals.audit import trail
from approvals.audit.kinds import AuditKind
from approvals.encryption import CannotDecrypt, encrypt
from portal.models import Destination
from workflows.errors import InvalidInput
from workflows.models import Workflow
from workflows.store.lock_limits import short_transaction
from workflows.validation.values import validate_text

Kind = Destination.Kind

_URL_BYTES = 2_000
_NAME_CHARACTERS = 60
_LONG_PART = r"([^/?#&=]{3})[^/?#&=]+([^/?#&=])"


def add_webhook(workflow: Workflow, url: str, *, name: str = "", actor: str) -> Destination:
    """The result's `secret` is what the receiver verifies with."""
    url = _trimmed(url)
    try:
        parts = urlsplit(url)
        is_usable = parts.scheme in ("http", "https") and parts.port != 0 and httpx.URL(url).host
    except (httpx.InvalidURL, ValueError):
        is_usable = False
    if not is_usable:
        raise InvalidInput("A webhook's URL must look like https://HOST/PATH or http://HOST/PATH.")
    secret = "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()
    label = _label(name, parts.netloc.rpartition("@")[2])
    return _add(workflow, Kind.WEBHOOK, url, label, secret, actor)


def add_channel(workflow: Workflow, url: str, *, name: str = "", actor: str) -> Destination:
    import apprise  # Slow to load, and workers have no need of it.

    url = _trimmed(url)
    if len(apprise.Apprise(url)) != 1:
        raise InvalidInput(
            "Apprise does not know that URL. Give one Slack or Teams webhook address as it was "
            "issued, or one Apprise URL such as slack://TOKEN_A/TOKEN_B/TOKEN_C."
        )
    # Even the host of an Apprise URL may be a token.
    return _add(workflow, Kind.CHAT, url, _label(name, url.partition("://")[0]), "", actor)


def masked_url(destination: Destination) -> str:
    """Enough of each part to tell URLs apart, and too little to use. It is never stored."""
    try:
        scheme, separator, rest = destination.url.partition("://")
    except CannotDecrypt:
        return "(encrypted with another key)"
    rest = re.sub(r"^[^/?#]*@", "", rest)  # A user and password.
    host = re.split("[/?#]", rest)[0] if scheme.lower() in ("http", "https") else ""
    return scheme + separator + host + re.sub(_LONG_PART, r"\1…\2", rest.removeprefix(host))


def find(workflow: Workflow, kind: Kind, number_or_url: str) -> Destination:
    wanted = number_or_url.strip()
    known = list(workflow.destinations.filter(kind=kind))
    for destination in known:
        # A number needs no key, so one whose key is lost can still be removed.
        if wanted == (str(destination.pk) if wanted.isdecimal() else destination.url):
            return destination
    listed = ", ".join(map(str, known)) or "none"
    raise InvalidInput(f"That is not the number or URL of one that {workflow} has: {listed}.")


@short_transaction()
def remove(destination: Destination, *, actor: str) -> None:
    """Its deliveries go with it, sent or not."""
    if destination.kind == Kind.MAIL:
        raise InvalidInput("Mail is turned off by unsetting EMAIL_URL.")
    if current := Destination.objects.select_for_update().filter(pk=destination.pk).first():
        is_chat = current.kind == Kind.CHAT
        _audit(AuditKind.CHANNEL_REMOVED if is_chat else AuditKind.WEBHOOK_REMOVED, current, actor)
        current.delete()


def _label(name: str, place: str) -> str:
    name = validate_text(name.strip(), "The name", _NAME_CHARACTERS)
    if not name.isprintable() or "://" in name:
        raise InvalidInput("The name is shown in lists, so it must be one line, and no URL.")
    return f"{name}, {place}" if name else place


def _trimmed(url: str) -> str:
    url = url.strip()
    if not url.isprintable() or " " in url:
        raise InvalidInput("The URL holds a space or a control character.")
    if len(url.encode()) > _URL_BYTES:
        raise InvalidInput(f"The URL is past the limit of {_URL_BYTES:,} bytes.")
    return url


def _add(
    workflow: Workflow, kind: Kind, url: str, label: str, secret: str, actor: str
) -> Destination:
    # No constraint can compare encrypted URLs, so the lock keeps out a double.
    with locked_accounts():
        for other in workflow.destinations.filter(kind=kind):
            if other.url == url:
                raise InvalidInput(f"{workflow} already has that URL, as {other}. Remove it first.")
        destination = workflow.destinations.create(
            kind=kind,
            label=label,
            encrypted_url=encrypt(url.encode()),
            encrypted_secret=encrypt(secret.encode()) if secret else "",
        )
        is_chat = kind == Kind.CHAT
        _audit(AuditKind.CHANNEL_ADDED if is_chat else AuditKind.WEBHOOK_ADDED, destination, actor)
    return destination


def _audit(kind: AuditKind, destination: Destination, actor: str) -> None:
    workflow = str(destination.workflow)
    trail.record_account_change(kind, actor=actor, subject=str(destination), workflow=workflow)
