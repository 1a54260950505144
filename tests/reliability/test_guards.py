"""Can the checks fail? Each guard is taken out of a copy of the code, and a test has to notice."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support import needs
from tests.support.processes import ROOT

# The file, the guard, what takes its place, and the test that must then fail.
GUARDS = {
    "self-decision": (
        "approvals/gates/eligibility.py",
        "if reason := bars.reason_against(access.names, barred):",
        "if False:",
        "approvals/gates/test_decisions.py::test_nor_does_the_starter_the_beneficiary_an_advancer_or_an_excluded_person",
    ),
    "self-decision constraint": (
        "approvals/migrations/0001_initial.py",
        "('requester', None), ",
        "('requester__isnull', False), ",
        "approvals/gates/test_decisions.py::test_the_database_refuses_the_requester_too",
    ),
    "unique index": (
        "approvals/migrations/0001_initial.py",
        "fields=('run', 'step_key')",
        "fields=('id', 'step_key')",
        "approvals/gates/test_reconciliation.py::test_the_database_allows_one_open_approval_a_step",
    ),
    "fingerprint match": (
        "approvals/grants/spending.py",
        "if approved != (run.pk, wait.step_path, wait.suspended_at, wait.resume_count):",
        "if False:",
        "approvals/grants/test_grants.py::test_an_approval_of_another_suspension_grants_nothing",
    ),
    "lease token": (
        "workflows/store/lease_fence.py",
        "AND lease_token = %s AND (status",
        "AND %s IS NOT NULL AND (status",
        "workflows/runtime/test_leases.py::test_an_executor_that_lost_its_lease_writes_nothing",
    ),
    "journal bytes": (
        "workflows/replay/journal.py",
        "if self.size > limits.JOURNAL_BYTES:",
        "if False:",
        "workflows/primitives/test_run_limits.py::test_a_run_fails_once_its_journal_is_past_the_limit",
    ),
    "fan-out": (
        "workflows/primitives/parallel.py",
        "if len(functions) > limits.BRANCHES:",
        "if False:",
        "workflows/primitives/test_run_limits.py::test_the_limit_on_branches_is_exact",
    ),
    "nesting": (
        "workflows/primitives/parallel.py",
        "if len(parent.names) >= limits.PARALLEL_DEPTH:",
        "if False:",
        "workflows/primitives/test_run_limits.py::test_nesting_is_accepted_up_to_its_limit",
    ),
    "replay before a join": (
        "workflows/primitives/parallel.py",
        "elif running.out_of_order:",
        "elif False:",
        "workflows/primitives/test_overlapping_branches.py::test_any_order_of_finishing_gives_the_same_results_and_error",
    ),
    "bodies under way are awaited": (
        "workflows/primitives/branches.py",
        "self._changed.wait_for(lambda: not self._helpers)",
        "pass",
        "workflows/primitives/test_overlapping_branches.py::test_however_a_pass_ends_it_records_the_call_under_way",
    ),
    "gravest interrupt": (
        "workflows/runtime/context.py",
        "max(interrupt, self.interrupted_by or interrupt, key=gravity)",
        "interrupt",
        "workflows/primitives/test_overlapping_branches.py::test_the_run_stalls_even_if_its_worker_is_told_to_stop_meanwhile",
    ),
    "bindings beside a body": (
        "workflows/primitives/steps.py",
        "if not context.bodies:",
        "if True:",
        "workflows/primitives/test_overlapping_branches.py::test_what_a_siblings_body_is_changing_does_not_identify_a_step",
    ),
    "woken branch is read": (
        "workflows/store/checkpoints.py",
        "if _picked(journal) != journal.picked:",
        "if False:",
        "workflows/primitives/test_overlapping_branches.py::test_a_resume_takes_up_a_branch_that_it_had_skipped",
    ),
    "no partial join": (
        "workflows/primitives/parallel.py",
        "(joined or fails or not",
        "(joined or not",
        "workflows/replay/test_partial_passes.py::test_a_rejection_withdraws_the_gates_of_branches_that_were_skipped",
    ),
    "no partial divergence": (
        "workflows/runtime/executor.py",
        "if _may_be_mistaken(context, interrupt):",
        "if False:",
        "workflows/replay/test_partial_passes.py::test_a_branch_that_only_replays_beside_its_siblings_does_not_stall",
    ),
    "answer during a pass": (
        "workflows/store/checkpoints.py",
        "journal.began_at if missed_news else run.event_count",
        "run.event_count",
        "workflows/replay/test_partial_passes.py::test_an_answer_that_arrives_during_a_pass_is_not_missed",
    ),
    "checkpoint dropped": (
        "workflows/store/locking.py",
        "run.checkpoint_seq, run.checkpoint = 0, None",
        "pass",
        "workflows/replay/test_partial_passes.py::test_what_must_see_every_branch_does",
    ),
    "secret gate": (
        "workflows/validation/values.py",
        "if self.texts and (secret",
        "if False and (secret",
        "workflows/primitives/test_steps.py::test_secrets_in_results_and_errors_are_never_stored",
    ),
    "names on /readyz": (
        "portal/monitoring/probes.py",
        "matches = bool(expected) and constant_time_compare(",
        "matches = constant_time_compare(",
        "portal/monitoring/test_workers.py::test_readyz_names_nothing_to_strangers",
    ),
    "names of steps that hold slots": (
        "approvals/stuck/waiting.py",
        'if not access or access.may("view", each.workflow_id)',
        "",
        "portal/monitoring/test_workers.py::test_people_see_the_names_only_of_workflows_that_they_may_view",
    ),
    "lost reply": (
        "workflows/primitives/call_bodies.py",
        "was_cut_short or is_lost_reply(error, self._handling)",
        "was_cut_short",
        "approvals/grants/test_retries.py::test_a_lost_reply_is_an_unknown_outcome_that_can_be_settled_at_once",
    ),
    "retry only if idempotent": (
        "workflows/primitives/calls.py",
        "if not call.idempotent:",
        "if False:",
        "approvals/grants/test_retries.py::test_a_connector_that_is_no_longer_idempotent_is_not_retried",
    ),
    "late outcome": (
        "workflows/primitives/call_bodies.py",
        "if not (abort.__cause__ or step.timed_out):",
        "if False:",
        "approvals/grants/test_late_outcomes.py::test_an_outcome_is_recorded_after_the_lease_was_lost",
    ),
    "first outcome": (
        "workflows/runtime/outcomes.py",
        "if may_be_committed or has_rival else",
        "if may_be_committed else",
        "approvals/grants/test_late_outcomes.py::test_a_repeat_that_ends_second_yields_to_the_first_outcome",
    ),
    "no stall at an ended call": (
        "workflows/runtime/executor.py",
        "and outcome_at(run, interrupt.position):",
        "and False:",
        "approvals/grants/test_late_outcomes.py::test_an_executor_does_not_stall_at_a_call_that_has_just_ended",
    ),
    "call still running": (
        "approvals/grants/settling.py",
        "if not done and call.why_not_failed:",
        "if False:",
        "approvals/grants/test_late_outcomes.py::test_it_did_not_take_effect_is_refused_until_the_body_has_ended",
    ),
    "dead socket": (
        "workflows/runtime/outcomes.py",
        "except _REFUSALS:",
        "except db.DatabaseError:",
        "approvals/grants/test_late_outcomes.py::test_an_outcome_outwaits_any_error_of_a_dead_socket",
    ),
    "stale look": (
        "portal/pages/runs/actions.py",
        'if given["was_running"] and',
        "if False and",
        "approvals/grants/test_contradictions.py::test_a_form_opened_while_the_call_was_running_cannot_call_it_a_failure",
    ),
    "held repeat": (
        "approvals/grants/spending.py",
        "if not known.issuperset(repeats):",
        "if False:",
        "approvals/grants/test_contradictions.py::test_a_repeat_is_held_in_this_run_and_in_another",
    ),
    "single use": (
        "approvals/queries.py",
        "AND (spent_at IS NULL OR retryable) ",
        "",
        "approvals/grants/test_grants.py::test_an_approved_call_cannot_be_made_twice",
    ),
    "busy page holds only one's own form": (
        "portal/web/error_replies.py",
        "if is_own else []",
        "",
        "portal/web/test_busy.py::test_another_accounts_form_is_not_offered_for_sending_again",
    ),
}
# These guards matter, and their tests run, only there.
ON_POSTGRESQL = {
    "ending frozen transactions": (
        "approvals/sweep.py",
        "lock_limits.end_frozen_transactions()",
        "pass",
        "workflows/store/test_frozen_processes.py::test_a_frozen_process_loses_its_lock_and_a_bystander_keeps_its_own[pipeline]",
    ),
    "ending only our transactions": (
        "workflows/store/lock_limits.py",
        "WHERE locktype = 'advisory' AND classid = {_MARK} AND objid = {_TABLE}",
        "",
        "workflows/store/test_frozen_processes.py::test_a_frozen_process_loses_its_lock_and_a_bystander_keeps_its_own[idle]",
    ),
    "claim commits before its journal": (
        "workflows/db/transactions.py",
        "if not IS_POSTGRESQL or database.in_atomic_block or _is_observed(database):",
        "if True:",
        "workflows/store/test_frozen_processes.py::test_a_claim_holds_no_lock_while_its_journal_is_sent",
    ),
    "request's wait for a lock": (
        "portal/web/middleware.py",
        "lock_limits.REQUEST_WAIT_SECONDS",
        "0",
        "portal/web/test_busy.py::test_the_api_answers_busy",
    ),
    "executor's wait for a lock": (
        "workflows/store/queries.py",
        "limits(EXECUTOR_WAIT_SECONDS), wait_limit()",
        "limits(), wait_limit()",
        "workflows/store/test_lock_limits.py::test_an_executor_gives_up_on_a_locked_run_and_can_try_again",
    ),
    "lost connection's error": (
        "workflows/db/transactions.py",
        "if database.connection.closed and not",
        "if False and not",
        "workflows/store/test_lock_limits.py::test_a_lost_connection_is_an_operational_error",
    ),
    "step keeps a changed session": (
        "workflows/connections/steps.py",
        "if not loan or loan.is_kept or",
        "if not loan or",
        "workflows/connections/test_step_pool.py::test_a_step_that_could_leave_state_keeps_its_connection_and_no_other_gets_it",
    ),
    "reserved connection": (
        "workflows/connections/step_pool.py",
        "other.borrower.may_wait_for(loan.borrower)",
        "False",
        "workflows/connections/test_step_pool.py::test_steps_that_hold_every_connection_can_still_wait_for_their_threads",
    ),
    "stopped step loses its connection": (
        "workflows/connections/step_pool.py",
        "return loan.since < long_ago",
        "return False",
        "workflows/connections/test_step_pool.py::test_a_step_that_hangs_past_its_timeout_loses_its_connection[python]",
    ),
    "ended thread frees its place": (
        "workflows/connections/step_pool.py",
        "if not loan.thread.is_alive():",
        "if False:",
        "workflows/connections/test_step_pool.py::test_a_thread_that_ends_without_closing_frees_its_place",
    ),
}
GUARDS |= ON_POSTGRESQL


@pytest.mark.parametrize("guard", GUARDS)
def test_a_test_notices_that_the_guard_is_gone(tmp_path, guard):
    path, original, replacement, test = GUARDS[guard]
    for folder in ("workflows", "approvals", "portal", "templates", "tests"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    for file in ("pyproject.toml", "manage.py"):
        shutil.copy(ROOT / file, tmp_path)
    source = (ROOT / path).read_text()
    assert source.count(original) == 1
    (tmp_path / path).write_text(source.replace(original, replacement))

    environment = {
        name: value for name, value in os.environ.items() if not name.startswith("PYTEST")
    }
    if guard in ON_POSTGRESQL:
        environment["TEST_DATABASE_URL"] = needs.postgresql_url()
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-x", f"tests/{test}"],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1 and "1 failed" in done.stdout, done.stdout + done.stderr
