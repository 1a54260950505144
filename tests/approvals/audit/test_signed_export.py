import csv
import hashlib
import io
import json
from datetime import timedelta

import pytest
from django.core.management import call_command
from django.db.models import Max

from approvals.accounts.profile import set_staff
from approvals.gates.assignment import claim
from approvals.models import Approval, AuditEntry, Keyring
from approvals.signing import jwks
from portal.management.commands import export_audit
from tests.support.runs.audited import command, finish, napping, refund
from tests.support.signed import opened
from tests.support.web.pages import as_, ask, words
from workflows.models import WorkspaceFile


def read(content, format="jsonl"):
    """The records, and what the signature says of them once it is seen to cover them."""
    text = content.decode("utf-8-sig")
    if format == "csv":
        *records, last = csv.DictReader(io.StringIO(text, newline=""))
        last["detail"] = json.loads(last["detail"])
    else:
        *records, last = map(json.loads, text.splitlines())
    assert last["record"] == "signature"
    said = opened(last["detail"]["jws"], "countersign-export+jws")
    signed = b"".join(content.splitlines(keepends=True)[:-1])
    assert (said["sha256"], said["bytes"]) == (hashlib.sha256(signed).hexdigest(), len(signed))
    kinds = [record["record"] for record in records]
    assert (said["entries"], said["heads"]) == (kinds.count("entry"), kinds.count("head"))
    return records, said


def export(*options, format="jsonl"):
    output, errors = io.StringIO(newline=""), io.StringIO()
    call_command("export_audit", "--format", format, *options, stdout=output, stderr=errors)
    return *read(output.getvalue().encode(), format), errors.getvalue()


@pytest.mark.parametrize("format", ["csv", "jsonl"])
def test_the_last_line_signs_every_byte_before_it(world, paid, format):
    world.start(napping, run_id="né-😀")
    _, said, errors = export(format=format)
    assert (said["entries"], said["fileFormat"]) == (AuditEntry.objects.count(), format)
    assert (said["isWhole"], said["accountChanges"], said["workflows"]) == (True, True, None)
    assert (said["problems"], errors) == (0, "")


def test_a_narrowed_export_says_so(world, paid, clock):
    world.start(napping)
    records, said, _ = export("--workflow", " refund ")
    assert {record["workflow"] for record in records} == {"refund"}
    assert said["entries"] == paid.audit.count()
    assert (said["isWhole"], said["accountChanges"]) == (False, False)
    both = export("--workflow", "refund", "--workflow", "napping")[1]
    assert (said["workflows"], both["workflows"]) == (["refund"], ["napping", "refund"])

    records, said, _ = export("--from", "2001", "--to", "March 2001")
    assert (records, said["isWhole"]) == ([], False)
    assert (said["from"][:16], said["until"][:16]) == ("2001-01-01T00:00", "2001-04-01T00:00")
    assert not export("--to", "2001")[1]["isWhole"]
    assert export("--to", "2100")[1]["until"] < "2100"
    assert command("export_audit", "--workflow", "refunds") == (
        "exit 1: There is no workflow named 'refunds'."
    )


def test_the_console_narrows_to_what_is_chosen_and_may_be_viewed(world, paid):
    hidden = world.start(napping).workflow
    hidden.workflowgrouppermission_set.all().delete()
    set_staff(world.viewer, True, actor="test")
    set_staff(world.outsider, True, actor="test")

    def download(account, **query):
        return as_(account).get("/admin/export/", {"format": "jsonl", **query})

    _, said = read(download(world.viewer).getvalue())
    assert (said["viewer"], said["workflows"], said["isWhole"]) == ("viewer", ["refund"], False)
    assert read(download(world.outsider).getvalue())[0] == []
    refused = download(world.viewer, workflow="napping")
    assert "no such workflow, or you may not view it" in words(refused)
    root = world.person("root", superuser=True)
    assert read(download(root).getvalue())[1]["isWhole"]
    records, said = read(download(root, workflow="napping").getvalue())
    assert ({r["workflow"] for r in records}, said["viewer"]) == ({"napping"}, None)


