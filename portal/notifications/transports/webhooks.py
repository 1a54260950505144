"""Webhooks in the Standard Webhooks format: their signatures and requests."""

import asyncio
import ssl
from functools import cache

import certifi
import httpx
from django.conf import settings
from django.utils import timezone
from standardwebhooks import Webhook

from portal.models import Delivery, Destination
from portal.notifications.errors import NotSent, Refused, Unreachable, describe, request_to_wait


def send(webhook: Destination, delivery: Delivery) -> None:
    message_id, now = f"msg_{delivery.message_id.hex}", timezone.now()
    headers = {
        "content-type": "application/json",
        "user-agent": "Countersign",
        "webhook-id": message_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(webhook.secret).sign(message_id, now, delivery.payload),
    }
    limit = settings.COUNTERSIGN_SEND_SECONDS
    try:
        status, retry_after = asyncio.run(_post(webhook.url, headers, delivery.payload, limit))
    except TimeoutError:
        raise Unreachable(f"The receiver did not answer within {limit:g} seconds.") from None
    except httpx.ProtocolError:  # Its text may quote the reply, and through that the URL.
        raise Unreachable("The receiver hung up, or did not answer in HTTP.") from None
    except (httpx.HTTPError, OSError) as error:
        raise Unreachable(describe(error)) from None
    if status == httpx.codes.GONE:
        raise Refused("The receiver answered 410.")
    if httpx.codes.is_redirect(status):
        raise NotSent(f"The receiver answered {status}, and redirects are not followed.")
    if not httpx.codes.is_success(status):
        message = f"The receiver answered {status}."
        raise request_to_wait(message, status, retry_after) or NotSent(message)


async def _post(url: str, headers: dict[str, str], body: str, limit: float) -> tuple[int, str]:
    """Async only so that `limit` covers the whole exchange. The reply's body is never read."""
    async with (
        asyncio.timeout(limit),
        httpx.AsyncClient(verify=_certificates(), timeout=None, follow_redirects=False) as client,
        client.stream("POST", url, headers=headers, content=body) as reply,
    ):
        return reply.status_code, reply.headers.get("retry-after", "")


@cache
def _certificates() -> ssl.SSLContext:
    """The system's authorities and SSL_CERT_FILE's, and the public ones whatever those hold."""
    context = ssl.create_default_context()
    context.load_verify_locations(certifi.where())
    return context
