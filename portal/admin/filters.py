"""A list's search box, filters and date range."""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from operator import or_
from typing import Any

from django import forms
from django.contrib.admin import SimpleListFilter
from django.db.models import Q, QuerySet

from portal.templatetags.countersign import plain
from portal.web.periods import Span, period, read_span
from portal.web.query_form import QueryForm
from portal.web.search import containing, naming, person_called
from workflows import limits
from workflows.errors import InvalidInput
from workflows.models import Run

_RUNS_NAMED = 1_000
_PEOPLE = ("started_by", "on_behalf_of", "requested_by", "sent_by")


def one_of(name: str, /, **options: tuple[str, Q | Callable[[], Q]]) -> type[SimpleListFilter]:
    """`options` has a label and a condition for each value."""

    class OneOf(SimpleListFilter):
        title = parameter_name = name

        def lookups(self, request: Any, model_admin: Any) -> list[tuple[str, str]]:
            return [(value, label) for value, (label, _) in options.items()]

        def queryset(self, request: Any, queryset: QuerySet[Any]) -> QuerySet[Any]:
            _, where = options.get(self.value() or "", ("Any", Q()))
            return queryset.filter(where() if callable(where) else where)

    return OneOf


def equal_to(field: str, values: Iterable[str]) -> type[SimpleListFilter]:
    return one_of(field, **{v: (v.replace("_", " ").capitalize(), Q((field, v))) for v in values})


class WorkflowFilter(SimpleListFilter):
    title = parameter_name = "workflow"

    def lookups(self, request: Any, model_admin: Any) -> list[tuple[str, str]]:
        self.field = model_admin.workflow_field
        self.pks = dict(request.access.workflows().values_list("name", "pk"))
        return [(name, name) for name in self.pks]

    def queryset(self, request: Any, queryset: QuerySet[Any]) -> QuerySet[Any]:
        name = self.value()
        return queryset.filter(**{self.field: self.pks[name]}) if name else queryset


def linked(name: str, where: Callable[[int], Q]) -> type[SimpleListFilter]:
    """A filter by another record's key, which only the links on that record's page set."""

    class Linked(SimpleListFilter):
        title, parameter_name = name.removeprefix("to_"), name
        form_field = forms.IntegerField(
            label=title, min_value=0, max_value=2**63 - 1, required=False, widget=forms.HiddenInput
        )

        def lookups(self, request: Any, model_admin: Any) -> list[tuple[str, str]]:
            return [("", "Any")]  # Django skips a filter that has none.

        def queryset(self, request: Any, queryset: QuerySet[Any]) -> QuerySet[Any]:
            pk = self.form_field.clean(self.value())
            return queryset if pk is None else queryset.filter(where(pk))

    return Linked


def belonging_to(name: str, field: str) -> type[SimpleListFilter]:
    return linked(name, lambda pk: Q((field, pk)))


class SpanField(forms.CharField):
    def __init__(self, label: str) -> None:
        hint = {"placeholder": "YYYY-MM-DD", "autocomplete": "off"}
        super().__init__(label=label, required=False, max_length=60, widget=forms.TextInput(hint))

    def clean(self, value: Any) -> Span | None:
        text = super().clean(value)
        try:
            return read_span(text) if text else None
        except InvalidInput as error:
            raise forms.ValidationError(str(error)) from None


class RangeForm(QueryForm):
    """Checks that its `from` and `to` are in order, where it has them."""

    def clean(self) -> None:
        super().clean()
        try:
            self.period = period(self.cleaned_data.get("from"), self.cleaned_data.get("to"))
        except InvalidInput as error:
            self.add_error("to", str(error))


class FilterForm(RangeForm):
    """The row above a list. It draws and validates each `SimpleListFilter` as a menu."""

    q = forms.CharField(
        label="Search", required=False, max_length=limits.NAME_CHARACTERS, widget=forms.SearchInput
    )

    def __init__(self, model_admin: Any, specs: Iterable[Any], data: Any) -> None:
        super().__init__(data, label_suffix="")
        self.fields["q"].widget.attrs["placeholder"] = model_admin.search_help_text
        for spec in specs:
            if isinstance(spec, SimpleListFilter):
                self.fields[str(spec.parameter_name)] = getattr(spec, "form_field", _menu(spec))
        self.date_field = model_admin.date_field
        if self.date_field:
            self.fields.update({"from": SpanField("From"), "to": SpanField("To")})

    def in_period(self) -> Q:
        ends = zip(("gte", "lt"), self.period, strict=True)
        return Q(**{f"{self.date_field}__{lookup}": end for lookup, end in ends if end})


def _menu(spec: SimpleListFilter) -> forms.Field:
    choices = [("", "Any"), *((value, plain(label)) for value, label in spec.lookup_choices)]
    return forms.ChoiceField(label=str(spec.title).capitalize(), choices=choices, required=False)


def in_any(fields: Sequence[str], term: str) -> Q:
    """Unlike Django's search, it takes the term whole, and knows letter case beyond ASCII."""
    found = reduce(or_, (_contains(field, term) for field in fields))
    people = [field for field in fields if field in _PEOPLE]
    return found | naming(people, person_called(term)) if people else found


def _contains(field: str, term: str) -> Q:
    if field.endswith("run__run_id"):
        # Few runs are looked up once. Many are joined, since a page of their rows is soon found.
        named = Run.objects.filter(containing("run_id", term)).values_list("pk", flat=True)
        if len(pks := list(named[:_RUNS_NAMED])) < _RUNS_NAMED:
            return Q(**{f"{field.removesuffix('__run_id')}__in": pks})
    return containing(field, term)
