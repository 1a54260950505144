"""The form that names a stand-in, and what the account page and the console say of one."""

from typing import Any, NamedTuple

from django import forms
from django.utils import timezone

from approvals.access import Access, access_of_each
from approvals.accounts import stand_ins
from approvals.models import Account, StandIn
from portal.templatetags.countersign import plain
from portal.web.periods import read_span
from portal.web.timezones import in_full, zone_named
from workflows.errors import InvalidInput


class _Day(forms.CharField):
    def __init__(self, label: str) -> None:
        super().__init__(label=label, max_length=60, widget=forms.TextInput({"type": "date"}))


class _Person(forms.ModelChoiceField):
    def label_from_instance(self, obj: Any) -> str:
        return plain(obj)


class StandInForm(forms.Form):
    """Its cleaned data are the arguments of `name_stand_in`. Both days are included."""

    stand_in = _Person(
        None,
        label="Stand-in",
        to_field_name="username",
        empty_label="Choose a colleague",
        error_messages={"invalid_choice": "Choose someone else who reviews the same workflow."},
    )
    first_day = _Day("First day")
    last_day = _Day("Last day")
    # The days must mean what they meant on screen, though the viewer's zone has changed since.
    zone = forms.CharField(required=False, widget=forms.HiddenInput)
    fields: dict[str, Any]

    def offer_colleagues_of(self, access: Access) -> None:
        self.colleagues = [other.account.pk for other in stand_ins.candidates(access)]
        self.fields["stand_in"].queryset = Account.objects.filter(pk__in=self.colleagues)
        zone = timezone.get_current_timezone_name()
        self.initial.update(first_day=timezone.localdate().isoformat(), zone=zone)
        shown = zone_named(self.data.get("zone") or zone)
        self.fields["last_day"].help_text = f"Time zone: {shown}"

    def clean(self) -> dict[str, Any]:
        given, days = self.cleaned_data, {}
        with timezone.override(zone_named(given.get("zone") or self.initial["zone"])):
            for name in {"first_day", "last_day"} & given.keys():
                try:
                    days[name] = read_span(given[name])
                except InvalidInput as error:
                    self.add_error(name, str(error))
        if self.errors:
            return given
        starts_at, ends_at = days["first_day"].start, days["last_day"].end
        return {"stand_in": given["stand_in"], "starts_at": starts_at, "ends_at": ends_at}


class Listed(NamedTuple):
    row: StandIn
    is_mine: bool  # I am the one who is stood in for.
    # The workflows that I review and my stand-in does not.
    uncovered: list[str]


def listed_for(access: Access) -> list[Listed]:
    rows = list(stand_ins.involving(access.account))
    mine = [row for row in rows if row.person == access.account]
    uncovered = {}
    if mine:
        workflows = list(access.workflows("review").order_by("name"))
        for other in access_of_each({row.stand_in for row in mine}):
            uncovered[other.account] = [w.name for w in workflows if not other.may("review", w.pk)]
    return [Listed(row, row in mine, uncovered.get(row.stand_in, [])) for row in rows]


def describe(row: StandIn) -> str:
    first, last = (in_full(timezone.localtime(at)) for at in (row.starts_at, row.last_moment))
    return f"{row.stand_in} stands in for {row.person} from {first} until {last}."
