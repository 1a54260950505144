"""Running installations, each with the faults that it can suffer."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, closing, contextmanager, suppress

import psutil
import psycopg

from tests.support.installation.servers import PostgreSQL, Redis
from tests.support.processes import ROOT, Site, answers, free_port, wait_for

from . import log

LEASE_SECONDS = 5
_PAST_A_LEASE = LEASE_SECONDS + 1.5


@contextmanager
def frozen(process, send=os.killpg):
    with suppress(ProcessLookupError):
        send(process.pid, signal.SIGSTOP)
    try:
        yield
    finally:
        with suppress(ProcessLookupError):
            send(process.pid, signal.SIGCONT)


def _runners(worker):
    with suppress(psutil.NoSuchProcess):
        return [r for child in psutil.Process(worker.pid).children() for r in child.children()]
    return []


class Installation:
    """A context manager. Whatever has been started is stopped, also if starting fails.

    Each of `faults` is a method, and the parts that no other fault may touch meanwhile. The method
    is given 0 or 1, which chooses between two processes, and stands for {} in those parts.
    """

    broker_is_down = False

    def __init__(self, folder, **environment):
        self.folder, self.environment = folder, environment
        self.most_connections = Counter()
        self._starting = threading.Lock()

    def __enter__(self):
        with ExitStack() as self.stack:
            self.start()
            self.stack = self.stack.pop_all()
        return self

    def __exit__(self, *error):
        self.stack.__exit__(*error)

    def install(self, **environment):
        self.log = self.folder / "bank" / "log.jsonl"
        self.log.parent.mkdir(parents=True)
        self.log.touch()
        self.bank = log.Reader(self.log)
        self.site = self.stack.enter_context(
            Site(
                self.folder / "site",
                CHAOS_LOG=str(self.log),
                COUNTERSIGN_WORKFLOWS="tests.reliability.chaos.flows,tests.reliability.chaos.payables",
                COUNTERSIGN_LEASE_SECONDS=str(LEASE_SECONDS),
                COUNTERSIGN_RECONCILE_SECONDS="0.5",
                **environment | self.environment,
            )
        )
        self.tokens = self.inside("set-up")

    def inside(self, *arguments):
        command = [sys.executable, "-m", "tests.reliability.chaos.inside", *arguments]
        done = subprocess.run(command, env=self.site.environment, cwd=ROOT, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return json.loads(done.stdout)

    def stop(self):
        for process in self.site.processes:
            self.site.kill(process)

    def _keep_starting(self, spawn, is_ready):
        """As a process manager would: one that starts while the database is away may exit."""

        def attempt():
            with self._starting:
                process = spawn()
            wait_for(lambda: process.poll() is not None or is_ready(process), "a process to start")
            return process.poll() is None and process

        return wait_for(attempt, "a process to stay up")

    def _server(self, command, port):
        self.site.url = url = f"http://127.0.0.1:{port}"
        command = sys.executable, str(ROOT / "manage.py"), command, "--port", str(port)
        return self._keep_starting(
            lambda: self.site.spawn(*command),
            lambda _: time.sleep(0.2) or answers(f"{url}/healthz"),
        )

    def _kill(self, process):
        assert process.poll() is None, f"It had exited by itself: {process.log.read_text()[-3000:]}"
        with log.fault(self.log, "killed", process.pid):
            self.site.kill(process)

    def _a_runner(self, which):
        """The one that has worked most, which is the likeliest to have runs."""

        def busiest():
            with suppress(psutil.NoSuchProcess):
                return max(_runners(self.workers[which]), key=psutil.Process.num_threads, default=0)

        return wait_for(busiest, "a runner")

    def kill_a_runner(self, which):
        runner = self._a_runner(which)
        with log.fault(self.log, "killed", runner.pid), suppress(psutil.NoSuchProcess):
            runner.kill()

    def freeze_a_runner(self, which):
        runner = self._a_runner(which)
        with log.fault(self.log, "frozen", runner.pid), frozen(runner, os.kill):
            time.sleep(_PAST_A_LEASE)
        return runner

    def freeze_a_worker(self, which):
        with log.fault(self.log, "frozen", self.workers[which].pid), frozen(self.workers[which]):
            time.sleep(_PAST_A_LEASE)


class Embedded(Installation):
    """One `serve` on SQLite."""

    def start(self):
        self.install()
        self.ports = [free_port()]
        self.workers = [self._server("serve", self.ports[0])]
        faults = self.kill_the_server, self.freeze_a_runner, self.kill_a_runner
        self.faults = [(fault, "server") for fault in (*faults, self.freeze_a_worker)]

    @property
    def processes(self):
        return self.workers

    def may_be_unavailable(self, code):
        """Only while a runner that may have the write lock is frozen, or has its GIL held."""
        lately = time.time() - 3 * LEASE_SECONDS
        return code == "busy" and any(
            entry.get("fault") in ("frozen", "blocked")
            and entry["start"] > lately
            and not 0 < entry["end"] - entry["start"] < 1
            for entry in self.bank.entries()
        )

    def query(self, sql):
        with closing(sqlite3.connect(self.site.folder / "data" / "db.sqlite3")) as database:
            with suppress(sqlite3.OperationalError):
                return database.execute(sql).fetchall()
            return None

    def kill_the_server(self, _):
        self._kill(self.workers[0])
        self.workers[0] = self._server("serve", self.ports[0])

    def kill_a_runner(self, _):
        super().kill_a_runner(0)

    def freeze_a_worker(self, _):
        super().freeze_a_worker(0)

    def freeze_a_runner(self, _):
        """Its supervisor kills one that has SQLite's write lock."""
        began = time.time()
        runner = super().freeze_a_runner(0)
        if not runner.is_running():
            facts = {"target": runner.pid, "start": began, "end": time.time()}
            log.write(self.log, f"killed {runner.pid}", fault="killed", **facts)


