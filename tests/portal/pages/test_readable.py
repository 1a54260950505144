import re
import sys
import unicodedata
from datetime import UTC, datetime, timedelta

import pytest
from django.template.loader import render_to_string
from django.utils import timezone
from django.utils.html import strip_tags

from portal.pages.readable import HTML_LIMIT, as_json, readable
from portal.templatetags.countersign import relative, visible, when
from portal.web.invisible_text import reveal
from portal.web.timezones import zone_named


def test_the_frame_draws_for_a_visitor_who_is_signed_out():
    assert "Sign out" not in render_to_string("base.html")


def test_every_control_and_format_character_is_spelled_out():
    unseen = ("Cc", "Cf", "Zl", "Zp")
    characters = (chr(code) for code in range(sys.maxunicode + 1))
    missed = [c for c in characters if unicodedata.category(c) in unseen and reveal(c) == c]
    assert missed == ["\t", "\n"]


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("pay \u202e001", "pay [U+202E]001"),
        ("a\u200b\u200b\u200bb", "a[U+200B x3]b"),
        ("\u3164admin", "[U+3164]admin"),
        ("a\ufe0f", "a[U+FE0F]"),
        ("one\rtwo", "one[U+000D]two"),
        ("\u2764\ufe0f\ufe0f", "\u2764\ufe0f[U+FE0F]"),
    ],
)
def test_hidden_characters_are_named(text, shown):
    assert strip_tags(visible(text)) == shown


@pytest.mark.parametrize("text", ["a\r\nb", "Zoë 東京 שלום", "\u2764\ufe0f", "👩\u200d💻"])
def test_ordinary_text_is_left_alone(text):
    assert reveal(text) == text


def test_markup_stays_text_in_keys_values_and_column_names():
    value = {"<b>": "<script>", "rows": [{"<i>": "<img>"}]}
    for shown in (readable(value), as_json(value)):
        assert not any(tag in shown.html for tag in ("<b>", "<script>", "<i>", "<img>"))
        assert "&lt;img&gt;" in shown.html


def test_values_that_differ_look_different():
    values = [True, "Yes", None, "None", "", " ", [], {}, 0, False, "a", "a ", ["a"]]
    assert len({readable(value).html for value in values}) == len(values)


def test_decimal_text_is_grouped_and_an_account_number_is_not():
    assert readable("1250000.50").html.count("thousands") == 2
    assert strip_tags(readable("1250000.50").html) == "1250000.50"
    assert "thousands" not in readable(["12345678", "0012345.6", "10.0.0.1"]).html


def test_a_file_is_its_name_and_a_lookalike_is_shown_whole():
    file = {"name": "<a>.pdf", "path": f"uploads/{'0' * 16}/<a>.pdf"}
    shown = readable([file], links={file["path"]: "/there"}).html
    assert strip_tags(shown) == "&lt;a&gt;.pdf" and 'href="/there"' in shown
    assert "elsewhere" in strip_tags(readable(file | {"path": "elsewhere"}).html)


def test_keys_are_reworded_only_while_they_stay_distinct():
    assert "Ship to" in readable({"ship_to": 1}).html
    assert "Ship to" not in readable({"ship_to": 1, "shipTo": 2}).html


def test_a_table_has_a_column_for_a_key_that_only_a_late_row_has():
    shown = readable([{"sku": "a"}] * 300 + [{"sku": "b", "payee": "someone else"}])
    assert shown.is_complete and "<table" in shown.html and "someone else" in shown.html


@pytest.mark.parametrize(
    "make",
    [
        lambda: "x" * 2**20,
        lambda: "a\u200b" * 2**18,
        lambda: [0] * 2**19,
        lambda: [{"a": 1}] * 2**17,
        lambda: {f"k{n}": n for n in range(2**16)},
        lambda: {"k" * 2**20: 1},
    ],
)
def test_a_huge_value_takes_bounded_room_and_says_what_is_left_out(make):
    for shown in (readable(make()), as_json(make())):
        assert not shown.is_complete and "not shown here" in shown.html
        assert len(shown.html) < 3 * HTML_LIMIT


def test_times_name_their_zone():
    moment = datetime(2026, 3, 1, 8, 30, tzinfo=UTC)
    for name, text in {
        "Europe/Berlin": "1 Mar 2026, 09:30 CET",
        "Asia/Dubai": "1 Mar 2026, 12:30 UTC+04",
        "../etc": "1 Mar 2026, 08:30 UTC",
    }.items():
        with timezone.override(zone_named(name)):
            assert strip_tags(when(moment)) == text


def test_a_deadline_never_seems_further_than_it_is():
    now = timezone.now()
    assert strip_tags(relative(now + timedelta(days=2))) == "in 2 days"
    assert strip_tags(relative(now + timedelta(hours=47, minutes=40))) == "in 47 hours"
    assert strip_tags(relative(now - timedelta(minutes=5))) == "5 minutes ago"


def test_a_long_number_has_gaps_that_are_not_part_of_its_text():
    html = readable(-1234567.25).html
    assert re.findall('"thousands">([0-9]+)', html) == ["234", "567"]
    assert strip_tags(html) == "-1234567.25"
    assert "thousands" not in readable([2026, 0.123456, "1234567"]).html
