"""countersign-verify, on exports that the server made."""

import hashlib
import json
import tracemalloc

import pytest
from countersign_client.verify import limits
from joserfc import jws as other_jws
from joserfc.jwk import ECKey, KeySet

from approvals.models import AuditEntry
from approvals.signing import jwks
from tests.support.runs import scenes

from .evidence import export, export_signed_again, receipt_of, split, unsigned

pytestmark = pytest.mark.parametrize("format", ["csv", "jsonl"])

# Users' text that looks like the end of a file, and like a passkey.
AWKWARD = 'Fine, "é".\r\nsignature,,"{""jws"":""x""}"\n{"record":"signature"} "passkey":{'


@pytest.fixture
def run(world):
    return world.approve(world.start(scenes.refund, amount=10), comment=AWKWARD)


@pytest.fixture
def exported(run, format):
    return export(format)


def test_a_whole_export_verifies(verify, exported):
    result = verify(exported)
    assert result.summary.startswith("VERIFIED: this export is exactly as it was signed.")
    assert f"holds {AuditEntry.objects.count()} entries" in result.summary
    assert "It is the whole audit." in result.summary
    assert result.err == ""


def test_another_jose_library_verifies_it(verify, exported):
    body, jws = split(exported)
    read = other_jws.deserialize_compact(jws, KeySet.import_key_set(jwks()), ["ES256"])
    assert json.loads(read.payload)["sha256"] == hashlib.sha256(body).hexdigest()
    assert json.loads(read.payload) == json.loads(verify(exported, "--json").summary)


def test_a_part_cannot_pass_for_the_whole(verify, run, format):
    summary = verify(export(format, "--workflow", "refund")).summary
    assert "only PART of the audit" in summary and "Workflows: refund." in summary
    summary = verify(export(format, "--from", "2001-03-01", "--to", "2001-03-31")).summary
    assert "only PART of the audit" in summary and "holds 0 entries" in summary
    assert "from 2001-03-01 00:00:00 UTC until 2001-04-01 00:00:00 UTC" in summary


def test_a_truncated_export_is_refused(verify, exported):
    body, _ = split(exported)
    for length in [*range(20, len(exported), 499), len(body), len(exported) - 1]:
        assert "truncated" in verify(exported[:length]).refusal


def test_an_edit_of_the_same_length_is_refused(verify, exported):
    lines = exported.splitlines(keepends=True)
    swapped = b"".join([lines[0], lines[2], lines[1], *lines[3:]])
    for altered in (swapped, exported.replace(b"reviewer", b"outsider")):
        assert "does not have the SHA-256 that was signed" in verify(altered).refusal
    for at in range(0, len(exported), 211):
        assert verify(exported[:at] + bytes([exported[at] ^ 1]) + exported[at + 1 :]).refusal


def test_nothing_can_be_added_or_removed(verify, exported):
    first, second, *middle, last = exported.splitlines(keepends=True)
    for lines, change in [
        ([first, *middle, last], "shorter"),
        ([first, second, *middle, second, last], "longer"),
        ([first, second, *middle, last, second], "longer"),
        ([first, second, *middle, last, last], "longer"),
    ]:
        assert f"bytes {change} than signed" in verify(b"".join(lines)).refusal


def test_the_last_line_cannot_be_edited(verify, exported):
    body, _ = split(exported)
    last = exported.removeprefix(body).replace(b"null", b"1234").replace(b",,,", b",1,", 1)
    assert "its last line is not as it was written" in verify(body + last).refusal


def test_a_file_that_was_saved_again_is_refused_with_advice(verify, exported):
    text = exported.decode()
    other_endings = text.replace("\r\n", "\n") if text.endswith("\r\n") else f"{text[:-1]}\r\n"
    for saved in (other_endings, text.encode("utf-16"), text.replace(",", ";"), f"{text}\n"):
        assert "Use the file exactly as it was exported" in verify(saved).refusal


def test_its_signature_is_held_to_a_receipts_rules(verify, exported, run, keys):
    _, jws = split(exported)
    for other, reason in [
        (unsigned(jws), "alg: none"),
        (receipt_of(run).jws, "a receipt, not an export's signature"),
    ]:
        assert reason in verify(exported.replace(jws.encode(), other.encode())).refusal
    keys.write_text(json.dumps({"keys": [ECKey.generate_key().as_dict(private=False)]}))
    assert "unknown key" in verify(exported).refusal


def test_tampering_that_the_server_found_is_not_verified(verify, run, format):
    run.audit.filter(kind="approved").update(actor="third")
    refusal = verify(export(format)).refusal
    assert "1 record in it failed its own check" in refusal
    assert f"problem. Run refund/{run.run_id}, entry " in refusal


def test_an_oversized_file_is_refused(verify, exported, tmp_path):
    body, _ = split(exported)
    with (huge := tmp_path / "huge").open("wb") as file:
        file.write(body)
        file.seek(2**38)  # Sparse. Reading it all would take hours.
        file.write(b"\n" + exported.removeprefix(body))
    assert "longer than signed" in verify(huge).refusal


def test_a_record_has_a_limit(verify, exported, monkeypatch):
    monkeypatch.setattr(limits, "RECORD_BYTES", limits.MIB)
    long = export_signed_again(exported, lambda body: body + b"x" * limits.MIB + b"\n")
    assert "a record is past the limit of 1 MiB" in verify(long).refusal


def test_a_large_export_shows_progress_in_flat_memory(verify, exported, tmp_path):
    record = exported.splitlines(keepends=True)[1].rstrip() + b" " * 8_000 + b"\r\n"
    large = tmp_path / "large"
    large.write_bytes(export_signed_again(exported, lambda body: body + record * 4_000))
    verify(exported)  # Its imports are not to be counted.
    tracemalloc.start()
    try:
        result, (_, peak) = verify(large), tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert result.summary and peak < large.stat().st_size / 3
    assert [line.split()[1] for line in result.err.splitlines()] == [
        f"{percent}%" for percent in range(10, 101, 10)
    ]
