"""Conditions in CEL. The library evaluates them; this reads, limits and feeds them."""
