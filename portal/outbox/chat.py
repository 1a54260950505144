"""Messages for Slack, Teams and whatever else Apprise reaches."""

import json
import re
import subprocess
import sys
from pathlib import Path

from django.conf import settings

from portal.models import Delivery

from .digests import digest
from .errors import Unreachable

_LISTED = 5
# Slack and Teams share no way to escape markup, so its characters become look-alikes.
_LOOK_ALIKES = str.maketrans(
    "<>[]*_~`|\\@&", "\u2039\u203a()\u2217\uff3f\u223c'\xa6\u2216\uff20\uff06"
)
# An underscore within a word, or an ampersand that starts no entity, is already plain.
_MARKUP = re.compile(r"[<>\[\]*~`|\\@]|(?<![^\W_])_|_(?![^\W_])|&(?=#?\w+;)")


def compose(deliveries: list[Delivery]) -> str:
    """Markdown. Users' text stands only inside our own links, where it cannot become another."""
    paragraphs = []
    for section in digest(deliveries, listed=_LISTED).sections:
        paragraphs.append(f"**{section.heading}**")
        for item in section.items:
            paragraphs.append(f"[{_plain(f'{item.title} ({item.detail})')}]({item.url})")
        if section.unlisted:
            paragraphs.append(f"[and {section.unlisted:,} more]({section.url})")
    return "\n\n".join(paragraphs)


def send(url: str, text: str) -> None:
    """In a process of its own, because nothing else can cut short a request of Apprise's."""
    limit = settings.COUNTERSIGN_SEND_SECONDS
    try:
        done = subprocess.run(
            [sys.executable, "-P", str(Path(__file__).with_name("chat_process.py"))],
            input=json.dumps({"url": url, "text": text}).encode(),
            capture_output=True,
            timeout=limit,
        )
    except subprocess.TimeoutExpired:
        raise Unreachable(f"The channel did not answer within {limit:g} seconds.") from None
    if done.returncode:
        # Apprise's own words may quote the URL, so only the status is taken from them.
        status = re.search(rb"error=(\d{3})\b", done.stdout)
        raise Unreachable(
            f"The channel answered {int(status[1])}." if status else "Apprise could not post."
        )


def _plain(text: str) -> str:
    return _MARKUP.sub(lambda found: found[0].translate(_LOOK_ALIKES), text).replace("://", ": //")
