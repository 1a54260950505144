"""The admin site: who may enter, its own routes, and its menu."""

from typing import Any

from allauth.account.decorators import secure_admin_login
from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest
from django.urls import URLPattern, URLResolver, include, path, reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe
from django.views.generic import RedirectView

from approvals.access import Access
from portal.pages.lookup import signed_in

from . import export, health
from .display import admin_url

_MENU_GROUPS = ("System", "Records", "Policy", "Evidence", "Access", "Outbox")


class ConsoleSite(admin.AdminSite):
    def admin_view(self, view: Any, cacheable: bool = False) -> Any:
        """For staff, whose permissions it puts in `request.access`. The portal signs people in."""

        def for_staff(request: Any, access: Access, **kwargs: Any) -> Any:
            if not self.has_permission(request):
                raise PermissionDenied("The admin console is for staff. Ask an administrator.")
            request.access = access
            return view(request, **kwargs)

        return signed_in(for_staff)

    def get_urls(self) -> list[URLPattern | URLResolver]:
        """Django's password, sign-out and autocomplete routes are left out."""
        to_index = RedirectView.as_view(pattern_name="admin:index")
        return [
            path("", require_safe(self.admin_view(self.index)), name="index"),
            path("login/", never_cache(secure_admin_login(to_index)), name="login"),
            path("export/", require_safe(self.admin_view(export.page)), name="export"),
            *(
                path(f"{model._meta.app_label}/{model._meta.model_name}/", include(each.urls))
                for model, each in self._registry.items()
            ),
        ]

    def index(self, request: Any, extra_context: Any = None) -> Any:
        return super().index(request, health.summary(request.access))

    def get_app_list(self, request: HttpRequest, app_label: str | None = None) -> list[Any]:
        """The menu, by subject and not by Django app."""
        groups: dict[str, list[Any]] = {name: [] for name in _MENU_GROUPS}
        groups["System"].append({"name": "Health", "admin_url": reverse("admin:index")})
        admins: Any = self._registry.values()
        for each in admins:
            if each.has_view_permission(request):
                link = {"name": each.title, "admin_url": admin_url(each.model)}
                groups.setdefault(each.menu_group, []).append(link)
        groups["Evidence"].append({"name": "Export", "admin_url": reverse("admin:export")})
        return [{"name": name, "models": links} for name, links in groups.items() if links]
