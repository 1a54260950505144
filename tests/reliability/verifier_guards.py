"""The checks of `countersign-verify`, in the format of guards.py."""

_RECEIPTS = "client/verify/test_receipts.py::test_"
_EXPORTS = "client/verify/test_exports.py::test_"
_PASSKEYS = "client/verify/test_passkeys.py::test_"
_FAULTY = f"{_PASSKEYS}a_faulty_assertion_is_refused"


def _without(module, guard, test, replacement="if False:"):
    return f"client/src/countersign_client/verify/{module}.py", guard, replacement, test


OF_THE_VERIFIER = {
    "verifier: the signature": _without(
        "signatures",
        "keys[key_id], [ALGORITHM])",
        f"{_RECEIPTS}an_altered_receipt_is_refused",
        'options={"verify_signature": False})',
    ),
    "verifier: the type": _without(
        "signatures",
        'if (found := str(header.get("typ"))) != expected_type:',
        f"{_RECEIPTS}nothing_else_that_the_server_signs_passes_for_a_receipt",
    ),
    "verifier: listed calls": _without(
        "receipts",
        "    _check_calls(receipt)",
        f"{_RECEIPTS}a_call_must_be_one_that_was_listed",
        "    pass",
    ),
    "verifier: digests": _without(
        "receipts",
        "if not is_absent and digest(value) != stated:",
        f"{_RECEIPTS}content_must_have_its_digest",
    ),
    "verifier: an export's hash": _without(
        "exports",
        'if sha256.hexdigest() != export["sha256"]:',
        f"{_EXPORTS}an_edit_of_the_same_length_is_refused[csv]",
    ),
    "verifier: an export's size": _without(
        "exports",
        'if extra := size - len(last_line) - export["bytes"]:',
        f"{_EXPORTS}nothing_can_be_added_or_removed[csv]",
    ),
    "verifier: an export's last line": _without(
        "exports",
        "if not tail.endswith(last_line):",
        f"{_EXPORTS}the_last_line_cannot_be_edited[csv]",
    ),
    "verifier: the server's findings": _without(
        "exports",
        "if self._problems:",
        f"{_EXPORTS}tampering_that_the_server_found_is_not_verified[csv]",
    ),
    "verifier: a passkey's signature": _without("passkeys", "signer.verify(", _FAULTY, "("),
    "verifier: a passkey's challenge": _without(
        "passkeys",
        'if client.challenge.hex() != digest(covered | {"nonce": assertion["nonce"]}):',
        f"{_PASSKEYS}an_assertion_cannot_be_moved_to_another_gate_request_or_answer",
    ),
    "verifier: a held passkey": _without(
        "passkeys",
        "if name in self._held and fingerprint not in self._held[name]:",
        f"{_PASSKEYS}a_key_that_the_server_made_up_is_not_the_persons",
    ),
    "verifier: a held passkey that signed nothing": _without(
        "passkeys",
        "if not self._signed[name]:",
        f"{_PASSKEYS}a_person_whose_key_is_given_must_have_signed",
    ),
}
