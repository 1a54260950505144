from .people import CacheEntry

__all__ = ["CacheEntry"]
