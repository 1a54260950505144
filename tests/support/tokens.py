"""Reading what the server signs, with a JOSE library that is not the one that signed it."""

from django.test import Client
from joserfc import jwt
from joserfc.jwk import KeySet


def published():
    return Client().get("/.well-known/jwks.json").json()


def claims_of(token, keys=None):
    """Raises unless a published key signed it."""
    return jwt.decode(token, KeySet.import_key_set(keys or published()), ["ES256"]).claims
