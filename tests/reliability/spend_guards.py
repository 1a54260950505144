"""The checks that hold a call, and the engine, to the policy. The format is that of guards.py."""

_CHECK = "approvals/grants/policy_check.py"
_SPENDING = "approvals/grants/spending.py"
_AT_THE_SPEND = "approvals/grants/test_policy_at_the_spend.py::test_"
_ADDED_SINCE = f"{_AT_THE_SPEND}a_rule_added_since_stalls_the_run_until_a_resume_finds_it_gone"
_REAL = "approvals/grants/test_policy_on_real_arguments.py::test_"
_BY_RULE = "workflows/primitives/test_rule_decisions.py::test_"
_MIDDLEWARE = "approvals/outside_engines/test_middleware.py::test_"

AT_THE_SPEND = {
    "policy at a redemption": (
        _SPENDING,
        "_judged(change, self._policy, decision, self.name, self.arguments, self.receive)",
        "{}",
        f"{_AT_THE_SPEND}a_redemption_is_refused_and_audited_and_spends_nothing",
    ),
    "policy at a new attempt": (
        _SPENDING,
        "_judged(change, self._policy, decision, *call)",
        "{}",
        f"{_AT_THE_SPEND}a_new_attempt_at_a_failed_call_is_judged",
    ),
    "policy on what the body gets": (
        _SPENDING,
        "[arguments, receive(arguments)] if receive else",
        "[arguments] if receive else",
        f"{_REAL}plain_json_is_judged_as_its_model_reads_it",
    ),
    "budget on what the body gets": (
        _CHECK,
        "if approval.rule and (name := _undercharged(judgement)):",
        "if False:",
        f"{_REAL}a_call_costs_no_more_than_its_budget_was_charged",
    ),
    "denial at the spend": (
        _CHECK,
        "if denial := judgement.denial:",
        "if False:",
        f"{_AT_THE_SPEND}a_bare_name_does_not_get_round_a_denial_and_code_cannot_catch_it",
    ),
    "broken denial at the spend": (
        _CHECK,
        "if blocker := judgement.blocker:",
        "if False:",
        _ADDED_SINCE,
    ),
    "places at the spend": (_CHECK, "if not lacking:", "if True:", _ADDED_SINCE),
    "standing approval at the spend": (
        _CHECK,
        "if approval.rule and not judgement.allowances:",
        "if False:",
        f"{_AT_THE_SPEND}what_a_rule_approved_is_spent_only_while_a_rule_allows_it",
    ),
    "a rule advances nobody": (
        "workflows/primitives/gates.py",
        "        _count_denial(branch, ended)",
        "        _advance(branch, {**outcome, 'advancedBy': ['requester']}, seq)",
        f"{_BY_RULE}a_rule_lifts_no_bar",
    ),
    "a rule advances nobody in an outside run": (
        "approvals/outside_engines/suspensions.py",
        "decided_by__isnull=False",
        "closed_at__isnull=False",
        f"{_BY_RULE}a_rule_lifts_no_bar_in_an_outside_run",
    ),
    "endless asking": (
        "workflows/primitives/gates.py",
        "branch.denials.times >= limits.SAME_DENIALS",
        "False",
        f"{_BY_RULE}asking_again_and_again_for_what_a_rule_denies_stalls",
    ),
    "middleware on a reported gate": (
        "approvals/outside_engines/reports.py",
        "screening.require_answers()",
        "pass",
        f"{_MIDDLEWARE}a_refusal_or_a_failure_blocks_only_that_gate",
    ),
    "middleware on corrected content": (
        "approvals/outside_engines/suspensions.py",
        "self.screening.apply(earlier)",
        "pass",
        f"{_MIDDLEWARE}corrected_content_is_put_to_it_and_refused_content_is_not",
    ),
}
