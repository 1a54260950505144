"""The REST API of whichever web process answers. httpx would cost as much as the server does."""

import json
import random
import threading
import time
from collections import Counter
from http.client import HTTPConnection, HTTPException

_PATIENCE_SECONDS = 180


class Api:
    def __init__(self, installation):
        self.installation = installation
        self.replies = Counter()
        self.closed = threading.Event()
        self._own = threading.local()
        self._connections = set()

    def close(self):
        for connection in self._connections:
            connection.close()

    def call(self, name, path, body=None, refusals=()):
        """Retries while the site is away. Returns the reply, which has a `code` if refused."""
        give_up = time.monotonic() + _PATIENCE_SECONDS
        while time.monotonic() < give_up and not self.closed.is_set():
            without_broker = self.installation.broker_is_down
            try:
                status, text = self._send(name, path, body)
            except (OSError, HTTPException):
                self.replies["no reply"] += 1
                time.sleep(0.1)
                continue
            reply = json.loads(text) if status < 500 or status == 503 else {}
            code = reply.get("code") if status >= 400 else None
            self.replies[code or str(status)] += 1
            if without_broker and path.endswith("/decide") and status == 200:
                self.replies["decided with no broker"] += 1
            if status < 300 or code in refusals:
                return reply
            if status != 503 or not self.installation.may_be_unavailable(code):
                raise AssertionError(f"{path} replied {status} {text[:200]}")
            time.sleep(0.25)
        raise TimeoutError(path)

    def _send(self, name, path, body):
        """Like a load balancer, it leaves a process that is slow to reply."""
        if not (connection := getattr(self._own, "connection", None)):
            ports = self.installation.ports
            connection = HTTPConnection("127.0.0.1", random.choice(ports), 3 if ports[1:] else 60)
            self._connections.add(connection)
        self._own.connection = None
        headers = {
            "Authorization": f"Bearer {self.installation.tokens[name]}",
            "Content-Type": "application/json",
        }
        method, data = ("GET", None) if body is None else ("POST", json.dumps(body).encode())
        try:
            connection.request(method, f"/api/v1{path}", data, headers)
            reply = connection.getresponse()
            text = reply.read()
        except BaseException:
            connection.close()
            raise
        self._own.connection = connection
        return reply.status, text
