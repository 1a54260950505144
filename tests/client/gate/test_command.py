import hashlib
import os
import pty
import shlex
import signal
import sys
from contextlib import ExitStack

import pytest
from countersign_client import Refused

from tests.support.processes import ROOT, free_port, wait_for
from tests.support.world import SECRET

GATE = [sys.executable, "-m", "countersign_client.gate"]
RECORD = "import json, sys; print(json.dumps(sys.argv[1:]), file=open('effects.log', 'a'))"
ASKER = ["--requested-by", "author"]


def python(script=RECORD, *arguments):
    return [sys.executable, "-I", "-c", script, *arguments]


def gate(job, *options, command=None, asker=ASKER, launcher=(), **variables):
    known = ["--workflow", "deploy", "--title", "Apply", "--run-id", job.run_id, *asker]
    return job.spawn(*launcher, *GATE, *known, *options, "--", *(command or python()), **variables)


def refused(job, process, status, words):
    assert job.ends(process) == status
    assert words in process.log.read_text()
    assert process.log.read_text().endswith(f"was not run (exit status {status}).\n")
    assert job.effects == []


def test_the_exact_command_is_shown_and_then_run_once_with_no_shell(job, portal):
    words = ["$HOME", "a b; touch x", "", "--", "*", "é"]
    process = gate(job, command=python(RECORD, *words))
    approval = job.gate("Apply")
    assert approval.connectors[0]["arguments"] == {"argv": python(RECORD, *words)}
    assert approval.raw["request"]["command"].endswith("'$HOME' 'a b; touch x' '' -- '*' 'é'")
    wait_for(lambda: "Waiting for approval" in process.log.read_text())
    assert approval.url in process.log.read_text()
    assert job.effects == []

    portal.decide(approval)
    assert job.ends(process) == 0
    assert job.effects == [words]
    assert job.summary()["status"] == "completed"


def test_with_only_a_workflow_each_invocation_has_its_own_gate_named_after_the_command(job, portal):
    processes = [job.spawn(*GATE, "--workflow=deploy", *ASKER, "--", "true") for _ in range(2)]
    for process in processes:
        wait_for(lambda log=process.log: "Waiting" in log.read_text())
    gates = [gate for gate in portal.engine.approvals(status="pending") if gate.title == "true"]
    for approval in gates:
        portal.decide(approval)
    assert (len(gates), [job.ends(process) for process in processes]) == (2, [0, 0])


@pytest.mark.parametrize(
    ("script", "status"), [("exit(110)", 110), ("import os; os.kill(os.getpid(), 9)", 137)]
)
def test_the_commands_own_status_passes_through_and_is_named_as_its(job, portal, script, status):
    process = gate(job, command=python(script))
    portal.decide(job.gate("Apply"))
    assert job.ends(process) == status
    assert process.log.read_text().endswith(f"The command exited with status {status}.\n")
    assert (job.summary()["status"], job.summary()["result"]) == ("failed", {"exitStatus": status})


def test_a_rejection_never_runs_it_and_the_comment_cannot_steer_the_runner(job, portal):
    process = gate(job)
    portal.decide(job.gate("Apply"), "reject", comment="No.\n::add-mask::x\x1b[2J")
    refused(job, process, 110, "rejected by reviewer-a: No. ::add-mask::x [2J")
    assert job.summary()["status"] == "rejected"


GRANT = "import os; open('grant', 'w').write(os.environ.get('COUNTERSIGN_GRANT', ''))"


def test_the_command_gets_a_token_for_its_connector_which_is_not_printed(job, portal):
    job.govern("deploy", [{"name": "ok", "when": "call.connector == 'staging'", "allow": {}}])
    job.relay.lose("/redeem")
    process = gate(job, "--connector", " staging ", command=python(GRANT), COUNTERSIGN_GRANT="old")
    assert job.ends(process) == 0
    token = (job.folder / "grant").read_text()
    claims = portal.claims(token)
    assert (claims["aud"], claims["sub"]) == ("staging", "workflow:deploy:connector:staging")
    assert (claims["runId"], claims["arguments"]) == (job.run_id, {"argv": python(GRANT)})
    assert token.rpartition(".")[2] not in process.log.read_text()


def test_with_no_token_of_its_own_the_command_inherits_none(job, portal):
    job.relay.unknown_fields = ["token"]
    process = gate(job, command=python(GRANT), COUNTERSIGN_GRANT="old")
    portal.decide(job.gate("Apply"))
    assert (job.ends(process), (job.folder / "grant").read_text()) == (0, "")
    assert "COUNTERSIGN_GRANT is not set" in process.log.read_text()


