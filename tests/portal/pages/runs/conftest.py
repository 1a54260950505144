import pytest
from django.test import Client

from portal.web.links import run_path
from tests.support.web.pages import words


@pytest.fixture
def visit():
    """`visit(account)` is a client that is signed in as them."""

    def signed_in(account):
        client = Client()
        client.force_login(account)
        return client

    return signed_in


@pytest.fixture
def read(world, visit):
    def page(run, suffix="", by=None):
        response = visit(by or world.viewer).get(run_path(run) + suffix)
        assert response.status_code == 200
        return words(response)

    return page
