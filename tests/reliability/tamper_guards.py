"""The checks that hold votes, spends and policies to the audit. The format is that of guards.py."""

_VERIFIED = "approvals/audit/verified.py"
_AT_A_SPEND = "approvals/grants/integrity.py"
_SPENDING = "approvals/grants/spending.py"
_STATE = "approvals/audit/expected_state.py"
_SEAL = "approvals/audit/policy_seal.py"
_VOTES = "approvals/audit/tampering/test_votes.py::test_"
_GRANTS = "approvals/audit/tampering/test_grants.py::test_"
_POLICIES = "approvals/audit/tampering/test_policies.py::test_"
_RUNS = "approvals/audit/tampering/test_deleted_runs.py::test_"

AGAINST_EDITS = {
    "a gate is as filed at a vote": (
        "approvals/gates/locking.py",
        "integrity.require_as_filed(change, current, wait, audit)",
        "pass",
        f"{_VOTES}a_rejected_gate_cannot_be_opened_again",
    ),
    "a gate is as filed when judged again": (
        "approvals/policy/rejudging.py",
        "integrity.require_as_filed(change, approval, gate)",
        "pass",
        f"{_VOTES}the_sweep_approves_nothing_on_forged_votes_or_terms",
    ),
    "votes are as cast": (
        "approvals/gates/ballots.py",
        "integrity.require_as_cast(change, approval, cast)",
        "pass",
        f"{_VOTES}a_forged_vote_makes_no_quorum",
    ),
    "a remembered chain is of the same run": (
        _VERIFIED,
        " and known.identity == _identity(run)",
        "",
        f"{_VOTES}a_long_run_that_was_checked_before_cannot_pass_for_another",
    ),
    "an audited deadline": (
        "approvals/audit/agreement.py",
        'filing.get("deadline", deadline) == deadline',
        "True",
        f"{_VOTES}a_reported_gates_deadline_cannot_be_moved",
    ),
    "unblocking changes nothing": (
        _STATE,
        "not _may_follow(self.filing, detail)",
        "False",
        f"{_VOTES}unblocking_a_gate_does_not_sign_an_edit",
    ),
    "a suspension is filed once": (
        _STATE,
        'entry.detail["suspensionId"] in self.by_suspension',
        "False",
        f"{_VOTES}nor_does_filing_it_again",
    ),
    "each link of the chain at a spend": (
        _VERIFIED,
        "refuse_any(self._chain.add(entry))",
        "list(self._chain.add(entry))",
        f"{_GRANTS}an_edit_after_the_decision_stalls_the_run[entry 3 was edited]",
    ),
    "the chain's end at a spend": (
        _VERIFIED,
        "refuse_any(self._chain.end(run))",
        "pass",
        f"{_GRANTS}a_spend_cannot_be_undone_by_removing_its_entry[0]",
    ),
    "a decision is as audited": (
        _AT_A_SPEND,
        "self._require(agreement.of_decision(approval, self._gate, run))",
        "pass",
        f"{_GRANTS}forged_approvers_meet_no_rule",
    ),
    "an answer is as audited": (
        _AT_A_SPEND,
        "self._require(agreement.of_content(self.approval, self._gate))",
        "pass",
        f"{_GRANTS}an_edit_after_the_decision_stalls_the_run[answer]",
    ),
    "a grant is as minted and spent": (
        _AT_A_SPEND,
        'self._require({"grants": is_minted, "use of its grants": is_used_so})',
        "pass",
        f"{_GRANTS}a_call_that_was_made_is_not_made_again[added]",
    ),
    "only a failed call's grant is free again": (
        _AT_A_SPEND,
        "_stands_failed(self._run, grant.idempotency_key)",
        "True",
        f"{_GRANTS}a_call_that_was_made_is_not_made_again[retryable]",
    ),
    "a replayed redemption was made": (
        _SPENDING,
        "self._decision.require_grant(grant)",
        "pass",
        f"{_GRANTS}no_redemption_is_replayed_that_was_never_made",
    ),
    "the policy is the one that was approved": (
        "approvals/policy/in_force.py",
        "policy_seal.require_in_force(workflow, row)",
        "pass",
        f"{_POLICIES}an_edited_policy_stops_everything_until_it_is_put_back[edited]",
    ),
    "the list of policies is sealed": (
        _SEAL,
        'seals.require(chain.policies_seal, _covered(chain), "The list of the policies in force")',
        "pass",
        f"{_POLICIES}a_change_elsewhere_does_not_seal_an_edited_list",
    ),
    "a first account change seals nothing that is there": (
        "approvals/audit/trail.py",
        "seal_afresh(chain, as_empty=True)",
        "seal_afresh(chain)",
        f"{_POLICIES}nor_does_what_looks_like_the_first_change",
    ),
    "an upgrade seals only under the installation's key": (
        "portal/auth/receivers.py",
        "and not has_latest_key():",
        "and False:",
        "upgrade/test_secrets.py::test_another_key_is_refused_with_no_secret_and_no_native_run[sqlite]",
    ),
    "the tally of runs": (
        "approvals/audit/tally.py",
        "if (sum(row.total for row in rows) - expected) % Tally.MODULUS:",
        "if False:",
        f"{_RUNS}a_run_of_the_same_name_does_not_take_its_place",
    ),
}
