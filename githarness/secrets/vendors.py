"""Tokens whose format names their vendor."""

from base64 import urlsafe_b64decode
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from githarness.secrets.literals import word_around
from githarness.secrets.values import SecretMatch, Stops, is_harmless, is_random
from githarness.text import pattern

if TYPE_CHECKING:
    from kingfisher_sdk import Scanner

_ALNUM = "[A-Za-z0-9]"
_BASE64 = "[A-Za-z0-9+/]"
_AWS_ID, _GOOGLE_KEY = "AWS access key", "Google API key"
# Kingfisher lacks these formats, reports them only beside a second value, or knows only some of their lengths.
_FORMATS = (
    ("GitHub token", rf"gh[pousr]_{_ALNUM}{{36,}}|github_pat_\w{{50,}}"),
    ("Slack token", r"(?:xox[abeprs]|xapp)-\d[A-Za-z0-9-]{20,}"),
    ("Slack webhook", r"hooks\.slack\.com/(?:services|workflows|triggers)/[A-Z0-9/]{16,60}/\w{20,}"),
    ("Discord webhook", r"discord(?:app)?\.com/api/webhooks/\d{17,20}/[\w-]{60,}"),
    ("Discord bot token", r"[MNO][TDjz][\w-]{22,24}\.[\w-]{6}\.[\w-]{27,38}"),
    ("Stripe webhook secret", f"whsec_{_BASE64}{{32,}}=*"),
    ("Anthropic API key", r"sk-ant-[\w-]{32,}"),
    ("DeepSeek API key", "sk-[0-9a-f]{32}"),
    ("OpenAI API key", rf"sk-(?:(?:proj|svcacct|admin|None)-[\w-]{{32,}}|{_ALNUM}{{40,}})"),
    ("Hugging Face token", f"hf_{_ALNUM}{{34,}}"),
    ("Mailchimp API key", r"[0-9a-f]{32}-us\d{1,2}"),
    ("NuGet API key", "oy2[a-z0-9]{43}"),
    ("PyPI token", r"pypi-Ag[\w-]{50,}"),
    (_GOOGLE_KEY, r"AIza[\w-]{35}"),
    ("Google OAuth credential", r"GOCSPX-[\w-]{28}|ya29\.[\w.-]{40,}"),
    ("Azure key", f"(?<=AccountKey=){_BASE64}{{86}}==|(?<=SharedAccessKey=){_BASE64}{{43}}="),
    ("Azure client secret", r"[\w~.-]{3}\dQ~[\w~.-]{31,34}"),
    ("Telegram bot token", r"\d{8,10}:AA[\w-]{32,33}"),
    ("JSON web token", r"eyJ[\w-]{10,}+\.eyJ[\w-]{4,}+\.[\w-]{16,}"),
)
# A token may also follow an escape, such as a string's \n, a URL's %3D or a terminal code.
_WORD_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-F]{2})|(?<=\d[mJK])|(?<=/bot))"
_ANY_FORMAT = f"{_WORD_START}(?:{'|'.join(f'({source})' for _, source in _FORMATS)})(?!{_ALNUM})"
# Google's keys for web pages and apps are published with them, and restricted by their caller.
_CLIENT_SETTINGS = (
    r"(?i)auth_?domain|firebase|current_key|GOOGLE_APP_ID|GCM_SENDER|messagingSenderId|com\.google\.android"
    r"|maps/(?:api/js|embed)|GMSServices|google_maps_key|_PUBLIC_"
)
_SAYS_IT_IS_SECRET = (
    rf"(?:[a-z]{{1,12}}[_-]){{0,2}}(?:[a-z]?sk|secret|pat|tkn|token|api|key|live)[_-]"
    rf"(?:[a-z\d]{{1,8}}[_-]){{0,2}}{_ALNUM}{{24}}"
)
# Kingfisher's rules for values that are public by design, or that the other detectors judge with their context.
_IGNORED_RULES = (
    r"client-id|pub(?:lic)?-key|project-api-key$|(?:client|mobile)-sdk|browser-api|configcat"
    r"|generic|jwt|mongodb-conn"
)
# Hexadecimal, a package's version, a ULID and a short digest in base64 have no prefix that could name a vendor.
_NAMES_NO_VENDOR = (
    r"(?:0x)?[0-9a-fA-F-]+|(?:[\w/@-]+@)?v?\d+\.\d+\.\d+[-+].*"
    r"|0[0-9A-Z]{25}|[A-Za-z0-9+/]{22}==|[A-Za-z0-9+/]{27}="
)
_IN_A_WORD = r"[^\s\"'`<>(),;]"
_LONGEST_TOKEN = 2000
_NEARBY = 400


