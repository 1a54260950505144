"""Addresses, browser security, templates and static files."""

from pathlib import Path

from csp.constants import NONE, SELF
from django.core.exceptions import ImproperlyConfigured
from django.http.request import split_domain_port

from . import environment

DEBUG = False
ROOT_URLCONF = "portal.urls"
WSGI_APPLICATION = "portal.wsgi.application"

_base = environment.url("COUNTERSIGN_BASE_URL", ["https", "http"], "http://127.0.0.1:8000")
_https = _base.scheme == "https"
_host, _port = split_domain_port(_base.netloc)
if not _host or _host.startswith(".") or _base.path.strip("/") or _base.query or _base.fragment:
    raise ImproperlyConfigured(
        "COUNTERSIGN_BASE_URL must be a scheme, a host in ASCII and at most a port, with no path: "
        "https://approvals.example.com."
    )
# Written as a browser writes an Origin header: in lower case, and with no default port.
_address = _host if _port in ("", "443" if _https else "80") else f"{_host}:{_port}"
COUNTERSIGN_BASE_URL = f"{_base.scheme}://{_address}"
ALLOWED_HOSTS = [_host, "127.0.0.1", "localhost", "[::1]"]
CSRF_TRUSTED_ORIGINS = [COUNTERSIGN_BASE_URL]
CSRF_FAILURE_VIEW = "portal.submissions.refusals.csrf_failure"

# An https address means that a proxy in front speaks TLS. See also portal.web.middleware.
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = _https
SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https") if _https else None
SECURE_SSL_HOST = _address
SECURE_HSTS_SECONDS = 365 * 86_400 if _https else 0
SECURE_HSTS_INCLUDE_SUBDOMAINS = True
# Entering browsers' HSTS preload list is for a domain's owner to choose, and is slow to undo.
SILENCED_SYSTEM_CHECKS = ["security.W021"]

CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": [SELF],
        "img-src": [SELF, "data:"],
        "base-uri": [NONE],
        "object-src": [NONE],
        "frame-ancestors": [NONE],
    }
}

# portal.web.body_limits allows more on the routes that take uploads.
DATA_UPLOAD_MAX_MEMORY_SIZE = 8 * 2**20
DATA_UPLOAD_MAX_NUMBER_FIELDS = DATA_UPLOAD_MAX_NUMBER_FILES = 10_000
FILE_UPLOAD_HANDLERS = ["portal.web.body_limits.UploadHandler"]

# The wheel carries templates inside `portal`; a checkout keeps them at its top level.
_portal = Path(__file__).resolve().parents[1]
_installed = (_portal / "templates").is_dir()
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [(_portal if _installed else _portal.parent) / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "builtins": ["portal.submissions.tags"],
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
        },
    }
]

STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True  # No collectstatic step.

LANGUAGE_CODE = "en-gb"
TIME_ZONE = "UTC"
USE_I18N = False
USE_TZ = True