def problems():
    records, said, errors = export()
    found = [(r["record"], r["runId"], r["seq"]) for r in records if "problem" in r]
    assert said["problems"] == len(found)
    assert (f"failed their check: {len(found)}." in errors) == bool(found)
    return found


@pytest.mark.parametrize("chain", ["r-1", None])
def test_an_edited_or_removed_entry_is_not_vouched_for(paid, chain):
    entries = AuditEntry.objects.filter(run__run_id=chain)
    last = entries.aggregate(last=Max("seq"))["last"]
    entries.filter(seq=2).update(actor="forged")
    assert problems() == [("entry", chain, 2)]
    entries.filter(seq=2).delete()
    assert ("entry", chain, 3) in problems()
    entries.filter(seq=last).delete()
    assert problems()[-1] == ("head", chain, last - 1)


@pytest.mark.parametrize("chain", ["r-1", None])
def test_an_entry_cannot_be_hidden_by_moving_it_out_of_the_period(paid, chain):
    entries = AuditEntry.objects.filter(run__run_id=chain)
    last = entries.count()
    for seq, beside in [(1, {2}), (2, {1, 3}), (last, {last - 1})]:
        at = (moved := entries.filter(seq=seq)).get().at
        moved.update(at=at + timedelta(days=400))
        assert set(problems()) == {("entry", chain, one) for one in beside}
        moved.update(at=at - timedelta(days=400))
        assert export("--from", "yesterday")[1]["problems"] == len(beside)
        moved.update(at=at)


def test_a_chain_that_goes_on_past_either_date_has_no_problem(world, clock):
    run = world.start(refund, payee="x")
    clock.shift(timedelta(days=1))
    finish(world, run)
    for option in (("--to", "yesterday"), ("--from", "today")):
        _, said, _ = export(*option, "--workflow", "refund")
        assert (0 < said["entries"] < run.audit.count(), said["problems"]) == (True, 0)


def test_altered_files_and_requesters_are_not_signed_as_the_audits(paid):
    WorkspaceFile.objects.update(digest="forged")
    Approval.objects.update(requested_by="forged")
    records, _, _ = export()
    assert "forged" not in json.dumps(records)
    assert {r["requestedBy"] for r in records if r.get("approvalId")} == {"requester"}


def test_a_gates_requester_is_given_though_it_was_filed_before_the_first_day(world, clock):
    gate = ask(world)
    clock.shift(timedelta(days=1))
    claim(gate, actor=world.reviewer)
    (claimed, _head), _, _ = export("--from", "today")
    assert claimed["requestedBy"] == "requester"


def test_entries_under_a_missing_key_are_not_vouched_for(paid, settings):
    earlier, settings.SECRET_KEY = settings.SECRET_KEY, "another-sample-key"
    Keyring.objects.all().delete()
    assert len(problems()) == AuditEntry.objects.count()
    settings.COUNTERSIGN_RETIRED_KEYS = [earlier]
    assert problems() == []


def test_nothing_is_written_if_it_cannot_be_signed(world, settings):
    root = world.person("root", superuser=True)
    jwks()
    Keyring.objects.update(encrypted="altered")
    assert command("export_audit").startswith("exit 1: The signing key was encrypted with a key")
    refused = as_(root).get("/admin/export/", {"format": "csv"})
    assert "COUNTERSIGN_RETIRED_KEYS" in words(refused)


def test_a_long_export_shows_its_progress_apart_from_the_file(paid, monkeypatch):
    monkeypatch.setattr(export_audit, "PROGRESS_EVERY", 5)
    total = AuditEntry.objects.count()
    assert export()[2].splitlines()[-2:] == [
        f"Exported {total} of {total} entries.",
        f"Exported and signed {total} entries.",
    ]
    assert export("--verbosity", "0")[2] == ""
