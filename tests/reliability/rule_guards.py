"""The checks in reading and judging a policy's rules. The format is that of guards.py."""

_JUDGING = "approvals/policy/judging.py"
_CONDITIONS = "approvals/policy/language/conditions.py"
_JUDGED = "approvals/policy/test_judging.py::test_"

OF_RULES = {
    "rules: people in any case": (
        "approvals/policy/language/comparing.py",
        "return node if is_folded else",
        "return node if True else",
        f"{_JUDGED}a_person_is_found_in_any_letter_case_whatever_they_are_compared_with",
    ),
    "rules: kinds are not quietly different": (
        "approvals/policy/language/comparing.py",
        "return _of_one_kind(node) if is_equality else node",
        "return node",
        f"{_JUDGED}no_value_slips_past_a_test_by_being_of_another_kind",
    ),
    "rules: allow reads no request": (
        "approvals/policy/rules.py",
        "        if allows:",
        "        if False:",
        "approvals/policy/test_rules.py::test_an_allow_rule_cannot_read_the_request",
    ),
    "rules: unknown key": (
        "approvals/policy/rules.py",
        "for key in given if key not in keys]",
        "for key in given if False]",
        "approvals/policy/test_rules.py::test_a_misspelt_key_does_not_quietly_weaken_a_rule",
    ),
    "rules: failure is no miss": (
        _JUDGING,
        "if result := condition.evaluate(values, unknown):",
        "if (result := condition.evaluate(values, unknown)) is True:",
        f"{_JUDGED}a_rule_that_cannot_be_evaluated_fails_safe_and_says_why",
    ),
    "rules: unknown is not missing": (
        _CONDITIONS,
        "if not not_known:",
        "if True:",
        f"{_JUDGED}an_argument_that_is_not_yet_known_is_not_taken_for_missing",
    ),
    "rules: allow only exact calls": (
        _JUDGING,
        "elif not is_exact:",
        "elif False:",
        f"{_JUDGED}only_an_exact_call_is_allowed",
    ),
    "rules: allow every call": (
        _JUDGING,
        "if len(self.allowances) == allowed:",
        "if False:",
        f"{_JUDGED}every_call_must_be_allowed",
    ),
    "rules: allow only alone": (
        _JUDGING,
        "and self.is_allowed and not self.matches:",
        "and self.is_allowed:",
        f"{_JUDGED}any_other_match_stops_an_allowance",
    ),
    "rules: negative amount": (
        "approvals/policy/language/numbers.py",
        "return number >= 0 and ",
        "return ",
        f"{_JUDGED}an_amount_that_no_budget_can_count_is_never_allowed",
    ),
    "rules: rounding": (
        "approvals/policy/language/numbers.py",
        "if shortest == exact or",
        "if True or",
        f"{_JUDGED}a_float_s_rounding_moves_no_amount_across_a_limit",
    ),
    "rules: a number and its text": (
        _CONDITIONS,
        "if not node.path or len(ways) != 1:",
        "if True:",
        f"{_JUDGED}a_number_and_its_text_are_not_quietly_different",
    ),
    "rules: cost of a condition": (
        _JUDGING,
        "if steps > limits.CONDITION_STEPS or",
        "if False or",
        f"{_JUDGED}a_condition_that_would_run_too_long_is_not_run",
    ),
    "rules: calls not looked at": (
        _JUDGING,
        " or values.steps + steps > self.steps_left:",
        ":",
        f"{_JUDGED}calls_that_there_was_no_time_to_look_at_are_not_allowed",
    ),
    "rules: one person, one place": (
        "approvals/policy/places.py",
        "seated[p].remove(other)",
        "pass",
        "approvals/policy/test_places.py::test_an_earlier_voter_moves_over_for_a_later_one",
    ),
}
