from django.urls import include, path, register_converter

from .web import run_ids

register_converter(run_ids.Converter, "run_id")

handler500 = "portal.web.error_replies.server_error"

urlpatterns = [
    path("", include("portal.pages.urls")),
    path(".well-known/", include("portal.web.well_known")),
    path("accounts/", include("portal.auth.urls")),
    path("admin/", include("portal.admin.urls")),
    path("api/v1/", include("portal.api.urls")),
]
