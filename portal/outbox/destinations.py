"""Adding and removing a workflow's webhooks and channels. The audit gets no URL and no secret."""

import base64
import secrets
from urllib.parse import urlsplit

import httpx
from django.db import transaction

from approvals import audit
from portal.models import Destination
from workflows.errors import InvalidInput
from workflows.models import Workflow

Kind = Destination.Kind

_URL_BYTES = 2_000


def add_webhook(workflow: Workflow, url: str, *, actor: str) -> Destination:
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
    return _add(workflow, Kind.WEBHOOK, url, secret, actor)


def add_channel(workflow: Workflow, url: str, *, actor: str) -> Destination:
    import apprise  # Slow to load, and workers have no need of it.

    url = _trimmed(url)
    if len(apprise.Apprise(url)) != 1:
        raise InvalidInput(
            "Apprise does not know that URL. Give one Slack or Teams webhook address as it was "
            "issued, or one Apprise URL such as slack://TOKEN_A/TOKEN_B/TOKEN_C."
        )
    return _add(workflow, Kind.CHAT, url, "", actor)


def find(workflow: Workflow, kind: Kind, number_or_url: str) -> Destination:
    wanted = number_or_url.strip()
    known = list(workflow.destinations.filter(kind=kind))
    for destination in known:
        if wanted in (str(destination.pk), destination.url):
            return destination
    listed = ", ".join(map(str, known)) or "none"
    raise InvalidInput(f"That is not the number or URL of one that {workflow} has: {listed}.")


@transaction.atomic
def remove(destination: Destination, *, actor: str) -> None:
    """Its deliveries go with it, sent or not."""
    if destination.kind == Kind.MAIL:
        raise InvalidInput("Mail is turned off by unsetting EMAIL_URL.")
    if current := Destination.objects.select_for_update().filter(pk=destination.pk).first():
        _audit(current, "removed", actor)
        current.delete()


def _trimmed(url: str) -> str:
    url = url.strip()
    if not url.isprintable() or " " in url:
        raise InvalidInput("The URL holds a space or a control character.")
    if len(url.encode()) > _URL_BYTES:
        raise InvalidInput(f"The URL is past the limit of {_URL_BYTES:,} bytes.")
    return url


@transaction.atomic
def _add(workflow: Workflow, kind: Kind, url: str, secret: str, actor: str) -> Destination:
    destination, is_new = Destination.objects.get_or_create(
        workflow=workflow, kind=kind, url=url, defaults={"secret": secret}
    )
    if not is_new:
        raise InvalidInput(f"{workflow} already has that URL, as {destination}. Remove it first.")
    _audit(destination, "added", actor)
    return destination


def _audit(destination: Destination, what: str, actor: str) -> None:
    noun = "webhook" if destination.kind == Kind.WEBHOOK else "channel"
    audit.record_account_change(
        f"{noun}_{what}", actor=actor, subject=str(destination), workflow=str(destination.workflow)
    )
