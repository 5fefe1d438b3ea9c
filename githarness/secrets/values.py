"""What every detector shares: the match that it returns, and judging a value by its looks."""

from binascii import a2b_base64
from enum import Enum
from functools import cache
from itertools import pairwise, product
from string import ascii_letters, digits
from typing import NamedTuple

from githarness.text import pattern

MASK = "[masked-secret]"
# A line break and the indentation after it, with the number and diff mark of a listing's row.
NEXT_LINE = r"\r?\n(?:\d{0,9}+[ \t+-]{1,80}+)?+"
CONSTANT = r"[A-Z][A-Z\d]{0,13}(?:_[A-Z\d]{1,14})+"
_SAMPLE = 200  # characters that are enough to judge by
# Each letter, then the letters that usually follow it in words and identifiers.
_FOLLOWERS = (
    "abcdfgiklmnprstuvxy baeilorsuy cacehiklmoprstu dadeilnorsuy eabcdefgilmnopqrstvwxy fadefilorstuy "
    "gaeghilnorsu haeiortu iabcdefglmnoprstvxz je keis ladefilopstuy mabeilmopsu nacdefgiklmnopstuv "
    "oabcdfgiklmnoprstuvwx pacdehiloprstuy qu racdefgiklmnoprstuvy sacefhiklmopstuvwy tacdefhilmoprstuwxy "
    "uabcdefgilmnprst vaeio waehinors xceipt ynpst ze"
)
_STAND_IN = (
    r"example|sample|placeholder|change[-_]?(?:me|this|it)|replace|redacted|dummy|insert|foobar|deadbeef"
    r"|not[-_]?(?:a[-_]?)?real|xxxxx|123456|abcdef|qwerty|a1b2c3|1a2b3c|abc123|\*\*\*|\.\.\.|…|(.)\1{7}"
    r"|(?<![a-z0-9])(?:your|fake|mock|todo|insecure)"
)
# A value that says what it is, or where it goes, was typed to show the reader.
_SELF_DESCRIBING = (
    r"(?i)p[a@4][s$5]{2}[w\d]|s[e3]cr[e3]t|test|api.?key|token|mot.?de.?passe|contrase|senha|kennwort|wachtwoord"
    r"|parola|haslo|geheim|clave|chave|schl(?:ue|u)ssel|votre|aqui|sifre|cambia|changez|troca"
)
# Parts of the keys printed in vendors' manuals, where no word gives them away.
_DOCUMENTED = (
    *("4eC39HqLyjWD", "BQokikJOvBiI", "26PHem9AhJZv"),  # Stripe
    *("uV3F3YluFJax", "OtxrzxIsfpFj"),  # AWS
    *("16C7e42F292c", "Eby8vdM02xNO", "C2y6yDjf5/R+", "AAHdqTcvCH1v"),  # GitHub, Azure emulators, Telegram
    *("ac0974bec39a", "59c6995e998f", "5de4111afa1a"),  # Hardhat's accounts
)
_REFERENCE = (
    r"^\$[A-Za-z_][A-Z0-9_]*$|^\$[a-z_][A-Za-z_]*\d?$|\$\{|\$\([A-Z_]+\)|^\$\("
    r"|\{\{|\{%|[#%]\{\w|%\([a-zA-Z_]+\)s|^%\w+%$|^%[sv]$|^@Microsoft\.KeyVault"
    r"|\{[\w.\[\]'\"()!:]*\}|^<.*>$|^\[.*\]$|^__\w+__$|^@\w+@$|^ENC[\[(]|^\$env:|^(?:vault|env|arn|op|file):"
)
_HASH = (
    r"\*[0-9a-f]{40}$|\$(?:2[abxy]?|[156yph]|apr1|argon2\w*|scrypt|pbkdf2[\w-]*)\$"
    r"|(?:scram-)?(?:sha-?\d+|md5|pbkdf2\w*|scrypt)[:$=-]"
)
# SOPS, Jasypt, dotenvx, EJSON, Ansible, Maven, Jenkins, AWS KMS, sealed secrets, OpenSSL, Fernet and ASP.NET.
_CIPHERTEXT = (
    r"(?i:enc(?:rypted)?[\[(:]|ej\[|\$ansible_vault)|\{[\w+/=]+\}|(?:AQIC|AQEC|Ag[A-D]|Ci[QR])[\w+/]{100}"
    r"|U2FsdGVkX1|gAAAAA|AQAAAA"
)
_PUBLIC = (
    r"pk[_.-]|pub(?:lic|key)?[_-]|pub[0-9a-f]{32}$|phc_|sb_publishable_|0x[0-9a-fA-F]{40}$|ssh-|age1|AAAA[BCE]"
    r"|B[\w-]{86}$|[a-z]+-0[0-9a-f]{16}$"
)
_EVERYDAY = (
    r"(?:my|test|super|top|new|old|db)?[-_]?(?:pass(?:w(?:or)?d)?|secret|token|admin|root|user(?:name)?|guest"
    r"|test(?:ing)?|postgres|mysql|redis|mongo|default|foo|bar|none|null|true|false|string|required|optional)"
)
# A word and a number, or a word with digits for letters.
_WORD_AND_NUMBER = (
    r"[!@#$*]?(?:[A-Za-z][a-z]{3,15}[-_!@#$%&*]?){1,4}\d{2,6}(?:[A-Za-z]{2,12})?[!@#$%&*?]{0,3}"
    r"|\d{2,4}[A-Za-z][a-z]{4,15}[!@#$%&*?]{0,3}|[A-Za-z][a-z]{2,15}\d?[!@#$%&*]\d{0,4}(?<=\d)[!@#$%&*?]?"
    r"|(?=.{8})[A-Za-z]{1,12}(?:[0134][a-z]{1,12}){1,4}\d{0,4}[!@#$%&*?]{0,3}"
)
_PASSPHRASE = (
    r"[A-Za-z][a-z]{3,9}([-_])[A-Za-z][a-z]{3,9}(?:\1[A-Za-z][a-z]{3,9}){2,8}"
    r"|[a-z]{4,10}(?: [a-z]{4,10}){3,8}|[a-z]{3,8}(?: [a-z]{3,8}){11,23}"
)
# Simple passwords are told from other text only by their words, so the words of other text are listed.
_NOT_PERSONAL = (
    # Defaults and passwords that everyone knows.
    r"123|000|111|adm[i1]n|r[o0]{2}t|guest|user|demo|local|default|w[e3]lc[o0]me|letme|hunter|asdf|hello|trustno|horse.batt"
    r"|postgres|sql|redis|mongo|minio|rabbitmq|elastic|oracle|docker|keycloak|grafana|ubuntu|android|abandon aband"
    # Types, algorithms and the parts of a form or a program.
    r"|(?:sha|md|aes|base|utf|int|float|bytes?|char|rsa|ed|cp|iso|rfc)-?\d|string|crypt|argon|hash|auth|cred|login"
    r"|config|valid|error|field|input|label|icon|button|column|length|value|random|secure|strong|prompt|vault"
    r"|(?<![a-z])(?:dev|my|te?mp|env|key|form|text|lock|eye|code|item|type|name|file|mode|min|max|reset|store)s?(?![a-z])"
    r"|^(?:dev|my|te?mp)"
    # "Put your key here" in other languages.
    r"|(?<![a-z])(?:hier|dein|ihre|bitte|eigene|jouw|sleutel|tutaj|wpisz|twoj|klucz|mett|rempla|clef|colo[cq]|ponga"
    r"|ingres|inser|chiave|buraya|anahtar|masuk|kunci|sandi|vash|klyuch|nyckel|avain)"
    # What makes a phrase a sentence.
    r"|(?<![a-z])(?:the|and|you|for|are|from|with|this|that|here|must|will|when|only|some|long|very|please|enter|never"
    r"|[a-z]{4,}(?:ed|ing|tion|ly))(?![a-z\d])"
)
_LOCATION = (
    r"\w{1,12}://|[.~]{1,2}/|[A-Z]:\\|/?[a-z_.-]{3,}(?:/[a-z_.-]+){2}|(?:/[a-z_.-]+){2}|[\w/.@-]+\.[a-z]{2,4}$"
    r"|[\w.-]+:[\w.-]*\d+\.\d|[~^<>=v]*\d+\.\d+\.\d|[\w:.-]+/[\w.-]+[#@][0-9a-f]{7,40}$"  # dependencies
)
# What tells a regular expression, a format or a piece of code from a password with symbols.
_SYNTAX = r"\\[wdsxub.(\[]|\[\^?\w-\w|\(\?|\.[*+]|%[-.\d]*l*[sdux](?:\W|$)|%0\d[dux]|%\w[-/:]%\w|\(\)|&\w+[=;]|\?\w+="


