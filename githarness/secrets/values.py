"""What every detector shares: the match that it returns, and judging a value by its looks."""

from binascii import a2b_base64
from enum import Enum
from typing import NamedTuple

from githarness.text import pattern

MASK = "[masked-secret]"
_SAMPLE = 200  # characters that are enough to judge by
_STAND_IN = (
    r"example|sample|placeholder|change[-_]?(?:me|this|it)|replace|redacted|dummy|insert|foobar|deadbeef"
    r"|not[-_]?(?:a[-_]?)?real|xxxxx|123456|abcdef|qwerty|a1b2c3|1a2b3c|\*\*\*|\.\.\.|…|(.)\1{7}"
    r"|(?<![a-z0-9])(?:your|fake|mock|todo|insecure)"
)
# Parts of the keys printed in vendors' manuals, where no word gives them away.
_DOCUMENTED = (
    *("4eC39HqLyjWD", "BQokikJOvBiI", "26PHem9AhJZv"),  # Stripe
    *("uV3F3YluFJax", "OtxrzxIsfpFj"),  # AWS
    *("16C7e42F292c", "Eby8vdM02xNO", "C2y6yDjf5/R+", "AAHdqTcvCH1v"),  # GitHub, Azure emulators, Telegram
)
_REFERENCE = (
    r"^\$[A-Za-z_][A-Z0-9_]*$|^\$[a-z_][A-Za-z_]*\d?$|\$\{|\$\([A-Z_]+\)|^\$\("
    r"|\{\{|\{%|[#%]\{\w|%\([a-zA-Z_]+\)s|^%\w+%$|^%[sv]$"
    r"|\{[\w.\[\]'\"()!:]*\}|^<.*>$|^\[.*\]$|^__\w+__$|^@\w+@$|^ENC[\[(]|^\$env:|^(?:vault|env|arn|op|file):"
)
_HASH = r"\$(?:2[abxy]?|[156y]|apr1|argon2\w*|scrypt|pbkdf2[\w-]*)\$|(?:sha\d+|md5|pbkdf2\w*|scrypt)[:$=-]"
_EVERYDAY = (
    r"(?:my|test|super|top|new|old|db)?[-_]?(?:pass(?:w(?:or)?d)?|secret|token|admin|root|user(?:name)?|guest"
    r"|test(?:ing)?|postgres|mysql|redis|mongo|default|foo|bar|none|null|true|false|string|required|optional)"
)


class Stops(Enum):
    ANYWHERE = "anywhere"
    OUTSIDE_SAMPLES = "outside tests, fixtures and examples"
    IN_CONFIGURATION = "outside samples and source code, where an unquoted value is an expression"
    NOWHERE = "nowhere"


class SecretMatch(NamedTuple):
    kind: str
    stops: Stops
    start: int
    end: int
    # A private key is masked piece by piece, so that its lines and their quotes survive.
    pieces: tuple[tuple[int, int], ...] = ()


def is_reference(value: str) -> bool:
    """A template or variable that stands where the credential will go."""
    return MASK[:-1] in value or bool(pattern(_REFERENCE).search(value[:_SAMPLE]))


def is_stand_in(value: str) -> bool:
    """Typed by hand to show a credential's shape, published by a vendor, or a hash."""
    sample = value[:_SAMPLE].lower()
    if len(set(sample)) < 6 or pattern(_STAND_IN).search(sample) or pattern(_HASH).match(sample):
        return True
    return any(part in value for part in _DOCUMENTED) or _encodes_weak_text(value)


def _encodes_weak_text(value: str) -> bool:
    """Base64 makes even `user:password` look random."""
    if len(value) % 4 or not pattern(r"[A-Za-z0-9+/]{8,200}={0,2}").fullmatch(value):
        return False
    decoded = a2b_base64(value).decode("ascii", "replace")
    password = decoded.rstrip(":\n").rpartition(":")[2]
    readable = pattern(r"[ -~]+\n?").fullmatch(decoded)
    return bool(readable) and not is_random(password) and not is_strong_password(password)


def is_everyday_word(value: str) -> bool:
    return bool(pattern(_EVERYDAY).fullmatch(value.lower()))


def is_random(value: str, shortest: int = 16) -> bool:
    """Made by a generator, not from words."""
    if len(value) < shortest:
        return False
    pieces = pattern(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+").findall(value[:_SAMPLE])
    size = sum(map(len, pieces))
    if size < 0.6 * min(len(value), _SAMPLE):
        return False
    in_words = sum(len(piece) for piece in pieces if _is_pronounceable(piece.lower())) / size
    capitals = sum(map(str.isupper, "".join(pieces))) / size
    choppy = size < 2.9 * len(pieces)
    jumbled = value.isalnum() and 0.3 < capitals < 0.75
    return in_words < (0.9 if jumbled else 0.7 if choppy else 0.5)


def _is_pronounceable(piece: str) -> bool:
    vowels = sum(map(piece.count, "aeiouy"))
    return 3 <= len(piece) <= 6 * vowels and not pattern(r"[^aeiouy]{5}|q[^ul]|j[^aeious]").search(piece)


def is_strong_password(value: str) -> bool:
    if len(value) < 10 or not value.isascii() or " " in value:
        return False
    mixed = all(pattern(kind).search(value) for kind in ("[a-z]", "[A-Z]", r"\d"))
    if pattern(r"(?i)p[a@4][s$5]{2}w|s[e3]cr[e3]t|test").search(value):
        return False
    return mixed and (bool(pattern(r"[!@#$%^&*?~+]").search(value)) or is_random(value, 12))
