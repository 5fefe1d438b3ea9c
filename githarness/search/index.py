"""Documents by blob id, their terms, and vectors, in one SQLite file that is always safe to delete."""

import json
import logging
import sqlite3
import zlib
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeVar

from githarness.context.sources import OUTLINE_FORMAT
from githarness.context.syntax import language_of
from githarness.git.change import FileVersion
from githarness.search.documents import Chunk, Document, read_document

log = logging.getLogger(__name__)
T = TypeVar("T")

INDEX_FORMAT = 1  # raise it whenever the same file would get other chunks or terms
SPARE_DOCUMENTS = 1000  # kept for other branches, beyond as many again as the tree has
_FILES_PER_WRITE = 200
_LOCK_SECONDS = 20
_SCHEMA = """
CREATE TABLE IF NOT EXISTS documents (id INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT UNIQUE, data BLOB);
CREATE TABLE IF NOT EXISTS postings (term, document, chunks, PRIMARY KEY (term, document)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS vectors (digest, model, data, PRIMARY KEY (digest, model));
"""
_DAMAGE = (sqlite3.DatabaseError, zlib.error)


class Entry(NamedTuple):
    id: int  # shared by the copies of a file
    document: Document


def with_index(state_dir: Path, work: Callable[["Index"], T]) -> T:
    """A damaged index is built again. One that cannot be written, or stays locked, is built in memory."""
    file = state_dir / "cache" / f"search-{INDEX_FORMAT}.{OUTLINE_FORMAT}" / "index.sqlite"
    for _ in range(2):
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(file, timeout=_LOCK_SECONDS)) as database:
                return work(Index(database))
        except (OSError, *_DAMAGE) as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                break
            with suppress(OSError):
                file.unlink()
    log.warning("The search index in %s cannot be used, so every file is read again.", file.parent)
    with closing(sqlite3.connect(":memory:")) as database:
        return work(Index(database))


class Index:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        database.executescript(_SCHEMA)

    def update(self, versions: Sequence[FileVersion]) -> dict[str, Entry]:
        """Read the files whose content is new, and return all that have text, by path."""
        wanted = {_key(version): version for version in versions}
        stored = {key for (key,) in self._database.execute("SELECT key FROM documents")}
        missing = [version for key, version in wanted.items() if key not in stored]
        if len(missing) > 5 * _FILES_PER_WRITE:
            log.info("Indexing %d files for search. Later runs read only what changed.", len(missing))
        for start in range(0, len(missing), _FILES_PER_WRITE):
            self._add(missing[start : start + _FILES_PER_WRITE])
        rows = self._database.execute("SELECT key, id, data FROM documents")
        entries = {key: Entry(number, _document(data)) for key, number, data in rows if key in wanted}
        if len(stored - wanted.keys()) > len(wanted) + SPARE_DOCUMENTS:
            self._keep_only(list(entries.values()))
        found = ((version.path, entries.get(_key(version))) for version in versions)
        return {path: entry for path, entry in found if entry and entry.document.chunks}

    def postings(self, term: str) -> Iterator[tuple[int, Sequence[int]]]:
        """The documents of any tree that hold a term, and the chunk of each occurrence."""
        query = "SELECT document, chunks FROM postings WHERE term = ?"
        for document, chunks in self._database.execute(query, (term,)):
            if not isinstance(chunks, bytes) or len(chunks) % 4:
                raise sqlite3.DatabaseError("damaged postings")
            yield document, array("I", chunks)

    def vectors(self, model: str, digests: Iterable[str]) -> dict[str, bytes]:
        query = "SELECT data FROM vectors WHERE digest = ? AND model = ?"
        rows = ((digest, self._database.execute(query, (digest, model)).fetchone()) for digest in digests)
        return {digest: _unpacked(row[0]) for digest, row in rows if row}

    def add_vectors(self, model: str, vectors: Mapping[str, bytes]) -> None:
        rows = [(digest, model, zlib.compress(data, 0)) for digest, data in vectors.items()]
        with self._database:
            self._database.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)", rows)

    def _add(self, versions: Sequence[FileVersion]) -> None:
        # Read before the lock is taken, and from copies, so that the lines of a whole tree are not kept.
        read = [(_key(version), *read_document(replace(version))) for version in versions]
        with self._database as database:
            for key, document, postings in read:
                data = zlib.compress(json.dumps(document).encode(), 1)
                added = database.execute("INSERT OR IGNORE INTO documents VALUES (NULL, ?, ?)", (key, data))
                if added.rowcount:  # else another run was quicker
                    rows = ((term, added.lastrowid, array("I", each)) for term, each in postings.items())
                    database.executemany("INSERT INTO postings VALUES (?, ?, ?)", rows)

    def _keep_only(self, entries: Sequence[Entry]) -> None:
        ids = json.dumps([entry.id for entry in entries])
        digests = json.dumps([chunk.digest for entry in entries for chunk in entry.document.chunks])
        outside = "NOT IN (SELECT value FROM json_each(?))"
        with self._database as database:
            database.execute(f"DELETE FROM documents WHERE id {outside}", (ids,))
            database.execute(f"DELETE FROM postings WHERE document {outside}", (ids,))
            database.execute(f"DELETE FROM vectors WHERE digest {outside}", (digests,))


def _key(version: FileVersion) -> str:
    return f"{version.id}.{language_of(version.path)}"


def _document(data: object) -> Document:
    chunks, imports = json.loads(_unpacked(data))
    return Document(list(map(Chunk._make, chunks)), list(map(tuple, imports)))


def _unpacked(data: object) -> bytes:
    """zlib's checksum catches damage that SQLite does not notice."""
    return zlib.decompress(data if isinstance(data, bytes) else b"")