class Stops(Enum):
    ANYWHERE = "anywhere"
    OUTSIDE_SAMPLES = "outside tests, examples, documentation, translations and lock files"
    IN_CONFIGURATION = "outside samples and source code, where an unquoted value is an expression"
    NOWHERE = "nowhere"


class SecretMatch(NamedTuple):
    kind: str
    stops: Stops
    start: int
    end: int
    # A private key is masked piece by piece, so that its lines and their quotes survive.
    pieces: tuple[tuple[int, int], ...] = ()
    is_final: bool = False  # no other detector may overrule `stops`


def is_reference(value: str) -> bool:
    """A template or variable that stands where the credential will go."""
    return MASK[:-1] in value or (bool(pattern(_REFERENCE).search(value[:_SAMPLE])) and not is_noise(value))


def is_everyday_word(value: str) -> bool:
    return bool(pattern(_EVERYDAY).fullmatch(value.lower()))


def is_location(value: str) -> bool:
    """An address, a path or a package."""
    return bool(pattern(_LOCATION).match(value[:300]))


def is_harmless(value: str) -> bool:
    """Typed by hand to show a credential's shape, public, hashed or encrypted."""
    sample = value[:_SAMPLE].lower()
    if len(set(sample)) < 6 or pattern(_STAND_IN).search(sample) or pattern(_HASH).match(sample):
        return True
    if pattern(_CIPHERTEXT).match(value) or pattern(_PUBLIC).match(value):
        return True
    if plain := decoded_text(value):
        parts = pattern(r"[^\s:@\"'/;=]+").findall(plain)
        return not any(is_sure(part) for part in [plain.strip().rpartition(":")[2], *parts])
    return any(part in value for part in _DOCUMENTED)


