from django.db import models

from workflows import limits


class Upload(models.Model):
    """A screened file that a form holds until it is sent. See `portal.submissions.uploads`."""

    account_id = models.BigIntegerField()
    # As it will be in the workspace, so it follows from the name and the content.
    path = models.CharField(max_length=limits.PATH_CHARACTERS)
    size = models.PositiveIntegerField()
    expires_at = models.DateTimeField(db_index=True)
    content = models.BinaryField()

    class Meta:
        constraints = [
            # A double click keeps one copy.
            models.UniqueConstraint(fields=["account_id", "path"], name="upload_once_an_account")
        ]
