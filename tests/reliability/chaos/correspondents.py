"""Those who answer a chaos run's questions and send its callbacks.

The clerk does both, and may review too, so they are the one whom the bars must keep out.
"""

import base64

_ENDED = ("already_final",)


def bill(cents):
    """As a start or an answer gives it."""
    amount = f"{cents // 100}.{cents % 100:02}"
    scan = {"name": "scan.txt", "base64": base64.b64encode(amount.encode()).decode()}
    return {"amount": amount, "due": "2030-01-31", "scan": scan}


class Correspondents:
    def __init__(self, api):
        self.api = api
        self.answered, self.sent = [], []

    def answer(self, id, name, cents):
        path = f"/questions/{id}/answer"
        reply = self.api.call(name, path, {"answer": bill(cents)}, ["already_closed"])
        if "code" not in reply:
            assert reply["answer"]["amount"] == bill(cents)["amount"]
            self.answered.append((id, name, reply["answer"]))

    def send_receipts(self, run, name, with_a_misfit):
        """Two, in order. Their keys make it safe for several senders to do this at once."""
        path = f"/workflows/payable/runs/{run}/callbacks/bank"
        for number in ("none", 1, 2)[not with_a_misfit :]:
            key, data = f"receipt-{number}", {"number": number, "paid_on": "2030-01-02"}
            refusals = (*_ENDED, "invalid_answer") if number == "none" else _ENDED
            reply = self.api.call(name, path, {"data": data, "idempotencyKey": key}, refusals)
            if "code" not in reply:
                self.sent.append((run, "bank", key, data))
                self.api.replies["repeated callback dropped"] += reply["replayed"]
