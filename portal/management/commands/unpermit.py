from approvals import accounts
from approvals.access import Permission, access_of
from approvals.models import Account
from workflows.models import Workflow

from . import permit
from .permit import listed


class Command(permit.Command):
    help = "Take permissions on workflows away from an account or a group."

    def apply(
        self, holder: accounts.Holder, permissions: list[Permission], workflows: list[Workflow]
    ) -> None:
        if changed := accounts.unpermit(holder, permissions, workflows, actor=self.actor):
            self.stdout.write(f"Took {listed(permissions)} on {listed(changed)} from {holder}.")
        else:
            self.stdout.write(f"Nothing changed: {holder} had not been given that.")
        if isinstance(holder, Account):
            access = access_of(holder)
            for permission in permissions:
                if kept := [w for w in workflows if access.may(permission, w.pk)]:
                    self.stdout.write(
                        f"{holder} still has {permission} on {listed(kept)}: through a group, "
                        "as a superuser, or because another permission implies it."
                    )
