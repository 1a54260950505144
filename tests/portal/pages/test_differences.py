import random

from django.utils.html import strip_tags

from portal.pages.differences import Comparison


def changes(old, new):
    comparison = Comparison()
    comparison.compare(old, new)
    return [
        (" / ".join(change.place), *(side and strip_tags(side) for side in change[1:3]))
        for change in comparison.changes
    ]


def lines(old, new):
    return strip_tags(Comparison().lines(old, new)).splitlines()


def test_fields_are_compared_by_name_at_any_depth():
    old = {"same": 10, "ship_to": {"city": "Oslo", "zip": "1"}, "gone": None, "flag": 1}
    new = {"flag": True, "ship_to": {"zip": "1", "city": "Bergen"}, "same": 10.0, "new": ""}
    assert changes(old, new) == [
        ("Flag", "1", "Yes"),
        ("Ship to / City", "Oslo", "Bergen"),
        ("New", None, "Empty text"),
        ("Gone", "None", None),
    ]


def test_an_item_that_is_put_in_or_taken_out_does_not_change_those_after_it():
    old = [{"sku": sku, "n": 1} for sku in "abcd"]
    new = [{"sku": "z", "n": 1}, old[0], {"sku": "b", "n": 2}, old[2]]
    assert changes(old, new) == [
        ("item 1", None, "SkuzN1"),
        ("item 3 / N", "1", "2"),
        ("item 4", "SkudN1", None),
    ]


def test_a_change_deep_in_a_long_text_is_the_part_that_is_shown():
    old, new = (f"{'a' * 50_000} pay {who} {'b' * 50_000}" for who in ("Ann", "Eve"))
    ((_, was, now),) = changes(old, new)
    assert "pay Ann" in was and "pay Eve" in now and len(now) < 200
    assert all(len(line) < 200 for line in lines(old, new)) and "pay Eve" in lines(old, new)[-1]


def test_lines_are_shown_with_their_neighbours_and_stay_text():
    old = "\n".join(f"row {n}" for n in range(1, 101))
    assert lines(old, old.replace("row 50", "<b>\u202e")) == [
        *("From line 48", "  row 48", "  row 49"),
        *("- row 50", "+ &lt;b&gt;[U+202E]", "  row 51", "  row 52"),
    ]


def test_many_changes_are_cut_short_and_say_so():
    comparison = Comparison()
    comparison.compare(list(range(100_000)), list(range(100_000, 200_000)))
    assert not comparison.is_complete and len(comparison.changes) < 100


def test_texts_that_are_slow_to_align_get_a_fixed_number_of_steps():
    old = [str(n % 150) for n in range(100_000)]
    new = random.Random(1).sample(old, len(old))
    comparison = Comparison()
    html = comparison.lines("\n".join(old), "\n".join(new))
    assert comparison.steps >= 0 and not comparison.is_complete and len(html) < 50_000


def test_one_change_in_a_long_text_of_like_lines_is_still_found():
    old = [str(n % 150) for n in range(100_000)]
    new = [*old[:70_000], "new", *old[70_000:]]
    assert [line for line in lines("\n".join(old), "\n".join(new)) if line[0] in "+-"] == ["+ new"]
