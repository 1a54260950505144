"""The checks on proposals and budgets. The format is that of guards.py."""

_PROPOSALS = "approvals/policy/proposals.py"
_BUDGETS = "approvals/policy/budgets.py"
_EARLIER = "approvals/policy/earlier_charges.py"
_OF_PROPOSALS = "approvals/policy/test_proposals.py::test_"
_OF_BUDGETS = "approvals/policy/test_budgets.py::test_"
_NO_REFILL = f"{_OF_BUDGETS}no_change_to_a_rule_refills_its_budget"

OF_GOVERNING = {
    "govern to propose": (
        _PROPOSALS,
        'access.require("govern", workflow)',
        "pass",
        f"{_OF_PROPOSALS}only_a_person_with_govern_proposes",
    ),
    "govern to cancel a proposal": (
        "approvals/runs.py",
        '"govern" if is_withdrawal else "manage"',
        '"manage"',
        f"{_OF_PROPOSALS}managing_runs_gives_no_veto_over_a_proposal",
    ),
    "a person proposes": (
        _PROPOSALS,
        "if not access.is_person:",
        "if False:",
        f"{_OF_PROPOSALS}only_a_person_with_govern_proposes",
    ),
    "govern to withdraw": (
        _PROPOSALS,
        'access.require("govern", approval.workflow)',
        "pass",
        f"{_OF_PROPOSALS}a_proposal_is_withdrawn_by_its_proposer_or_a_governor",
    ),
    "an outdated proposal": (
        _PROPOSALS,
        'version == approval.request["baseVersion"]',
        "True",
        f"{_OF_PROPOSALS}a_proposal_against_an_older_version_is_withdrawn",
    ),
    "no report to a proposal": (
        "approvals/outside_engines/reports.py",
        "if is_proposal_run(workflow.pk, run_id):",
        "if False:",
        f"{_OF_PROPOSALS}no_engine_can_report_to_a_proposals_run",
    ),
    "room in a budget": (
        _BUDGETS,
        "if cost(allowances) > _usage_of(policy, rule, change.now).left:",
        "if False:",
        f"{_OF_BUDGETS}a_budget_can_be_used_to_its_last_cent_and_then_people_decide",
    ),
    "earlier charges by name": (
        _EARLIER,
        "(one.amounts.keys() & rules.keys())",
        "set()",
        f"{_NO_REFILL}[narrowed]",
    ),
    "earlier charges by match": (
        _EARLIER,
        " | one.matching(probes)",
        "",
        f"{_NO_REFILL}[copied]",
    ),
    "earlier charges of a rule that is gone": (
        _EARLIER,
        "if not names:",
        "if False:",
        f"{_NO_REFILL}[renamed and narrowed]",
    ),
}
