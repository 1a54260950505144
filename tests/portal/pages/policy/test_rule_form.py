"""Writing one rule, with pickers or in CEL."""

from urllib.parse import urlencode

import pytest

from portal.models import PolicyDraft
from tests.support.world import SECRET

from .support import AMOUNT, COUNTRY, DRAFT, EMBARGO, LARGE, RULE, SMALL, condition, denial


def drafted():
    return PolicyDraft.objects.get().rules


def test_the_pickers_offer_what_the_workflow_has_used(office):
    page = office.open(RULE)
    assert page.entries["connector"] == "wire"
    assert "the amount the country the urgent another argument" in page.text
    assert "the request's department" in page.text
    assert "finance 2 reviewers" in page.text and "viewers no reviewers" in page.text
    assert "Seen so far: DE, FR" in page.response.text


def test_a_tier_a_denial_and_a_budget_are_built_with_pickers(office):
    page = office.open(RULE).send(
        {"name": " Large ", "need0-count": "2", "need0-groups": "finance"},
        **condition(AMOUNT, ">", "10 000"),
        edit="add need",
    )
    assert not PolicyDraft.objects.exists()
    assert page.send({"need1-groups": "cfo"}).path == DRAFT
    office.open(RULE).send(
        condition(COUNTRY, "in", "XX,YY"), name="Embargo", effect="deny", reason=EMBARGO["deny"]
    )
    budget = {"sum": AMOUNT, "max": "1.000,00", "per": "24", "unit": "hour"}
    office.open(RULE).send(condition(AMOUNT, "<=", "100"), name="Small", effect="allow", **budget)
    assert drafted() == [LARGE, EMBARGO, SMALL]


def test_opening_and_saving_any_rule_changes_nothing(office):
    whens = [
        "true",
        'call.connector=="gone"  &&  double(call.arguments.fee) < 1.500',
        "call.arguments['a b'] in ['x, y', ' z', '7'] && has(request.note)",
        "call.arguments.other == 'yes' && call.arguments.urgent != true",
        f"{COUNTRY} == 'two\\nlines'",
        f"{COUNTRY} == '' && requestedBy != 'requester'",
        f"{COUNTRY} == 'DE' ||\n  {COUNTRY} == 'FR'",
    ]
    rules = [{"name": f"a/{n} & b?", "when": w, "deny": "No."} for n, w in enumerate(whens)]
    rules += [
        LARGE | {"passkey": True, "require": [{"count": 1, "groups": ["Gone", "FINANCE", "cfo"]}]},
        {"name": "Key", "when": "true", "passkey": True},
        SMALL | {"allow": {"sum": f"{AMOUNT} * 2", "max": 1.125, "per": "90s"}},
        SMALL | {"name": "Counted", "allow": {"sum": "1", "max": 5, "per": "2w"}},
        SMALL | {"name": "Free", "allow": {}},
    ]
    office.enact(*rules)
    in_cel = []
    for rule in rules:
        page = office.open(f"{RULE}?{urlencode({'name': rule['name']})}")
        in_cel += [rule["when"]] if page.entries["mode"] == "cel" else []
        assert page.send().path == DRAFT, rule
        assert not PolicyDraft.objects.exists(), rule
    assert in_cel == [whens[4], whens[6]]


def test_pickers_turn_into_cel_and_back_unless_it_says_more(office):
    page = office.open(RULE).send(condition(AMOUNT, ">", "10000"), name="Large", edit="use cel")
    assert page.entries["when"] == LARGE["when"]
    page.send(when=f"{COUNTRY} == 'XX' || true", edit="use pickers")
    assert "The pickers cannot say this." in page.text and page.entries["when"].endswith("true")
    page.send(when=EMBARGO["when"], edit="use pickers")
    assert (page.entries["if0-value"], page.entries["name"]) == ("XX, YY", "Large")


def test_rows_are_added_and_removed_and_the_others_keep_their_entries(office):
    page = office.open(RULE).send(denial(), edit="add if")
    page.send(condition("(argument)", "==", "yes", "if1") | {"if1-key": "payee.is new"})
    assert drafted()[0]["when"].endswith("'ZZ' && call.arguments.payee['is new'] == true")
    office.open(f"{RULE}?name=no").send(edit="remove if if0").send(connector="")
    assert drafted()[0]["when"] == "call.arguments.payee['is new'] == true"


def test_a_bad_rule_is_refused_with_its_name_and_place_and_nothing_is_lost(office):
    office.open(RULE).send(denial("First"))
    typed = f"{COUNTRY} == 'DE' &&\r\n  {AMOUNT} >> 5"
    page = office.open(RULE).send(denial("Second", typed))
    assert page.response.status_code == 400
    assert "The rule “Second” was not saved." in page.text and "Line 2, column 26:" in page.text
    assert (page.entries["when"], page.entries["reason"]) == (typed, "Not here.")
    assert [rule["name"] for rule in drafted()] == ["First"]


def test_each_bad_entry_says_what_is_wrong(office):
    office.open(RULE).send(denial("Taken"))
    allow = {"effect": "allow", "sum": AMOUNT, "max": "5"}
    require = {"effect": "require", "need0-groups": "cfo"}
    for entries, message in [
        ({"name": " "}, "Give the rule a name."),
        ({"name": "TAKEN"}, "Another rule has this name."),
        ({"name": "a\0b"}, "as printable text"),
        ({"reason": f"Use {SECRET}"}, "The rule “No” was not saved. The rule"),
        ({"connector": "(other)"}, "Enter the connector's name."),
        (condition(AMOUNT, ">", "10,000"), "10,000 could mean 10000 or 10."),
        (condition(AMOUNT, "==", "€5"), "Enter a number in digits"),
        (condition(AMOUNT, ">"), "Enter the value to compare with."),
        (condition("", ">", "5"), "Choose what to test"),
        (condition(AMOUNT, "~", "5"), "Choose how to compare it."),
        (condition("(request)", "has"), "Enter its name"),
        (allow | condition("request.department", "==", "x"), "An allow rule cannot read request"),
        (allow | {"sum": ""}, "Choose a budget"),
        (allow | {"max": "-1"}, "It must be a number above 0"),
        (allow | {"per": "1.5"}, "Enter a whole number."),
        (allow | {"per": "999"}, "at most 366 days"),
        (require | {"need0-groups": []}, "Tick at least one group."),
        (require | {"need0-count": "two"}, "It must be a whole number from 1 to 100."),
        ({"if": [f"if{n}" for n in range(500)]}, "at most 20 conditions"),
    ]:
        page = office.open(RULE).send(denial() | entries)
        assert (page.response.status_code, message in page.text) == (400, True), entries
    assert len(drafted()) == 1


@pytest.mark.parametrize(
    ("when", "said"),
    [
        ("call.connector == 'wier'", "Did you mean wire?"),
        ("call.arguments.contry == 'XX'", f"Did you mean {COUNTRY}?"),
        (f"call.connector == 'wire' && {AMOUNT} == 40", "double("),
    ],
)
def test_a_likely_mistake_shows_while_it_is_typed_and_in_the_draft(office, when, said):
    assert said in office.open(f"{DRAFT}/preview?{urlencode(denial('', when))}").text
    assert not PolicyDraft.objects.exists()
    assert said in office.open(RULE).send(denial(when=when)).text


def test_a_rule_that_too_few_could_meet_is_pointed_out(office):
    page = office.open(RULE).send({"name": "All", "need0-count": "3", "need0-groups": "finance"})
    assert "Check this: Too few people could meet it" in page.text
