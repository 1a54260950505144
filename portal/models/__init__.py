from .outbox import Delivery, Destination, StuckAlert
from .people import CacheEntry

__all__ = ["CacheEntry", "Delivery", "Destination", "StuckAlert"]
