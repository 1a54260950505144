"""Short chaos runs. docs/explanation/reliability.md has the long one."""

import os

import pytest

from tests.reliability.chaos.installations import Distributed, Embedded, frozen
from tests.reliability.chaos.run import chaos, summary
from tests.support.processes import wait_for


@pytest.mark.parametrize(("kind", "runs", "faults"), [(Distributed, 250, 12), (Embedded, 100, 4)])
def test_no_promise_is_broken(tmp_path, kind, runs, faults):
    with kind(tmp_path) as installation:
        report = chaos(installation, runs, faults)
    assert report["violations"] == [], summary(report)
    assert report["payments made"] > runs / 2 and report["replies"]["self_decision"]
    assert report["the operator"].keys() >= {"settled as done", "settled as failed"}
    assert report["approvals"]["changes_requested"] and report["questions"]["answered"]
    assert report["callbacks"]["taken"] and report["child runs"]["completed"]
    assert kind is Embedded or report["most connections of a worker"] > 5


def test_neither_a_decision_nor_its_run_waits_for_the_broker(tmp_path):
    settings = "tests.reliability.chaos.patient_settings"
    with Distributed(tmp_path, DJANGO_SETTINGS_MODULE=settings) as installation:
        site, tokens, broker = installation.site, installation.tokens, installation.broker
        requester, reviewer = site.api(tokens["requester"]), site.api(tokens["reviewer-1"])

        def listed(path):
            return requester.get(path).json()["results"]

        def approve(gate):
            reply = reviewer.post(f"/approvals/{gate['id']}/decide", json={"decision": "approve"})
            assert reply.json()["status"] == "approved"

        def payments():
            return sum("landed" in entry for entry in installation.bank.entries())

        for run in ("hung", "down"):
            requester.post(
                "/workflows/refund/runs", json={"input": {"run": run}}
            ).raise_for_status()
        wait_for(lambda: len(listed("/approvals?status=pending")) == 2, "both gates")
        first, second = listed("/approvals?status=pending")
        with frozen(broker.process, os.kill):
            approve(first)
            broker.stop()
        approve(second)
        wait_for(lambda: len(listed("/runs?status=completed")) == 2, "both runs to end")
        assert payments() == 2
