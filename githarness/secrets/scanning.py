"""Running every detector over a text, and choosing the credentials that stop a commit."""

from bisect import bisect_right
from functools import cache, lru_cache
from itertools import accumulate
from typing import NamedTuple

from githarness.file_kinds import is_sample, is_source_code
from githarness.secrets.assignments import assigned_values
from githarness.secrets.private_keys import private_keys
from githarness.secrets.values import SecretMatch, Stops
from githarness.secrets.vendors import protocol_credentials, vendor_tokens
from githarness.text import pattern

_LARGE_TEXT = 500_000
_ALLOW_THIS_LINE = (
    r"(?i)pragma: ?(?:allow|white)list[ -]secret|(?:gitleaks|githarness): ?allow|trufflehog: ?ignore"
    r"|\bggignore\b|\bnosec\b|noqa: ?[\w, ]{0,80}\bS10[567]\b|nolint: ?[\w,]{0,80}gosec"
    r"|secretlint-disable-line"
)
_ALLOW_NEXT_LINE = r"(?i)pragma: ?allowlist[ -]nextline[ -]secret|secretlint-disable-next-line"


def scan(text: str) -> tuple[SecretMatch, ...]:
    """Candidates may overlap. Those of the more exact detectors come first."""
    return (_scan_large if len(text) > _LARGE_TEXT else _scan_small)(text)


def _scan(text: str) -> tuple[SecretMatch, ...]:
    # Unlike str.lower, this keeps every offset.
    lowered = text.encode("ascii", "replace").lower().decode()
    return (
        *private_keys(text),
        *vendor_tokens(text),
        *protocol_credentials(text, lowered),
        *assigned_values(text, lowered),
    )


# A file is checked, and then masked. The cache holds the text too.
_scan_small, _scan_large = lru_cache(maxsize=64)(_scan), lru_cache(maxsize=3)(_scan)


class Secret(NamedTuple):
    kind: str
    line: int
    end_line: int
    value: str
    allowed: bool


def find_secrets(text: str, path: str) -> list[Secret]:
    """In order of appearance. `path` is relative to the repository, with forward slashes."""
    stopping = _stopping_in(path)
    candidates = [found for found in _without_overlaps(text) if found.stops in stopping]
    if not candidates:
        return []
    lines = text.split("\n")
    starts = [0, *accumulate(len(line) + 1 for line in lines)]

    @cache
    def says(comment: str, number: int) -> bool:
        return 1 <= number <= len(lines) and bool(pattern(comment).search(lines[number - 1]))

    secrets = []
    for found in candidates:
        first, last = bisect_right(starts, found.start), bisect_right(starts, found.end - 1)
        # No comment fits inside a key, so it may stand on the line that opens or closes the string.
        covering = (first - 1, first, last, last + 1, last + 2) if last > first else (first,)
        allowed = says(_ALLOW_NEXT_LINE, first - 1) or any(says(_ALLOW_THIS_LINE, line) for line in covering)
        start = found.pieces[0][0] if found.pieces else found.start
        secrets.append(Secret(found.kind, first, last, text[start : found.end], allowed))
    return secrets


def _stopping_in(path: str) -> set[Stops]:
    if is_sample(path):
        return {Stops.ANYWHERE}
    if is_source_code(path):
        return {Stops.ANYWHERE, Stops.OUTSIDE_SAMPLES}
    return {Stops.ANYWHERE, Stops.OUTSIDE_SAMPLES, Stops.IN_CONFIGURATION}


def _without_overlaps(text: str) -> list[SecretMatch]:
    """The most exact detector has the last word on a value, also when it finds it harmless."""
    claimed = bytearray(len(text))
    kept = []
    for found in scan(text):
        if claimed.find(1, found.start, found.end) < 0:
            kept.append(found)
            for start, end in found.pieces or [(found.start, found.end)]:
                claimed[start:end] = b"\x01" * (end - start)
    return sorted(kept, key=lambda found: found.start)
