"""What the index knows of one file: its function-level chunks, their terms, and what it imports."""

import re
from collections import defaultdict
from hashlib import sha256
from itertools import pairwise
from typing import NamedTuple

from githarness.context.outline import Outline
from githarness.context.sources import Source
from githarness.file_kinds import is_lock_file, is_vendored_or_built
from githarness.git.change import FileVersion
from githarness.search.tokenize import terms_in
from githarness.secrets import is_secret_file

SYMBOL = "="  # before a term of a name that the file defines
MAX_CHUNK_LINES = 60
_EMBEDDED_CHARACTERS = 1000


class Chunk(NamedTuple):
    first: int
    last: int
    length: int  # in terms
    digest: str  # of the text that is embedded

    @property
    def lines(self) -> range:
        return range(self.first, self.last + 1)


class Document(NamedTuple):
    chunks: list[Chunk]
    imports: list[tuple[str, str]]  # a module and a name from it


Postings = dict[str, list[int]]  # for each term, the number of the chunk of each occurrence


def is_searchable(path: str) -> bool:
    return not (is_secret_file(path) or is_vendored_or_built(path) or is_lock_file(path))


def read_document(version: FileVersion) -> tuple[Document, Postings]:
    """Made of masked text alone. Binary, minified and generated files come out empty."""
    source = Source(version)
    if not source.is_handwritten:
        return Document([], []), {}
    lines, outline = version.lines, source.outline
    chunks: list[Chunk] = []
    postings: Postings = defaultdict(list)
    names = {each.line: each.name for each in outline.definitions}
    for span in _spans(outline, lines):
        text = "\n".join(lines[span.start - 1 : span.stop - 1])
        terms = terms_in(text)
        if not re.search(r"\w", text):
            continue
        # An outline's names are unmasked, so one counts only if masking left it in its line.
        defined = " ".join(names[line] for line in span if line in names and names[line] in lines[line - 1])
        for term in (*terms, *(SYMBOL + each for each in terms_in(defined))):
            postings[term].append(len(chunks))
        digest = sha256(passage(lines, span).encode()).hexdigest()[:24]
        chunks.append(Chunk(span.start, span[-1], len(terms) or 1, digest))

    def if_unmasked(name: str) -> str:
        return name if all(term in postings for term in terms_in(name)) else ""

    imports = ((each.module, if_unmasked(each.name)) for each in outline.imports if if_unmasked(each.module))
    return Document(chunks, list(dict.fromkeys(imports))), postings


def passage(lines: list[str], span: range) -> str:
    """The text that stands for a chunk when it is embedded."""
    return " ".join(" ".join(lines[span.start - 1 : span.stop - 1]).split())[:_EMBEDDED_CHARACTERS]


def _spans(outline: Outline, lines: list[str]) -> list[range]:
    """Each function with the comment above it, and the rest of the file in between; long ones in pieces."""
    cuts = {1, len(lines) + 1}
    for each in outline.definitions:
        if each.kind != "value" and each.last <= len(lines):
            first = each.first
            while first not in cuts and lines[first - 2].lstrip().startswith(("#", "//", "/*", "*")):
                first -= 1
            cuts |= {first, each.last + 1}
    return [
        range(first, min(first + MAX_CHUNK_LINES, stop))
        for start, stop in pairwise(sorted(cuts))
        for first in range(start, stop, MAX_CHUNK_LINES)
    ]
