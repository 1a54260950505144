"""`export_audit`, as a download of what this person may view."""

from typing import Any

from django import forms
from django.contrib import admin
from django.http import StreamingHttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import render
from django.utils import timezone
from django.utils.http import content_disposition_header

from approvals.access import Access
from approvals.audit.export import Scope
from approvals.audit.formats import FORMATS
from approvals.audit.signed_export import SignedExport
from approvals.encryption import CannotDecrypt
from portal.templatetags.countersign import plain
from portal.web.timezones import COOKIE, zone_named

from .filters import RangeForm, SpanField


class ExportForm(RangeForm):
    def __init__(self, data: Any, access: Access) -> None:
        super().__init__(data, label_suffix="", initial={"format": "csv"})
        self.workflows = {workflow.name: workflow for workflow in access.workflows()}
        self.fields["workflow"] = forms.ChoiceField(
            choices=[("", "All"), *((name, plain(name)) for name in self.workflows)],
            required=False,
            error_messages={"invalid_choice": "There is no such workflow, or you may not view it."},
        )
        self.fields["from"] = SpanField("First day (optional)")
        self.fields["to"] = SpanField("Last day (optional)")
        self.fields["format"] = forms.ChoiceField(
            choices=[(name, each.label) for name, each in FORMATS.items()], widget=forms.RadioSelect
        )


def page(request: Any) -> HttpResponseBase:
    zone = zone_named(request.GET[COOKIE]) if COOKIE in request.GET else None
    with timezone.override(zone or timezone.get_current_timezone()):  # The one that was on screen.
        form = ExportForm(request.GET or None, request.access)
        if form.is_valid():
            try:
                return _download(request.access, form)
            except CannotDecrypt as error:
                form.add_error(None, str(error))
        name = timezone.get_current_timezone_name()
        context = admin.site.each_context(request) | {"form": form, "zone": name}
        return render(request, "admin/export.html", context, status=400 if form.errors else 200)


def _download(access: Access, form: ExportForm) -> HttpResponseBase:
    extension, workflow = form.cleaned_data["format"], form.cleaned_data["workflow"]
    scope = Scope(access, *form.period, [form.workflows[workflow]] if workflow else [])
    name = f"countersign-audit-{timezone.now():%Y%m%dT%H%MZ}.{extension}"
    return StreamingHttpResponse(
        SignedExport(scope, extension),
        content_type=FORMATS[extension].content_type,
        headers={"Content-Disposition": content_disposition_header(True, name)},
    )
