from .cache import CacheEntry
from .outbox import Delivery, Destination, StuckAlert
from .policy_drafts import PolicyDraft
from .submissions import Submission
from .uploads import Upload

__all__ = [
    "CacheEntry",
    "Delivery",
    "Destination",
    "PolicyDraft",
    "StuckAlert",
    "Submission",
    "Upload",
]
