from decimal import Decimal

import pytest

from workflows.errors import InvalidInput


def flow(amount: Decimal, note: str = ""):
    return amount.adjusted()


@pytest.mark.parametrize("amount", ["1e999999999", "1E-4300"])
def test_an_input_that_would_be_too_long_written_out_is_refused(world, amount):
    with pytest.raises(InvalidInput, match="amount: written out, this number has over 4,300"):
        world.start(flow, amount=amount)


def test_one_at_the_limit_and_text_that_only_looks_like_one_are_accepted(world):
    assert world.start(flow, amount="1e4299", note="1e999999999").result == 4299
