from django.conf import settings

from approvals.sweep import sweep
from portal.management import base
from workflows.models import Run
from workflows.runtime.executor import execute


class Command(base.Command):
    help = "Do once what the reconcile task does: file gates, end due waits and advance due runs."

    def handle(self, **_: object) -> None:
        sweep()
        pending = Run.objects.filter(~Run.outside(), status=Run.Status.PENDING)
        run_pks = list(pending.values_list("pk", flat=True))
        # With no broker, there may be no worker to find these runs.
        for pk in run_pks if settings.COUNTERSIGN_EMBEDDED else ():
            try:
                execute(pk)
            except Exception as error:
                self.stderr.write(f"Run {pk} was not advanced: {type(error).__name__}.")
        self.stdout.write(f"Reconciled. Runs with work to do: {len(run_pks)}.")
