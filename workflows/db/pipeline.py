"""Prepared statements for PostgreSQL, sent several to a round trip in libpq's pipeline mode.

This works on Django's own connection, beneath psycopg's cursors, whose bookkeeping costs more
than the small statements that a run makes.
"""

from collections.abc import Sequence
from typing import Any

import psycopg
from psycopg import errors
from psycopg.abc import PQGen
from psycopg.adapt import PyFormat, Transformer
from psycopg.pq import ConnStatus, ExecStatus, TransactionStatus
from psycopg.pq.abc import PGresult
from psycopg.waiting import Wait

Statement = tuple[str, Sequence[object]]

# A statement first seen after this many is planned each time, so the server's memory is bounded.
_MOST_PREPARED = 300
_FAILED, _SYNC = ExecStatus.FATAL_ERROR, ExecStatus.PIPELINE_SYNC

OUTDATED = "Harmless: Countersign presumed a row that has changed, and will read it."


class Outdated(BaseException):
    """A presumption was wrong. As no `Exception`, it passes the handlers of the block's errors."""


class Pipeline:
    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self.connection = connection
        # Through a pooler, each transaction may meet another of the server's sessions.
        self.owns_session = False
        self._names: dict[str, bytes] = {}
        # psycopg's own adapters, which read a timestamp in C. Django's do it in Python.
        self.adapters = psycopg.adapters
        self._transformer = Transformer(self)

    @classmethod
    def of(cls, connection: psycopg.Connection[Any]) -> "Pipeline":
        """The connection's own, since prepared statements live and die with it."""
        pipeline: Pipeline | None = connection.__dict__.get("countersign_pipeline")
        if pipeline is None:
            pipeline = connection.__dict__["countersign_pipeline"] = cls(connection)
        return pipeline

    def run(self, statements: list[Statement], wanted: int) -> list[list[Any]]:
        """Run them in order, stopping at the first error. Returns the last `wanted` ones' rows."""
        connection, pgconn = self.connection, self.connection.pgconn
        if not connection.autocommit and pgconn.transaction_status == TransactionStatus.IDLE:
            statements = [("BEGIN", ()), *statements]
        dump, names, as_text = self._transformer.dump_sequence, self._names, [PyFormat.TEXT]
        encoded = [
            (text, names.get(text) or self._prepare(text), dump(values, as_text * len(values)))
            for text, values in statements
        ]
        try:
            pgconn.enter_pipeline_mode()
            for text, name, values in encoded:
                if name:
                    pgconn.send_query_prepared(name, values)
                else:
                    pgconn.send_query_params(_numbered(text), values)
            pgconn.pipeline_sync()
            results = connection.wait(self._results())
            pgconn.exit_pipeline_mode()
        except BaseException:
            pgconn.finish()  # Midway through a pipeline, the connection is of no further use.
            raise
        self._check(results)
        if statements[-1][0] == "COMMIT" and results[-1].command_status == b"ROLLBACK":
            raise errors.InFailedSqlTransaction("The transaction had failed, and was rolled back.")
        return [self._rows(result) for result in results[len(results) - wanted :]]

    def _rows(self, result: PGresult) -> list[Any]:
        if not result.ntuples:
            return []
        self._transformer.set_pgresult(result)
        return self._transformer.load_rows(0, result.ntuples, tuple)

    def _prepare(self, text: str) -> bytes | None:
        if self.owns_session and len(self._names) < _MOST_PREPARED:
            name = b"countersign_%d" % len(self._names)
            self._check([self.connection.pgconn.prepare(name, _numbered(text))])
            self._names[text] = name
        return self._names.get(text)

    def _results(self) -> PQGen[list[PGresult]]:
        pgconn = self.connection.pgconn
        while pgconn.flush():
            if (yield Wait.RW):
                pgconn.consume_input()
        results: list[PGresult] = []
        while True:
            while pgconn.is_busy():
                if (yield Wait.R):
                    pgconn.consume_input()
            result = pgconn.get_result()
            if result is None:
                if pgconn.status == ConnStatus.BAD:
                    raise errors.OperationalError("The database connection was lost.")
            elif result.status == _SYNC:
                return results
            else:
                results.append(result)
                # The statement's end. Asking if it is busy would hand the GIL over for nothing.
                if result.status != _FAILED:
                    pgconn.get_result()

    def _check(self, results: list[PGresult]) -> None:
        for result in results:
            if result.status == _FAILED:
                error, pgconn = errors.error_from_result(result), self.connection.pgconn
                # libpq may not have marked the connection as bad yet. Its own errors have no code.
                is_fatal = not error.sqlstate or error.diag.severity_nonlocalized == "FATAL"
                if is_fatal or pgconn.status == ConnStatus.BAD:
                    pgconn.finish()
                    raise errors.OperationalError("The database connection was lost.") from error
                if error.sqlstate == "22P02" and OUTDATED in str(error):
                    raise Outdated
                raise error


def _numbered(text: str) -> bytes:
    return (text % tuple(f"${n + 1}" for n in range(text.count("%s")))).encode()
