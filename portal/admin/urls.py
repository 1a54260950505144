from django.contrib import admin
from django.urls import path

from . import accounts, notifications, records, waits  # noqa: F401  They register their models.

urlpatterns = [path("", admin.site.urls)]
