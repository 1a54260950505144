"""The files of a run's workspace."""

from django.db import models

from workflows import limits, seals

from .runs import Run
from .waits import Suspension


class Blob(models.Model):
    """The bytes of a workspace file, kept once a run."""

    run = models.ForeignKey(Run, models.PROTECT, related_name="blobs", db_index=False)
    digest = models.CharField(max_length=64)
    content = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "digest"], name="blob_once_a_run")]


class WorkspaceFile(models.Model):
    """What a path held from one version of the workspace on, or a file attached to one gate."""

    run = models.ForeignKey(Run, models.PROTECT, related_name="files", db_index=False)
    attached_to = models.ForeignKey(
        Suspension, models.PROTECT, null=True, related_name="attachments"
    )
    path = models.CharField(max_length=limits.PATH_CHARACTERS)
    version = models.IntegerField()
    branch = models.TextField(default="", help_text="How its writer's position begins.")
    digest = models.CharField(max_length=64)
    size = models.IntegerField()
    is_text = models.BooleanField(default=False, help_text="It was written, and is read, as str.")
    seal = models.CharField(max_length=seals.LENGTH, default="", editable=False)

    class Meta:
        indexes = [models.Index(fields=["run", "path", "-version"], name="file_as_of")]

    def __str__(self) -> str:
        return self.path
