"""Writing one person's mail, and handing it to the mail server."""

import hashlib
import smtplib
from email.utils import parseaddr

from django.conf import settings
from django.core.mail import EmailMessage
from django.template.loader import render_to_string

from approvals.access import Access
from approvals.models import Account, Question
from approvals.questions import refusal
from portal.models import Delivery
from portal.notifications.digests import digest
from portal.notifications.errors import TryLater, Unreachable, describe, smtp_failure
from portal.web import links

_LISTED = 20


def takes_mail(account: Account) -> bool:
    return bool(account.email and account.wants_mail)


def why_skipped(
    access: Access,
    workflow_id: int | None,
    question: Question | None = None,
    *,
    is_warning: bool = False,
) -> str:
    """Why this account gets no mail, or none about this workflow or question, if it gets none."""
    if not settings.COUNTERSIGN_SENDS_MAIL:
        return "Mail is off: EMAIL_URL is not set."
    account = access.account
    if not (access.is_person and (account.email if is_warning else takes_mail(account))):
        return "The account takes no mail."
    is_asked = question is not None and not refusal(access, question)
    if workflow_id and not (is_asked or access.may("view", workflow_id)):
        return "The account can no longer see the workflow."
    return ""


def compose(recipient: Account, deliveries: list[Delivery]) -> tuple[EmailMessage, EmailMessage]:
    """The mail, and the same news with no users' text, for a server that objects to a title."""
    news = digest(deliveries, listed=_LISTED)
    account_url = links.absolute("/accounts/")
    # The same news has the same ID, so that a mailbox can drop a repeat.
    identity = hashlib.sha256(b"".join(d.message_id.bytes for d in deliveries)).hexdigest()[:32]
    domain = parseaddr(settings.DEFAULT_FROM_EMAIL)[1].rpartition("@")[2]

    def written(subject: str, template: str) -> EmailMessage:
        return EmailMessage(
            # A mail reader would take "=?" for the start of encoded text, and show what that hides.
            subject=f"[Countersign] {subject}".replace("=?", "= ?"),
            body=render_to_string(template, {"news": news, "account_url": account_url}),
            to=[recipient.email],
            headers={
                "Message-ID": f"<{identity}@{domain}>",
                "Auto-Submitted": "auto-generated",
                "List-Unsubscribe": f"<{account_url}>",
            },
        )

    heading = news.sections[0].heading
    return written(news.subject, "mail/digest.txt"), written(heading, "mail/headings.txt")


def send(versions: tuple[EmailMessage, EmailMessage]) -> None:
    whole, headings = versions
    try:
        try:
            whole.send()
        except smtplib.SMTPDataError as error:
            if error.smtp_code < 500:
                raise
            headings.send()
    except smtplib.SMTPRecipientsRefused as error:
        ((code, reply),) = error.recipients.values()
        raise smtp_failure(code, reply, to_recipient=True) from None
    except smtplib.SMTPDataError as error:
        raise smtp_failure(error.smtp_code, error.smtp_error, to_recipient=False) from None
    except smtplib.SMTPResponseException as error:  # Before any recipient was named.
        raise TryLater(describe(error)) from None
    except OSError as error:
        raise Unreachable(describe(error)) from None