def decoded_text(value: str) -> str | None:
    """The text that the value is the base64 of. Even `user:password` looks random in that form."""
    if len(value) % 4 or not pattern(r"[A-Za-z0-9+/]{8,4000}={0,2}").fullmatch(value):
        return None
    decoded = a2b_base64(value).decode("ascii", "replace")
    return decoded if pattern(r"[ -~\s]+").fullmatch(decoded) else None


def is_sure(value: str) -> bool:
    """Whether a value that stands where a password goes is a real one."""
    return is_generated(value, 12) and not is_harmless(value)


def is_real_password(value: str) -> bool:
    return is_sure(value) or (is_chosen_password(value) and not is_harmless(value))


def is_generated(value: str, shortest: int = 16) -> bool:
    """A random value or a strong password."""
    if is_location(value) or pattern(CONSTANT).fullmatch(value):
        return False
    if pattern(r"[\w+/=.~:|%-]+").fullmatch(value) and is_random(value, shortest):
        return bool(pattern(r"[A-Za-z0-9]{8}|(?:[A-Za-z0-9]{4,7}[-_]){3}").search(value))
    return is_noise(value) or is_strong_password(value)


def is_random(value: str, shortest: int = 16) -> bool:
    """Made by a generator, not from words."""
    return len(value) >= shortest and randomness(value) >= 0.36


