from .cache import CacheEntry
from .outbox import Delivery, Destination, StuckAlert
from .submissions import Submission
from .uploads import Upload

__all__ = ["CacheEntry", "Delivery", "Destination", "StuckAlert", "Submission", "Upload"]
