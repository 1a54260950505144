"""A workflow that has paid a few bills, its governors, and a tab on the policy's pages."""

import re

from approvals.sdk import connector
from tests.support.policies import governors, set_policy
from tests.support.web.pages import as_, words
from tests.support.web.schema_forms import Inputs
from workflows.sdk import suspend_for

POLICY = "/workflows/bills/policy"
DRAFT, RULE, PROPOSE = f"{POLICY}/draft", f"{POLICY}/draft/rule", f"{POLICY}/draft/propose"
AMOUNT, COUNTRY = "call.arguments.amount", "call.arguments.country"

LARGE = {
    "name": "Large",
    "when": f"call.connector == 'wire' && double({AMOUNT}) > 10000",
    "require": [{"count": 2, "groups": ["finance"]}, {"count": 1, "groups": ["cfo"]}],
}
EMBARGO = {
    "name": "Embargo",
    "when": f"call.connector == 'wire' && {COUNTRY} in ['XX', 'YY']",
    "deny": "We do not pay there.",
}
SMALL = {
    "name": "Small",
    "when": f"call.connector == 'wire' && double({AMOUNT}) <= 100",
    "allow": {"sum": AMOUNT, "max": 1000, "per": "24h"},
}


@connector("wire")
def wire(amount, country, urgent):
    return amount


def bills(amount: str, country: str = "DE"):
    call = wire.call(amount, country, False)
    suspend_for({"department": "sales"}, title=f"Pay {amount} to {country}", connectors=[call])
    return wire(amount, country, False)


class Office:
    def __init__(self, world):
        self.world, self.workflow = world, world.define(bills)
        for name, group in [("finance-1", "finance"), ("finance-2", "finance"), ("cfo-1", "cfo")]:
            world.person(name, groups=["reviewers", group])
        self.proposer, self.signer = governors(self.workflow)
        self.gates = [world.gate(self.pay(*bill)) for bill in [("40.00",), ("20000.00", "FR")]]

    def pay(self, amount, country="DE"):
        return self.world.start(self.workflow, amount=amount, country=country)

    def enact(self, *rules):
        return set_policy(self.workflow, list(rules))

    def open(self, path, account=None):
        return Page(account or self.proposer, path)


class Page:
    """It stays as it was drawn, until its form is sent."""

    def __init__(self, account, path):
        self.client = as_(account)
        self.response = self.client.get(path, follow=True)

    @property
    def text(self):
        return words(self.response)

    @property
    def path(self):
        return self.response.request["PATH_INFO"]

    @property
    def entries(self):
        form = re.search(r"<main.*?(<form.*?</form>)", self.response.text, re.DOTALL)
        return Inputs(form[1]).data

    def send(self, changes=None, **more):
        data = dict(self.entries.lists()) | (changes or {}) | more
        address = f"{self.path}?{self.response.request['QUERY_STRING']}"
        self.response = self.client.post(address, data, follow=True)
        return self


def condition(subject, operator, value="", row="if0"):
    return {f"{row}-subject": subject, f"{row}-operator": operator, f"{row}-value": value}


def denial(name="No", when=None):
    """Entries for a new rule's form."""
    entries = {"name": name, "effect": "deny", "reason": "Not here."}
    return entries | ({"mode": "cel", "when": when} if when else condition(COUNTRY, "==", "ZZ"))
