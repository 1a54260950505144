"""Typed arguments and results of connectors."""

from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import pytest
from pydantic import BaseModel, Field

from approvals.gates.decisions import decide
from approvals.models import Grant
from approvals.runs import settle_run
from approvals.sdk import GrantDenied, answered, connector
from tests.support.bills import Bill, Currency, Line, Receipt, Terms, bill
from tests.support.runs import older, scenes
from tests.support.runs.audited import findings
from workflows.errors import InvalidInput
from workflows.sdk import suspend_for


@pytest.fixture
def pay(log):
    @connector("pay")
    def pay(
        id: UUID,
        amount: Decimal,
        fee: Decimal = Decimal("0.00"),
        due: date = None,  # noqa: RUF013
    ) -> Receipt:
        log.append(repr(amount))
        return Receipt(amount, Terms.NET_30)

    return pay


ID = UUID(int=7)


def calling(world, allowed, call, **decision):
    def flow():
        suspend_for({}, connectors=allowed() if callable(allowed) else allowed)
        try:
            return call()
        except GrantDenied as denial:
            return str(denial)

    return world.approve(world.start(flow), **decision)


def test_a_decimal_is_granted_paid_and_returned_exactly(world, pay, log):
    amount = Decimal("12345678901234567.80")

    def flow():
        suspend_for({}, connectors=[pay.call(ID, amount)])
        log.append(pay(ID, amount))
        suspend_for({})

    run = world.approve(world.approve(world.start(flow)), by=world.second)
    assert run.status == "completed"
    assert log == [repr(amount), *[Receipt(amount, Terms.NET_30)] * 2]
    granted = {"id": str(ID), "amount": "12345678901234567.80", "fee": "0.00", "due": None}
    assert Grant.objects.get().arguments == granted


@pytest.mark.parametrize(
    ("answer", "given", "received"),
    [
        ("10.50", Decimal("10.50"), "10.50"),
        ("10.50", Decimal("10.5"), "10.50"),
        (10.5, Decimal("10.50"), "10.5"),
        (10.5, 10.5, "10.5"),
        (30, Decimal("30.00"), "30"),
        ("10.50", Decimal("10.51"), None),
        (0.1, Decimal(0.1), None),  # noqa: RUF032
        (True, Decimal(1), None),
    ],
)
@pytest.mark.parametrize("whole", [False, True])
def test_the_body_gets_the_amount_as_it_was_granted(
    world, pay, log, whole, answer, given, received
):
    allowed = pay.call(answered()) if whole else pay.call(ID, answered("amount"))
    answer = {"amount": answer, "id": str(ID)}
    run = calling(world, [allowed], lambda: str(pay(ID, given).amount), answer=answer)
    if received:
        assert (run.result, log) == (received, [repr(Decimal(received))])
        assert world.events(run, "call_started")[0].data["arguments"]["amount"] == answer["amount"]
    else:
        assert "only with other arguments" in run.result and log == []
    assert findings() == []


def test_another_spelling_spends_the_same_grant_once(world, pay, log):
    def twice():
        pay(ID, Decimal("10.5"))
        pay(ID, Decimal("10.50"))

    run = calling(world, [pay.call(ID, Decimal("10.50"))], twice)
    assert "each call that was approved has been made" in run.result and len(log) == 1


def test_an_equal_grant_is_spent_before_one_for_any_arguments(world, pay, log):
    allowed = [pay, pay.call(ID, Decimal("10.50"))]
    calling(world, allowed, lambda: [pay(ID, Decimal(n)).notes for n in ("10.5", "99")])
    assert log == ["Decimal('10.50')", "Decimal('99')"]


def test_a_retry_gets_the_arguments_as_they_were_granted(world, clock, log):
    @connector("send", idempotent=True, retries=1)
    def send(amount: Decimal):
        log.append(str(amount))
        assert len(log) > 1

    calling(world, [send.call(Decimal("1.50"))], lambda: send(Decimal("1.5")))
    clock.shift(2)
    world.sweep()
    assert log == ["1.50", "1.50"]


def test_every_kind_of_parameter_is_read_by_its_annotation(world, log):
    @connector("book")
    def book(bill: Bill, /, *lines: Line, currency: Currency, **dates: date):
        log.append((bill, lines, currency.name, dates))

    args = bill("1.0"), {"sku": "a", "amount": "2.0"}
    kwargs = {"currency": "USD", "due": "2027-03-01"}
    calling(world, [book.call(*args, **kwargs)], lambda: book(*args, **kwargs))
    assert log == [(bill("1.0"), (Line("a", Decimal("2.0")),), "USD", {"due": date(2027, 3, 1)})]


