"""Template tags that every template has, django-allauth's included."""

from django import forms, template
from django.template import Context
from django.utils.datastructures import MultiValueDict
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from . import keys
from .saved_forms import LABELS, SavedForm, saved_form

register = template.Library()

_HIDDEN = '<input type="hidden" name="{}" value="{}">'
_TYPED_IN = (forms.TextInput, forms.Textarea, forms.NumberInput, forms.EmailInput, forms.URLInput)


@register.simple_tag(takes_context=True)
def csrf_token(context: Context) -> SafeString:
    """Replaces Django's tag, so that a form which can be posted at all also has its ID."""
    token = format_html(_HIDDEN, keys.CSRF_FIELD, context["csrf_token"])
    return token + format_html(_HIDDEN, keys.FIELD, keys.new_form_id(context["request"]))


@register.simple_tag(takes_context=True)
def refill(context: Context, form: forms.Form) -> SafeString:
    """Put this before a Django form's fields, and they are drawn with any kept entries."""
    for field in form.fields.values():
        if isinstance(field, forms.ModelChoiceField) and field.widget.use_fieldset:
            # Going back, a browser would tick these by position, and the rows may have changed.
            field.widget.attrs["autocomplete"] = "off"

    saved = saved_form(context["request"])
    if saved and saved.lists.get(LABELS, [""])[0] == _name_of(form) and not form.is_bound:
        entries = saved.entries
        for bound in form:
            widget = bound.field.widget
            bound.initial = widget.value_from_datadict(entries, MultiValueDict(), bound.html_name)
        saved.is_shown = True

    typed_in = (field for field in form if isinstance(field.field.widget, _TYPED_IN))
    labels = [_name_of(form), *(f"{field.html_name}:{field.label}" for field in typed_in)]
    return format_html_join("", _HIDDEN, ((LABELS, label) for label in labels))


def _name_of(form: forms.Form) -> str:
    """Two forms of one class on a page need a prefix each."""
    return f":{form.add_prefix(type(form).__name__)}"


@register.simple_tag(takes_context=True)
def left_over(context: Context, *, posted: bool = False) -> list[tuple[str, str]]:
    """What was typed, where no form on this page holds it. `posted` is for an error's page."""
    request = context.get("request")
    if not request or (posted and not hasattr(request, "claim")):  # Its body may be unreadable.
        return []
    saved = SavedForm.of(request.POST) if posted else saved_form(request)
    return saved.typed if saved and not saved.is_shown and not saved.is_outdated else []
