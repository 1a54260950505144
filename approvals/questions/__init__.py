"""Questions: what a run asks of its requester. An answer allows no call."""

from .answering import answer, how_it_closed
from .eligibility import answerers, asked_of, awaiting, refusal, visible_to

__all__ = ["answer", "answerers", "asked_of", "awaiting", "how_it_closed", "refusal", "visible_to"]
