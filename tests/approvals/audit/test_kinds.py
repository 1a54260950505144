import re
from enum import StrEnum
from pathlib import Path
from string import Formatter

from approvals.accounts import history
from approvals.audit import trail
from approvals.audit.export import records
from approvals.audit.kinds import AuditKind, Subject
from approvals.models import AuditEntry
from portal.pages.runs.history import history as run_history
from tests.support.runs.audited import findings
from workflows.models import Run
from workflows.store.locking import locked

IN_A_RUN = AuditKind.about(Subject.RUN, Subject.GATE, Subject.QUESTION, Subject.GRANT)
Retired = StrEnum("Retired", ["RUN_ARCHIVED", "ACCOUNT_MERGED"])


def history_of(run):
    run.refresh_from_db()
    return run_history(run, run.audit_length, 1)


def test_a_kind_is_found_by_what_is_stored_and_fits_its_column():
    for kind in AuditKind:
        assert AuditKind.lookup(kind.value) is kind
        assert len(kind) <= AuditEntry._meta.get_field("kind").max_length
    assert AuditKind.lookup("run_archived") is None


def test_the_docs_list_each_kind_under_its_subject():
    page = (Path(__file__).parents[3] / "docs/reference/audit.md").read_text()
    section = page.partition("## Kinds of entry")[2].partition("\n## ")[0]
    rows = [line for line in section.splitlines() if line.startswith("|")][2:]
    listed = [sorted(re.findall(r"`(\w+)`", row)) for row in rows]
    assert listed == [sorted(AuditKind.about(subject)) for subject in Subject]


def test_every_way_that_a_run_ends_is_a_kind():
    assert {f"run_{status}" for status in Run.FINAL} <= set(AuditKind)


def test_a_runs_page_has_words_for_each_kind_in_its_chain(paid):
    for kind in IN_A_RUN:
        words = kind.by_person or kind.by_system
        assert words, kind
        detail = {name: "x" for _, name, _, _ in Formatter().parse(words) if name}
        with locked(paid.pk) as change:
            trail.record(change, kind, actor="someone" if kind.by_person else "", **detail)
        assert history_of(paid)[0].words == words.format_map(detail)


def test_a_kind_that_is_no_longer_written_still_shows_exports_and_verifies(paid, world):
    with locked(paid.pk) as change:
        trail.record(change, Retired.RUN_ARCHIVED, actor="")
    trail.record_account_change(Retired.ACCOUNT_MERGED, actor="", subject="requester")

    assert findings() == []
    assert history_of(paid)[0].words == "Run archived"
    assert {record.get("kind") for record in records(None)} >= set(Retired)
    merged = AuditEntry.objects.get(kind="account_merged")
    assert merged.pk in history.changes_to_account(world.requester)