@pytest.mark.parametrize("name", [" ", "eu/production"])
def test_an_unusable_connector_opens_no_gate(job, name):
    refused(job, gate(job, "--connector", name), 125, "--connector: give a name")
    assert job.approvals() == []


def test_a_rule_may_approve_it(job):
    job.govern("deploy", [{"name": "ok", "when": "'plan' in call.arguments.argv", "allow": {}}])
    process = gate(job, command=python(RECORD, "plan"))
    assert (job.ends(process), job.effects) == (0, [["plan"]])
    assert "The gate is approved by the rule “ok”. Running" in process.log.read_text()
    assert [(one.decided_by, one.rule) for one in job.approvals()] == [(None, "ok")]


FREEZE = [{"name": "freeze", "when": "call.connector == 'run-command'", "deny": "Not today."}]


def test_a_rule_may_reject_it(job):
    job.govern("deploy", FREEZE)
    refused(job, gate(job), 110, "rejected by the rule “freeze”: Not today.")


def test_a_rule_added_after_approval_stops_it_and_leaves_the_grant_for_a_retry(job, portal):
    with ExitStack() as frozen:

        def freeze():
            portal.set_policy("deploy", FREEZE)
            frozen.callback(portal.set_policy, "deploy", [])

        job.relay.lose("/redeem", arrives=False, then=freeze)
        process = gate(job, "--job", "apply")
        portal.decide(job.gate("Apply"))
        refused(job, process, 116, "The rule “freeze” denies it: Not today.")
    assert "earlier attempt" not in process.log.read_text()
    assert (job.ends(gate(job, "--job", "apply")), job.effects) == (0, [[]])


def test_an_expired_gate_never_runs_it(job):
    refused(job, gate(job, "--timeout", "0.5 S"), 111, "expired")


def test_a_blocked_gate_says_why_and_is_withdrawn(job):
    refused(job, gate(job, asker=["--requested-by", "stranger"]), 112, "stranger, matches no")
    assert [approval.status for approval in job.approvals()] == ["withdrawn"]


def test_an_unreachable_server_never_runs_it(job):
    process = gate(job, "--patience", "0.2s", COUNTERSIGN_URL=f"http://127.0.0.1:{free_port()}")
    refused(job, process, 113, "Cannot reach Countersign")


def test_a_run_that_an_operator_cancels_never_runs_it(job, portal):
    process = gate(job)
    job.gate("Apply")
    portal.engine.cancel("deploy", job.run_id)
    refused(job, process, 114, "withdrawn")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_withdraws_the_gate(job, number):
    process = gate(job)
    job.gate("Apply")
    process.send_signal(number)
    refused(job, process, 128 + number, number.name)
    assert [approval.status for approval in job.approvals()] == ["withdrawn"]


COUNT_SIGNALS = """
import pathlib, signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM])
pathlib.Path("ready").touch()
interrupts = 0
while signal.sigwait([signal.SIGINT, signal.SIGTERM]) == signal.SIGINT:
    interrupts += 1
    pathlib.Path("interrupted").touch()
sys.exit(40 + interrupts)
"""
# Makes its standard input its controlling terminal, as a login shell has.
IN_TERMINAL = (
    "import fcntl, os, sys, termios; fcntl.ioctl(0, termios.TIOCSCTTY, 0); "
    "os.execv(sys.argv[1], sys.argv[1:])"
)


@pytest.mark.parametrize("by_keyboard", [False, True])
def test_a_running_command_gets_each_signal_once(job, portal, by_keyboard):
    keyboard, terminal = pty.openpty()
    job.callback(os.close, keyboard)
    job.callback(os.close, terminal)
    launcher = python(IN_TERMINAL) if by_keyboard else ()
    process = gate(job, command=python(COUNT_SIGNALS), launcher=launcher, stdin=terminal)
    portal.decide(job.gate("Apply"))
    wait_for((job.folder / "ready").exists)
    # Stopped, the gate cannot pass on a second one soon enough for the two to merge.
    process.send_signal(signal.SIGSTOP)
    if by_keyboard:
        os.write(keyboard, b"\x03")
        wait_for((job.folder / "interrupted").exists)
    else:
        process.send_signal(signal.SIGINT)
    process.send_signal(signal.SIGCONT)
    wait_for((job.folder / "interrupted").exists)
    process.terminate()
    assert job.ends(process) == 41


def test_the_token_reaches_neither_the_command_nor_the_log(job, portal):
    token = portal.tokens["engine"]
    process = gate(job, command=["env"], COUNTERSIGN_TOKEN=f"{token}\r\n", COPY=token, KEPT="yes")
    portal.decide(job.gate("Apply"))
    assert job.ends(process) == 0
    assert "KEPT=yes" in process.log.read_text()
    assert token not in process.log.read_text()


