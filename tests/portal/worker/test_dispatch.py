"""The messages that wake the workers."""

import secrets

import kombu
import pytest
import redis

from portal.worker import dispatch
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
