"""Recognising passages of code by short fingerprints, since a comment has no room for their text."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from hashlib import sha256

_FIRST_LINE_LENGTH = 3


class Passages:
    """One file's code. A passage is the same wherever it has moved, and whatever its blank lines."""

    def __init__(self, lines: Sequence[str]) -> None:
        self._numbers = [number for number, line in enumerate(lines, 1) if line.strip()]
        self._code = [lines[number - 1] for number in self._numbers]
        self._starts = defaultdict(list)
        for index, line in enumerate(self._code):
            self._starts[_hash(line, _FIRST_LINE_LENGTH)].append(index)

    def fingerprint(self, span: range) -> str | None:
        """None if these lines hold no code."""
        start, stop = (bisect_left(self._numbers, line) for line in (span.start, span.stop))
        return self._fingerprint(start, stop - start) if stop > start else None

    def holds(self, fingerprint: str) -> bool:
        length, _, hashes = fingerprint.partition(":")
        starts = self._starts.get(hashes[:_FIRST_LINE_LENGTH], ())
        return any(self._fingerprint(start, int(length)) == fingerprint for start in starts)

    def _fingerprint(self, start: int, length: int) -> str:
        # The next line's indentation shows whether a block has grown.
        following = "".join(self._code[start + length : start + length + 1])
        text = "\n".join([*self._code[start : start + length], following.removesuffix(following.lstrip())])
        return f"{length}:{_hash(self._code[start], _FIRST_LINE_LENGTH)}{_hash(text, 7)}"


def _hash(text: str, length: int) -> str:
    return sha256(text.encode(errors="replace")).hexdigest()[:length]
