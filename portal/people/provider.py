from typing import Any

from allauth.socialaccount.providers.base import ProviderException
from allauth.socialaccount.providers.openid_connect.provider import OpenIDConnectProvider

from workflows.values import digest


class Provider(OpenIDConnectProvider):
    def extract_uid(self, data: dict[str, Any]) -> str:
        """A subject is unique only at its issuer: another provider's "1" is someone else."""
        token = data.get("id_token", {})
        if not token.get("sub") or data["userinfo"].get("sub") != token["sub"]:
            raise ProviderException("The ID token and the user info name different subjects.")
        return digest([token["iss"], token["sub"]])