def test_with_no_annotation_an_argument_keeps_its_type(world, log):
    send = connector("send")(lambda amounts, at, pair: log.append((amounts, at, pair)))
    allowed = send.call([Decimal("1.50")], answered("at"), (1, 2))
    at = datetime(2027, 3, 1, 9, tzinfo=UTC)
    answer = {"at": "2027-03-01T09:00:00+00:00"}
    calling(world, [allowed], lambda: send([Decimal("1.5")], at, (1, 2)), answer=answer)
    assert log == [([Decimal("1.50")], at, (1, 2))] and str(log[0][0][0]) == "1.50"


class Transfer(BaseModel):
    amount: Decimal
    hidden: str = Field("", exclude=True)


@pytest.mark.parametrize("hint", [list[Transfer], list])
def test_the_body_gets_no_part_of_a_model_that_the_reviewer_did_not_see(world, log, hint):
    @connector("send")
    def send(transfers: hint):
        log.extend(transfers)

    transfers = [Transfer(amount=1, hidden="another account")]
    calling(world, [send.call(transfers)], lambda: send(transfers))
    assert log == [Transfer(amount=1)]


@pytest.mark.parametrize(
    ("amount", "told"),
    [
        ("ten", "The argument amount of pay does not fit Decimal"),
        (Decimal("NaN"), "not finite"),
        ([answered("amount")], "type Answered"),
    ],
)
def test_an_unfit_argument_reaches_no_reviewer_and_spends_no_grant(world, pay, log, amount, told):
    run = world.start(lambda: suspend_for({}, connectors=[pay.call(ID, amount)]))
    assert run.status == "failed" and told in run.error and "amount" in run.error
    assert told in calling(world, [pay], lambda: pay(ID, amount)).result
    assert log == [] and Grant.objects.get().spent_at is None


def test_a_run_from_before_types_passes_plain_json_as_it_is(world, pay, log):
    run = world.start(lambda: [suspend_for({}, connectors=[pay]), pay("A-1", 10.5).notes])
    older.upgrade(2)
    assert (world.approve(run).status, log) == ("completed", ["10.5"])


def test_a_result_that_does_not_fit_is_kept_aside_and_the_call_is_done(world, log):
    @connector("send")
    def send() -> Receipt:
        log.append("sent")
        return {"reference": "R-1"}

    run = calling(world, [send], lambda: [send()])
    assert (run.status, run.result, log) == ("completed", [None], ["sent"])
    ended = world.events(run, "call_completed")[0].data
    assert "does not fit Receipt: amount: Field required" in ended["withheld"]
    assert ended["returned"] == {"reference": "R-1"}


@pytest.mark.parametrize("journal_format", [2, 3])
def test_a_settled_result_comes_back_typed(world, log, journal_format):
    @connector("book-bill")
    def book() -> Bill:
        raise scenes.WorkerDied

    def flow():
        suspend_for({}, connectors=[book])
        log.append(book())
        suspend_for({})

    run = world.start(flow)
    older.upgrade(journal_format)
    decide(world.gate(run), actor=world.reviewer, approve=True)
    scenes.die_in_the_call(world, run)

    def settle(amount):
        result = {"lines": [{"sku": "a", "amount": amount}]}
        settle_run(run, actor=world.operator, done=True, result=result, comment="On the statement.")

    with pytest.raises(InvalidInput, match=r"book returns Bill\. lines\[0\]\.amount: Input"):
        settle("ten")
    settle("10.50")
    world.approve(world.advance(run), by=world.second)
    assert log[0] == log[1] and log[0].lines == [Line("a", Decimal("10.50"))]


def test_plain_json_that_a_parameter_allows_reaches_the_body_as_it_is(world):
    @connector("book")
    def book(account: Decimal | str, lines: set[str] | list[str]):
        return repr((account, lines))

    given = "007", ["b", "a", "a"]
    assert calling(world, [book.call(*given)], lambda: book(*given)).result == repr(given)


def test_an_amount_with_an_exponent_is_shown_and_paid_in_plain_digits(world):
    @connector("wire")
    def wire(amount):
        return str(amount)

    amount = Decimal("12000.00").normalize()
    assert calling(world, [wire.call(amount)], lambda: wire(amount)).result == "12000"
    assert Grant.objects.get().arguments == {"amount": "12000"}
