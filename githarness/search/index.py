"""Each file's chunks, terms, imports and vectors, by blob id, in one SQLite file that is always safe to delete."""

import json
import logging
import re
import sqlite3
import zlib
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from hashlib import sha256
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, TypeVar

from githarness.context.outline import Outline
from githarness.context.sources import OUTLINE_FORMAT, Source
from githarness.context.syntax import language_of
from githarness.file_kinds import is_lock_file, is_vendored_or_built
from githarness.git.blobs import read_blobs
from githarness.git.change import FileVersion
from githarness.search.tokenize import terms_in
from githarness.secrets import is_secret_file

log = logging.getLogger(__name__)
T = TypeVar("T")

INDEX_FORMAT = 1  # raise it whenever the same file would get other chunks or terms
SPARE_DOCUMENTS = 1000  # kept for other branches, beyond as many again as the tree has
_FILES_PER_READ = 500
_LOCK_SECONDS = 20
_SCHEMA = """
CREATE TABLE IF NOT EXISTS documents (id INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT UNIQUE, data BLOB);
CREATE TABLE IF NOT EXISTS postings (term, document, chunks, PRIMARY KEY (term, document)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS vectors (digest, model, data, PRIMARY KEY (digest, model));
"""
_DAMAGE = (sqlite3.DatabaseError, zlib.error)
SYMBOL = "="  # before a term of a name that the file defines
MAX_CHUNK_LINES = 60
_EMBEDDED_CHARACTERS = 1000


class SearchChunk(NamedTuple):
    first: int
    last: int
    length: int  # in terms
    digest: str  # of the text that is embedded

    @property
    def lines(self) -> range:
        return range(self.first, self.last + 1)


class Document(NamedTuple):
    chunks: list[SearchChunk]
    imports: list[tuple[str, str]]  # a module and a name from it


Postings = dict[str, list[int]]  # for each term, the number of the chunk of each occurrence


class IndexedFile(NamedTuple):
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

    def look_up(self, versions: Sequence[FileVersion]) -> tuple[dict[str, IndexedFile], list[FileVersion]]:
        """Of a whole tree: the indexed files that have text, by path, and the files that are not indexed."""
        keys = {version.path: _key(version) for version in versions}
        stored = self._stored(keys.values())
        (count,) = self._database.execute("SELECT count(*) FROM documents").fetchone()
        if count - len(stored) > len(keys) + SPARE_DOCUMENTS:
            self._keep_only(list(stored.values()))
        return _with_text(keys, stored), [version for version in versions if keys[version.path] not in stored]

    def add(self, versions: Sequence[FileVersion]) -> dict[str, IndexedFile]:
        """Index these files, and return those that have text, by path."""
        distinct = list({_key(version): version for version in versions}.values())
        # They are read before the lock is taken.
        read = [(_key(version), *read_document(version)) for version in loaded(distinct)]
        with self._database as database:
            for key, document, postings in read:
                data = zlib.compress(json.dumps(document).encode(), 1)
                added = database.execute("INSERT OR IGNORE INTO documents VALUES (NULL, ?, ?)", (key, data))
                if added.rowcount:  # else another run was quicker
                    rows = (
                        (term, added.lastrowid, array("I", chunk_numbers))
                        for term, chunk_numbers in postings.items()
                    )
                    database.executemany("INSERT INTO postings VALUES (?, ?, ?)", rows)
        keys = {version.path: _key(version) for version in versions}
        return _with_text(keys, self._stored(keys.values()))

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

    def _stored(self, keys: Iterable[str]) -> dict[str, IndexedFile]:
        query = "SELECT key, id, data FROM documents WHERE key IN (SELECT value FROM json_each(?))"
        rows = self._database.execute(query, (json.dumps(list(keys)),))
        return {key: IndexedFile(number, _document(data)) for key, number, data in rows}

    def _keep_only(self, entries: Sequence[IndexedFile]) -> None:
        ids = json.dumps([entry.id for entry in entries])
        digests = json.dumps([chunk.digest for entry in entries for chunk in entry.document.chunks])
        outside = "NOT IN (SELECT value FROM json_each(?))"
        with self._database as database:
            database.execute(f"DELETE FROM documents WHERE id {outside}", (ids,))
            database.execute(f"DELETE FROM postings WHERE document {outside}", (ids,))
            database.execute(f"DELETE FROM vectors WHERE digest {outside}", (digests,))


