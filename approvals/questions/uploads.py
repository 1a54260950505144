"""The files that a question shows. Whoever is asked may read these, and no others of the run."""

from approvals.models import Question
from workflows.inputs.uploads import paths_in
from workflows.models import WorkspaceFile


def uploads_of(question: Question) -> dict[str, WorkspaceFile]:
    """Those in its request, `initial` and answer, by path. A path's first write is the upload."""
    paths = paths_in([question.request, question.initial, question.answer])
    written = WorkspaceFile.objects.filter(run=question.run_id, path__in=paths)
    return {file.path: file for file in written.order_by("-version")}
