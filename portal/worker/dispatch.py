"""Telling the workers that there is something to do, without ever waiting for the broker.

A message may be lost or sent twice. Workers find the same work from rows.
"""

import base64
import logging
import os
import queue
import secrets
import threading
import time
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import redis
from django.conf import settings
from kombu import Connection, Producer

from portal.celery import app
from workflows.validation.values import encode

from .redis_shortcut import Shortcut

logger = logging.getLogger(__name__)

_BACKLOG = 10_000
_PAUSE_SECONDS = 1


class _Publisher:
    """Only a thread of its own waits for the broker, so a hung one hangs no page and no run."""

    def __init__(self) -> None:
        # An in-process broker has no listener until `serve` starts one.
        self.enabled = not settings.COUNTERSIGN_EMBEDDED
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._waiting: set[tuple[str, tuple[object, ...]]] = set()
        self._queue: queue.SimpleQueue[tuple[str, tuple[object, ...]]] = queue.SimpleQueue()
        self._thread: threading.Thread | None = None
        self._shortcut: Shortcut | None = None

    def send(self, task: str, *args: object) -> None:
        shortcut = self._shortcut if self.enabled else None
        if shortcut and shortcut.push(*_as_stored(task, args)):
            return
        message = (task, args)
        with self._lock:
            if not self.enabled or message in self._waiting or len(self._waiting) >= _BACKLOG:
                return
            self._waiting.add(message)
        self._queue.put(message)
        self.start()

    def start(self) -> None:
        """Connect now, so that the first message is as prompt as the rest."""
        with self._lock:
            if self.enabled and not self._thread:
                self._thread = threading.Thread(target=self._loop, name="dispatch", daemon=True)
                self._thread.start()

    def _loop(self) -> None:
        while True:
            try:
                with app.connection_for_write() as connection:
                    self._serve(connection)
            except Exception as error:
                logger.warning("The broker did not take a message: %s", error)
                time.sleep(_PAUSE_SECONDS)
                self._queue.put(self._queue.get())  # Reconnect only once there is a message.

    def _serve(self, connection: Connection) -> None:
        publish = publishing_on(connection)
        shortcut = self._shortcut = shortcut_on(connection)
        try:
            while True:
                if shortcut:
                    shortcut.open()
                task, args = message = self._queue.get()
                with self._lock:
                    self._waiting.discard(message)
                publish(task, args)
        finally:
            if shortcut:
                shortcut.close()


def publishing_on(connection: Connection) -> Callable[[str, tuple[object, ...]], None]:
    """It sends the least that Celery's protocol asks for, at a fraction of `send_task`'s cost."""
    channel: Any = connection.default_channel
    if connection.transport.driver_type == "redis":
        return partial(_push, channel.pool.get_connection())
    return partial(_publish, Producer(channel))


def shortcut_on(connection: Connection) -> Shortcut | None:
    channel: Any = connection.default_channel
    is_redis = connection.transport.driver_type == "redis"
    return Shortcut(channel.pool.get_connection()) if is_redis else None


def _publish(producer: Producer, task: str, args: tuple[object, ...]) -> None:
    """The default exchange needs no look-up. It drops a message that comes before any worker."""
    producer.publish(
        [args, {}, {}], routing_key=_queue_of(task), headers=_headers(task), serializer="json"
    )


def _push(server: Any, task: str, args: tuple[object, ...]) -> None:
    """Kombu makes a new client for each message."""
    for is_last_try in (False, True):  # The server may have closed an idle connection.
        try:
            server.send_command("LPUSH", *_as_stored(task, args))
            server.read_response()
            return
        except redis.ConnectionError:
            if is_last_try:
                raise


def _as_stored(task: str, args: tuple[object, ...]) -> tuple[bytes, bytes]:
    """The list in Redis that `_publish` would add to, and what it would add."""
    name, headers = _queue_of(task), _headers(task)
    message = {
        "body": base64.b64encode(encode([args, {}, {}]).encode()).decode(),
        "content-encoding": "utf-8",
        "content-type": "application/json",
        "headers": headers,
        "properties": {
            "delivery_info": {"exchange": "", "routing_key": name},
            "body_encoding": "base64",
            "delivery_tag": headers["id"],
        },
    }
    return name.encode(), encode(message).encode()


def _headers(task: str) -> dict[str, str]:
    return {"lang": "py", "task": task, "id": secrets.token_hex(16)}


@cache
def _queue_of(task: str) -> str:
    return str(app.amqp.router.route({}, task)["queue"].name)


publisher = _Publisher()
send = publisher.send
