"""The checks that stop a native run whose records were edited. The format is that of guards.py."""

_CHAIN = "workflows/replay/chain.py"
_CHECKED_BEFORE = "workflows/replay/checked_before.py"
_CHECKPOINTS = "workflows/store/checkpoints.py"
_CHILDREN = "workflows/store/children.py"
_WAITS = "workflows/primitives/suspensions.py"
_JOURNAL = "workflows/replay/test_tampering.py::test_"
_EDIT = f"{_JOURNAL}an_edit_stops_the_run_before_its_call"
_PARTIAL = "workflows/replay/test_tampered_checkpoints.py::test_a_partial_pass_"
_BESIDE = "workflows/store/test_tampering.py::test_"
_FILE = f"{_BESIDE}an_edited_file_stops_the_run"
_CHILD = f"{_BESIDE}a_parent_takes_nothing_from_a_child_that_was_edited"

OF_THE_JOURNAL = {
    "an event's seal": (
        _CHAIN,
        " and seals.make(seals.of_event(run, event), key) == event[7]",
        "",
        _EDIT,
    ),
    "the journal's head": (_CHAIN, "has_met_head |= self.is_at(run)", "has_met_head = True", _EDIT),
    "the head of an empty journal": (_CHAIN, "self.length > 0 and ", "", _EDIT),
    "events that were checked before": (
        _CHECKED_BEFORE,
        " and before.events == events[:length]",
        "",
        f"{_JOURNAL}an_edit_shows_in_a_journal_that_was_checked_before",
    ),
    "a run's own columns, if checked before": (
        _CHECKED_BEFORE,
        "require_sealed(run, events[0])",
        "pass",
        f"{_JOURNAL}an_edit_shows_in_a_journal_that_was_checked_before",
    ),
    "the run's own columns": ("workflows/seals.py", "if seq == 1:", "if False:", _EDIT),
    "the root before an event": (
        _CHAIN,
        "{self.head} {self.root} ",
        "{self.head} ",
        f"{_BESIDE}a_later_event_does_not_make_a_workspace_that_was_put_back_good",
    ),
    "status by the journal": (
        "workflows/store/journals.py",
        "if ended != (run.status if run.is_final else None):",
        "if False:",
        f"{_JOURNAL}a_cancelled_run_cannot_be_set_going_again",
    ),
    "news before a call": (
        "workflows/runtime/context.py",
        "if starts_a_call:",
        "if False:",
        f"{_JOURNAL}a_cancel_cannot_be_undone_while_a_step_runs",
    ),
    "journal at a retry": (
        "workflows/actions.py",
        "journals.checked(change.run)\n    change.record(Type.RUN_RETRIED",
        "change.record(Type.RUN_RETRIED",
        f"{_JOURNAL}an_operator_seals_nothing_that_comes_from_an_edited_event",
    ),
    "journal at a settlement": (
        "workflows/actions.py",
        "journals.checked(run)",
        "pass",
        f"{_JOURNAL}a_call_is_not_settled_from_an_edited_event",
    ),
    "an end at its own position": (
        _WAITS,
        'if outcome["suspensionId"] != published["suspensionId"]:',
        "if False:",
        f"{_JOURNAL}an_end_that_is_journaled_at_another_waits_position_stops_the_run",
    ),
    "seals in a partial pass": (
        _CHECKPOINTS,
        "key = require_sealed(run, row, key)",
        "pass",
        f"{_PARTIAL}checks_what_it_reads",
    ),
    "counts in a partial pass": (
        _CHECKPOINTS,
        "if len({row[0] for row in rows}) + skipped != journal.read_to:",
        "if False:",
        f"{_PARTIAL}misses_no_event",
    ),
    "a checkpoint's seal": (
        _CHECKPOINTS,
        "if not _is_sealed(run):",
        "if False:",
        f"{_PARTIAL}reads_everything_if_its_checkpoint_was_edited",
    ),
    "a wait's deadline": (
        "workflows/store/transitions.py",
        "        require_sealed(suspension)",
        "        pass",
        f"{_BESIDE}a_timer_that_was_brought_forward_does_not_fire",
    ),
    "a wait opens once": (
        _WAITS,
        'if context.run.is_sealed_from_start and not published.get("screened"):',
        "if False:",
        f"{_BESIDE}a_timer_that_was_removed_does_not_begin_again",
    ),
    "a file's bytes": (
        "workflows/store/files.py",
        " if hashlib.sha256(data).hexdigest() == sha}",
        "}",
        _FILE,
    ),
    "a step that misread": (
        "workflows/runtime/bodies/invocation.py",
        "if step_context.misread:",
        "if False:",
        _FILE,
    ),
    "files before a call": (
        "workflows/primitives/calls/guarded.py",
        "if gate and has_files and",
        "if False and",
        _FILE,
    ),
    "an early callback's seal": (
        "workflows/callbacks.py",
        'seals.require(callback.seal, covered, f"Callback {callback.pk}")',
        "pass",
        f"{_BESIDE}an_early_callback_that_was_edited_is_not_taken",
    ),
    "a callback is taken once": (
        "workflows/primitives/callbacks.py",
        "if taken and known",
        "if False and known",
        f"{_BESIDE}a_callback_that_was_put_back_is_not_taken_twice",
    ),
    "a child's result": (_CHILDREN, "journals.require_result(child)", "pass", _CHILD),
    "the wait's own child": (_CHILDREN, "child and is_ours and", "child and", _CHILD),
}
