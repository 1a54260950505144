"""Events are counted as a `Counter` would, whatever the branches are called."""

from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from workflows.replay.event_counts import EventCounts

names = st.lists(st.text('1,:%2C"é', max_size=2), max_size=30)


@settings(derandomize=True, deadline=None, database=None)
@given(names, names)
def test_it_agrees_with_a_counter(first, later):
    counted, expected = EventCounts.of(Counter(first * 3)), Counter(first * 3 + later)
    for name in later:
        counted.add_one(name)
    assert {name: counted.count(name) for name in expected} == expected
    assert (counted.total, counted.count("absent")) == (expected.total(), 0)
