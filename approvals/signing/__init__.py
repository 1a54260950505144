"""Signatures that anyone can check with the public keys alone."""

from .signatures import jwks, sign

__all__ = ["jwks", "sign"]
