"""The demo's sample workflows. Their connectors only write to files in its data folder."""

from datetime import timedelta
from importlib import import_module
from typing import Any

from approvals.sdk import Review, answered, connector
from portal.settings.environment import data_dir
from workflows.sdk import parallel, sleep, step, suspend_for, workflow, workspace

YES_OR_NO = {"type": "object", "properties": {"approved": {"type": "boolean"}}}
EFFECTS_FILE = "effects.log"

import_module("portal.demo.payables")


def _effect(line: str) -> str:
    with (data_dir() / EFFECTS_FILE).open("a", encoding="utf-8") as log:
        log.write(line + "\n")
    return line


@step
def build(version: str) -> str:
    workspace.write("plan.txt", f"Roll out app:{version} to 12 hosts, three at a time.\n")
    workspace.write(
        "deployment.diff",
        "--- a/deployment.yaml\n+++ b/deployment.yaml\n@@ -1,4 +1,4 @@\n spec:\n"
        f"-  image: app:1.3\n-  replicas: 8\n+  image: app:{version}\n+  replicas: 12\n"
        "   strategy: rolling\n",
    )
    return f"app:{version}"


@connector("prod-deploy")
def deploy(image: str) -> str:
    return _effect(f"deployed {image}")


@workflow("release")
def release(version: str) -> str:
    """Two checks side by side, then a third person allows the deploy."""
    image = build(version)
    licences = [
        {"package": "sample-lib", "licence": "MIT"},
        {"package": "sample-ui", "licence": "BSD"},
    ]
    checks = parallel(
        legal=lambda: suspend_for(
            {"image": image, "new_dependencies": licences},
            YES_OR_NO,
            title=f"Licences in {version}",
        ),
        security=lambda: suspend_for(
            {"image": image, "findings": {"critical": 0, "high": 0, "medium": 2}},
            YES_OR_NO,
            title=f"Security scan of {version}",
        ),
    )
    if not all(check["approved"] for check in checks.values()):
        return "stopped"
    suspend_for(
        {"release": version, "environment": "production", "hosts": 12},
        title=f"Deploy {version} to production",
        connectors=[deploy.call(image)],
        timeout=timedelta(days=2),
        review=Review(priority="high"),
    )
    sleep(timedelta(seconds=2))
    return deploy(image)


@connector("payments")
def pay(order: str, amount: float, currency: str = "EUR") -> str:
    return _effect(f"paid {amount:.2f} {currency} for {order}")


@workflow("refund")
def refund(order: str, amount: float, reason: str = "") -> str:
    """One gate that allows one exact payment."""
    suspend_for(
        {"order": order, "amount": amount, "currency": "EUR", "reason": reason},
        title=f"Refund {amount:,.2f} EUR for order {order}",
        connectors=[pay.call(order, amount)],
    )
    return pay(order, amount)


@connector("issue-credit")
def issue_credit(customer: str, amount: int) -> str:
    return _effect(f"credited {amount} to {customer}")


@step
def ask_agent(ticket: str) -> dict[str, Any]:
    """Stands where a model would choose a tool."""
    return {"customer": "sample-customer", "amount": 250, "why": f"Two outages, see {ticket}."}


@workflow("agent-tool-call")
def agent_tool_call(ticket: str) -> str:
    """An agent proposes a tool call, and the reviewer may lower its amount."""
    proposal = ask_agent(ticket)
    amount = {
        "type": "integer",
        "title": "Credit in EUR",
        "description": "You can lower what the agent proposed.",
        "minimum": 1,
        "maximum": proposal["amount"],
        "default": proposal["amount"],
    }
    answer = suspend_for(
        {"ticket": ticket, "tool": "issue_credit", "proposal": proposal},
        {"type": "object", "properties": {"amount": amount}, "required": ["amount"]},
        title="The support agent wants to issue a credit",
        connectors=[issue_credit.call(proposal["customer"], answered("amount"))],
        review=Review(sla=timedelta(hours=4)),
    )
    return issue_credit(proposal["customer"], answer["amount"])