def test_a_token_among_the_arguments_is_neither_sent_nor_printed(job, portal):
    token = portal.tokens["engine"]
    for process in gate(job, command=["echo", token]), gate(job, "--quorum", token):
        refused(job, process, 125, "token")
        assert token not in process.log.read_text()
    assert job.relay.seen == []


def test_lost_replies_and_an_outage_still_run_it_once(job, portal, relay):
    relay.lose("/summary")
    relay.lose("/redeem")
    process = gate(job)
    approval = job.gate("Apply")
    wait_for(lambda: "Waiting" in process.log.read_text())
    relay.is_down = True
    wait_for(lambda: "HTTP 502" in process.log.read_text())
    portal.decide(approval)
    relay.is_down = False
    assert job.ends(process) == 0
    assert (job.effects, relay.faults, len(job.approvals())) == ([[]], [], 1)


@pytest.mark.parametrize(
    ("ending", "arrives", "holding", "status", "runs"),
    [
        ("/summary", True, b"suspended", 0, 1),
        ("/redeem", False, b"", 0, 1),
        ("/redeem", True, b"", 116, 0),
        ("/summary", False, b"completed", 116, 1),
        ("/summary", True, b"completed", 116, 1),
    ],
)
def test_killed_and_run_again_it_never_runs_twice(
    job, portal, ending, arrives, holding, status, runs
):
    job.relay.lose(ending, arrives=arrives, holding=holding, then=job.kill)
    first = gate(job)
    portal.decide(wait_for(job.approvals)[0])
    assert job.ends(first) == -signal.SIGKILL
    assert job.ends(gate(job)) == status
    assert (len(job.effects), len(job.approvals())) == (runs, 1)


def test_of_two_jobs_at_one_gate_one_runs_it(job, portal):
    both = [gate(job), gate(job)]
    wait_for(lambda: all("Waiting" in process.log.read_text() for process in both))
    portal.decide(job.gate("Apply"))
    assert sorted(map(job.ends, both)) == [0, 116]
    assert (job.effects, job.summary()["status"]) == ([[]], "completed")


def test_another_command_cannot_take_over_an_approved_gate(job, portal):
    gate(job, command=["true"])
    approval = job.gate("Apply")
    job.kill()
    portal.decide(approval)
    refused(job, gate(job), 112, "different content")


@pytest.mark.parametrize(
    ("asker", "variables"),
    [
        ([], {"GITHUB_ACTOR": "Author", "GITHUB_TRIGGERING_ACTOR": "rerunner"}),
        ([], {"CI_COMMIT_AUTHOR": "A <b> <author@example.com>", "GITLAB_USER_LOGIN": "rerunner"}),
        (["--requested-by", "rerunner"], {"GITHUB_ACTOR": "author"}),
    ],
)
def test_both_the_author_and_whoever_reran_the_job_are_barred(job, portal, asker, variables):
    gate(job, asker=asker, **variables)
    approval = job.gate("Apply")
    assert approval.raw["requestedBy"] == "rerunner"
    for name in ("author", "rerunner"):
        with pytest.raises(Refused) as refusal:
            portal.clients[name].decide(approval, "approve")
        assert refusal.value.code == "self_decision"
    assert portal.decide(approval).status == "approved"


def test_an_author_with_no_account_blocks_the_gate_but_a_bot_does_not(job):
    process = gate(job, asker=[], GITHUB_ACTOR="stranger", GITHUB_TRIGGERING_ACTOR="rerunner")
    refused(job, process, 112, "excludes stranger")
    job.run_id += "-bot"
    gate(job, asker=[], GITHUB_ACTOR="dependabot[bot]", GITHUB_TRIGGERING_ACTOR="dependabot[bot]")
    assert job.gate("Apply").blocked is None


def test_files_are_stored_byte_for_byte_under_the_hash_that_is_granted(job, portal):
    row = "Zoë Müller,£12\r\n"
    files = {
        "plan é.txt": row.encode("utf-8-sig"),
        "wide.csv": row.encode("utf-16"),
        "ansi.csv": row.encode("cp1252"),
        "coloured.txt": b"\x1b[1m+\x1b[0m\r",
        "empty": b"",
        "image": b"\x89PNG\xff\x00",
    }
    for name, data in files.items():
        (job.folder / name).write_bytes(data)
    options = [f"--attach=./{name}" for name in list(files)[:-1]]
    process = gate(job, *options, "--attach-binary", str(job.folder / "image"))
    approval = job.gate("Apply")
    with portal.site.api(portal.tokens["reviewer-a"]) as api:
        address = f"/approvals/{approval.id}/files"
        assert {name: api.get(f"{address}/{name}").content for name in files} == files
        stored = {file["path"]: file["sha256"] for file in api.get(address).json()["results"]}
    assert stored == approval.connectors[0]["arguments"]["sha256"]
    portal.decide(approval)
    assert (job.ends(process), job.effects) == (0, [[]])


