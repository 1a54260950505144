"""The checks on approving with a passkey, and on who may hold one. See guards.py."""

_APPROVING = "approvals/passkeys/test_approving.py::"
_ENROLMENT = "approvals/passkeys/test_enrolment.py::"

OF_PASSKEYS = {
    "passkey to approve": (
        "approvals/gates/decisions.py",
        "self._check_passkey(answer, proof, passkey_rule)",
        "pass",
        _APPROVING + "test_it_is_asked_for_only_to_approve_where_the_rule_matches",
    ),
    "passkey for one gate": (
        "approvals/passkeys/challenges.py",
        '"approvalId": str(approval.pk),',
        "",
        _APPROVING + "test_a_signature_for_another_gate_answer_or_purpose_is_refused",
    ),
    "passkey for one answer": (
        "approvals/passkeys/challenges.py",
        '"answer": digest(answer),',
        '"answer": "",',
        _APPROVING + "test_a_signature_for_another_gate_answer_or_purpose_is_refused",
    ),
    "passkey signs once": (
        "approvals/passkeys/proofs.py",
        "challenges.use_nonce(account, reply.nonce)",
        "pass",
        _APPROVING + "test_a_signature_counts_once",
    ),
    "passkey's counter": (
        "approvals/passkeys/proofs.py",
        "filter(is_next, pk",
        "filter(pk",
        _APPROVING + "test_a_counter_that_does_not_rise_is_refused",
    ),
    "passkey's origin": (
        "approvals/passkeys/ceremonies.py",
        "origin: origin == site.origin()",
        "origin: True",
        _APPROVING + "test_the_ceremony_must_be_right",
    ),
    "passkey on rejudging": (
        "approvals/policy/rejudging.py",
        "if judgement.passkey:",
        "if False:",
        _APPROVING + "test_votes_from_before_the_rule_never_close_the_gate",
    ),
    "passkey of an earlier vote": (
        "approvals/gates/decisions.py",
        "cast = ballots.with_passkeys(change, approval, cast)",
        "pass",
        _APPROVING + "test_a_removed_passkeys_vote_stops_counting",
    ),
    "passkey at the spend": (
        "approvals/grants/policy_check.py",
        "if judgement.passkey and",
        "if False and",
        _APPROVING + "test_a_rule_added_since_approval_stops_an_unsigned_grant",
    ),
    "passkey to add another": (
        "approvals/passkeys/proofs.py",
        "    if has_passkey(account):",
        "    if False:",
        _ENROLMENT + "test_a_second_passkey_takes_the_first",
    ),
    "passkey in the audit": (
        "approvals/passkeys/proofs.py",
        " if vouches_for(key)]",
        "]",
        _ENROLMENT + "test_a_row_that_the_audit_does_not_vouch_for_is_refused_and_found",
    ),
    "passkey before a break in the audit": (
        "approvals/passkeys/vouching.py",
        "id not in self.in_doubt and ",
        "",
        _ENROLMENT + "test_a_removed_passkey_cannot_be_brought_back",
    ),
    "passkey of the voter still": (
        "approvals/passkeys/vouching.py",
        'self.held.get(signed.get("credentialId", "")) == identity',
        'signed.get("credentialId") in self.held',
        _APPROVING + "test_a_removed_passkeys_vote_is_not_revived_by_another_with_its_id",
    ),
    "fresh sign-in under the lock": (
        "portal/auth/freshness.py",
        "    with locked_accounts():",
        "    if True:",
        "portal/auth/test_passkeys.py::test_a_stale_session_gains_nothing_from_a_reset_while_it_waits",
    ),
    "fresh sign-in for a first passkey": (
        "portal/auth/freshness.py",
        "if is_stale and not",
        "if False and not",
        "portal/auth/test_passkeys.py::test_the_first_takes_a_fresh_sign_in_and_the_next_takes_the_first",
    ),
}
