"""Telling passkeys.js what a passkey must do before a form is sent."""

from django.http import JsonResponse

from approvals.passkeys import site
from workflows.validation.values import Json


def prompt(*, get: Json = None, create: Json = None, **fields: str) -> JsonResponse:
    """With neither ceremony, the form is sent as it is. `fields` go back with the replies."""
    return JsonResponse({"origin": site.origin(), "get": get, "create": create, "fields": fields})
