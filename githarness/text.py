"""Turning bytes into text, and keeping untrusted text inert."""

import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE, BOM_UTF32_BE
from collections.abc import Sequence
from functools import cache
from itertools import islice

PROBE_BYTES = 8000  # as in git
_WORDS = 5000
_WIDE_MARKS = (BOM_UTF16_LE, BOM_UTF16_BE, BOM_UTF32_BE)
# Each of these reads ASCII as ASCII, so a wrong guess changes no code and no line number.
_CODE_PAGES = (
    *(f"cp{number}" for number in (874, 932, 949, *range(1250, 1258))),
    *("gb18030", "big5hkscs", "euc_jis_2004", "koi8-r"),
)
_CONTROL = r"[\x00-\x06\x0e-\x19]"
# Control characters, line separators, direction overrides, and the surrogates of undecodable paths.
_UNPRINTABLE = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_RUNNER_COMMAND = re.compile(r"^\s*:(?=:)|##(?=\[|vso\[|teamcity\[)")


def decode(data: bytes, encoding: str | None = None) -> str:
    """By default as UTF-8, unless a byte order mark says otherwise. It never guesses."""
    if encoding is None and data.startswith(_WIDE_MARKS):
        encoding = wide_encoding(data)
    return data.decode(encoding or "utf-8", "replace").removeprefix("\ufeff")


def encoding_of(data: bytes) -> str:
    """The encoding that a text file was saved in. UTF-8 stays UTF-8, even with a few stray bytes."""
    if wide := wide_encoding(data):
        return wide
    if data.startswith(BOM_UTF8) or _is_utf8(data):
        return "utf-8"
    # Code is nearly all ASCII, which would drown the few words that tell the encodings apart.
    lines = (line for line in data.split(b"\n") if not line.isascii())
    words = list(islice((word for line in lines for word in line.split() if not word.isascii()), _WORDS))
    if 2 * sum(map(_is_utf8, words)) >= len(words):
        return "utf-8"
    import chardet

    found = chardet.detect(b" ".join(words), include_encodings=_CODE_PAGES, compat_names=False)
    return found["encoding"] or "cp1252"


def wide_encoding(data: bytes) -> str | None:
    """UTF-16 or UTF-32 with its byte order, if the data is such text. git takes it for binary."""
    start = data[:PROBE_BYTES]
    # A line of ASCII that a shell appended would be read as Chinese, and a credential in it be missed.
    if b"\0" not in start or re.search(rb"[ -~]{4}\r?\n\Z", data[-6:]):
        return None
    for encoding in ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be"):
        text = start.decode(encoding, "replace")
        is_likely = text[0] == "\ufeff" or 2 * len(text.encode("ascii", "ignore")) > max(len(text), 4)
        if is_likely and not pattern(_CONTROL).search(text):
            return encoding
    return None


def _is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True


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
