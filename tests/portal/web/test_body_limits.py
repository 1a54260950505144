"""The real server lets uploads through, by form and by API, and no more anywhere else."""

import io
import json
import re
import socket
from http.client import HTTPResponse
from urllib.parse import urlsplit

import pytest
from django.http.multipartparser import MultiPartParser
from hypothesis import given
from hypothesis import strategies as st

from portal.web.body_limits import UploadHandler
from portal.web.trimmed_form import TrimmedForm
from tests.support.installation.driving import Installation
from tests.support.sample_files import sent
from tests.support.web.pages import words
from tests.support.web.schema_forms import Inputs
from workflows import limits

FLOWS = """
from workflows.sdk import File, step, workflow, workspace

@workflow("claim")
def claim(scans: list[File], payee: str):
    return [payee, *(step(size)(scan.path) for scan in scans)]

def size(path):
    return len(workspace.read(path))
"""
SIGN_IN = """
from django.test import Client
from approvals.models import Account
client = Client()
client.force_login(Account.objects.get(username="requester"))
print(client.cookies["sessionid"].value)
"""
FULL = b"1234567\n" * (limits.FILE_BYTES // 8)


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bodies")
    (folder / "claims.py").write_text(FLOWS)
    with Installation(folder, COUNTERSIGN_WORKFLOWS="claims") as site:
        site.serve()
        site.seed()
        yield site


def test_the_api_takes_as_much_as_the_limits_allow(served):
    scans = [sent(f"{number}.txt", FULL) for number in range(5)]
    served.start("claim", "full", scans=scans, payee="Acme")
    served.reach("claim", "full", "completed")
    assert served.read("/workflows/claim/runs/full")["result"] == ["Acme", *[len(FULL)] * 5]


@pytest.mark.parametrize(
    ("path", "mebibytes"), [("/workflows/claim/runs", 83), ("/workflows/claim/runs/a/cancel", 8)]
)
def test_each_route_is_held_to_its_own_limit_before_its_body_is_sent(served, path, mebibytes):
    with socket.create_connection(("127.0.0.1", urlsplit(served.url).port), timeout=90) as link:
        length = (mebibytes + 9) * 2**20
        link.sendall(f"POST /api/v1{path} HTTP/1.1\r\nContent-Length: {length}\r\n\r\n".encode())
        reply = HTTPResponse(link)
        reply.begin()
        assert reply.status == 413
        assert f"limit of {mebibytes} MiB" in json.loads(reply.read())["detail"]


def part(name, filename=""):
    file = f'; filename="{filename}"' if filename else ""
    return f'\r\n--edge\r\nContent-Disposition: form-data; name="{name}"{file}\r\n\r\n'.encode()


def test_a_huge_file_loses_neither_what_follows_it_nor_a_good_file(served):
    session = served.manage("shell", "--no-imports", "-c", SIGN_IN).stdout.strip()
    served.http.cookies.set("sessionid", session)
    address = f"{served.url}/workflows/claim/start"

    def entries(page):
        return Inputs(re.search(r"<form[^>]*start-form.*?</form>", page.text, re.S)[0]).data.dict()

    typed = entries(served.http.get(address)) | {"input.payee": "Acme"}
    body = [part("input.scans", "film.mov"), *[FULL] * 20, part("input.scans", "a.txt"), FULL]
    body += [part(name) + text.encode() for name, text in typed.items()] + [b"\r\n--edge--\r\n"]
    headers = {
        "Content-Type": "multipart/form-data; boundary=edge",
        "Content-Length": str(sum(map(len, body))),
    }
    page = served.http.post(address, content=iter(body), headers=headers, follow_redirects=True)
    assert "The file film.mov is larger than the limit of 10 MiB." in words(page)
    run_id = served.http.post(address, data=entries(page)).headers["Location"].rpartition("/")[2]
    served.reach("claim", run_id, "completed")
    assert served.read(f"/workflows/claim/runs/{run_id}")["result"] == ["Acme", len(FULL)]


def test_a_form_of_countless_parts_is_cut_off_long_before_its_size_would_be(served):
    with socket.create_connection(("127.0.0.1", urlsplit(served.url).port), timeout=90) as link:
        link.sendall(
            b"POST /workflows/claim/start HTTP/1.1\r\nContent-Length: 100000000\r\n"
            b"Content-Type: multipart/form-data; boundary=b\r\n\r\n" + b"\r\n--b" * 20_010
        )
        reply = HTTPResponse(link)
        reply.begin()
        assert reply.status == 413


def parsed(body):
    meta = {"CONTENT_TYPE": "multipart/form-data; boundary=edge", "CONTENT_LENGTH": len(body)}
    fields, files = MultiPartParser(meta, io.BytesIO(body), [UploadHandler()]).parse()
    return fields.dict(), {name: (file.size, file.read()) for name, file in files.items()}


CONTENT = st.lists(st.sampled_from([b"\r\n", b"\r\n--edg", b"x" * 7, b"-"]), max_size=8)


@given(st.lists(st.tuples(st.booleans(), CONTENT.map(b"".join)), min_size=1), st.integers(1, 300))
def test_trimming_changes_nothing_that_django_reads_however_the_body_arrives(parts, step):
    pieces = (part(n, "f" * is_file) + content for n, (is_file, content) in enumerate(parts))
    body = b"".join(pieces)[2:] + b"\r\n--edge--\r\n"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(limits, "FILE_BYTES", 20)
        patch.setattr(limits, "UPLOAD_BYTES", 40)
        form = TrimmedForm(b"edge")
        for start in range(0, len(body), step):
            form.append(body[start : start + step])
        assert parsed(form.getfile().read(form.finish())) == parsed(body)
        form.close()
