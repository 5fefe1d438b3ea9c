"""Values that look random, whatever they are called. They are masked, but stop nothing by their looks alone."""

from collections.abc import Iterator
from functools import lru_cache
from string import ascii_letters, digits

from githarness.secrets.values import (
    SecretMatch,
    Stops,
    is_location,
    is_noise,
    is_reference,
    is_strong_password,
    randomness,
)
from githarness.text import pattern

RANDOM = "random value"
_SHORTEST = 16
# Most names in code have none of these, which is quicker to see than to score them.
_UNLIKE_WORDS = r"\d[A-Za-z]|[a-z][A-Z][a-z]?[A-Z\d]|[A-Z]{2}[a-z]{1,2}[A-Z\d]|[a-z]{18}|[A-Z]{18}"
_RUN_BYTES = (ascii_letters + digits + "+/_-").encode()
# With every character of a run turned into x, runs are found by a plain search, several times faster.
_SHAPES = bytes(ord("x" if byte in _RUN_BYTES else " ") for byte in range(256))
_RUN = "x" * _SHORTEST + "x*"
# The end of an escape or terminal code, a listing's row number and mark, and the words that start a path.
_LEAD = r"(?:(?<=\\)[nrt]|(?<=%)[0-9A-F]{2}|(?<=\x1b\[)\d*[A-Za-z]|(?<=\d;)\d+m|(?<![^\n])\d*[+-])?[+-]*"
_PATH = r"(?:(?<=[.:])/*[a-z]+/|(?<=[.:])//)?(?:/?(?:[a-z]{4,}(?:[-_][a-z]+)*|api|v\d)/)*"
_DOTTED_PART = r"[.~]+(?=[\w-]*[A-Z\d])[\w-]++(?![(.][a-z(])"
_HEX_OR_UUID = r"(?:0x)?[0-9a-fA-F-]+"
_HASH_WORD = (
    r"(?:sha(?:\d|sum|\b|_)|md5|hash|digest|checksum|integrity|fingerprint|thumbprint|commit|revision|\brev\b"
    r"|\bref\b|etag|\bblob\b|\btree\b|[ug]uid|\bh1:|\buses:)[^\n,;]{0,60}\Z"
)
_TELLING_WORD = r"(?:pass|pwd|secret|token|key|auth|cred|login|hook)[^\n,;]{0,40}\Z"
_SYMBOL_IN_A_WORD = r"[!@#$%^&*?~](?<=[A-Za-z0-9].)"
_BARE_PASSWORD = (
    r"(?<![^\s\"':=,/])[A-Za-z0-9][\w-]*+[!@#$%^&*][\w!@#$%^&*?+~-]*?(?=@[\w.-]+[:/]|[\s\"'\\]|\Z)"
)


def random_literals(text: str, lowered: str) -> Iterator[SecretMatch]:
    shapes = lowered.encode().translate(_SHAPES).decode()
    reached = 0
    for run in pattern(_RUN).finditer(shapes):
        start, end = run.span()
        if not _looks_random(text[start:end]) or start < reached:
            continue
        if text.startswith("(", end) and text[start:end].isidentifier():  # a function's name
            continue
        lead = pattern(_LEAD + _PATH).match(text, start, end)
        start = lead.end() if lead else start
        if _looks_random(text[start:end]) and not _is_hash_or_id(text, lowered, start, end):
            start, reached = _whole_token(text, start, end, reached)
            yield SecretMatch(RANDOM, Stops.NOWHERE, start, reached)
    yield from _with_symbols(text, lowered)


def _with_symbols(text: str, lowered: str) -> Iterator[SecretMatch]:
    """Passwords: a whole quoted string, or a word in a line of settings."""
    position = 0
    while symbol := pattern(_SYMBOL_IN_A_WORD).search(text, position):
        start, position = word_around(text, symbol.start(), symbol.end(), r"[^\s\"']")
        if position - start < 10 or not pattern(r"\d").search(text, start, position):
            continue
        is_quoted = text[start - 1 : start] == text[position : position + 1] in ("'", '"')
        if is_quoted and _looks_like_a_password(text[start:position]):
            yield SecretMatch(RANDOM, Stops.NOWHERE, start, position)
            continue
        for word in pattern(_BARE_PASSWORD).finditer(text, start, position):
            is_told = pattern(_TELLING_WORD).search(lowered, max(0, word.start() - 50), word.start())
            if _looks_like_a_password(word[0]) and (is_told or randomness(word[0]) >= 0.5):
                yield SecretMatch(RANDOM, Stops.NOWHERE, *word.span())


