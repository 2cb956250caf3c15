"""This module opens the session database, and brings its schema up to date."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

from ..model.errors import LockHeld, StoreError
from ..system import disk
from ..system.file_locks import file_lock

# Entry n takes a database from version n to n + 1. Released entries never change.
MIGRATIONS = [
    """
    CREATE TABLE sessions (
        id TEXT PRIMARY KEY, agent TEXT NOT NULL, session_id TEXT, title TEXT NOT NULL, project TEXT NOT NULL,
        comparison TEXT, updated REAL NOT NULL, record TEXT NOT NULL
    );
    CREATE INDEX sessions_by_time ON sessions (updated);
    CREATE INDEX sessions_by_project ON sessions (project, updated);
    CREATE INDEX sessions_by_cli_id ON sessions (session_id);
    CREATE INDEX sessions_by_comparison ON sessions (comparison);
    CREATE TABLE events (id INTEGER PRIMARY KEY, session TEXT NOT NULL, type TEXT NOT NULL, body TEXT NOT NULL);
    CREATE INDEX events_by_session ON events (session, id);
    CREATE TABLE deleted (session_id TEXT PRIMARY KEY);
    CREATE TABLE comparisons (id TEXT PRIMARY KEY, record TEXT NOT NULL);
    CREATE TABLE picks (comparison TEXT NOT NULL, agent TEXT NOT NULL, model TEXT, won INTEGER NOT NULL);
    CREATE TABLE timings (agent TEXT NOT NULL, at REAL NOT NULL, record TEXT NOT NULL);
    CREATE INDEX timings_by_agent ON timings (agent, at);
    CREATE TABLE mentioned (topic TEXT PRIMARY KEY);
    """
]


def _version(connection: sqlite3.Connection, path: Path) -> int:
    """Return the version of the database's schema, and refuse one that is newer than ours."""
    version = int(connection.execute("PRAGMA user_version").fetchone()[0])
    if version > len(MIGRATIONS):
        raise StoreError(f"{path} was written by a newer agentshell (format {version}). Upgrade agentshell to use it.")
    return version


def _migrate(connection: sqlite3.Connection, path: Path) -> None:
    """Run the missing migrations, each in a transaction of its own."""
    # Switching to WAL does not wait for other processes, so we need a lock of our own.
    with file_lock(path.with_suffix(".lock")):
        connection.execute("PRAGMA journal_mode = WAL")
        for version in range(_version(connection, path), len(MIGRATIONS)):
            connection.executescript(f"BEGIN; {MIGRATIONS[version]} PRAGMA user_version = {version + 1}; COMMIT;")


@contextmanager
def transaction(path: Path) -> Iterator[sqlite3.Connection]:
    """Open a transaction, on a connection of its own so that any thread can call this. A failure raises StoreError."""
    try:
        if not path.exists():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
        with closing(sqlite3.connect(path, timeout=5, isolation_level="IMMEDIATE")) as connection:
            connection.text_factory = partial(bytes.decode, errors="replace")
            if _version(connection, path) < len(MIGRATIONS):
                _migrate(connection, path)
            connection.execute("PRAGMA synchronous = NORMAL")
            with connection:
                yield connection
    except LockHeld as error:
        raise StoreError(f"Cannot use the session store {path}. {error}") from None
    except (sqlite3.Error, OSError, UnicodeError) as error:
        error_name = getattr(error, "sqlite_errorname", "")
        is_damage = error_name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))
        if not is_damage and disk.is_full(path):  # SQLite mostly calls that an I/O error.
            raise StoreError(f"Cannot use the session store {path}: the disk is full.") from None
        raise StoreError(f"Cannot use the session store {path}: {error}.", is_damage=is_damage) from None
