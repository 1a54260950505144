"""Pushing to Redis from any thread without waiting, which saves waking the publisher's."""

import ssl
import threading
import time
from typing import Any

_WOULD_WAIT = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
_LONGEST_SILENCE_SECONDS = 5


class Shortcut:
    """A connection whose replies are read at the next push. It closes at any sign of trouble."""

    def __init__(self, server: Any) -> None:
        self._server = server
        self._socket: Any = None
        self._lock = threading.Lock()
        self._unanswered_since: float | None = None

    def open(self) -> None:
        """This waits for the server, unless it is open already."""
        if not self._socket:
            self._server.disconnect()
            self._server.connect()
            self._server._sock.setblocking(False)
            self._socket, self._unanswered_since = self._server._sock, None

    def push(self, queue: bytes, message: bytes) -> bool:
        """False if the message has to go another way."""
        command = b"*3\r\n$5\r\nLPUSH\r\n$%d\r\n%b\r\n$%d\r\n%b\r\n"
        command %= (len(queue), queue, len(message), message)
        with self._lock:
            try:
                if self._socket and self._is_sound() and self._socket.send(command) == len(command):
                    self._unanswered_since = self._unanswered_since or time.monotonic()
                    return True
            except OSError:
                pass
            self._socket = None
        return False

    def close(self) -> None:
        """Once this returns, no thread uses the socket."""
        with self._lock:
            self._socket = None

    def _is_sound(self) -> bool:
        """Each reply is a length, or "-" and an error. The server may have closed after them."""
        try:
            while (replies := self._socket.recv(4096)) and b"-" not in replies:
                self._unanswered_since = None
        except _WOULD_WAIT:
            since = self._unanswered_since
            return not since or time.monotonic() - since < _LONGEST_SILENCE_SECONDS
        return False
