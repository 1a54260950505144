import csv
import io
import json
from datetime import UTC, datetime

import pytest
import time_machine
from django.utils import timezone

from approvals.accounts.permissions import permit
from approvals.audit.formats import CELL_UNITS
from approvals.models import Approval, AuditEntry
from approvals.runs import cancel_run
from portal.web.periods import read_span
from tests.support.runs.audited import PRIVATE, command, findings, finish, napping, refund
from workflows.errors import InvalidInput
from workflows.models import Event, Run, Suspension
from workflows.sdk import suspend_for


def exported(*options):
    *lines, _signature = command("export_audit", "--format", "JSONL", *options).splitlines()
    return list(map(json.loads, lines))


def rows(*options):
    text = command("export_audit", *options)
    return list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"), newline="")))[:-1]


def test_an_export_says_who_asked_what_was_shown_each_vote_and_each_call(world, paid):
    permit(world.outsider, ["view"], [paid.workflow], actor="test")
    records = exported()
    of = lambda kind: [record for record in records if record.get("kind") == kind]  # noqa: E731
    (approved,) = of("approved")
    assert (approved["actor"], approved["requestedBy"]) == ("third", "requester")
    assert approved["shown"]["request"] == {"payee": PRIVATE}
    assert list(approved["shown"]["files"]) == ["plan.txt"]
    assert (approved["answer"]["amount"], approved["comment"]) == (10, f"Fine, {PRIVATE}")
    amended_away, standing = of("voted")
    assert amended_away["answer"]["amount"] == 9
    assert standing["answer"]["amount"] == 10
    assert [(call["connector"], call["arguments"]) for call in of("grant_spent")] == [
        ("tell", {"text": PRIVATE}),
        ("pay", {"payee": PRIVATE, "amount": 10}),
    ]
    assert [record["subject"] for record in of("permitted")] == ["outsider"]
    assert paid.audit_head not in json.dumps(records)
    assert len(rows()) == len(records) == AuditEntry.objects.count() + 2


def test_content_that_was_altered_is_not_exported_as_what_was_shown(paid):
    Approval.objects.update(request={"payee": "forged"}, answer="forged")
    assert "forged" not in json.dumps(exported())


def test_entries_of_one_moment_are_each_exported_once(world):
    with time_machine.travel(timezone.now(), tick=False):
        workflow = world.define(napping)
        for _ in range(210):
            world.start(workflow)
        hashes = [record["hash"] for record in exported() if record["record"] == "entry"]
    assert sorted(hashes) == sorted(AuditEntry.objects.values_list("hash", flat=True))


@pytest.mark.parametrize(
    "text", ["=1+1", "+1", "-1", "@SUM(A1)", " \t=1", "a;=1", "a\n=1", "\uff1d1"]
)
def test_no_cell_is_a_formula_however_a_spreadsheet_splits_the_file(world, text):
    run = world.start(lambda: suspend_for({"note": text}, {}, title=text))
    world.approve(run, answer=-1, comment=text)
    output = command("export_audit")
    for delimiter in ",;\t":
        for row in csv.reader(io.StringIO(output, newline=""), delimiter=delimiter):
            assert not [cell for cell in row if cell.lstrip().startswith(tuple("=+-@\uff1d"))]
    (approved,) = (row for row in rows() if row["kind"] == "approved")
    assert approved["comment"].replace("'", "") == text.strip()
    assert json.loads(approved["shown"])["request"] == {"note": text}


def test_a_spreadsheet_gets_neither_an_overlong_cell_nor_an_id_to_round(world):
    world.start(lambda: suspend_for("\U0001f600 " * 50_000), run_id="9007199254740993")
    (filed,) = (row for row in rows() if row["kind"] == "filed")
    assert filed["runId"] == "'9007199254740993"
    assert CELL_UNITS < len(filed["shown"].encode("utf-16-le")) // 2 < 32_767
    assert filed["shown"].endswith("JSON Lines has the whole value]")


