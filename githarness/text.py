"""Turning bytes into text, and keeping untrusted text inert."""

import re
from collections.abc import Sequence
from functools import cache

# Control characters, line separators, direction overrides, and the surrogates of undecodable paths.
_UNPRINTABLE = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_RUNNER_COMMAND = re.compile(r"^\s*:(?=:)|##(?=\[|vso\[|teamcity\[)")


def decode(data: bytes) -> str:
    return data.decode("utf-8-sig", "replace")


def split_lines(text: str) -> list[str]:
    """Lines as git counts them: only a line feed ends one."""
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []


def printable(line: str) -> str:
    """One line that cannot move the cursor, start a new line or reorder what is shown."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), line)


def escape_for_log(line: str) -> str:
    """A printable line that a CI runner will not obey either: Actions reads commands from the log."""
    return _RUNNER_COMMAND.sub("\\g<0>\u200b", printable(line))


def collapse_whitespace(text: str) -> str:
    return " ".join(text.split())


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def shared_length(one: Sequence[object], other: Sequence[object]) -> int:
    """How far two sequences start alike."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((index for index, (first, second) in pairs if first != second), min(len(one), len(other)))


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


@cache
def pattern(source: str) -> re.Pattern[str]:
    """Compiled on first use: most runs need few of the patterns."""
    return re.compile(source, re.ASCII)
