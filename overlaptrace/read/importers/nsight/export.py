"""The tables of a SQLite export. Any table may be absent, and any column but a start and an end.

An export holds the environment of every process on its machine, among its strings and in other tables. So a
string is read only by the number that an event gives, and of the machine nothing but its name.
"""

import sqlite3
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from overlaptrace.read.importers.profile import Reading

# A global identifier has the thread in its low 24 bits, the process in the next 24, and the host above.
THREAD_BITS = 24
SPAN = {"start_ns": "start", "end_ns": "end"}
_BATCH_ROWS = 1 << 15
_TEXTS_A_QUERY = 500


class Export:
    def __init__(self, connection: sqlite3.Connection, path: Path, reading: Reading) -> None:
        self._connection, self._path, self._reading = connection, path, reading
        connection.text_factory = lambda text: text.decode(errors="replace")
        listed = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
        self.tables = {name for (name,) in listed}
        self._rows_read, self._rows = 0, 1

    def expect(self, tables: Iterable[str]) -> None:
        """Counts their rows, so that too many are refused before any is read."""
        queries = (f"SELECT count(*) FROM {table}" for table in self.tables.intersection(tables))
        self._rows += sum(self._connection.execute(query).fetchone()[0] for query in queries)
        self._reading.keep(self._path, self._rows)

    def _columns(self, table: str) -> set[str]:
        described = self._connection.execute(f"PRAGMA table_info({table})") if table in self.tables else ()
        return {row[1] for row in described}

    def numbers(self, table: str, **columns: str) -> pd.DataFrame:
        """Integer columns under new names. NULL is NONE, and so is a column that this version lacks."""
        present, parts = self._columns(table), [np.zeros((len(columns), 0), np.int64)]
        if present and (lacking := ({"start", "end"} & set(columns.values())) - present):
            raise ValueError(f"{table} has no column {min(lacking)}")
        if present:
            wanted = (
                f'IFNULL(CAST("{c}" AS INTEGER), -1)' if c in present else "-1" for c in columns.values()
            )
            cursor = self._connection.execute(f"SELECT {', '.join(wanted)} FROM {table} ORDER BY rowid")
            while rows := cursor.fetchmany(_BATCH_ROWS):
                parts.append(np.array(rows, np.int64).T)
                self._rows_read += len(rows)
                self._reading.advance(self._path, min(self._rows_read / self._rows, 1))
        joined = {name: np.concatenate([part[at] for part in parts]) for at, name in enumerate(columns)}
        if (owner := joined.pop("owner", None)) is not None:
            joined["process"], joined["thread"] = np.divmod(owner, 1 << THREAD_BITS)
        return pd.DataFrame(joined, copy=False)

    def texts(self, table: str, column: str) -> pd.Series:
        """None for NULL."""
        shared: dict[str | None, str | None] = {}
        query = f"SELECT CAST({column} AS TEXT) FROM {table} ORDER BY rowid"
        rows = self._connection.execute(query) if table in self.tables else ()
        return pd.Series([shared.setdefault(text, text) for (text,) in rows], dtype=object)

    def strings(self, numbers: pd.Series) -> pd.Series:
        codes, distinct = pd.factorize(numbers)
        found: dict[int, str] = {}
        for at in range(0, len(distinct), _TEXTS_A_QUERY):
            listed = ", ".join(map(str, distinct[at : at + _TEXTS_A_QUERY]))
            found.update(
                self._connection.execute(
                    f"SELECT id, CAST(value AS TEXT) FROM StringIds WHERE id IN ({listed})"
                )
            )
        texts = np.array([found.get(number) or "" for number in distinct], object)
        return pd.Series(texts[codes], numbers.index, object)

    def host(self) -> str:
        if not {"name", "value"} <= self._columns("TARGET_INFO_SYSTEM_ENV"):
            return ""
        query = "SELECT DISTINCT CAST(value AS TEXT) FROM TARGET_INFO_SYSTEM_ENV WHERE name = 'Hostname'"
        names = [name for (name,) in self._connection.execute(query) if name]
        return names[0] if len(names) == 1 else ""