def test_a_range_includes_both_of_its_days(world):
    for moment in ["02-28T23:59:59.999999", "03-01T00:00", "03-31T23:59:59.999999", "04-01T00:00"]:
        with time_machine.travel(datetime.fromisoformat(f"2025-{moment}Z"), tick=False):
            world.start(napping, run_id=moment[:5])
    for ends in [("2025-03-01", "31/3/2025"), ("march 2025", "2025-03")]:
        records = exported("--from", ends[0], "--to", ends[1])
        assert [(r["record"], r["runId"]) for r in records] == [
            *[("entry", "03-01"), ("entry", "03-31")],
            *[("head", "03-01"), ("head", "03-31")],
        ]


@pytest.mark.parametrize(
    "text",
    ["2025-03-21", " 2025/3/21 ", "21.03.2025", "3/21/2025", "21st MARCH 2025", "Mar 21, 2025"],
)
def test_a_day_is_read_as_people_type_it(text):
    assert read_span(text) == (datetime(2025, 3, 21, tzinfo=UTC), datetime(2025, 3, 22, tzinfo=UTC))


def test_a_day_is_the_viewers_own_even_when_the_clocks_change():
    with timezone.override("Europe/Berlin"):
        start, end = read_span("30 March 2025")
    assert (start, (end - start).seconds) == (datetime(2025, 3, 29, 23, tzinfo=UTC), 23 * 3600)
    assert read_span("2025-03-21T10:00+02:00").start == datetime(2025, 3, 21, 8, tzinfo=UTC)


@pytest.mark.parametrize("text", ["", "soon", "2025-02-30", "1/2/25", "9999-12-31", "0000", "\0"])
def test_what_is_no_date_is_refused(text):
    with pytest.raises(InvalidInput, match="Type a date such as"):
        read_span(text)


def test_an_ambiguous_or_backward_range_exports_nothing(world):
    assert command("export_audit", "--to", "03/04/2025").startswith(
        "exit 1: --to: This could mean 4 March 2025 or 3 April 2025."
    )
    backward = command("export_audit", "--from", "2025-03-02", "--to", "2025-03-01")
    assert backward == "exit 1: The range ends before it starts."


@pytest.mark.parametrize("format", ["csv", "jsonl"])
def test_kept_heads_show_a_rollback_and_a_run_deleted_whole(world, tmp_path, format):
    growing = world.start(refund, run_id="growing", payee="x")
    deleted = world.start(napping, run_id="0123")
    rolled_back = world.start(napping, run_id="rolled-back")
    cancel_run(rolled_back, actor=world.operator)
    kept = tmp_path / "export"
    kept.write_text(command("export_audit", "--format", format), "utf-8", newline="")
    finish(world, growing)
    assert command("verify_audit", "--heads", kept).endswith("Kept heads: 4. No findings.\n")

    for model in (AuditEntry, Event, Suspension):
        model.objects.filter(run=deleted).delete()
    Run.objects.filter(pk=deleted.pk).delete()
    rolled_back.audit.filter(seq=2).delete()
    rolled_back.save()
    assert [finding.split(":")[0] for finding in findings()] == ["Runs"]
    output = command("verify_audit", "--heads", kept)
    assert "Run napping/0123: the kept head, audit entry 1, is gone" in output
    assert "Run napping/rolled-back: the kept head, audit entry 2, is gone" in output
    assert output.endswith("Findings: 3.")


@pytest.mark.parametrize("content", [None, b"", b"a,b\n1,2\n", b'{"record":"he', b"\xff\xfe\0"])
def test_a_file_without_heads_never_passes_for_a_check(db, tmp_path, content):
    if content is not None:
        (tmp_path / "heads").write_bytes(content)
    output = command("verify_audit", "--heads", tmp_path / "heads")
    assert output.startswith("exit 1: ")
    assert "heads" in output
