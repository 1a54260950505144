import json
import os
import signal
import socket
import sys
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import ExitStack
from http.client import HTTPResponse
from urllib.parse import urlsplit

import httpx
import pytest

from portal.web.server import CONNECTIONS
from tests.support.installation.driving import Installation
from tests.support.processes import ROOT, free_port, wait_for


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """Two `serve` processes that started together on one new data folder."""
    with Installation(tmp_path_factory.mktemp("served")) as site:
        ports = free_port(), free_port()
        command = sys.executable, str(ROOT / "manage.py"), "serve", "--concurrency=40", "--port"
        servers = [site.spawn(*command, str(port)) for port in ports]
        site.urls = []
        for server, port in zip(servers, ports, strict=True):
            site.listening(server, port)
            site.urls.append(site.url)
        site.seed()
        yield site


def begin_upload(site, length):
    connection = socket.create_connection(("127.0.0.1", urlsplit(site.url).port), timeout=90)
    head = f"POST /api/v1/runs HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n"
    connection.sendall(head.encode())
    return connection


def test_two_servers_share_a_data_folder_and_stay_quiet(served):
    served.start("payment", "shared", at=served.urls[0], order="shared")
    served.pay("shared")
    assert served.http.get(f"{served.url}/no-such-page").status_code == 404
    for server, url in zip(served.processes, served.urls, strict=True):
        named = url.replace("127.0.0.1", "localhost")  # Where passkeys work.
        assert server.log.read_text() == f"Countersign is at {named}/ (Ctrl-C stops it)\n"


def test_a_busy_port_is_named(served):
    port = urlsplit(served.url).port
    done = served.manage("serve", "--port", str(port), check=False)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert f"Port {port} on 127.0.0.1 cannot be used" in done.stderr


def test_concurrency_sets_the_slots_and_must_be_at_least_one(served):
    wait_for(lambda: "slots=80 " in served.http.get(f"{served.url}/readyz").text, "both workers")
    done = served.manage("serve", "--concurrency", "0", check=False)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "--concurrency must be at least 1, not 0." in done.stderr


def test_a_huge_body_is_refused_before_any_of_it_is_sent(served):
    with begin_upload(served, 2**29) as connection:
        reply = HTTPResponse(connection)
        reply.begin()
        assert (reply.status, json.loads(reply.read())["code"]) == (413, "too_large")


def test_more_slow_uploads_than_there_is_room_for_starve_no_page(served):
    with ExitStack() as uploads:
        for _ in range(CONNECTIONS + 50):
            uploads.enter_context(begin_upload(served, 1000)).sendall(b"{")
        assert httpx.get(f"{served.url}/accounts/login/", timeout=60, trust_env=False).is_success


def test_a_signal_lets_the_step_finish_and_a_restart_goes_on_from_there(tmp_path):
    with Installation(tmp_path) as site:
        site.seed()
        for number in (signal.SIGTERM, signal.SIGINT):
            server = site.serve()
            site.hold(number.name)
            for behind in range(10):  # More than there are threads, so that some are queued.
                site.start("held", f"{number.name}-{behind}", name=f"behind-{number.name}")
            os.killpg(server.pid, number)
            wait_for(lambda s=server: "Stopping" in s.log.read_text(), "the signal to arrive")
            os.killpg(server.pid, signal.SIGTERM)
            site.release(number.name)
            site.release(f"behind-{number.name}")
            assert server.wait(90) == 0
            assert site.steps_of(number.name) == ["began", "finished"]
            assert server.log.read_text().splitlines()[2:] == ["Stopped."]

        server = site.serve()
        for name in ("SIGTERM", "SIGINT"):
            site.reach("held", name, "completed")
            assert site.steps_of(name) == ["began", "finished", "followed"]

        site.hold("impatient")
        wait_for(lambda: server.send_signal(signal.SIGINT) or server.poll(), "Ctrl-C again to work")
        assert site.steps_of("impatient") == ["began"]


def test_a_broker_that_is_down_does_not_keep_serve_from_stopping(served):
    served.environment["CELERY_BROKER_URL"] = f"redis://127.0.0.1:{free_port()}/0"
    server = served.serve()
    wait_for(lambda: "beat: Connection error" in server.log.read_text(), "beat to try the broker")
    server.terminate()
    assert server.wait(90) == 0


def test_web_answers_a_long_poll_when_it_is_told_to_stop(site):
    site.environment["CELERY_BROKER_URL"] = f"redis://127.0.0.1:{free_port()}/0"
    site.environment["COUNTERSIGN_API_WAITERS"] = "1"
    site.manage("add_outside_workflow", "deploy")
    token = site.account("ci", "report", options=["--service"])
    server = site.serve("web")
    summary = {"status": "suspended", "suspended": [["apply"]], "requestedBy": "ci"}
    with site.api(token) as api, ThreadPoolExecutor(2) as pool:
        [gate] = api.put("/workflows/deploy/runs/1/summary", json=summary).json()["approvals"]
        calls = [pool.submit(api.get, f"/approvals/{gate['id']}?wait=30") for _ in range(2)]
        (turned_away,), (waiting,) = wait(calls, return_when=FIRST_COMPLETED)
        assert "Retry-After" in turned_away.result().headers
        server.terminate()
        assert waiting.result().json()["status"] == "pending"
    assert server.wait(90) == 0
