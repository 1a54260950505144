from django.urls import include, path

urlpatterns = [
    path("", include("portal.pages.urls")),
    path("", include("portal.ops.urls")),
    path("accounts/", include("portal.people.urls")),
    path("admin/", include("portal.console.urls")),
    path("api/v1/", include("portal.api.urls")),
]
