"""Entries that outlive a POST, so that a GET can draw the form again as it was filled in."""

import re
from dataclasses import dataclass, field
from typing import Any, Self

from django.http import HttpRequest, HttpResponseRedirect, QueryDict

from . import keys

# Hidden fields that hold "name:label", so that entries can be shown once their form is gone.
LABELS = "form_labels"
_NEVER_KEPT = re.compile(
    rf"(old)?password\d?|code|passkey(_made|_answer)?|{keys.FIELD}|{keys.CSRF_FIELD}"
)


@dataclass
class SavedForm:
    lists: dict[str, list[str]]
    # What the view wants to say about them, as JSON, and the status of the page that says it.
    note: dict[str, Any] = field(default_factory=dict)
    status: int = 200
    # Why they never reached the view.
    notice: str = ""
    # Another form has been sent to this place since, so a refusal may no longer be the last word.
    is_outdated: bool = False
    # A form on the page being drawn holds them.
    is_shown: bool = False

    @classmethod
    def of(cls, entries: QueryDict, **fields: Any) -> Self:
        lists = {name: texts for name, texts in entries.lists() if not _NEVER_KEPT.fullmatch(name)}
        return cls(lists, **fields)

    @property
    def entries(self) -> QueryDict:
        entries = QueryDict(mutable=True)
        for name, texts in self.lists.items():
            entries.setlist(name, texts)
        return entries

    @property
    def typed(self) -> list[tuple[str, str]]:
        """The label and text of each field that was typed in."""
        labels = (label.partition(":") for label in self.lists.get(LABELS, ()))
        texts = ((label, "".join(self.lists.get(name, ()))) for name, _, label in labels)
        return [(label, text) for label, text in texts if text.strip()]


class ShowAgain(HttpResponseRedirect):
    """The middleware stores `saved`, and adds its key to the address."""

    status_code = 303

    def __init__(self, address: str, saved: SavedForm, acted: bool = False) -> None:
        super().__init__(address)
        self.saved, self.acted = saved, acted


def show_again(
    request: HttpRequest,
    entries: QueryDict | None = None,
    *,
    status: int = 200,
    acted: bool = False,
    **note: Any,
) -> ShowAgain:
    """Answer a POST by drawing its page afresh, with `saved_form(request)` holding these arguments.

    `entries` are all that were posted, unless given. Say `acted` if anything was changed, or a
    repeat will run the view again.
    """
    saved = SavedForm.of(request.POST if entries is None else entries, note=note, status=status)
    return ShowAgain(keys.address(request), saved, acted)


def saved_form(request: HttpRequest) -> SavedForm | None:
    """What this person sent to this page and should now see again. Never act on it."""
    return getattr(request, "saved_form", None)
