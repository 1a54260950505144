"""The viewer's time zone, which site.js leaves in a cookie. Without it, times are in UTC."""

from collections.abc import Callable
from datetime import UTC, datetime, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from django.http import HttpRequest, HttpResponse
from django.utils import timezone

from portal.submissions.saved_forms import saved_form

COOKIE = "time_zone"
Handler = Callable[[HttpRequest], HttpResponse]

_names = cache(available_timezones)


def zone_named(name: str | None) -> tzinfo:
    return ZoneInfo(name) if name and name in _names() else UTC


def zone_of_form(request: HttpRequest) -> tzinfo:
    """The zone that a posted form was drawn in, which it names with `{% time_zone_field %}`.

    The cookie may have changed since, and a time must mean what it meant on screen.
    """
    entries = saved.entries if (saved := saved_form(request)) else request.POST
    if COOKIE in entries:
        return zone_named(entries.get(COOKIE))
    return timezone.get_current_timezone()


def in_full(local: datetime, seconds: str = "") -> str:
    """Such as "1 Mar 2026, 09:30 CET", in the zone that `local` has, if any."""
    zone = local.tzname() or ""
    zone = f"UTC{zone}" if zone.startswith(("+", "-")) else zone
    return f"{local.day} {local:%b %Y, %H:%M}{seconds} {zone}".strip()


def middleware(get_response: Handler) -> Handler:
    def in_viewers_zone(request: HttpRequest) -> HttpResponse:
        is_api = request.path_info.startswith("/api/")
        with timezone.override(zone_named(None if is_api else request.COOKIES.get(COOKIE))):
            return get_response(request)

    return in_viewers_zone
