"""The caller's own account."""

from rest_framework.request import Request
from rest_framework.response import Response

from portal.api.serializers import MeSerializer

from .base import BaseView


class Me(BaseView):
    operation = "getMe", "See whose token this is"
    serializer_class = MeSerializer

    def get(self, request: Request) -> Response:
        """Needs no permission."""
        kind = "service" if self.actor.is_service else "human"
        return self.reply({"username": self.actor.username, "kind": kind})