def randomness(value: str) -> float:
    """The share of neighbouring characters that words would not put together: about 0.15 for a name, 0.65 by chance."""
    # Hexadecimal has few letters, and those go well together.
    if pattern(r"(?i)(?=.*\d.*\d)(?=.*[a-f].*[a-f])[0-9a-f]{12,}").fullmatch(value[:_SAMPLE]):
        return 1
    surprise = _surprise()
    scores = [surprise[pair] for pair in pairwise(value[:_SAMPLE]) if pair in surprise]
    return sum(scores) / len(scores) if len(scores) >= 5 else 0


@cache
def _surprise() -> dict[tuple[str, str], float]:
    usual = {letters[0] + follower for letters in _FOLLOWERS.split() for follower in letters[1:]}
    table: dict[tuple[str, str], float] = dict.fromkeys(
        [*product(ascii_letters, digits), *product(digits, ascii_letters)], 1
    )
    for first, second in product(ascii_letters, repeat=2):
        starts_word = first.islower() and second.isupper()
        table[first, second] = 0.6 if starts_word else float((first + second).lower() not in usual)
    return table


def is_noise(value: str) -> bool:
    """Drawn from letters, digits and symbols alike, as the keys of WordPress and Django are."""
    sample = value[:_SAMPLE]
    if len(sample) < 12 or not sample.isascii() or sample.count(" ") > len(sample) // 14:
        return False
    if len(sample) < 32 and (sample.islower() or sample.isupper()):
        return False
    symbols = pattern(r"[^\w ]").findall(sample)
    varied = len(set(symbols)) >= max(3, 0.4 * len(symbols)) and len(set(sample)) >= min(
        0.5 * len(sample), 36
    )
    code = r"^\$\{\w|^\\\"|\\[wds]|\[\^?(?:a-|A-|0-)|(?i:secret|token|passw|://)|[A-Za-z0-9]{32}"
    return varied and randomness(sample) >= 0.45 and not pattern(code).search(sample)


def is_strong_password(value: str) -> bool:
    if not 10 <= len(value) <= _SAMPLE or not pattern(r"[!-~]+").fullmatch(value):
        return False
    kinds = sum(bool(pattern(kind).search(value)) for kind in ("[a-z]", "[A-Z]", r"\d"))
    if kinds < 2 or pattern(_SELF_DESCRIBING).search(value) or pattern(_SYNTAX).search(value):
        return False
    if pattern(r"[!@#$%^&*?~+]").search(value):
        return kinds == 3 or randomness(value) >= 0.5
    return kinds == 3 and randomness(value) >= 0.45


def is_chosen_password(value: str) -> bool:
    """Made up by a person: words with digits or symbols, or a passphrase. A mail app's letters count too."""
    if pattern(r"[a-z]{4}(?:[ -]?[a-z]{4}){3}").fullmatch(value):
        return randomness(value) >= 0.4
    shapes = (
        r"(?=.*[a-z])(?=.*[A-Z])(?=.*\d.*\d|.*[a-z]\d[a-z])[\w.-]{10,64}"
        r"|(?=.*[a-z]{3})(?=.*\d)(?=.*[!@#$*])[a-z][\w!@#$*-]{11,63}"
    )
    if (
        not 7 <= len(value) <= 220
        or pattern(_SELF_DESCRIBING + "|pass|pwd").search(value)
        or is_location(value)
    ):
        return False
    if pattern(shapes).fullmatch(value):
        return True
    is_simple = pattern(f"{_WORD_AND_NUMBER}|{_PASSPHRASE}").fullmatch(value)
    return bool(is_simple) and not pattern(_NOT_PERSONAL).search(value.lower())


def is_phrase(value: str) -> bool:
    """Three or more words that may be a passphrase, and do not describe one."""
    words = pattern(r"(?i)[a-z]{3,12}(?:-[a-z]{3,12}){2,12}|[a-z]{3,12}(?: [a-z]{3,12}){3,23}").fullmatch(
        value
    )
    return bool(words) and not pattern(_SELF_DESCRIBING + "|pass|pwd").search(value)
