"""The messages that wake the workers."""

import secrets
import socket
from types import SimpleNamespace

import kombu
import pytest
import redis

from portal.worker import dispatch, redis_shortcut
from portal.worker.redis_shortcut import Shortcut
from tests.support import needs


@pytest.fixture
def queue(monkeypatch):
    name = f"test-{secrets.token_hex(8)}"
    monkeypatch.setattr(dispatch, "_queue_of", lambda task: name)
    return name


@pytest.mark.parametrize("url", [needs.redis_url, needs.rabbitmq_url])
def test_kombu_reads_a_message_in_celerys_protocol(url, queue):
    with kombu.Connection(url()) as connection, connection.SimpleBuffer(queue) as waiting:
        dispatch.publishing_on(connection)("a.task", (7, True, "é"))
        message = waiting.get(timeout=30)
    assert message.decode() == [[7, True, "é"], {}, {}]
    assert (message.headers["task"], len(message.headers["id"])) == ("a.task", 32)


def test_a_message_is_not_lost_to_a_connection_that_redis_has_closed(queue):
    url = needs.redis_url()
    with kombu.Connection(url) as connection, redis.Redis.from_url(url) as other:
        publish = dispatch.publishing_on(connection)
        [server] = publish.args
        server.send_command("CLIENT", "ID")
        assert other.client_kill_filter(_id=server.read_response()) == 1
        publish("a.task", (7,))
        assert len(other.lpop(queue, 2)) == 1


@pytest.fixture
def shortcut():
    """An open one, and the socket of a server that does nothing by itself."""
    ours, theirs = socket.socketpair()
    with ours, theirs:
        opened = Shortcut(SimpleNamespace(_sock=ours, connect=tuple, disconnect=tuple))
        opened.open()
        yield opened, theirs


def test_the_shortcut_stores_messages_in_order(queue):
    url = needs.redis_url()
    with kombu.Connection(url) as connection, connection.SimpleBuffer(queue) as waiting:
        shortcut = dispatch.shortcut_on(connection)
        assert not shortcut.push(*dispatch._as_stored("a.task", ("too early",)))
        shortcut.open()
        assert all(shortcut.push(*dispatch._as_stored("a.task", (n, "é"))) for n in range(3))
        assert [waiting.get(timeout=30).decode()[0] for _ in range(3)] == [
            [n, "é"] for n in range(3)
        ]


@pytest.mark.parametrize("trouble", ["closes", "refuses", "is silent"])
def test_the_shortcut_closes_at_any_trouble(shortcut, monkeypatch, trouble):
    shortcut, server = shortcut
    assert shortcut.push(b"queue", b"first")
    if trouble == "closes":
        server.sendall(b":1\r\n")
        server.shutdown(socket.SHUT_WR)
    elif trouble == "refuses":
        server.sendall(b"-READONLY You can't write against a read only replica.\r\n")
    else:
        monkeypatch.setattr(redis_shortcut, "_LONGEST_SILENCE_SECONDS", 0)
    assert [shortcut.push(b"queue", b"next") for _ in range(2)] == [False, False]


def test_the_shortcut_never_waits_for_a_server_that_does_not_read(shortcut):
    assert not all(shortcut[0].push(b"queue", b"x" * 10_000) for _ in range(10_000))
