"""The dataset store of embedded mode: one SQLite database, in write-ahead log mode."""

import errno
import os
import sqlite3
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from service.storage.dataset_store import Commit, DatasetStore
from service.storage.disk import create_private_directory, translate_disk_errors

_BUSY_TIMEOUT_SECONDS = 30
_SETUP_SCRIPT = """
PRAGMA journal_mode = WAL;
PRAGMA journal_size_limit = 16777216;
PRAGMA synchronous = FULL;
PRAGMA fullfsync = ON;
PRAGMA secure_delete = ON;
PRAGMA foreign_keys = ON;
CREATE TABLE IF NOT EXISTS datasets (name TEXT PRIMARY KEY, head BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS parts (
    name TEXT REFERENCES datasets ON DELETE CASCADE,
    key TEXT,
    content BLOB NOT NULL,
    PRIMARY KEY (name, key)
);
CREATE TABLE IF NOT EXISTS log (
    name TEXT REFERENCES datasets ON DELETE CASCADE,
    position INTEGER,
    entry BLOB NOT NULL,
    PRIMARY KEY (name, position)
);
"""
_READ_HEAD = "SELECT head FROM datasets WHERE name = ?"
_WRITE_HEAD = "INSERT INTO datasets VALUES (?, ?) ON CONFLICT DO UPDATE SET head = excluded.head"
_APPEND_ENTRY = """
INSERT INTO log SELECT :name, coalesce(max(position) + 1, 0), :entry FROM log WHERE name = :name
"""


def _close_connections(connections: list[sqlite3.Connection]) -> None:
    with suppress(IndexError):
        while True:
            connections.pop().close()


class SqliteDatasetStore(DatasetStore):
    """The database is created on first use."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._idle_connections: list[sqlite3.Connection] = []
        # SQLite makes a second writer poll, which is slower than waiting for this lock.
        self._write_lock = threading.Lock()
        self._open_lock = threading.Lock()
        weakref.finalize(self, _close_connections, self._idle_connections)

    def _open_connection(self) -> sqlite3.Connection:
        with self._open_lock:
            if is_new := not self._path.exists():
                create_private_directory(self._path.parent)
                self._path.touch(0o600)
            connection = sqlite3.connect(
                self._path, timeout=_BUSY_TIMEOUT_SECONDS, check_same_thread=False, autocommit=True
            )
            try:
                connection.executescript("PRAGMA auto_vacuum = FULL;" * is_new + _SETUP_SCRIPT)
            except sqlite3.Error:
                connection.close()
                raise
        return connection

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        with translate_disk_errors():
            try:
                try:
                    connection = self._idle_connections.pop()
                except IndexError:
                    connection = self._open_connection()
                try:
                    yield connection
                except BaseException:
                    connection.close()  # which rolls back its transaction
                    raise
                self._idle_connections.append(connection)
            except sqlite3.DatabaseError as error:
                is_full = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL
                number = errno.ENOSPC if is_full else errno.EIO
                raise OSError(number, f"{os.strerror(number)}: {error}") from error

    def _select(self, query: str, *parameters: Any) -> list[Any]:
        with self._connect() as connection:
            return [value for (value,) in connection.execute(query, parameters)]

    def read_head(self, name: str) -> bytes | None:
        return next(iter(self._select(_READ_HEAD, name)), None)

    def list_names(self, cursor: str, count: int) -> list[str]:
        query = "SELECT name FROM datasets WHERE name > ? ORDER BY name LIMIT ?"
        return self._select(query, cursor, count)

    def read_part(self, name: str, key: str) -> memoryview | None:
        found = self._select("SELECT content FROM parts WHERE name = ? AND key = ?", name, key)
        return memoryview(found[0]) if found else None

    def read_log(self, name: str, start: int, stop: int) -> list[bytes]:
        query = (
            "SELECT entry FROM log WHERE name = ? AND position BETWEEN ? AND ? ORDER BY position"
        )
        return self._select(query, name, start, stop - 1)

    def commit(self, commit: Commit) -> bool:
        name = commit.name
        if not self._path.exists():  # an open connection would write to the removed file
            _close_connections(self._idle_connections)
        with self._write_lock, self._connect() as connection:
            connection.execute("BEGIN IMMEDIATE")
            (head,) = connection.execute(_READ_HEAD, [name]).fetchone() or [None]
            if is_current := head == commit.expected_head:
                connection.execute(_WRITE_HEAD, (name, commit.head))
                removed = ((name, key) for key in commit.removed_parts)
                connection.executemany("DELETE FROM parts WHERE name = ? AND key = ?", removed)
                added = ((name, key, b"".join(each)) for key, each in commit.staged_parts.items())
                connection.executemany("INSERT INTO parts VALUES (?, ?, ?)", added)
                if commit.log_entry:
                    connection.execute(_APPEND_ENTRY, {"name": name, "entry": commit.log_entry})
            connection.execute("COMMIT")
        return is_current

    def delete(self, name: str) -> bool:
        with self._write_lock, self._connect() as connection:
            return connection.execute("DELETE FROM datasets WHERE name = ?", [name]).rowcount > 0

    def flush(self, *, erase: bool = False) -> None:
        """A commit is already durable. Removed bytes stay in the files until a checkpoint."""
        if erase:
            with self._write_lock, self._connect() as connection:
                connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
