"""Real HTTP clients, against servers on loopback that hang, reset, cut short and refuse."""

import asyncio
import errno
import http.client
import socket
import ssl
import struct
import threading
import urllib.request
from contextlib import contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

import aiohttp
import httpx
import pytest
import requests
import urllib3

from tests.support.certificates import Authority
from workflows.primitives.calls.lost_replies import is_lost_reply

REPLIES = {
    "closes": b"",
    "garbles": b"HTT\r\n\r\n",
    "truncates": b"HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\nhalf",
    "truncates a chunk": b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n9\r\nhalf",
    "declines": b"HTTP/1.1 402 Payment Required\r\nContent-Length: 0\r\n\r\n",
}
LOSSES = ["hangs", "resets", "closes", "garbles", "truncates", "truncates a chunk"]


def with_urllib(url, timeout, trusting):
    handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=trusting)
    with urllib.request.build_opener(*handlers).open(url, b"pay", timeout) as reply:
        reply.read()


def with_httpx(url, timeout, trusting):
    reply = httpx.post(url, content=b"pay", timeout=timeout, verify=trusting, trust_env=False)
    reply.raise_for_status()


async def with_async_httpx(url, timeout, trusting):
    async with httpx.AsyncClient(timeout=timeout, verify=trusting, trust_env=False) as client:
        (await client.post(url, content=b"pay")).raise_for_status()


def with_requests(url, timeout, trusting):
    with requests.Session() as session:
        session.trust_env = False
        session.post(url, b"pay", timeout=timeout, verify=trusting.file).raise_for_status()


def with_urllib3(url, timeout, trusting):
    with urllib3.PoolManager(ssl_context=trusting) as pool:
        if pool.request("POST", url, body=b"pay", timeout=timeout).status != 200:
            raise ValueError("declined")


async def with_aiohttp(url, timeout, trusting):
    async with (
        aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(timeout)) as session,
        session.post(url, data=b"pay", ssl=trusting, raise_for_status=True) as reply,
    ):
        await reply.read()


CLIENTS = [with_urllib, with_httpx, with_async_httpx, with_requests, with_urllib3, with_aiohttp]


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


@contextmanager
def server(fault, tls):
    """Yields its port. It reads the whole request first, as one that acts on it would."""
    if fault == "refuses":
        with socket.socket() as bound:
            bound.bind(("127.0.0.1", 0))
            yield bound.getsockname()[1]
        return

    class Handler(BaseRequestHandler):
        def handle(self):
            peer, request = self.request, b""
            with suppress(OSError):
                peer = tls.wrap_socket(peer, server_side=True) if tls else peer
                while not request.endswith(b"pay") and (more := peer.recv(4096)):
                    request += more
                if fault == "hangs":
                    peer.recv(1)
                elif fault == "resets":
                    peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                else:
                    peer.sendall(REPLIES[fault])
            peer.close()

    with ThreadingTCPServer(("127.0.0.1", 0), Handler) as listening:
        listening.daemon_threads = True
        threading.Thread(target=listening.serve_forever, args=[0.005], daemon=True).start()
        yield listening.server_address[1]
        listening.shutdown()


def error_of(client, fault, authority, origin):
    trusting = ssl.create_default_context(cafile=authority.file)
    trusting.file = str(authority.file)
    with server(fault, origin.startswith("https") and authority.server_context()) as port:
        try:
            if pending := client(f"{origin}:{port}/", 0.05 if fault == "hangs" else 30, trusting):
                asyncio.run(pending)
        except Exception as error:
            return error
    pytest.fail("The call succeeded.")


@pytest.mark.parametrize("origin", ["http://127.0.0.1", "https://localhost"])
@pytest.mark.parametrize("client", CLIENTS)
def test_a_timeout_or_a_broken_connection_is_a_lost_reply_and_a_refusal_is_not(
    client, authority, origin
):
    errors = {f: error_of(client, f, authority, origin) for f in [*LOSSES, "refuses", "declines"]}
    assert [fault for fault, error in errors.items() if is_lost_reply(error)] == LOSSES, errors


@pytest.mark.parametrize("client", CLIENTS)
def test_nothing_was_sent_to_a_server_whose_certificate_was_refused(client, authority):
    error = error_of(client, "declines", authority, "https://127.0.0.1")
    assert "certificate" in repr(error).lower() + str(error).lower()
    assert not is_lost_reply(error)


def linked(error, **links):
    for name, other in links.items():
        setattr(error, f"__{name}__", other)
    return error


@pytest.mark.parametrize(
    "error",
    [
        linked(RuntimeError("The bank's SDK"), cause=httpx.ReadTimeout("")),
        linked(RuntimeError(), context=BrokenPipeError(), suppress_context=True),
        ExceptionGroup("", [ValueError(), ExceptionGroup("", [TimeoutError()])]),
        urllib.error.URLError(TimeoutError()),
        # The first try may have arrived, whatever became of the second.
        linked(ConnectionRefusedError(), context=http.client.RemoteDisconnected()),
        linked(TimeoutError(), context=ConnectionRefusedError()),
        requests.ConnectionError("Connection aborted."),
        asyncio.IncompleteReadError(b"", 4),
        asyncio.CancelledError(),
    ],
    ids=repr,
)
def test_a_lost_reply_is_found_wherever_it_is_wrapped(error):
    assert is_lost_reply(error)


@pytest.mark.parametrize(
    "code", ["EHOSTUNREACH", "ENETUNREACH", "ENETDOWN", "ENETRESET", "EHOSTDOWN"]
)
def test_a_route_that_fails_is_a_lost_reply_unless_no_connection_was_made(code):
    def no_route(**links):
        return linked(OSError(getattr(errno, code), "No route"), **links)

    assert is_lost_reply(no_route())
    assert is_lost_reply(linked(RuntimeError(), cause=no_route()))
    assert not is_lost_reply(no_route(cause=socket.gaierror()))
    # Of two tries, one may have arrived.
    assert is_lost_reply(no_route(context=ConnectionRefusedError()))
    assert is_lost_reply(linked(ConnectionRefusedError(), context=no_route()))
    assert is_lost_reply(linked(httpx.ConnectError(""), cause=no_route(context=no_route())))


@pytest.mark.parametrize("client", CLIENTS)
def test_a_client_that_says_it_found_no_route_to_connect_has_failed(client, authority, monkeypatch):
    def connect(*_):
        raise OSError(errno.EHOSTUNREACH, "No route to host")

    monkeypatch.setattr(socket.socket, "connect", connect)
    error = error_of(client, "refuses", authority, "http://127.0.0.1")
    # urllib wraps an error in connecting and one in sending alike.
    assert is_lost_reply(error) == (client is with_urllib)


def test_other_errors_are_failures():
    named_alike = type("ReadTimeout", (Exception,), {})
    circular = ValueError()
    circular.__cause__ = linked(KeyError(), context=circular)
    errors = [named_alike(), circular, FileNotFoundError(), ExceptionGroup("", [OSError()])]
    assert not any(map(is_lost_reply, errors))
