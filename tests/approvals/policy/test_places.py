from itertools import product

from hypothesis import given
from hypothesis import strategies as st

from approvals.policy.places import Place, fill

PLACES = [Place(2, ("Finance",)), Place(1, ("cfo",))]
BOTH, FINANCE = {"finance", "cfo"}, {"finance"}


def test_one_person_fills_one_place():
    filling = fill(PLACES, [BOTH, FINANCE])
    assert (filling.is_met, sum(filling.open)) == (False, 1)


def test_an_earlier_voter_moves_over_for_a_later_one():
    assert fill(PLACES, [BOTH, FINANCE]).wanted == BOTH
    assert fill(PLACES, [BOTH, FINANCE, FINANCE]).filled == ((1, 2), (0,))


def test_a_full_place_wants_nobody():
    filling = fill(PLACES, [FINANCE, FINANCE, FINANCE, set()])
    assert (filling.filled, filling.open, filling.wanted) == (((0, 1), ()), (0, 1), {"cfo"})


def test_a_place_with_no_groups_takes_anyone():
    assert fill([Place(2)], [set()]).helps(set())
    assert fill([Place(2)], [set(), FINANCE]).is_met


def most_seated(places, voters):
    """By trying every seating."""
    choices = [[None, *(p for p, place in enumerate(places) if place.takes(v))] for v in voters]
    return max(
        sum(min(seating.count(p), place.count) for p, place in enumerate(places))
        for seating in product(*choices)
    )


GROUPS = st.frozensets(st.sampled_from("abcd"), max_size=3)


@given(
    st.lists(st.builds(Place, st.integers(1, 2), GROUPS.map(sorted).map(tuple)), max_size=3),
    st.lists(GROUPS, max_size=4),
    GROUPS,
)
def test_no_seating_is_better_and_whoever_is_wanted_helps(places, voters, newcomer):
    filling = fill(places, voters)
    seated = [voter for taken in filling.filled for voter in taken]
    assert len(seated) == len(set(seated)) == most_seated(places, voters)
    for place, taken, still_open in zip(places, filling.filled, filling.open, strict=True):
        assert all(place.takes(voters[voter]) for voter in taken)
        assert still_open == place.count - len(taken) >= 0
    assert filling.helps(newcomer) == (most_seated(places, [*voters, newcomer]) > len(seated))
