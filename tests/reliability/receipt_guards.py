"""The checks on what a receipt or an export may sign. The format is that of guards.py."""

_ISSUING = "approvals/receipts/issuing.py"
_LINKS = "approvals/audit/links.py"
_RECEIPTS = "approvals/receipts/test_receipts.py::test_"
_EXPORTS = "approvals/audit/test_signed_export.py::test_"
_POLICY = f"{_RECEIPTS}an_altered_or_swapped_policy_is_never_signed"
_EDITED = f"{_EXPORTS}an_edited_or_removed_entry_is_not_vouched_for"

OF_RECEIPTS = {
    "export with an entry moved out": (
        _LINKS,
        "faulty & {entry.before, entry.after}",
        "False",
        f"{_EXPORTS}an_entry_cannot_be_hidden_by_moving_it_out_of_the_period",
    ),
    "receipt of an altered run": (
        _ISSUING,
        "_require_intact(approval.run_id)",
        "pass",
        f"{_RECEIPTS}what_was_tampered_with_is_never_signed[answer]",
    ),
    "receipt of an unchecked run": (
        _ISSUING,
        "next(verifier.check_keys(), None)",
        "None",
        f"{_RECEIPTS}what_cannot_be_checked_is_not_signed_until_its_key_is_back",
    ),
    "receipt of an altered policy": (
        _ISSUING,
        "_require_intact(gate.proposal.run_id)",
        "pass",
        _POLICY,
    ),
    "receipt of another version": (
        "approvals/receipts/contents.py",
        'proposal.request["baseVersion"] + 1 == self.version',
        "True",
        _POLICY,
    ),
    "receipt of a purged journal": (
        "approvals/receipts/contents.py",
        "self._outcomes_at_purge(grants)",
        "{}",
        f"{_RECEIPTS}a_calls_outcome_is_as_it_stands",
    ),
    "export of an edited entry": (_LINKS, '"" if is_genuine else _NOT_GENUINE', '""', _EDITED),
    "export of a cut chain": (_LINKS, '_CUT if is_cut else ""', '""', _EDITED),
    "export of altered files": (
        "approvals/audit/content.py",
        "shown if root == gate.workspace_root == approval.workspace_root else None",
        "shown",
        f"{_EXPORTS}altered_files_and_requesters_are_not_signed_as_the_audits",
    ),
    "export of hidden workflows": (
        "approvals/audit/export.py",
        "if workflows or self.viewer:",
        "if workflows:",
        f"{_EXPORTS}the_console_narrows_to_what_is_chosen_and_may_be_viewed",
    ),
}
