"""Checks that the policy's audit, model and races depend on. The format is that of guards.py."""

_COMPARISON = "approvals/audit/comparison.py"
_AUTHORITY = "approvals/audit/policy_comparison.py"
_EDITS = "approvals/audit/test_policies.py::test_each_edit_is_a_finding"
_MODEL = "reliability/test_policy_model.py::test_gates_and_calls_follow_the_policy[reported]"
_RACE = "reliability/test_policy_races.py::test_whichever_begins_first_comes_first"

OF_THE_RECORD = {
    "verified rules": (_AUTHORITY, 'digest(policy.rules) == detail["rules"]', "True", _EDITS),
    "verified stand-in": (_AUTHORITY, "(row.starts_at, row.ends_at) == dates", "True", _EDITS),
    "verified charges": (_COMPARISON, "kept == gate.charges and ", "", _EDITS),
    "verified approvers": (
        "approvals/audit/agreement.py",
        ": _approvers_agree(approval, gate)",
        ": True",
        _EDITS,
    ),
    "proposals outlive retention": (
        "approvals/audit/retention.py",
        "filter(is_proposal=True)",
        "none()",
        "approvals/audit/test_policies.py::test_retention_keeps_the_policy_and_refills_no_budget",
    ),
    "the model sees a short vote": (
        "approvals/gates/decisions.py",
        "if progress.is_met:",
        "if len(cast) >= approval.quorum:",
        _MODEL,
    ),
    "the model sees an unjudged call": (
        "approvals/grants/policy_check.py",
        "if why := _why_not(",
        "if why := False and _why_not(",
        _MODEL,
    ),
}

# These need PostgreSQL.
OF_ORDER = {
    f"a change of policy is ordered against a {moment}": (
        "approvals/policy/in_force.py",
        "shared=not to_change",
        "shared=True",
        f"{_RACE}[Native-{moment}]",
    )
    for moment in ("filing", "vote", "spend")
}