class Distributed(Installation):
    """Two web processes, two workers and beat, on PostgreSQL and Redis."""

    def start(self):
        self.database = self.stack.enter_context(PostgreSQL())
        self.broker = self.stack.enter_context(Redis())
        self._administer("CREATE DATABASE chaos")
        self._url, self._session = self.database.url.removesuffix("postgres") + "chaos", None
        self.stack.callback(lambda: self._session and self._session.close())
        self.install(DATABASE_URL=self._url, CELERY_BROKER_URL=self.broker.url)
        self.beat = self.site.beat()
        self.workers = [self._worker(), self._worker()]
        self.ports = [free_port(), free_port()]
        self.webs = [self._server("web", port) for port in self.ports]
        worker, web = "worker {}", "web {}"
        every_kind = [
            (self.refuse_new_connections, "database"),
            (self.kill_a_runner, worker),
            (self.freeze_a_worker, worker),
            (self.hang_redis, "broker"),
            (self.freeze_a_web_process, web),
            (self.restart_postgresql, "database"),
            (self.freeze_a_runner, worker),
            (self.flush_redis, "broker"),
            (self.kill_a_worker, worker),
            (self.stop_redis, "broker"),
            (self.kill_a_web_process, web),
            (self.cut_a_worker_off, worker, "database"),
        ]
        self.faults = every_kind + [every_kind[n] for n in (7, 1, 2, 7, 0, 6, 1, 8)]

    @property
    def processes(self):
        return [*self.workers, *self.webs, self.beat]

    def may_be_unavailable(self, code):
        return code in ("busy", "unavailable")

    def _administer(self, sql):
        with psycopg.connect(self.database.url, autocommit=True) as admin:
            admin.execute(sql)

    def query(self, sql):
        """None while the database is away. Each is also a look at the workers' connections."""
        try:
            if not self._session or self._session.closed:
                self._session = psycopg.connect(self._url, autocommit=True)
            self._count_connections()
            return self._session.execute(sql).fetchall()
        except psycopg.OperationalError:
            return None

    def _count_connections(self):
        sessions = defaultdict(set)
        for worker, port in self._session.execute(
            "SELECT application_name, client_port FROM pg_stat_activity "
            "WHERE application_name LIKE 'worker %'"
        ):
            sessions[worker].add(port)
        for worker, ports in sessions.items():
            if len(ports) > self.most_connections[worker]:
                # The server lists a session for a moment after its client has closed it.
                ports &= _connected_ports()
                self.most_connections[worker] = max(self.most_connections[worker], len(ports))

    def _worker(self):
        def spawn():
            name = f"PGAPPNAME=worker {len(self.site.processes)}"
            return self.site.spawn(
                "env", name, sys.executable, "-m", "celery", "-A", "portal", "worker"
            )

        return self._keep_starting(spawn, lambda worker: time.sleep(0.2) or _runners(worker))

    def kill_a_worker(self, which):
        self._kill(self.workers[which])
        self.workers[which] = self._worker()

    def kill_a_web_process(self, which):
        self._kill(self.webs[which])
        self.webs[which] = self._server("web", self.ports[which])

    def freeze_a_web_process(self, which):
        with frozen(self.webs[which]):
            time.sleep(_PAST_A_LEASE)

    def cut_a_worker_off(self, which):
        """It is frozen past a lease. Then the database crashes, and no lock shows it is alive."""
        with suppress(TimeoutError):
            wait_for(lambda: self.bank.is_about_to_pay(self.workers[which].pid), seconds=3)
        with log.fault(self.log, "frozen", self.workers[which].pid), frozen(self.workers[which]):
            time.sleep(_PAST_A_LEASE)
            self.restart_postgresql(which)
            time.sleep(LEASE_SECONDS - which)  # A repeat may begin before it thaws, or be held.

    def restart_postgresql(self, _):
        with log.fault(self.log, "crashed"):
            self.database.stop()
            self.database.start()

    def refuse_new_connections(self, _):
        with log.fault(self.log, "refusing"):
            self._administer("ALTER DATABASE chaos ALLOW_CONNECTIONS false")
            time.sleep(_PAST_A_LEASE)
            self._administer("ALTER DATABASE chaos ALLOW_CONNECTIONS true")

    def flush_redis(self, _):
        self.broker.client.flushall()

    def stop_redis(self, _):
        self.broker.stop()
        self._without_a_broker()
        self.broker.start()

    def hang_redis(self, _):
        with frozen(self.broker.process, os.kill):
            self._without_a_broker()

    def _without_a_broker(self):
        self.broker_is_down = True
        time.sleep(2.5)
        self.broker_is_down = False


def _connected_ports():
    with open("/proc/net/tcp") as table:
        rows = [line.split() for line in table][1:]
    return {int(row[1].partition(":")[2], 16) for row in rows if row[3] == "01"}
