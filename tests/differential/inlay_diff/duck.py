"""DuckDB, set up to mean what Inlay means."""

from collections.abc import Sequence
from threading import Timer

import duckdb

from .answers import Answer
from .tables import Table
from .tree import Dialect, Statement

PRELUDE = """
SET default_null_order = 'nulls_last_on_asc_first_on_desc';
CREATE MACRO not_zero(n) AS CASE WHEN n = 0 THEN error('division by zero') ELSE n END;
CREATE MACRO rounded_quotient(a, b) AS (2 * a + sign(a) * abs(b)) // (2 * b);
CREATE MACRO unbounded(n) AS CAST(CAST(n AS STRING) AS BIGNUM);
CREATE MACRO length_of(i) AS
    ((date_part('year', i) * 12 + date_part('month', i)) * 30 + date_part('day', i)) * 86400000000
    + (date_part('hour', i) * 60 + date_part('minute', i)) * 60000000 + date_part('microsecond', i);
"""

MOST_ROWS = 100_000
PATIENCE = 5
"""Seconds. Joins of a few small tables can still give billions of rows."""
TOO_LARGE = Answer(error="the statement is too large")
RESTARTED = "INTERNAL Error: "
"""Begins an error after which the tables are as they were loaded."""


class Duck:
    def __init__(self, zone: str | None) -> None:
        self._zone = zone or "UTC"
        self._tables: Sequence[Table] = ()
        self._connect()

    def _connect(self) -> None:
        self._connection = duckdb.connect(
            config={
                "threads": 1,
                "autoinstall_known_extensions": False,
                "memory_limit": "1GB",
                "temp_directory": "",
            }
        )
        self._is_in_transaction = False
        self._connection.execute(f"{PRELUDE} SET TimeZone = '{self._zone}'")

    def close(self) -> None:
        self._connection.close()

    def load(self, tables: Sequence[Table]) -> None:
        """Replaces all tables."""
        script = [table.duck_removal() for table in self._tables]
        self._tables = tables
        for table in tables:
            script += table.script(Dialect.DUCK)
        if script:
            self._connection.execute(";".join(script))

    def answer(self, statement: Statement, dialect: Dialect = Dialect.DUCK) -> Answer:
        """A write is rolled back."""
        sql = statement.root.sql(dialect)
        if statement.target is None:
            return self.run(sql, None)
        self.begin()
        try:
            return self.run(sql, statement.target)
        finally:
            self.end(commits=False)

    def run(self, sql: str, target: str | None) -> Answer:
        """The rows of a query, or those of `target` after a write."""
        alarm = Timer(PATIENCE, self._connection.interrupt)
        alarm.start()
        try:
            if target:
                self._connection.execute(sql)
            return self._rows(target or f"({sql})")
        except (duckdb.InterruptException, duckdb.OutOfMemoryException):
            return TOO_LARGE
        except (duckdb.InternalException, duckdb.FatalException) as error:
            # The database may refuse all work after one of these.
            self.close()
            self._connect()
            self.load(self._tables)
            return Answer(error=RESTARTED + str(error).split("\n")[0])
        except duckdb.Error as error:
            return Answer(error=str(error).split("\n")[0])
        finally:
            alarm.cancel()

    def begin(self) -> None:
        self._connection.begin()
        self._is_in_transaction = True

    def end(self, commits: bool) -> None:
        if self._is_in_transaction:
            self._is_in_transaction = False
            self._connection.execute("COMMIT" if commits else "ROLLBACK")

    def optimise(self, is_on: bool) -> None:
        self._connection.execute(f"PRAGMA {'enable' if is_on else 'disable'}_optimizer")

    def unoptimised_answer(self, statement: Statement) -> Answer:
        self.optimise(False)
        try:
            return self.answer(statement)
        finally:
            self.optimise(True)

    def _rows(self, relation: str) -> Answer:
        rows = self._connection.execute(f"SELECT to_json(answer) FROM {relation} AS answer")
        lines = tuple(line for (line,) in rows.fetchmany(MOST_ROWS + 1))
        return Answer(lines) if len(lines) <= MOST_ROWS else TOO_LARGE
