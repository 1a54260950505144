"""Putting a policy in force the way that people do: one governor proposes, another approves."""

from approvals.accounts.permissions import permit
from approvals.accounts.profile import create_account
from approvals.gates.decisions import decide
from approvals.models import Account, Policy
from approvals.policy.proposals import propose


def governors(workflow):
    """`proposer` and `signer`, who hold `govern` on the workflow and nothing else."""
    people = [
        Account.objects.filter(username=name).first()
        or create_account(name, actor="test", email=f"{name}@example.com")
        for name in ("proposer", "signer")
    ]
    for person in people:
        permit(person, ["govern"], [workflow], actor="test")
    return people


def set_policy(workflow, rules, signers=None):
    """Returns the new version. `signers` are two accounts, which are given `govern`."""
    for person in signers or ():
        permit(person, ["govern"], [workflow], actor="test")
    proposer, signer = signers or governors(workflow)
    proposal = propose(workflow, rules, actor=proposer)
    decide(proposal, actor=signer, approve=True)
    return Policy.objects.get(proposal=proposal)
