import pytest

from .support import Office


@pytest.fixture
def office(world):
    return Office(world)