def common_tokens(text: str, literals: list[SecretMatch]) -> Iterator[SecretMatch]:
    """Only the words around random literals are searched."""
    reached = 0
    for literal in literals:
        if literal.end <= reached:
            continue
        start, end = word_around(text, literal.start, literal.end, _IN_A_WORD)
        for match in pattern(_ANY_FORMAT).finditer(text, max(start, reached), end):
            kind = _FORMATS[(match.lastindex or 1) - 1][0]
            nearby = max(0, match.start() - _NEARBY), match.end() + _NEARBY
            is_public = kind == _GOOGLE_KEY and pattern(_CLIENT_SETTINGS).search(text, *nearby)
            stops = Stops.NOWHERE if is_public else _stops(match[0])
            yield SecretMatch(kind, stops, *match.span(), is_final=True)
        reached = end


def aws_pairs(text: str) -> Iterator[SecretMatch]:
    """Key ids, which are short enough to look like words, and the secret halves beside them."""
    for key_id in pattern(r"A[KS]IA[A-Z0-9]{16}(?![A-Za-z0-9])").finditer(text) if "IA" in text else ():
        if not pattern(_WORD_START).match(text, key_id.start()):
            continue
        stops = _stops(key_id[0])
        yield SecretMatch(_AWS_ID, stops, *key_id.span(), is_final=True)
        nearby = max(0, key_id.start() - _NEARBY), key_id.end() + _NEARBY
        for half in pattern(rf"(?<![\w+/])(?![0-9a-f]{{40}}){_BASE64}{{40}}(?![\w+/=])").finditer(
            text, *nearby
        ):
            if is_random(half[0]):
                yield SecretMatch(
                    "AWS secret key", Stops.NOWHERE if is_harmless(half[0]) else stops, *half.span()
                )


def _stops(token: str) -> Stops:
    if token.startswith("eyJ"):
        _, claims, signature = [*token.split("."), "", ""][:3]
        said = urlsafe_b64decode(claims[: len(claims) // 4 * 4])
        # The subject of jwt.io's example, and the role and issuer of the keys that Supabase publishes.
        public = any(mark in said for mark in (b'"1234567890"', b'"anon"', b"supabase-demo"))
        return Stops.NOWHERE if public or not is_random(signature) else Stops.OUTSIDE_SAMPLES
    return Stops.NOWHERE if is_harmless(token) else Stops.ANYWHERE


def library_token(text: str, literal: SecretMatch) -> SecretMatch | None:
    """The literal as a vendor's token, if it is one. Loading the rules takes 0.2 s, so masking does without."""
    value = text[literal.start : literal.end]
    if len(value) > _LONGEST_TOKEN or is_harmless(value):
        return None
    start, end = word_around(text, literal.start, literal.end, _IN_A_WORD)
    word = text[start:end]
    if "hook" not in word and pattern(_NAMES_NO_VENDOR).fullmatch(value):
        return None
    for candidate, offset in ((value, literal.start), (word, start)):
        for kind, first, last in _kingfisher_matches(candidate):
            # A short prefix turns up by chance inside long base64.
            covers = min(offset + last, literal.end) - max(offset + first, literal.start)
            if covers >= len(value) / 2 or (covers > 0 and "://" in word):
                return literal._replace(kind=kind, stops=Stops.ANYWHERE)
    if pattern(_SAYS_IT_IS_SECRET).match(value) and not pattern(
        r"[a-z_-]*(?:key|api)[_-][0-9a-f]{40,}"
    ).fullmatch(value):
        return literal._replace(kind="API token", stops=Stops.OUTSIDE_SAMPLES)
    return None


@lru_cache(maxsize=4096)
def _kingfisher_matches(word: str) -> list[tuple[str, int, int]]:
    return [
        (_kind(finding.rule_id), finding.location["start_offset"], finding.location["end_offset"])
        for finding in _scanner().scan(word.encode("ascii", "replace") + b"\n")
        if finding.visible and not pattern(_IGNORED_RULES).search(finding.rule_id)
    ]


def _kind(rule_id: str) -> str:
    """`betterleaks.doppler-api-token.1` becomes `doppler api token`."""
    return pattern(r"^\w+\.(?:secrets/)?|\.\d+$").sub("", rule_id).replace("-", " ")


@cache
def _scanner() -> "Scanner":
    # Scanning is offline. The library's validation, which calls vendors, is a separate class.
    from kingfisher_sdk import Scanner

    return Scanner(base64=False)