@pytest.mark.parametrize("name", ["tfplan", "db_password"])
def test_a_pinned_file_of_any_size_is_bound_to_the_grant_and_never_sent(job, portal, name):
    state = SECRET.encode() + bytes(9 * 2**20)
    (job.folder / name).write_bytes(state)
    process = gate(job, "--pin", name)
    approval = job.gate("Apply")
    pinned = {name: hashlib.sha256(state).hexdigest()}
    assert approval.connectors[0]["arguments"]["sha256"] == pinned
    assert approval.raw["request"]["Pinned, not uploaded"] == [name]
    with portal.site.api(portal.tokens["reviewer-a"]) as api:
        assert api.get(f"/approvals/{approval.id}/files").json()["results"] == []
    portal.decide(approval)
    assert (job.ends(process), job.effects) == (0, [[]])


def test_the_manuals_terraform_recipe_uploads_the_text_and_not_the_plan(job, portal):
    recipe = (
        (ROOT / "docs/how-to/integrate/gate-a-ci-job.md")
        .read_text()
        .split("```sh\n")[1]
        .split("```")[0]
    )
    programs = {
        "terraform": 'case $1 in plan) echo state > "$3";; show) echo "1 to add";; esac',
        "countersign-gate": f'exec {shlex.join([*GATE, *ASKER])} --run-id {job.run_id} "$@"',
    }
    for name, script in programs.items():
        (job.folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (job.folder / name).chmod(0o755)
    process = job.spawn("sh", "-ec", recipe, PATH=f"{job.folder}:{os.environ['PATH']}")
    approval = job.gate("Apply")
    with portal.site.api(portal.tokens["reviewer-a"]) as api:
        stored = api.get(f"/approvals/{approval.id}/files").json()["results"]
    assert [file["path"] for file in stored] == ["plan.txt"]
    assert set(approval.connectors[0]["arguments"]["sha256"]) == {"plan.txt", "tfplan"}
    portal.decide(approval)
    assert job.ends(process) == 0


@pytest.mark.parametrize("option", ["--attach", "--pin"])
@pytest.mark.parametrize("when", ["while it waits", "while it redeems"])
def test_a_file_that_changes_before_the_run_stops_it(job, portal, when, option):
    plan = job.folder / "plan.txt"
    plan.write_text("add 1")
    process = gate(job, option, "plan.txt")
    approval = job.gate("Apply")
    if when == "while it waits":
        plan.write_text("add 2")
    else:
        job.relay.lose("/redeem", then=plan.unlink)
    portal.decide(approval)
    refused(job, process, 115, "plan.txt changed")


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        (["--attach", "utf-16.txt"], 125, "utf-16.txt holds the API token"),
        (["--attach", "ansi.txt", "--pin", "./ansi.txt"], 125, "both be named ansi.txt"),
        (["--pin", "."], 125, "not a regular file"),
        (["--attach", "huge.txt"], 125, "huge.txt takes the attachments past the limit of 8 MiB"),
        (["--attach", "missing.txt"], 125, "No such file"),
        (["--attach", "."], 125, "not a regular file"),
        (["--timeout", "1,5h"], 125, "such as 90s"),
        (["--quorum", "0"], 112, "quorum"),
        (["--requested-by", " "], 125, "--requested-by"),
        (["--workflow", "a/b"], 125, "slash"),
        (["--workflow", "nowhere"], 116, "no such workflow"),
        (["--atach", "x"], 125, "Unknown option --atach"),
        (["--", "terraform apply"], 127, "There is no shell"),
        (["--", "./ansi.txt"], 126, "not an executable"),
        (["--", "echo", "caf\udce9"], 125, "not valid Unicode"),
    ],
)
def test_bad_input_is_named_and_leaves_no_gate_open(job, options, status, words):
    (job.folder / "utf-16.txt").write_text(job.portal.tokens["engine"], encoding="utf-16")
    (job.folder / "ansi.txt").write_text("café", encoding="cp1252")
    with (job.folder / "huge.txt").open("w") as huge:
        huge.truncate(2**32)
    refused(job, gate(job, *options), status, words)
    assert job.approvals("pending") == []
