"""The SQLite file of a library: its tables, its transactions, and the migration from format 1.

docs/library.md describes the format. Every change is one transaction, so a library is valid whenever a run ends.
"""

import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from anatsim.errors import InputError
from anatsim.io import long_path

FORMAT_VERSION = 2

_APPLICATION_ID = b"AnSi"
_WAIT_SECONDS = 600
_READ_ONLY_CODES = (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_PERM)

# A new library is made as format 1, and migrated. Both kinds thus have the same tables.
_FORMAT_1 = [
    "CREATE TABLE settings (spacing REAL NOT NULL, next_id INTEGER NOT NULL)",
    """CREATE TABLE images (id INTEGER PRIMARY KEY, path TEXT NOT NULL, part TEXT NOT NULL,
        label TEXT NOT NULL, stamp TEXT NOT NULL, digest TEXT NOT NULL, features INTEGER NOT NULL,
        imported INTEGER NOT NULL, tags TEXT NOT NULL, UNIQUE (path, part))""",
    "CREATE INDEX images_by_digest ON images (digest)",
    "CREATE TABLE files (image INTEGER PRIMARY KEY REFERENCES images ON DELETE CASCADE, paths TEXT NOT NULL)",
    """CREATE TABLE features (image INTEGER NOT NULL REFERENCES images ON DELETE CASCADE, rotated INTEGER NOT NULL,
        descriptors BLOB, positions BLOB, scales BLOB, frames BLOB, eigenvalues BLOB, flags BLOB,
        PRIMARY KEY (image, rotated))""",
    "CREATE TABLE skipped (path TEXT, part TEXT, reason TEXT NOT NULL, stamp TEXT NOT NULL, PRIMARY KEY (path, part))",
    "CREATE TABLE marks (finding TEXT PRIMARY KEY, mark TEXT NOT NULL)",
    "CREATE TABLE cache (kind TEXT, key TEXT, value, PRIMARY KEY (kind, key))",
]
# What format 2 adds: to each table its columns, with their type and the value that they have in an older row.
_NEW_COLUMNS = {
    "images": [
        ("voxels", "TEXT", "''"),
        ("oriented", "INTEGER", "1"),
        ("shape", "TEXT", "'[]'"),
        ("affine", "TEXT", "'null'"),
        ("axis_order", "TEXT", "''"),
        ("anchor", "TEXT", "''"),
        ("site", "TEXT", "''"),
    ],
    "skipped": [("harmless", "INTEGER", "0")],
    "cache": [("version", "INTEGER", "1")],
}
_SKETCHES = "sketches (image INTEGER PRIMARY KEY REFERENCES images ON DELETE CASCADE, sketch BLOB NOT NULL)"


class ReadOnly(InputError):
    """A library cannot be written to."""


def is_library(path: str | Path) -> bool:
    """Whether a path is a library's file, by its first bytes."""
    try:
        with open(long_path(path), "rb") as stream:
            start = stream.read(72)
    except OSError:
        return False
    return start.startswith(b"SQLite format 3\0") and start[68:] == _APPLICATION_ID


