from django.urls import include, path

urlpatterns = [path("", include("portal.pages.runs.urls"))]
