"""Replacing everything that may be a credential."""

import os
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Set
from functools import lru_cache

from githarness.secrets.literals import RANDOM
from githarness.secrets.scanning import scan
from githarness.secrets.values import MASK, SecretMatch
from githarness.text import pattern, shared_length

__all__ = ["MASK", "credentials_in", "mask", "passwords_in"]

_CREDENTIAL_VARIABLES = ("_API_KEY", "_TOKEN", "_SECRET", "_SECRET_KEY", "_ACCESS_KEY", "_PASSWORD")
_SHORTEST_VARIABLE = 12
_SHORTEST_REPEAT = 6
_LONGEST_REPEAT = 2048
_FEW_VALUES = 100
_PASSES = 4
_MOST_MENTIONS = 500
_MENTION_REACH = 200


def mask(text: str, known: Set[str] = frozenset()) -> str:
    """The text with `MASK` for each plausible or `known` credential. Lines and the text around are kept."""
    # Masking one value can lay bare another that was glued to it.
    for _ in range(_PASSES):
        masked = _mask_once(text, known)
        if masked == text:
            break
        text = masked
    return text


def credentials_in(text: str) -> set[str]:
    """The values distinctive enough to be masked in other texts too, where nothing else may mark them."""
    return {
        value
        for value in _named_values(text)
        if len(value) >= _SHORTEST_VARIABLE and not pattern(r"[a-z_.-]+").fullmatch(value)
    }


def passwords_in(text: str) -> set[str]:
    """For a text too large to scan whole: the values on the lines that mention a password, up to a limit.

    Other credentials look random, and so are found wherever they stand.
    """
    lowered = text.encode("ascii", "replace").lower()
    lines: dict[str, None] = {}
    for word in (b"pass", b"pwd", b"secret", b"identified by", b"login", b"://"):
        position = 0
        for _ in range(_MOST_MENTIONS):
            if (position := lowered.find(word, position)) < 0:
                break
            start = max(0, position - _MENTION_REACH)
            start = max(start, lowered.rfind(b"\n", start, position) + 1)
            # The value may be on the next line.
            lines["\n".join(text[start : position + _MENTION_REACH].split("\n")[:2])] = None
            position += len(word)
    return _named_values("\n\n".join(lines))


def _named_values(text: str) -> set[str]:
    """Values that are known by their place. Those known by their looks are found again wherever they stand."""
    return {text[start:end] for start, end in _spans(found for found in scan(text) if found.kind != RANDOM)}


def _spans(matches: Iterable[SecretMatch]) -> list[tuple[int, int]]:
    return [span for found in matches for span in found.pieces or [(found.start, found.end)]]


def _mask_once(text: str, known: Set[str]) -> str:
    spans = _spans(scan(text))
    own = _named_values(text) | _own_credentials()
    for values in (_Values(own - known), _known_values(frozenset(known))):
        spans += (span for span in values.occurrences(text) if not _is_inside_a_name(text, *span))
    parts, reached = [], 0
    for start, end in sorted(spans):
        if start >= reached:
            parts += [text[reached:start], MASK]
        reached = max(reached, end)
    return "".join([*parts, text[reached:]])


def _own_credentials() -> set[str]:
    names = (name for name in os.environ if name.upper().endswith(_CREDENTIAL_VARIABLES))
    lines = (line.strip() for name in names for line in os.environ[name].split("\n"))
    return {line for line in lines if len(line) >= _SHORTEST_VARIABLE}


def _is_inside_a_name(text: str, start: int, end: int) -> bool:
    """A short password may be a word, and a word may be part of an unrelated name."""
    if end - start >= _SHORTEST_VARIABLE or not text[start:end].isidentifier():
        return False
    before, after = text[max(0, start - 7) : start], text[end : end + 2]
    return bool(pattern(r"(?:(?<!\\)\w|\w\.|import )\Z").search(before) or pattern(r"\.?\w|\(").match(after))


class _Values:
    """Values to look for. Sorted once, since those of a whole change are looked for in each of its files."""

    def __init__(self, values: Set[str]) -> None:
        wanted = (value for value in values if len(value) >= _SHORTEST_REPEAT and value not in MASK)
        by_length = sorted(wanted, key=len, reverse=True)
        self._longest = by_length[:_FEW_VALUES]
        self._rest = sorted({value[:_LONGEST_REPEAT] for value in by_length[_FEW_VALUES:]})
        self._heads = {value[:_SHORTEST_REPEAT] for value in self._rest}

    def occurrences(self, text: str) -> Iterator[tuple[int, int]]:
        for value in self._longest:
            start = text.find(value)
            while start >= 0:
                yield start, start + len(value)
                start = text.find(value, start + len(value))
        if self._rest:
            yield from _occurrences_of_many(text, self._rest, self._heads)


_known_values = lru_cache(maxsize=4)(_Values)


def _occurrences_of_many(text: str, values: list[str], heads: set[str]) -> Iterator[tuple[int, int]]:
    """One pass over the text, where a search for each value would take quadratic time."""
    for start in range(len(text)):
        if text[start : start + _SHORTEST_REPEAT] not in heads:
            continue
        ahead = text[start : start + _LONGEST_REPEAT]
        # The longest value that starts here sorts just before the text, or is a prefix of the one that does.
        while len(ahead) >= _SHORTEST_REPEAT and (index := bisect_right(values, ahead)):
            nearest = values[index - 1]
            if ahead.startswith(nearest):
                yield start, start + len(nearest)
                break
            ahead = ahead[: shared_length(ahead, nearest)]
