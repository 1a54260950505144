"""How a value reads in a list or on a record's page.

Django would print text with its hidden characters still hidden, and JSON as Python.
"""

from collections.abc import Callable
from datetime import datetime
from typing import Any

from django.contrib import admin
from django.contrib.admin.utils import label_for_field, lookup_field
from django.db import models
from django.http import HttpRequest
from django.template.defaultfilters import truncatechars
from django.urls import reverse
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from portal.templatetags.countersign import badge, readable, visible, when
from workflows.fields import JSONText
from workflows.models import Run
from workflows.validation.values import encode

_NOTHING = SafeString('<span class="muted">None</span>')
_BRIEF_CHARACTERS = 120
_BADGES = ("status", "state", "priority")


def admin_url(target: Any, route: str = "", **query: Any) -> str:
    """A model's list or a record's page, or else the `route` of one of their operations."""
    args = [target.pk] if isinstance(target, models.Model) else []
    route = route or ("change" if args else "changelist")
    name = f"admin:{target._meta.app_label}_{target._meta.model_name}_{route}"
    return reverse(name, args=args, query=query)


def column(
    model_admin: Any, request: HttpRequest, name: Any, *, brief: bool = False
) -> Callable[[Any], str]:
    """An entry of `list_display` or `fields`, as a callable that Django takes in its place."""
    label = str(label_for_field(name, model_admin.model, model_admin))

    @admin.display(description=label.rpartition("  ")[2])  # `run__workflow` is "Run  workflow".
    def show(obj: Any) -> str:
        field, _, value = lookup_field(name, obj, model_admin)
        return display(request, value, field, brief=brief)

    show.__name__ = getattr(name, "__name__", name)  # For the cell's CSS class.
    return show


def display(request: HttpRequest, value: Any, field: Any = None, *, brief: bool = False) -> str:
    """Safe HTML. `field` is None for a value that a method worked out."""
    if isinstance(field, JSONText):
        if not brief:
            return readable(value)
        return format_html("<code>{}</code>", _text(encode(value), brief))
    if isinstance(value, SafeString):
        return value
    if value is None or value in ("", []):
        return _NOTHING
    if isinstance(value, list):
        if isinstance(value[0], dict):
            return readable(value)
        items = ((display(request, item, brief=brief),) for item in value)
        return format_html_join(", ", "{}", items)
    if isinstance(value, models.Model):
        return _link(request, value, brief)
    if isinstance(value, datetime):
        return when(value)
    if isinstance(value, bool):
        return "Yes" if value else "No"
    if field and field.choices:
        name = str(dict(field.flatchoices).get(value, value))
        return (
            badge(name.lower().replace(" ", "_"))
            if field.name in _BADGES
            else visible(name.capitalize())
        )
    return _text(str(value), brief)


def _text(text: str, brief: bool) -> SafeString:
    return visible(truncatechars(text, _BRIEF_CHARACTERS) if brief else text)


def _link(request: Any, row: models.Model, brief: bool) -> str:
    model_admin = admin.site._registry.get(type(row))
    name = _text(str(row), brief)
    if not model_admin or not model_admin.has_view_permission(request):
        return name
    if isinstance(row, Run) and not request.access.may("view", row.workflow_id):
        return name  # The parent or child of one that they may view.
    return format_html('<a href="{}">{}</a>', admin_url(row), name)
