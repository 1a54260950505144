import base64

import pytest

from tests.support.runs.invoices import BILL, enquiry, invoice
from workflows import limits
from workflows.models import Run
from workflows.sdk import File, ask

from .support import gate_path, ok, refusal, run_path

LARGEST = b"\xff\x00" * (limits.FILE_BYTES // 2)


def with_scan(content, encode=base64.b64encode):
    return BILL | {"scan": {"name": "März.bin", "base64": encode(content).decode()}}


def test_the_largest_upload_starts_a_run_once_and_is_shown_at_its_gate(world, api):
    world.define(invoice)
    body = {"runId": "one", "input": {"bill": with_scan(LARGEST, base64.encodebytes)}}
    ok(api("requester").post("/workflows/invoice/runs", body), 201)
    ok(api("requester").post("/workflows/invoice/runs", body))
    gate = gate_path(world, world.advance(Run.objects.get()))
    scan = ok(api("viewer").get(gate))["request"]["scan"]
    assert scan["name"] == "März.bin"
    assert api("viewer").get(f"{gate}/files/{scan['path']}").getvalue() == LARGEST


def test_an_answer_takes_the_largest_upload_and_not_a_byte_more(world, api):
    question = f"/questions/{world.start(enquiry).questions.get().pk}"
    path = f"{question}/answer"
    refused = api("requester").post(path, {"answer": with_scan(LARGEST + b"!")})
    assert refusal(refused) == (400, "invalid_answer")
    assert "März.bin at scan is larger than the limit of 10 MiB" in refused.json()["detail"]
    scan = ok(api("requester").post(path, {"answer": with_scan(LARGEST)}))["answer"]["scan"]
    assert api("viewer").get(f"{question}/files/{scan['path']}").getvalue() == LARGEST


def test_someone_who_is_asked_reads_only_the_questions_own_files(world, api):
    def check(shown: File, other: File):
        ask({"scan": shown}, {}, to=["outsider"])

    run = world.start(check, shown=with_scan(b"shown")["scan"], other=with_scan(b"other")["scan"])
    files = f"/questions/{run.questions.get().pk}/files"
    assert api("outsider").get(f"{files}/{run.input['shown']['path']}").getvalue() == b"shown"
    assert refusal(api("outsider").get(f"{files}/{run.input['other']['path']}"))[0] == 404


def test_naming_another_upload_in_an_answer_does_not_open_it(world, api):
    def check(shown: File, other: File):
        ask({"scan": shown}, {}, to=["outsider"])

    run = world.start(check, shown=with_scan(b"shown")["scan"], other=with_scan(b"other")["scan"])
    question = f"/questions/{run.questions.get().pk}"
    refused = api("outsider").post(f"{question}/answer", {"answer": {"see": run.input["other"]}})
    assert api("outsider").get(f"{question}/files/{run.input['other']['path']}").status_code == 404
    assert refusal(refused) == (400, "invalid_answer") and "März.bin" in refused.json()["detail"]
    ok(api("outsider").post(f"{question}/answer", {"answer": {"see": run.input["shown"]}}))


@pytest.mark.parametrize("route", ["start", "answer", "callback"])
def test_a_body_is_refused_by_its_length_at_the_limit_of_its_route(world, api, route):
    run = world.start(enquiry)
    path, mebibytes = {
        "start": ("/workflows/enquiry/runs", 83),
        "answer": (f"/questions/{run.questions.get().pk}/answer", 83),
        "callback": (f"{run_path(run)}/callbacks/bank", 8),
    }[route]
    length = str(mebibytes * 2**20 + 1)
    response = api("requester").client.post(f"/api/v1{path}", CONTENT_LENGTH=length)
    assert refusal(response) == (413, "too_large")
    assert f"{mebibytes} MiB" in response.json()["detail"]


def test_the_room_for_files_is_not_for_other_values(world, api):
    world.define(enquiry)
    body = b'{"input": {"to": [%s0]}}' % (b"0," * 5 * 2**20)
    assert refusal(api("requester").post("/workflows/enquiry/runs", body)) == (413, "too_large")


def test_a_multipart_form_is_told_to_send_json(world, api):
    world.define(enquiry)
    response = api("requester").client.post("/api/v1/workflows/enquiry/runs", {"runId": "one"})
    assert refusal(response) == (415, "unsupported_media_type")
