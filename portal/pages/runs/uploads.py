"""The uploads that a run's input and result hold."""

from urllib.parse import urlencode

from django.http import Http404, HttpRequest
from django.http.response import HttpResponseBase
from django.utils.safestring import SafeString

from approvals.access import Access
from portal.pages.gates.files import serve
from portal.pages.lookup import page_view, run_or_404
from portal.pages.readable import readable
from portal.web.links import run_path
from workflows.inputs.uploads import paths_in
from workflows.models import Run
from workflows.validation.values import Json

_HTML_LIMIT = 20_000


def with_links(run: Run, value: Json) -> SafeString:
    """The run's input or result as HTML, in which each file's name opens that file."""
    address = f"{run_path(run)}/upload?show&"
    links = {path: address + urlencode({"path": path}) for path in paths_in(value)}
    return readable(value, _HTML_LIMIT, links).html


@page_view
def download(request: HttpRequest, access: Access, workflow: str, run_id: str) -> HttpResponseBase:
    """The path is in the query, since a run's ID may hold slashes too."""
    run, path = run_or_404(access, workflow, run_id), request.GET.get("path", "")
    if path not in paths_in([run.input, run.result]) or not path.isprintable():
        raise Http404
    if not (file := run.files.filter(path=path).order_by("version").first()):
        raise Http404
    return serve(request, file)
