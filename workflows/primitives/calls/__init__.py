"""Guarded calls: starting one under a grant, and learning how it ended."""
