"""Writing one person's mail, and handing it to the mail server."""

import hashlib
import smtplib
from email.utils import parseaddr

from django.conf import settings
from django.core.mail import EmailMessage
from django.template.loader import render_to_string

from approvals.access import Access
from approvals.models import Account
from portal import links
from portal.models import Delivery

from .digests import digest
from .errors import NotSent, Refused, Unreachable, described

_LISTED = 20


def why_not(access: Access, workflow_id: int) -> str:
    """Why this account gets no mail about this workflow, if it gets none."""
    account = access.account
    if not settings.COUNTERSIGN_SENDS_MAIL:
        return "Mail is off: EMAIL_URL is not set."
    if not (access.is_person and account.email and account.wants_mail):
        return "The account takes no mail."
    if not access.may("view", workflow_id):
        return "The account can no longer see the workflow."
    return ""


def compose(recipient: Account, deliveries: list[Delivery]) -> EmailMessage:
    news = digest(deliveries, listed=_LISTED)
    account_url = links.absolute("/accounts/")
    # The same news has the same ID, so that a mailbox can drop a repeat.
    identity = hashlib.sha256(b"".join(d.message_id.bytes for d in deliveries)).hexdigest()[:32]
    domain = parseaddr(settings.DEFAULT_FROM_EMAIL)[1].rpartition("@")[2]
    return EmailMessage(
        # A mail reader would take "=?" for the start of encoded text, and show what that hides.
        subject=f"[Countersign] {news.subject}".replace("=?", "= ?"),
        body=render_to_string("mail/digest.txt", {"news": news, "account_url": account_url}),
        to=[recipient.email],
        headers={
            "Message-ID": f"<{identity}@{domain}>",
            "Auto-Submitted": "auto-generated",
            "List-Unsubscribe": f"<{account_url}>",
        },
    )


def send(message: EmailMessage) -> None:
    try:
        message.send()
    except smtplib.SMTPRecipientsRefused as error:
        ((code, reply),) = error.recipients.values()
        kind = Refused if code >= 500 else NotSent
        raise kind(f"The mail server answered {code} {reply.decode(errors='replace')}") from None
    except smtplib.SMTPDataError as error:
        raise NotSent(described(error)) from None
    except OSError as error:
        raise Unreachable(described(error)) from None
