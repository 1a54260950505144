"""The JSON for policies, and for what one asks of a gate."""

from decimal import Decimal
from typing import Any

from rest_framework.fields import BooleanField, CharField, IntegerField, UUIDField

from .serializer_base import CamelCaseSerializer, OptionalText, TextIfAny, Time, Value


class Amount(CharField):
    """Exact, and never with an exponent."""

    def to_representation(self, value: Decimal) -> str:  # type: ignore[override]
        return f"{value:f}"


class PolicySerializer(CamelCaseSerializer):
    version = IntegerField()
    rules = Value(list[dict[str, Any]], help_text="As a proposal takes them.")


class PolicyVersionSerializer(PolicySerializer):
    approval_id = UUIDField(source="proposal_id", help_text="Of its proposal.")
    proposed_by = CharField(source="proposed_by.username")
    approved_by = CharField(source="approved_by.username")
    at = Time()


class BudgetUsageSerializer(CamelCaseSerializer):
    rule = CharField()
    max = Amount()
    per = CharField()
    used = Amount(help_text="Within the last `per`.")
    left = Amount()
    calls = IntegerField()


class ApproverSerializer(CamelCaseSerializer):
    by = CharField(source="name")
    for_ = TextIfAny(source="stands_for", help_text="Only from a stand-in: for whom.")


class PlaceSerializer(CamelCaseSerializer):
    count = IntegerField(source="place.count")
    groups = Value(list[str], source="place.groups", help_text="With none, anyone will do.")
    filled_by = ApproverSerializer(many=True, source="by")
    open = IntegerField()


class RuleNeedSerializer(CamelCaseSerializer):
    name = CharField()
    why = OptionalText(help_text="Why it applies, if it is not certain that it matches.")
    passkey = BooleanField()
    places = PlaceSerializer(many=True)


class NeedsSerializer(CamelCaseSerializer):
    own = PlaceSerializer(many=True, source="own.places", help_text="Those of its `review`.")
    rules = RuleNeedSerializer(many=True)
    allowed_by = Value(list[str], help_text="Every rule that took part in approving it.")
    notes = Value(list[str], help_text="Such as why a standing approval did not apply.")