class Database:
    """An open library file. With a `new_spacing`, an empty or missing one is made into a library.

    One of format 1 is read through views that give it the look of format 2, and is migrated when first written to.
    """

    def __init__(self, path: Path, new_spacing: float | None, read_only: bool) -> None:
        self.path = path
        self._read_only = read_only
        self._is_old = False
        with self._explained():
            self._connection = sqlite3.connect(long_path(path), timeout=_WAIT_SECONDS, isolation_level=None)
        try:
            self._prepare(new_spacing)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._connection.close()

    def run(self, query: str, *values: object) -> list[Any]:
        """All the rows of one statement."""
        with self._explained():
            return self._connection.execute(query, values).fetchall()

    def run_for_each(self, query: str, rows: Iterable[Sequence[object]]) -> None:
        """One statement for each row of values. Use it within a transaction."""
        self._connection.executemany(query, rows)

    @contextmanager
    def transaction(self, write: bool = True) -> Iterator[None]:
        """All or nothing, and unseen by other runs until it ends. An inner transaction joins the outer one."""
        if write and (self._read_only or not os.access(long_path(self.path), os.W_OK)):
            raise ReadOnly(f"{self.path}: is read-only. Make it writable, or work on a copy.")
        if self._connection.in_transaction:
            yield
            return
        if write and self._is_old:
            with self._begun(write):
                self._migrate()
            self._is_old = False
        with self._begun(write):
            yield

    def rewrite(self) -> None:
        """Write the file anew. SQLite overwrites what is deleted, but leaves copies of rows that it has moved."""
        self.run("VACUUM")

    @contextmanager
    def _begun(self, write: bool) -> Iterator[None]:
        with self._explained(), self._connection:
            self._connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield

    def _prepare(self, new_spacing: float | None) -> None:
        self.run("PRAGMA foreign_keys = ON")
        self.run("PRAGMA secure_delete = ON")  # deleted features are overwritten, not only unlinked
        if new_spacing and self._is_blank():
            self.run("PRAGMA page_size = 32768")
            with self.transaction():
                if self._is_blank():  # another run may have been quicker
                    self._create(new_spacing)
        if self._is_blank():
            raise InputError(f"{self.path}: is empty. Add scans to it first.")
        if self.run("PRAGMA application_id") != [(int.from_bytes(_APPLICATION_ID),)]:
            raise InputError(f"{self.path}: is not an anatsim library. Name the library first, then its sources.")
        with self.transaction(write=False):
            if (version := self._version()) > FORMAT_VERSION:
                raise InputError(f"{self.path}: was written by a newer anatsim (format {version}). Upgrade to open it.")
            self._is_old = version == 1
            if self._is_old:
                self._view_as_current()

    def _create(self, spacing: float) -> None:
        for statement in _FORMAT_1:
            self.run(statement)
        self.run("INSERT INTO settings VALUES (?, 1)", spacing)
        self.run(f"PRAGMA application_id = {int.from_bytes(_APPLICATION_ID)}")
        self._migrate()

    def _view_as_current(self) -> None:
        """Temporary views lie outside the file, and hide its tables of the same names."""
        for table, columns in _NEW_COLUMNS.items():
            old = [f'"{row[1]}"' for row in self.run(f"PRAGMA main.table_info({table})")]
            new = [f"{value} AS {name}" for name, _, value in columns]
            self.run(f"CREATE TEMP VIEW {table} AS SELECT {', '.join(old + new)} FROM main.{table}")
        self.run("CREATE TEMP VIEW sketches AS SELECT 0 AS image, NULL AS sketch WHERE 0")

    def _migrate(self) -> None:
        """Only adds to the tables, so it is quick at any size. Use it within a transaction."""
        for view in [*_NEW_COLUMNS, "sketches"]:
            self.run(f"DROP VIEW IF EXISTS temp.{view}")
        if self._version() == FORMAT_VERSION:  # another run was quicker
            return
        for table, columns in _NEW_COLUMNS.items():
            for name, kind, value in columns:
                self.run(f"ALTER TABLE {table} ADD COLUMN {name} {kind} NOT NULL DEFAULT {value}")
        self.run(f"CREATE TABLE {_SKETCHES}")
        self.run("DELETE FROM cache")
        self.run("UPDATE skipped SET stamp = ''")  # What format 1 refused may now be read.
        self.run(f"PRAGMA user_version = {FORMAT_VERSION}")

    def _version(self) -> int:
        return self.run("PRAGMA user_version")[0][0]

    def _is_blank(self) -> bool:
        return not self.run("SELECT 1 FROM sqlite_master LIMIT 1") and os.path.getsize(long_path(self.path)) == 0

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            # Only SQLite's code tells that a network share is read-only: its permissions may say otherwise.
            kind = ReadOnly if error.sqlite_errorcode & 0xFF in _READ_ONLY_CODES else InputError
            raise kind(
                f"{self.path}: {error}. Check that the disk has room and that the file can be written, then run "
                "again: finished work is kept."
            ) from error
        except sqlite3.DatabaseError as error:
            raise InputError(
                f"{self.path}: is not an anatsim library, or is damaged ({error}). "
                "Name the library first, then its sources."
            ) from error
