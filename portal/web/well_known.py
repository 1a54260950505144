"""What another system fetches, with no sign-in, to check what this one signs."""

import logging

from django.conf import settings
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.urls import path, reverse
from django.views.decorators.http import require_safe

from approvals import signing
from approvals.encryption import CannotDecrypt
from approvals.grants.tokens import CLAIMS
from approvals.signing.keyring import ALGORITHM
from portal.api.exceptions import Problem

logger = logging.getLogger(__name__)

# A cache on the way must hide neither a new key nor the withdrawal of one that leaked.
_HEADERS = {"Cache-Control": "no-cache", "Access-Control-Allow-Origin": "*"}


@require_safe
def jwks(request: HttpRequest) -> HttpResponse:
    try:
        return JsonResponse(signing.jwks(), headers=_HEADERS)
    except CannotDecrypt as error:
        logger.error("%s", str(error))
        return Problem(503, error.code, str(error)).response()


@require_safe
def openid_configuration(request: HttpRequest) -> HttpResponse:
    """Only what a receiver of tokens needs. Nobody signs in through Countersign."""
    issuer = settings.COUNTERSIGN_BASE_URL
    document = {
        "issuer": issuer,
        "jwks_uri": issuer + reverse("jwks"),
        "response_types_supported": ["id_token"],
        "subject_types_supported": ["public"],
        "id_token_signing_alg_values_supported": [ALGORITHM],
        "scopes_supported": ["openid"],
        "claims_supported": CLAIMS,
    }
    return JsonResponse(document, headers=_HEADERS)


urlpatterns = [
    path("jwks.json", jwks, name="jwks"),
    path("openid-configuration", openid_configuration, name="openid_configuration"),
]
