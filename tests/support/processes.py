"""Real Countersign processes on loopback, with a data folder or database of their own."""

import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import kombu
import psycopg
import redis

ROOT = Path(__file__).resolve().parents[2]


def wait_for(condition, what="the condition", seconds=90):
    """Poll until `condition()` is truthy, and return its value."""
    give_up = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > give_up:
            raise TimeoutError(f"Gave up waiting for {what}.")
        time.sleep(0.05)
    return value


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def answers(url):
    try:
        return httpx.get(url, timeout=5, trust_env=False).status_code == 200
    except httpx.TransportError:
        return False


@contextmanager
def scratch_database(server_url):
    name = f"countersign_{secrets.token_hex(6)}"
    with psycopg.connect(server_url, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
    try:
        yield urlsplit(server_url)._replace(path=f"/{name}").geturl()
    finally:
        with psycopg.connect(server_url, autocommit=True) as admin:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


def _delete_queues(broker, prefix):
    if broker.startswith("redis"):
        with redis.Redis.from_url(broker) as client:
            for key in client.scan_iter(f"*{prefix}.*"):
                client.delete(key)
        return
    with kombu.Connection(broker) as connection:
        for name in (f"{prefix}.{queue}" for queue in ("runs", "sweeps", "outbox")):
            connection.default_channel.queue_delete(name)
            connection.default_channel.exchange_delete(name)


class Site:
    """One installation. As a context manager, it ends its processes and deletes its queues."""

    def __init__(self, folder, **environment):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("COUNTERSIGN_", "CELERY_", "DJANGO_", "DATABASE_", "SECRET_"))
        }
        # Sites that share a broker keep to queues of their own.
        self._queue_prefix = f"test-{secrets.token_hex(4)}"
        self.environment = {
            **inherited,
            "PYTHONPATH": str(ROOT),
            "PYTHONUNBUFFERED": "1",
            "COUNTERSIGN_DATA_DIR": str(self.folder / "data"),
            "COUNTERSIGN_RECONCILE_SECONDS": "0.3",
            "COUNTERSIGN_QUEUE_PREFIX": self._queue_prefix,
            **({"SECRET_KEY": secrets.token_hex(32)} if "DATABASE_URL" in environment else {}),
            **environment,
        }
        self.processes = []
        self.url = None

    def __enter__(self):
        return self

    def __exit__(self, kind, *_):
        for process in self.processes:
            self.kill(process)
            if kind:
                print(f"--- {process.args}\n{process.log.read_text()[-4000:]}")
        # Any other broker is the test's own, or is one that it means to be down or misspelled.
        broker = self.environment.get("CELERY_BROKER_URL")
        if broker and broker in map(os.environ.get, ("TEST_REDIS_URL", "TEST_RABBITMQ_URL")):
            _delete_queues(broker, self._queue_prefix)

    def manage(self, *arguments, check=True):
        """Run a command to its end. Returns the finished process, with its output as text."""
        done = subprocess.run(
            [sys.executable, str(ROOT / "manage.py"), *arguments],
            env=self.environment,
            cwd=self.folder,
            capture_output=True,
            text=True,
        )
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done

    def account(self, name, *permissions, options=()):
        """Create an account with `permissions` on every known workflow, and return its token."""
        token = self.manage("create_account", name, "--token", *options).stdout.split()[-1]
        if permissions:
            self.manage("permit", name, *permissions, "--all")
        return token

    def api(self, token):
        headers = {"Authorization": f"Bearer {token}"}
        return httpx.Client(
            base_url=f"{self.url}/api/v1", headers=headers, timeout=60, trust_env=False
        )

    def spawn(self, *command):
        """Start a process in a group of its own. Its output goes to the file `process.log`."""
        log = self.folder / f"process-{len(self.processes)}.log"
        with log.open("w") as output:
            process = subprocess.Popen(
                command,
                env=self.environment,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        process.log = log
        self.processes.append(process)
        return process

    def listening(self, process, port):
        self.url = f"http://127.0.0.1:{port}"
        wait_for(lambda: process.poll() is not None or answers(f"{self.url}/healthz"), "the server")
        assert process.poll() is None, process.log.read_text()
        return process

    def serve(self, command="serve", port=None):
        port = port or free_port()
        manage = str(ROOT / "manage.py")
        return self.listening(
            self.spawn(sys.executable, manage, command, "--port", str(port)), port
        )

    def web(self, port=None):
        port = port or free_port()
        listen = f"--listen=127.0.0.1:{port}"
        process = self.spawn(sys.executable, "-m", "waitress", listen, "portal.wsgi:application")
        return self.listening(process, port)

    def worker(self, *options):
        return self.spawn(sys.executable, "-m", "celery", "-A", "portal", "worker", *options)

    def beat(self):
        return self.spawn(sys.executable, "-m", "celery", "-A", "portal", "beat")

    def kill(self, process):
        """kill -9 the process and its children."""
        with suppress(ProcessLookupError):
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)
        process.wait()