def _key(version: FileVersion) -> str:
    return f"{version.id}.{language_of(version.path)}"


def _with_text(keys: Mapping[str, str], stored: Mapping[str, IndexedFile]) -> dict[str, IndexedFile]:
    return {path: stored[key] for path, key in keys.items() if key in stored and stored[key].document.chunks}


def loaded(versions: Sequence[FileVersion]) -> Iterator[FileVersion]:
    """Copies that hold their content, which is read in bulk and not kept."""
    for start in range(0, len(versions), _FILES_PER_READ):
        batch = versions[start : start + _FILES_PER_READ]
        ids = [version.id for version in batch]
        contents = dict(zip(ids, read_blobs(batch[0].repository, ids), strict=True))
        yield from (replace(version, preloaded=contents) for version in batch)


def _document(data: object) -> Document:
    chunks, imports = json.loads(_unpacked(data))
    return Document(list(map(SearchChunk._make, chunks)), list(map(tuple, imports)))


def _unpacked(data: object) -> bytes:
    """zlib's checksum catches damage that SQLite does not notice."""
    return zlib.decompress(data if isinstance(data, bytes) else b"")


def is_searchable(path: str) -> bool:
    return not (is_secret_file(path) or is_vendored_or_built(path) or is_lock_file(path))


def read_document(version: FileVersion) -> tuple[Document, Postings]:
    """Cut a file's masked text into chunks and terms. Binary, minified and generated files come out empty."""
    source = Source(version)
    if not source.is_handwritten:
        return Document([], []), {}
    lines, outline = version.lines, source.outline
    chunks: list[SearchChunk] = []
    postings: Postings = defaultdict(list)
    names = {definition.line: definition.name for definition in outline.definitions}
    for span in _spans(outline, lines):
        text = "\n".join(lines[span.start - 1 : span.stop - 1])
        terms = terms_in(text)
        if not re.search(r"\w", text):
            continue
        # An outline's names are unmasked, so one counts only if masking left it in its line.
        defined = " ".join(names[line] for line in span if line in names and names[line] in lines[line - 1])
        for term in (*terms, *(SYMBOL + name_term for name_term in terms_in(defined))):
            postings[term].append(len(chunks))
        digest = sha256(passage(lines, span).encode()).hexdigest()[:24]
        chunks.append(SearchChunk(span.start, span[-1], len(terms) or 1, digest))

    def if_unmasked(name: str) -> str:
        return name if all(term in postings for term in terms_in(name)) else ""

    imports = (
        (imported.module, if_unmasked(imported.name))
        for imported in outline.imports
        if if_unmasked(imported.module)
    )
    return Document(chunks, list(dict.fromkeys(imports))), postings


def passage(lines: Sequence[str], span: range) -> str:
    """The text that stands for a chunk when it is embedded."""
    return " ".join(" ".join(lines[span.start - 1 : span.stop - 1]).split())[:_EMBEDDED_CHARACTERS]


def _spans(outline: Outline, lines: Sequence[str]) -> list[range]:
    """Each function with the comment above it, and the rest of the file in between; long ones in pieces."""
    cuts = {1, len(lines) + 1}
    for definition in outline.definitions:
        if definition.kind != "value" and definition.last <= len(lines):
            first = definition.first
            while first not in cuts and lines[first - 2].lstrip().startswith(("#", "//", "/*", "*")):
                first -= 1
            cuts |= {first, definition.last + 1}
    return [
        range(first, min(first + MAX_CHUNK_LINES, stop))
        for start, stop in pairwise(sorted(cuts))
        for first in range(start, stop, MAX_CHUNK_LINES)
    ]
