"""A Jupyter notebook as its cells. Each line keeps the number that it has in the saved JSON."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from githarness.text import pattern

# The json module gives no positions, and gives up on a notebook that a merge left broken.
_TOKEN = r'(?m)("(?:[^"\\\n]++|\\.)*+")(\s*:)?|[][{}]|^[<=>]{7}.*'
_CELL_LISTS = (["cells"], ["worksheets", "cells"])  # in format 4, and in format 3
_PICTURE = r"image/(?!svg).*|application/pdf|png|jpeg"
_COLOUR = r"\x1b\[[\d;]*m"


class _Piece(NamedTuple):
    line: int
    cell: int | None
    is_source: bool
    text: str  # one line of a source, an output or the metadata


class Notebook:
    def __init__(self, saved: str) -> None:
        self._line_count = saved.removesuffix("\n").count("\n") + 1
        self._pieces = list(_pieces(saved))
        self._source = [piece for piece in self._pieces if piece.is_source]
        self.source_lines = {piece.line for piece in self._source}

    @property
    def text(self) -> str:
        """Sources, outputs and metadata, unescaped. A carriage return separates lines that share a number."""
        return "".join(f"{line}\n" for line in self._numbered(self._pieces, "\r"))

    def lines(self, mask: Callable[[str], str]) -> list[str]:
        """The masked sources. Every other line is empty."""
        masked = mask("\n".join(piece.text for piece in self._source)).split("\n")
        pieces = (piece._replace(text=text) for piece, text in zip(self._source, masked, strict=False))
        return self._numbered(pieces, " ⏎ ")

    def cell_at(self, line: int) -> int | None:
        """The cell's number, from 1. None if the line is in no cell, or holds several."""
        cells = {piece.cell for piece in self._pieces if piece.line == line} - {None}
        return cells.pop() if len(cells) == 1 else None

    def _numbered(self, pieces: Iterable[_Piece], separator: str) -> list[str]:
        by_line = defaultdict(list)
        for piece in pieces:
            by_line[piece.line].append(piece.text)
        return [separator.join(by_line.get(line, ())) for line in range(1, self._line_count + 1)]


def _pieces(saved: str) -> Iterator[_Piece]:
    opened: list[str] = []  # the key of each open object or list; empty for an item of a list
    key, cells, line, reached = "", 0, 1, 0
    for token in pattern(_TOKEN).finditer(saved):
        line, reached = line + saved.count("\n", reached, token.start()), token.start()
        if token[2]:
            key = _unescaped(token[1])
            continue
        path = [name for name in (*opened[:6], key) if name]
        depth = next((len(start) for start in _CELL_LISTS if path[: len(start)] == start), 0)
        cell, field = (cells, path[depth:]) if depth else (None, path)
        if token[0] in "[{":
            opened.append(key)
            cells += bool(depth and not field and token[0] == "{")
        elif token[0] in "]}":
            del opened[-1:]
        elif not token[1]:
            yield _Piece(line, cell, True, token[0].strip())  # a conflict marker
        elif cell and field == ["cell_type"]:
            yield _Piece(line, cell, True, f"# %% cell {cell} ({token[1][1:-1]})")
        elif not (field and pattern(_PICTURE).fullmatch(field[-1])):
            is_source = bool(cell) and field in (["source"], ["input"])
            text = pattern(_COLOUR).sub("", _unescaped(token[1])).replace("\r\n", "\n").removesuffix("\n")
            # A value in an output or the metadata may be known as a credential only by its name.
            text = f'"{key}": "{text}"' if key and not is_source else text
            yield from (_Piece(line, cell, is_source, part) for part in text.split("\n"))
        key = ""


def _unescaped(string: str) -> str:
    with suppress(ValueError):
        # Half of a surrogate pair is valid JSON, but could not be printed or sent.
        return str(json.loads(string, strict=False)).encode(errors="replace").decode()
    return string[1:-1]
