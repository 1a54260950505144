"""The safety checks of the policy's editor, in the form of `guards.GUARDS`."""

_DRAFTS = "portal/pages/policy/test_drafts.py"

OF_THE_EDITOR = {
    "only a governor drafts": (
        "portal/pages/policy/lookup.py",
        'access.require("govern", workflow)',
        "pass",
        f"{_DRAFTS}::test_only_a_governor_has_a_draft",
    ),
    "a draft is proposed as it was read": (
        "portal/pages/policy/drafts.py",
        "if seen != draft.state:",
        "if False:",
        f"{_DRAFTS}::test_only_what_was_read_is_proposed",
    ),
    "a stale page keeps a newer draft": (
        "portal/pages/policy/drafts.py",
        "if draft.is_changed and draft.state != seen:",
        "if False:",
        f"{_DRAFTS}::test_a_stale_page_does_not_discard_what_it_did_not_show",
    ),
    "a draft follows the policy": (
        "portal/pages/policy/drafts.py",
        "if base == theirs:",
        "if True:",
        f"{_DRAFTS}::test_a_draft_keeps_what_a_colleague_changed_meanwhile",
    ),
    "a draft with a mistake is not proposed": (
        "portal/pages/policy/drafting.py",
        "if why_not := _why_not(workflow, draft):",
        "if False:",
        f"{_DRAFTS}::test_a_mistake_stops_a_proposal_unless_it_is_in_force_already",
    ),
}
