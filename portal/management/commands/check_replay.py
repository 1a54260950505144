from django.core.management import CommandError

from portal.management import base
from portal.ops.replay_check import check_live_runs
from portal.web.invisible_text import reveal
from workflows.runtime import registry


class Command(base.Command):
    help = "Replay live runs against the code on disk, running no step. Exits 1 on a finding."
    read_only = True

    def handle(self, **_: object) -> None:
        report = check_live_runs()
        on_disk = {(name, v) for name, versions in registry.definitions.items() for v in versions}
        diverged = {(run.workflow.name, run.version) for run, _ in report.diverged}
        for name, version in sorted(on_disk | set(report.live)):
            count = report.live[name, version]
            line = f"{name} version {version}: {_live_runs(count)}"
            if (name, version) not in on_disk:
                line += ". MISSING: no module in COUNTERSIGN_WORKFLOWS defines this version."
            elif not count and version < registry.latest(name).version:
                line += ". Its code can be removed."
            self.stdout.write(line)
            for patch, old in sorted(report.patches[name, version].items()):
                line = f"  patch {patch}: {_live_runs(old)} on the old code"
                # A run that diverged may not have got as far as the patch.
                is_unused = not old and (name, version) not in diverged
                self.stdout.write(reveal(line + ". The old code can be removed." * is_unused))
        for run, reason in report.diverged:
            which = f"{run.workflow.name} version {run.version}, run {run.run_id}"
            self.stdout.write(reveal(f"DIVERGED: {which}. {reason}"))

        stranded = sum(count for version, count in report.live.items() if version not in on_disk)
        if stranded or report.diverged:
            raise CommandError(
                f"Live runs that this code cannot continue: {stranded + len(report.diverged)}. "
                "Keep the old function, and put the change in a new version or behind patched()."
            )
        self.stdout.write(f"Every live run replays. Checked: {report.live.total()}.")


def _live_runs(count: int) -> str:
    return f"{count} live run{'s' * (count != 1)}"
