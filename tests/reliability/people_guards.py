"""The checks on who may name a stand-in, and on groups that a policy names. See guards.py."""

_TESTS = "approvals/accounts/test_stand_ins.py::"

OF_PEOPLE = {
    "stand-in named by a colleague": (
        "approvals/accounts/stand_ins.py",
        "if actor != person and not access_of(actor).is_superuser:",
        "if False:",
        _TESTS + "test_only_the_person_or_a_superuser_names_one",
    ),
    "stand-in named by themselves": (
        "approvals/accounts/stand_ins.py",
        "if stand_in == actor:",
        "if False:",
        _TESTS + "test_a_superuser_never_names_themselves",
    ),
    "stand-in's end": (
        "approvals/queries.py",
        "AND s.ends_at > %s",
        "AND (TRUE OR s.ends_at > %s)",
        _TESTS + "test_it_holds_from_its_start_until_its_end",
    ),
    "stand-in after a restore": (
        "approvals/queries.py",
        " AND NOT a.is_held",
        "",
        _TESTS + "test_it_waits_while_the_person_is_held_after_a_restore",
    ),
    "stand-in after deactivation": (
        "approvals/accounts/deactivation.py",
        "end_all(account, actor=actor)",
        "pass",
        _TESTS + "test_deactivating_either_ends_it_and_its_vote_for_good[cfo]",
    ),
    "group renamed into a policy": (
        "approvals/accounts/groups.py",
        "if named := _policy_naming(name):",
        "if False:",
        _TESTS + "test_no_group_is_renamed_into_a_policy",
    ),
    "group renamed out of a policy": (
        "approvals/accounts/groups.py",
        "if named := _policy_naming(group.name):",
        "if False:",
        _TESTS + "test_a_group_that_a_policy_names_keeps_its_name",
    ),
}
