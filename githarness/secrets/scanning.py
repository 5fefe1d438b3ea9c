"""Running every detector over a text, and choosing the credentials that stop a commit."""

from bisect import bisect_right
from collections.abc import Collection, Iterable
from functools import cache, lru_cache
from itertools import accumulate
from typing import NamedTuple

from githarness.file_kinds import is_lock_file, is_prose, is_sample, is_source_code
from githarness.secrets.literals import RANDOM, random_literals
from githarness.secrets.named import named_values
from githarness.secrets.private_keys import private_keys
from githarness.secrets.protocols import protocol_credentials
from githarness.secrets.values import SecretMatch, Stops
from githarness.secrets.vendors import aws_pairs, common_tokens, library_token
from githarness.text import pattern

_LARGE_TEXT = 500_000
_MARGIN_LINES = 300  # more than the longest private key has
_NOT_FOR_PRODUCTION = (
    r"(?i)(?:\A|/)(?:docs?(?:_src)?|documentation|tutorials?|locales?|i18n|l10n|lang|translations?)/"
    r"|(?:\A|/)(?:openapi|swagger)[^/]*\Z|\.(?:pot?|xlf|xliff|arb|strings|template|dist)\Z"
    r"|(?<!la)(?<!con)(?<!pro)(?<!at)(?<!fas)test/|localhost[^/]*\Z"
)
# A doctest, or the lines after a comment's or docstring's heading.
_EXAMPLE_IN_CODE = (
    r"(?i)(?:>>> .*|(?:\b(?:examples?|usage)::?|e\.g\.:?|@example)[ \t]*\r?\n(?:.*\n){0,4}.*)\Z"
)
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
    literals = sorted(random_literals(text, lowered), key=lambda found: found.start)
    return (
        *private_keys(text),
        *common_tokens(text, literals),
        *aws_pairs(text),
        *protocol_credentials(text, lowered),
        *named_values(text, lowered),
        *literals,
    )


# A file is checked, and then masked. The cache holds the text too.
_scan_small, _scan_large = lru_cache(maxsize=64)(_scan), lru_cache(maxsize=3)(_scan)


class Secret(NamedTuple):
    kind: str
    line: int
    end_line: int
    value: str
    allowed: bool


def find_secrets(text: str, path: str, on_lines: Collection[int] | None = None) -> list[Secret]:
    """In order of appearance. `path` is relative to the repository, with forward slashes.

    With `on_lines`, only the credentials on those lines, at a cost that the rest of the text barely adds to.
    """
    lines = text.split("\n")
    if on_lines is None:
        return _secrets(lines, path, range(1, len(lines) + 1))
    return [
        secret._replace(line=secret.line + part.start, end_line=secret.end_line + part.start)
        for part in _parts_around(on_lines)
        for secret in _secrets(
            lines[part.start : part.stop], path, {line - part.start for line in part if line in on_lines}
        )
    ]


def _parts_around(numbers: Iterable[int]) -> list[range]:
    parts: list[range] = []
    for number in sorted(numbers):
        start = max(0, number - _MARGIN_LINES)
        if parts and start <= parts[-1].stop:
            start = parts.pop().start
        parts.append(range(start, number + _MARGIN_LINES))
    return parts


def _secrets(lines: list[str], path: str, wanted: Collection[int]) -> list[Secret]:
    text = "\n".join(lines)
    if not (matches := scan(text)):
        return []
    starts = [0, *accumulate(len(line) + 1 for line in lines)]

    def lines_of(found: SecretMatch) -> range:
        return range(bisect_right(starts, found.start), bisect_right(starts, found.end - 1) + 1)

    @cache
    def says(comment: str, number: int) -> bool:
        return 1 <= number <= len(lines) and bool(pattern(comment).search(lines[number - 1]))

    def is_allowed(first: int, last: int) -> bool:
        # No comment fits inside a key, so it may stand on the line that opens or closes the string.
        covering = (first - 1, first, last, last + 1, last + 2) if last > first else (first,)
        return says(_ALLOW_NEXT_LINE, first - 1) or any(says(_ALLOW_THIS_LINE, line) for line in covering)

    def is_wanted(found: SecretMatch) -> bool:
        span = lines_of(found)
        # An allow comment may stand on the line before.
        return any(line in wanted for line in span) or (
            span[0] - 1 in wanted and is_allowed(span[0], span[-1])
        )

    secrets = []
    for found in _stopping(text, list(filter(is_wanted, matches)), _stops_in(path)):
        first, last = lines_of(found)[0], lines_of(found)[-1]
        start = found.pieces[0][0] if found.pieces else found.start
        secrets.append(Secret(str(found.kind), first, last, text[start : found.end], is_allowed(first, last)))
    return secrets


def _stops_in(path: str) -> set[Stops]:
    illustrates = is_prose(path) or pattern(_NOT_FOR_PRODUCTION).search(path)
    if illustrates or is_sample(path) or is_lock_file(path):
        return {Stops.ANYWHERE}
    if is_source_code(path):
        return {Stops.ANYWHERE, Stops.OUTSIDE_SAMPLES}
    return {Stops.ANYWHERE, Stops.OUTSIDE_SAMPLES, Stops.IN_CONFIGURATION}


def _stopping(text: str, matches: list[SecretMatch], stops: set[Stops]) -> list[SecretMatch]:
    """A known format has the last word on a value, also when it finds it harmless. Otherwise any reason stops."""
    claimed = bytearray(len(text))
    kept = []
    for found in matches:
        if claimed.find(1, found.start, found.end) >= 0:
            continue
        if found.kind == RANDOM:
            found = library_token(text, found) or found
        is_example = pattern(_EXAMPLE_IN_CODE).search(text, max(0, found.start - 400), found.start)
        if found.stops in stops and (found.stops == Stops.ANYWHERE or not is_example):
            kept.append(found)
        if found.stops in stops or found.is_final:
            for start, end in found.pieces or [(found.start, found.end)]:
                claimed[start:end] = b"\x01" * (end - start)
    return sorted(kept, key=lambda found: found.start)
