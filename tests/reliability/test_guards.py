"""Can the checks fail? Each guard is taken out of a copy of the code, and a test has to notice."""

import os
import shutil
import subprocess
import sys

import pytest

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
}


@pytest.mark.parametrize("guard", GUARDS)
def test_a_test_notices_that_the_guard_is_gone(tmp_path, guard):
    path, original, replacement, test = GUARDS[guard]
    for folder in ("workflows", "approvals", "portal", "tests"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    source = (ROOT / path).read_text()
    assert source.count(original) == 1
    (tmp_path / path).write_text(source.replace(original, replacement))

    environment = {
        name: value for name, value in os.environ.items() if not name.startswith("PYTEST")
    }
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-x", f"tests/{test}"],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1 and "1 failed" in done.stdout, done.stdout + done.stderr
