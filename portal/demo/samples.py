"""The demo's sample accounts and runs."""

import base64
import json
import secrets

from django.db import transaction

from approvals.access import Permission, access_of, find_account, get_account
from approvals.accounts.permissions import permit
from approvals.accounts.profile import create_account
from approvals.runs import start_run
from portal.settings.environment import data_dir
from workflows.models import Workflow
from workflows.runtime.executor import execute
from workflows.runtime.registry import get_workflow
from workflows.validation.values import Json

from . import EXAMPLE

# The release needs three reviewers: whoever passes a check cannot allow the deploy as well.
ROLES: dict[str, tuple[str, list[Permission]]] = {
    "sample-requester": ("started the runs, so cannot decide them", ["start", "review"]),
    "sample-reviewer-1": ("decides gates", ["review"]),
    "sample-reviewer-2": ("decides gates", ["review"]),
    "sample-reviewer-3": ("decides gates", ["review"]),
    "sample-operator": ("uses the admin console at /admin/", ["manage"]),
}
BANK = "sample-bank"  # An automation, which confirms the invoices' payments.
INVOICE = "supplier-invoice"
FILES = EXAMPLE / "samples"
_PDF = base64.b64encode((FILES / "invoice.pdf").read_bytes()).decode()
RUNS: dict[str, Json] = {
    "release": {"version": "1.4"},
    "refund": {"order": "A-1042", "amount": 129.5, "reason": "The parcel arrived damaged."},
    "agent-tool-call": {"ticket": "T-77"},
    INVOICE: {
        "invoice": {
            "supplier": "Sample Paper Ltd",
            "number": "INV-1042",
            "amount": "1420.50",  # The document says 1,240.50, for a reviewer to notice.
            "account": "SAMPLE-ACCOUNT-001",
            "document": {"name": "invoice.pdf", "base64": _PDF},
        }
    },
}


def prepare() -> dict[str, str]:
    """Add whichever samples are missing, and return each account's password."""
    passwords = _passwords()
    for name, (_, permissions) in ROLES.items():
        with transaction.atomic():
            account = find_account(name)
            if account is None:
                account = create_account(name, actor="demo", superuser="manage" in permissions)
                account.set_password(passwords[name])
                account.save(update_fields=["password"])
            held = access_of(account).held["view"]
            permit(account, permissions, Workflow.objects.exclude(pk__in=held), actor="demo")

    bank = find_account(BANK) or create_account(BANK, actor="demo", service=True)
    permit(bank, ["callback"], [get_workflow(INVOICE)], actor="demo")

    requester = get_account("sample-requester")
    for name, input in RUNS.items():
        workflow = get_workflow(name)
        if not workflow.runs.exists():
            execute(start_run(workflow, input, actor=requester, run_id=f"sample-{name}")[0].pk)
    return passwords


def _passwords() -> dict[str, str]:
    """Kept, readable only by their owner, so that a later start can print them again."""
    path = data_dir() / "passwords.json"
    if not path.exists():
        path.touch(mode=0o600)
        path.write_text(json.dumps({name: secrets.token_hex(6) for name in ROLES}))
    passwords: dict[str, str] = json.loads(path.read_text())
    return passwords
