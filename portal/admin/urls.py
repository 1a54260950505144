from django.contrib import admin
from django.urls import path

# They register their models.
from . import accounts, notifications, policies, records, waits  # noqa: F401

urlpatterns = [path("", admin.site.urls)]
