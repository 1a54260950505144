"""Workflows for the page tests, and reading and posting pages as a browser would."""

import html
import re
from functools import partial

from django.test import Client

from approvals.sdk import Review, answered
from portal.web.links import gate_path
from tests.support.effects import pay
from tests.support.web.schema_forms import Inputs
from workflows.sdk import parallel, step, suspend_for, workspace

AMOUNT = {
    "type": "object",
    "properties": {"amount": {"type": "integer", "title": "Sum", "minimum": 5, "default": 100}},
    "required": ["amount"],
}


def refund(amount: int = 10):
    suspend_for({"amount": amount}, title=f"Refund {amount}", connectors=[pay.call(amount)])
    return pay(amount)


def credit(quorum: int = 1):
    calls = [pay.call(answered("amount"))]
    answer = suspend_for(
        {"proposed": 100}, AMOUNT, title="Credit", connectors=calls, review=Review(quorum=quorum)
    )
    return pay(answer["amount"])


def invoices(count: int = 6):
    def one(number):
        request = {"invoice": f"INV-{number}", "amount": number}
        suspend_for(request, title=f"Pay INV-{number}", connectors=[pay.call(number)])
        return pay(number)

    branches = {f"n{number}": partial(one, number) for number in range(1, count + 1)}
    return len(parallel(branches, return_exceptions=True))


def ask(world, request=None, schema=None, *, name="asking", by=None, **terms):
    """The gate of a new run that asks just this."""

    def asking():
        return suspend_for(request, {"type": "object"} if schema is None else schema, **terms)

    return world.gate(world.start(world.define(asking, name), by=by))


def as_(account):
    client = Client()
    client.force_login(account)
    return client


def words(response):
    """The page's text, with single spaces."""
    main = response.content.decode().partition("<main")[2] or response.content.decode()
    main = re.sub(r"</?(bdi|strong|a|time|code|mark)\b[^>]*>", "", main)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", main)).split())


def form_data(response):
    """What the page's decision form would post untouched."""
    form = re.search(
        r"<form[^>]*(gate-page|question-form|data-batch).*?</form>", response.text, re.DOTALL
    )
    return Inputs(form[0]).data


class Tab:
    """A page that stays as it was drawn, until one of its buttons is pressed."""

    def __init__(self, account, place):
        self.client = as_(account)
        self.path = place if isinstance(place, str) else gate_path(place)
        self.response = self.client.get(self.path)

    @property
    def text(self):
        return words(self.response)

    @property
    def html(self):
        return self.response.content.decode()

    @property
    def buttons(self):
        return set(re.findall(r'name="action" value="(\w+)"', self.html))

    def press(self, action, changes=None):
        """`changes` are by input name. An empty list unticks a box."""
        assert action in self.buttons
        data = dict(form_data(self.response).lists()) | {"action": action} | (changes or {})
        self.response = self.client.post(self.path, data, follow=True)
        return self.response.status_code


DIFF = "--- a/x.sql\n+++ b/x.sql\n@@ -1,2 +1,2 @@\n--- a comment\n+<b>new</b>\n same\n"


def with_files(world, files):
    @step
    def write(later: bool):
        for path, data in files.items():
            workspace.write(path, "written later" if later else data)

    def writing():
        write(False)
        suspend_for({})
        write(True)

    return world.gate(world.start(writing))
