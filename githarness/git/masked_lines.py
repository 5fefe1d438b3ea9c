"""Masking only those parts of a large file that are read."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import overload

_MARGIN_LINES = 500  # more than the longest private key has
_BLOCK_LINES = 1000


class MaskedLines(Sequence[str]):
    """Each block is masked with a margin, because a few lines from the middle of a key do not look like one."""

    def __init__(self, lines: list[str], mask: Callable[[str], str]) -> None:
        self._lines, self._mask = lines, mask
        self._block = cache(self._masked_block)

    def __len__(self) -> int:
        return len(self._lines)

    def __iter__(self) -> Iterator[str]:
        return (line for start in range(0, len(self), _BLOCK_LINES) for line in self._block(start))

    @overload
    def __getitem__(self, index: int) -> str: ...

    @overload
    def __getitem__(self, index: slice) -> list[str]: ...

    def __getitem__(self, index: int | slice) -> str | list[str]:
        wanted = range(len(self))[index]
        if isinstance(wanted, range):
            return [self[position] for position in wanted]
        offset = wanted % _BLOCK_LINES
        return self._block(wanted - offset)[offset]

    def _masked_block(self, start: int) -> list[str]:
        first = max(0, start - _MARGIN_LINES)
        masked = self._mask("\n".join(self._lines[first : start + _BLOCK_LINES + _MARGIN_LINES]))
        return masked.split("\n")[start - first :][:_BLOCK_LINES]


def text_around(text: str, spans: Iterable[range]) -> str:
    """The lines within the margin of these spans, which are in order."""
    lines, kept, reached = text.split("\n"), [], 0
    for span in spans:
        start, reached = max(reached, span.start - _MARGIN_LINES), span.stop + _MARGIN_LINES
        kept += lines[start:reached]
    return "\n".join(kept)