def word_around(text: str, start: int, end: int, character: str) -> tuple[int, int]:
    """The span, widened on both sides by up to 200 characters that match `character`."""
    word = pattern(character + "{0,200}")
    left, right = word.match(text[max(0, start - 200) : start][::-1]), word.match(text, end)
    return start - (left.end() if left else 0), right.end() if right else end


@lru_cache(maxsize=16384)
def _looks_random(run: str) -> bool:
    run = run[:2000]
    if len(run) < _SHORTEST or not pattern(_UNLIKE_WORDS).search(run):
        return False
    if pattern(r"(?i)abcdefg|01234567|^ghsa-|^0x[0-9a-f_]{1,19}u?l*$").search(run):
        return False
    if pattern(r"[0-9a-fA-F]{8}-(?:[0-9a-fA-F]{4}-){3}[0-9a-fA-F]{12}").search(run):
        return len(set(run)) > 8
    folders = run.split("/")
    if sum(len(folder) > 3 and folder.isalpha() and folder.islower() for folder in folders) >= 3:
        return any(map(_looks_random, folders))  # a path, in which a short hash is only a folder's name
    stretches = pattern(r"[A-Za-z0-9]{9,}").findall(run)
    changes_often = len(pattern(r"[a-z](?=[A-Z\d])|[A-Z](?=\d)|\d(?=[A-Za-z])").findall(run)) >= len(run) / 5
    return any(map(_is_jumbled, {run if changes_often else "", "-".join(stretches), *stretches}))


def _is_jumbled(letters: str) -> bool:
    """The shorter the text, the likelier that abbreviations in a name add up to a high score."""
    if len(letters) < 14 or len(set(letters)) < 8:
        return False
    # By chance, letters can go well together. Their case still changes more often than that of words.
    lower_case = pattern(r"[a-z]+").findall(letters[:200])
    if letters.isalnum() and len(letters) >= 20 and len(lower_case) >= 4 and not letters.islower():
        short_words = sum(map(len, lower_case)) <= 2.7 * len(lower_case)
        if short_words and randomness(letters) >= 0.26:
            return True
    return randomness(letters) >= (0.36 if len(letters) >= 30 else 0.42 if len(letters) >= 20 else 0.5)


@lru_cache(maxsize=1024)
def _looks_like_a_password(value: str) -> bool:
    is_pinned = pattern(r"[@#](?:[0-9a-f]{7,}|v?\d+)$").search(value) and value.islower()  # checkout@v4
    if is_pinned or is_reference(value) or is_location(value) or not pattern(r"\d").search(value):
        return False
    if len(value) >= 20 and is_noise(value):
        return not pattern(r"%[\dA-F]{2}.*%[\dA-F]{2}|[=:].*[&;,].*[=:].*[&;,].*[=:]|\\|@tcp\(").search(value)
    return is_strong_password(value) and not pattern(r"[\\/<>=:;,(\[{]").search(value)


def _is_hash_or_id(text: str, lowered: str, start: int, end: int) -> bool:
    value, before = text[start:end], lowered[max(0, start - 80) : start]
    if pattern(r"sha\d+-").match(value) or pattern(r"\bh1:[a-z\d+/]{0,43}\Z").search(before):
        return True
    if pattern(r"/(?:commits?|blob|tree|compare|archive|raw)/[0-9a-f]{40}").search(before[-9:] + value[:300]):
        return True
    if not pattern(_HEX_OR_UUID).fullmatch(value):
        return False
    if pattern(_HASH_WORD).search(before):
        return True
    if pattern(_TELLING_WORD).search(before) or len(value) not in (32, 36, 40, 64):
        return False
    if len(value) < 40:
        return len(value) == len(text) or bool(
            pattern(r"\b(?:id|run|request|delivery)\W{1,4}\Z").search(before)
        )
    # Messages and logs name commits all the time, but do not quote or assign them.
    fills_line = before[-1:] in ("", "\n") and text.startswith(("\n", "\r"), end)
    return not (fills_line or pattern(r"(?:[\"'>/]|[=:] ?| -\w )\Z").search(before))


def _whole_token(text: str, start: int, end: int, earliest: int) -> tuple[int, int]:
    """With its padding, and the other parts of a token such as `dp.pt.…`."""
    if after := pattern(rf"(?:{_DOTTED_PART})*+(?:={{1,2}}(?![\w\"'=]\w))?").match(text, end):
        end = after.end()
    before = pattern(r"(?<![\w\\%\[-])(?:\w[\w-]{0,30}[.~]){1,3}\Z").search(
        text, max(earliest, start - 80), start
    )
    return before.start() if before else start, end
