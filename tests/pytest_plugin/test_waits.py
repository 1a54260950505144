"""The fixture with questions, callbacks, children, uploads, typed values and changed code."""

from datetime import date, timedelta
from decimal import Decimal

import pydantic
import pytest

from approvals.errors import NotEligible, SelfDecision
from workflows.errors import InvalidAnswer
from workflows.sdk import (
    ChangesRequested,
    File,
    ask,
    child_run,
    last_decision,
    parallel,
    patched,
    step,
    suspend_for,
    wait_for_callback,
    workspace,
)

pytestmark = pytest.mark.django_db
ANY = {"type": "object"}


class Bill(pydantic.BaseModel):
    amount: Decimal
    due: date


class Scan(pydantic.BaseModel):
    file: File


@step
def contents(file: File) -> str:
    return workspace.read(file).decode()


def revise(bill: Bill) -> Bill:
    while True:
        try:
            suspend_for(bill, revisable=True)
            return bill
        except ChangesRequested as asked:
            bill = ask({"why": asked.comment}, Bill, title="Correct it", initial=bill)


def test_typed_values_go_in_and_come_back_through_a_revision(countersign, define):
    bill = Bill(amount=Decimal("0.10"), due=date(2030, 1, 31))
    run = countersign.start(define(revise), bill=bill)
    (first := run.gate()).request_changes("Too little.", by="manager")
    question = run.question()
    assert (first.status, question.title) == ("changes_requested", "Correct it")
    assert question.initial == {"amount": "0.10", "due": "2030-01-31"}
    with pytest.raises(NotEligible):
        question.answer(bill, by="manager")
    with pytest.raises(InvalidAnswer, match="due"):
        question.answer(question.initial | {"due": "soon"})
    question.answer(question.initial | {"amount": Decimal("0.30")})
    assert (question.status, run.questions()) == ("answered", [])
    run.gate().approve(by="manager")
    assert run.result == Bill(amount=Decimal("0.30"), due=bill.due)


@pytest.mark.parametrize(("members", "answerer"), [([], "sales"), (["seller"], "seller")])
def test_someone_asked_answers_and_is_then_barred(countersign, define, members, answerer):
    run = countersign.start(define(lambda: [ask("?", ANY, to=["sales"]), suspend_for("?")]))
    for name in members:
        countersign.person(name, groups=["sales"])
    run.question().answer({})
    with pytest.raises(SelfDecision):
        run.gate().approve(by=answerer)


def test_uploads_come_from_disk_or_from_the_test(countersign, define, tmp_path):
    @define
    def scans(first: File):
        second = ask("?", Scan).file
        return {file.name: contents(file) for file in (first, second)}

    (tmp_path / "a.txt").write_text("on disk")
    run = countersign.start(scans, first=countersign.upload(tmp_path / "a.txt"))
    run.question().answer({"file": countersign.upload("b.txt", "café")})
    assert run.result == {"a.txt": "on disk", "b.txt": "café"}


def test_an_upload_fits_a_model(countersign, define):
    @define
    def scans(first: list[Scan]):
        kept = ask("?", Scan, initial=first[0])
        return [contents(scan.file) for scan in (*first, kept, ask("?", Scan))]

    first = Scan(file=countersign.upload("a.txt", "one"))
    run = countersign.start(scans, first=[first])
    assert Scan.model_validate(run.question().initial) == first
    run.question().answer(run.question().initial)
    run.question().answer(Scan(file=countersign.upload("a.txt", "two")))
    assert run.result == ["one", "one", "two"]


def test_callbacks_are_kept_checked_and_taken_once(countersign, define):
    @define
    def banked() -> list[Decimal]:
        suspend_for("?")
        return [wait_for_callback("bank", Bill, timeout=60).amount for _ in range(2)]

    run, due = countersign.start(banked), date(2030, 1, 1)
    run.callback("bank", {"amount": "no"}, key="1")
    run.callback("bnak")
    run.gate().approve()
    _, waits, set_aside, misspelt = countersign.describe().splitlines()
    assert waits == "  It waits for the callback 'bank'. It times out in 0:01:00."
    assert set_aside.startswith("  A callback 'bank' came early, and was set aside.")
    assert misspelt == "  A callback 'bnak' came early, and has not been taken."
    for amount, key in ("1.10", "1"), ("9", "1"), ("2.20", "2"):
        run.callback("bank", Bill(amount=amount, due=due), key=key)
    assert run.result == [Decimal("1.10"), Decimal("2.20")]


def test_a_person_who_sends_a_callback_is_barred(countersign, define):
    run = countersign.start(define(lambda: [wait_for_callback("bank"), suspend_for("?")]))
    run.callback("bank", 1, by="teller")
    with pytest.raises(SelfDecision):
        run.gate().approve(by="teller")


def test_children_are_reached_and_described_through_their_parent(countersign, define):
    @define
    def line(name: str):
        suspend_for("?", title=f"Line {name}", timeout=timedelta(days=1))
        return last_decision().approval_id

    @define
    def order():
        branches = {name: lambda name=name: child_run(line, {"name": name}) for name in "abc"}
        return {name: str(end) for name, end in parallel(branches, return_exceptions=True).items()}

    run = countersign.start(order)
    (gate := run.children[0].gate()).approve()
    run.gate("Line b").reject("No.", by="buyer")
    with pytest.raises(AssertionError) as caught:
        run.question()
    assert str(caught.value).splitlines() == [
        "The run has no open question.",
        "The run of order is suspended.",
        "  It waits on the branch 'c' for a child run of line, which is suspended.",
        "    It waits at the gate 'Line c'. It times out in 1 day.",
        "  A child run of line is rejected. Rejected by buyer: No.",
    ]
    countersign.advance(timedelta(days=1))
    assert [child.status for child in run.children] == ["completed", "rejected", "expired"]
    assert run.result["a"] == gate.id


def test_code_can_change_under_a_waiting_run(countersign, define):
    @define
    def changing():
        if is_new := patched("check"):
            suspend_for("The new check")
        suspend_for("The old gate")
        return is_new

    countersign.redefine("changing", lambda: suspend_for("The old gate"))
    old = countersign.start("changing")
    countersign.redefine("changing", lambda: suspend_for("Unguarded"))
    old.gate().approve()
    assert old.status == "stalled"
    countersign.redefine("changing", changing)
    old.resume()
    assert old.result is False
    assert countersign.start(changing).gate().request == "The new check"
