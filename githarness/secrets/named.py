"""Values given to names such as `password`, `client_secret` or `apiKey`, and to calls that log in."""

from collections.abc import Iterable, Iterator

from githarness.secrets.comparisons import comparisons
from githarness.secrets.names import KEYWORDS, Kind, kind_of
from githarness.secrets.pairs import Link, Value, literals_from, values_of
from githarness.secrets.values import (
    CONSTANT,
    MASK,
    NEXT_LINE,
    SecretMatch,
    Stops,
    decoded_text,
    is_chosen_password,
    is_everyday_word,
    is_generated,
    is_harmless,
    is_location,
    is_noise,
    is_phrase,
    is_random,
    is_real_password,
    is_reference,
    is_strong_password,
    is_sure,
)
from githarness.text import pattern

# The rest of a name, if a value can follow it within a few lines. Most names in code fail this quick test.
_REST = (
    r"[\w-]{0,40}+(?=[^\n\"'`]{0,100}+[\"'`]"
    r"|[ \t]*+(?:[:=<>?+|\t\r\n]|\(\s*\n|\]\r?\n|, ?value|[,;][\w ,;]{0,300}+[\r\n]|\S{0,40}?\d)"
    r"|[\w ,]{0,300}+\)\s*values| \S{12})"
)
_LOGIN_CALL = (
    ("login", r"login\w{0,12}\("),
    ("connect", r"connect(?:ion)?\("),
    ("ftp", r"ftp(?:_tls|\.open|\.new)?\("),
    ("imap_open(", r"imap_open\("),
    ("user", r"(?:create_?(?:super)?user|userpassword)\("),
    ("certificate2(", r"certificate2\("),
    ("auth", r"auth(?:enticat\w+|provider)?(?:\(| ?[=:] ?[(\[])"),
    ("cred", r"credentials?\w{0,8}(?:\.\w+)?\("),
    ("pdo(", r"pdo\("),
    ("mysqli(", r"mysqli\("),
    ("wifi.begin(", r"wifi\.begin\("),
    ("softap(", r"softap\("),
    ("sequelize(", r"sequelize\("),
    ("bind", r"bind(?:_s)?\("),
)
# Calls whose key may be any argument.
_KEYED_CALL = (
    ("jwt.", r"jwt\.(?:sign|verify|encode|decode)\("),
    ("hmac", r"hmac(?:\.new|256|shakeyfor)?\("),
    ("sign", r"sign(?:edstring|with)\("),
    ("cookie", r"cookie(?:parser|store)\("),
    ("bcrypt.", r"bcrypt\.hash(?:sync|pw)?\("),
    ("securitykey(", r"securitykey\("),
    ("fernet(", r"fernet\("),
    ("keyspec(", r"secretkeyspec\("),
    ("aes.new(", r"aes\.new\("),
    ("cipheriv(", r"cipheriv\("),
)
# A service's client, made from a key alone. The clients of sign-in and analytics services take public ids.
_CLIENT = r"(?:Client|A(?:PI|pi))\(\s*[\"']([\w.+/=-]{24,200})[\"']\s*\)"
_CLIENT_OF_A_SERVICE = r"(?:(?<![\w.])[a-z]+\.(?:New)?|(?<!\w)[A-Z]\w+)\Z"
_CLIENT_WITH_AN_ID = (
    r"(?i)auth|application|identity|get|find|delete|analytic|telemetry|amplitude|mixpanel|bugsnag"
)
# People make up these secrets as they do passwords.
_TYPED_SECRET = (
    r"(?i)(?:(?:jwt|session|cookie|hmac|signing|encryption)[^}]{0,60}secret(?:.?key)?"
    r"|(?:app|client|webhook|shared|auth|token)_secret|secret_key|(?:jwt|signing|encryption)_key)\Z"
)
_EXPRESSION = (
    r"[-!&*+@$~:(\[{]{0,3}[A-Za-z_]\w*+(?:(?:\??\.|->|::)[A-Za-z_]\w*+)*+"
    r"(?:[(\[{<](?:.*[(\[{<)\]}>,;:]|[\w.*]*|.*[\"'].*)|[)\]},;:]+|(?:\.|->|::)\w*)$"
    r"|[A-Za-z_]\w*(?:(?:\??\.|->|::)[A-Za-z_]\w*)+[,)!?]*$|[(\[{<=]|[&*$@][A-Za-z_][\w.]*$|!\d|.*,[\w$]{1,40}:"
)
_TYPE = (
    r"(?:u?int|float|[uif]|bytes|base|utf)\d+|boolean|number|integer|object|unknown|undefined"
    r"|0x[0-9a-fA-F]{1,16}|inherit|disabled|enabled|(?:\w*_)?password\d"
)
# Under other names, such as `sort_key` or `oauth`, a value that is not random is an ordinary word.
_CERTAINLY_SECRET = (
    r"(?i)secret|token|cred|(?:api|access|auth|app|master|signing|encryption).?key|(?:^|[_-])auth$"
)
_ABOUT_A_SECRET_KEY = r"(?:jwt|encryption|cipher)\w*[\"']?\s*:[^}]*\Z|https://\S*[?&]\Z"
_KUBERNETES_DATA = rf"(?:data|stringData):[ \t]*((?:{NEXT_LINE}(?<=  )[^\n]*+)+)"


def named_values(text: str, lowered: str) -> Iterator[SecretMatch]:
    long_word = range(0)
    for name, start, end in _names(text, lowered):
        if end in long_word or not (kind := kind_of(name)):
            continue
        for value in values_of(text, start, end):
            # Reading a long word again for each name in it would take quadratic time.
            if value.link in (Link.BARE, Link.SETTING):
                long_word = range(value.start, value.end - 300)
            if found := _judge(kind, name, text, value, end):
                yield found
    yield from _in_comparisons(text, lowered)
    yield from _in_login_calls(text, lowered)
    yield from _in_keyed_calls(text, lowered)
    yield from _in_clients(text)
    if "kind: Secret" in text:
        yield from _in_kubernetes_secrets(text)


def _names(text: str, lowered: str) -> Iterator[tuple[str, int, int]]:
    ends = {
        match.end(): match.start()
        for keyword in KEYWORDS
        if keyword in lowered
        for match in pattern(keyword + _REST).finditer(lowered)
    }
    for end, inside in sorted(ends.items()):
        before = lowered[max(0, inside - 48) : inside]
        start = inside - len(before) + len(before.rstrip("abcdefghijklmnopqrstuvwxyz0123456789_-"))
        if lowered[start:end] == "key":  # what kind of key it is may be said just before
            dotted = pattern(r"\b(?:api|secret|access|private|signing)\.\Z").search(
                lowered, max(0, start - 9), start
            )
            start = dotted.start() if dotted else start
            if not dotted and pattern(_ABOUT_A_SECRET_KEY).search(lowered, max(0, start - 120), start):
                yield "secret_key", start, end
        if text[start:end] != MASK[1:-1]:
            yield text[start:end], start, end


def _judge(kind: Kind, name: str, text: str, value: Value, name_end: int) -> SecretMatch | None:
    start, end, link = value
    content = text[start:end]
    if link == Link.BARE:
        if pattern(_EXPRESSION).match(content[:300]) and not _is_literal_after_all(content):
            return None
        content = content.rstrip(",)]}")
        end = start + len(content)
    if len(content) < 4 or is_reference(content) or is_everyday_word(content):
        return None
    is_typed = kind == Kind.PASSWORD or (
        kind == Kind.SECRET and pattern(_TYPED_SECRET).search(text, max(0, name_end - 80), name_end)
    )
    is_own_text = _is_own_text(text, name_end, value)
    if is_generated(content, 12 if is_typed else 16) or (
        is_typed and is_own_text and is_chosen_password(content)
    ):
        if kind == Kind.DOUBTFUL or not _is_convincing(content) or _is_public(name, text, start, end):
            return SecretMatch(kind, Stops.NOWHERE, start, end)
        # The arguments of something called `auth` are mostly ids.
        if name.lower() in ("auth", "auth0") and link in (Link.NEXT, Link.LOOSE):
            return SecretMatch(kind, Stops.NOWHERE, start, end)
        if pattern(r"(?i)aws.?secret|secret.?access.?key").search(name) and len(content) == 40:
            return SecretMatch("AWS secret key", Stops.ANYWHERE, start, end)
        return SecretMatch(
            kind, Stops.IN_CONFIGURATION if link == Link.BARE else Stops.OUTSIDE_SAMPLES, start, end
        )
    if is_own_text and (is_typed or "secret" in name.lower()) and is_phrase(content):
        return SecretMatch(kind, Stops.NOWHERE, start, end)
    if kind == Kind.DOUBTFUL or (not is_typed and not pattern(_CERTAINLY_SECRET).search(name)):
        return None
    if link == Link.LOOSE or pattern(CONSTANT).fullmatch(content):
        return None
    is_weak = _is_weak_bare if link in (Link.BARE, Link.SETTING) else _is_weak_quoted
    if is_location(content) or not is_weak(
        Kind.PASSWORD if is_typed else kind, name, text, Value(start, end, link)
    ):
        return None
    return SecretMatch(kind, Stops.NOWHERE, start, end)


def _is_literal_after_all(word: str) -> bool:
    """Whether a bare word that reads like an expression ends a YAML mapping, or is a password with brackets."""
    if pattern(r"[\w+/=-]{20,}[,}]").fullmatch(word):
        return is_random(word)
    return is_noise(word) or (is_strong_password(word) and bool(pattern(r"\w[!@#$%^~]+\w").search(word)))


def _is_own_text(text: str, name_end: int, value: Value) -> bool:
    """Whether it is the name's own value, and not a variable or the name of a place to look it up."""
    between = text[name_end : value.start]
    if value.link == Link.NEXT:
        is_first_argument = pattern(r"\(\s*[\"'][\w.:-]+\Z").search(text, max(0, name_end - 80), name_end)
        return bool(
            pattern(r"[\"'],\s*[\"']" if is_first_argument else r"(?:\(| | -String )[\"']").fullmatch(between)
        )
    if value.link == Link.BARE:
        is_variable = "=" in between and pattern(r"[a-z]+(?:_[a-z\d]+)+").fullmatch(
            text, value.start, value.end
        )
        return not is_variable and _ends_line(text, value.end)
    return value.link != Link.LOOSE


def _ends_line(text: str, end: int) -> bool:
    return bool(pattern(r"[ \t]{0,80}(?:[\r\n#\\]|\Z)").match(text, end))


def _is_convincing(value: str) -> bool:
    # JSON web tokens have a detector of their own.
    if is_harmless(value) or pattern(r"eyJ[\w-]+\.").match(value) or not pattern("[A-Za-z]").search(value):
        return False
    if is_chosen_password(value):
        return True
    if pattern(r"(?=(?:.*-)?[a-z]{4,}-)(?:[a-z\d]{1,10}-)+[a-z\d]{1,10}").fullmatch(
        value[:200]
    ):  # a resource's name
        return False
    # Words in another language, as in a placeholder, can score as random. They have no digits among them.
    words = pattern(r"[A-Za-z]+\d*(?:[-_.][A-Za-z]*\d*)+|[a-z]+|[A-Z]+|(?:[A-Z]?[a-z]{2,}){2,}").fullmatch(
        value[:200]
    )
    return not words or bool(pattern(r"[A-Za-z]{24}").search(value) and is_random(value))


def _is_public(name: str, text: str, start: int, end: int) -> bool:
    """A checksum, the fingerprint of a PGP key, or the key of an image or a widget in a web page."""
    if pattern(r"\.(?:svg|png|jpe?g|gif|webp|mp4)\?\S*\Z").search(text, max(0, start - 60), start):
        return True
    if pattern(r"checksum\W[\w-]+\W+\Z").search(text, max(0, start - 60), start):
        return True
    if pattern(r"/[\w-]+[\"']: ?[\"'][0-9a-f]{32,}\Z").search(
        text, max(0, start - 60), end
    ):  # by a file's path
        return True
    if name.lower().endswith("key") and pattern(r"[0-9A-F]{16}|[0-9A-F]{40}").fullmatch(text, start, end):
        return "sign" in name.lower()
    widget = pattern(r"indexName|cf-beacon|(?i:docsearch|mixpanel|bugsnag|amplitude)")
    return name in ("apiKey", "token") and bool(widget.search(text, max(0, start - 150), end + 150))


def _is_weak_quoted(kind: Kind, name: str, text: str, value: Value) -> bool:
    """Whether a literal that a person typed is a credential, as opposed to a label or a message."""
    content = text[value.start : value.end]
    if " " in content:
        if (
            kind != Kind.PASSWORD
            or value.link == Link.NEXT
            or pattern(r"(?i)passw|^[\s,)+]|[\s:.]$").search(content)
        ):
            return False
        assigned = "=" in text[max(0, value.start - 4) : value.start]
        return (
            "phrase" in name.lower() or (assigned and content.islower()) or is_sure(content.replace(" ", ""))
        )
    if pattern(r"[A-Za-z_.:/=-]+").fullmatch(content):
        label = pattern(r"(?i)pass|pwd|secret|token|key|auth|cred|^[_.:/-]|[_.:/-]$").search(content)
        return kind == Kind.PASSWORD and not label and value.link == Link.QUOTED
    if not pattern(r"[A-Za-z0-9]{3}").search(content) or pattern(r"^[,)+.%]|\\[wdsn]").search(content):
        return False
    if value.link == Link.NEXT:
        return kind == Kind.PASSWORD and _is_coined(content)
    return kind == Kind.PASSWORD or _is_coined(content)


def _is_coined(value: str) -> bool:
    technical = pattern(r"[A-Z\d_]+$|(?i:utf|sha|base|latin|iso|aes|[hre]s)-?\d|.*[/=(]").match(value)
    return (
        len(value) >= 6 and not technical and bool(pattern(r"\d|[A-Za-z][!@#$%^&*]+[A-Za-z]").search(value))
    )


def _is_weak_bare(kind: Kind, name: str, text: str, value: Value) -> bool:
    """Whether an unquoted word is a credential, as opposed to a variable or a type."""
    content, is_setting = text[value.start : value.end], value.link == Link.SETTING
    if len(content) < 5 or (pattern(_EXPRESSION).match(content[:300]) and not is_sure(content)):
        return False
    if not is_setting and (pattern(_TYPE).fullmatch(content) or not _ends_line(text, value.end)):
        return False
    if pattern(r"[A-Za-z_.,/-]+").fullmatch(content):
        before = text[max(0, value.start - 120) : value.start]
        in_settings = pattern(r"(?:\A|\n)[\d \t+-]*[\w.-]+(?:: +|=)\Z").search(before)
        plain = (
            not content.isupper() if is_setting else in_settings and pattern(r"[a-z-]{6,}").fullmatch(content)
        )
        return kind == Kind.PASSWORD and bool(plain) and "pass" not in content.lower()
    if kind == Kind.PASSWORD:
        return bool(pattern(r"[A-Za-z0-9]{3}").search(content))
    return (is_setting and name.isupper()) or (
        len(content) >= 8 and bool(pattern(r"\d.*\d").search(content[:80]))
    )


def _in_comparisons(text: str, lowered: str) -> Iterator[SecretMatch]:
    for start, end, value in comparisons(text, lowered):
        # A getter's result is the value itself, whereas its argument only says where to look.
        name = pattern(r"\Aget_?").sub("", text[start:end])
        if (kind := kind_of(name)) and (found := _judge(kind, name, text, value, end)):
            yield found


def _in_login_calls(text: str, lowered: str) -> Iterator[SecretMatch]:
    """The password is one of the arguments after the first."""
    for opening, start, end in _arguments(_LOGIN_CALL, text, lowered):
        follows_another = pattern(r",\s*(?:\d*[+-]\s+)?(?:\w|Some\()?[\"']\Z").search(text, opening, start)
        # Ids of clients and tenants stand beside secrets, and are usually UUIDs.
        is_id = pattern(r"[0-9a-f-]{36}").fullmatch(text, start, end)
        if follows_another:
            yield from _as_argument(Kind.PASSWORD, text, start, end, may_stop=not is_id)


def _in_keyed_calls(text: str, lowered: str) -> Iterator[SecretMatch]:
    for _, start, end in _arguments(_KEYED_CALL, text, lowered):
        yield from _as_argument(Kind.SECRET, text, start, end)


def _arguments(calls: Iterable[tuple[str, str]], text: str, lowered: str) -> Iterator[tuple[int, int, int]]:
    """Where the arguments start, and the span of each literal among them."""
    for word, source in calls:
        for call in pattern(source).finditer(lowered) if word in lowered else ():
            yield from ((call.end(), start, end) for start, end, _ in literals_from(text, call.end() - 1))


def _as_argument(kind: Kind, text: str, start: int, end: int, may_stop: bool = True) -> Iterator[SecretMatch]:
    content = text[start:end]
    if is_reference(content) or is_location(content):
        return
    if may_stop and is_real_password(content):
        yield SecretMatch(kind, Stops.OUTSIDE_SAMPLES, start, end)
    elif " " not in content and (
        is_phrase(content) or (_is_coined(content) and pattern(r"[A-Za-z]{3}").search(content))
    ):
        yield SecretMatch(kind, Stops.NOWHERE, start, end)


def _in_clients(text: str) -> Iterator[SecretMatch]:
    for call in pattern(_CLIENT).finditer(text):
        service = pattern(_CLIENT_OF_A_SERVICE).search(text, max(0, call.start() - 40), call.start())
        if service and not pattern(_CLIENT_WITH_AN_ID).search(service[0]) and is_sure(call[1]):
            yield SecretMatch(Kind.SECRET, Stops.OUTSIDE_SAMPLES, *call.span(1))


def _in_kubernetes_secrets(text: str) -> Iterator[SecretMatch]:
    """Every value of a Secret is one, whatever its name."""
    for document in pattern(r"(?s)(?:(?!\n\d*[ +-]?---).)+").finditer(text):
        if not pattern(r"kind: Secret\s").search(document[0] + "\n"):
            continue
        for block in pattern(r"\b" + _KUBERNETES_DATA).finditer(text, *document.span()):
            for entry in pattern(r"([\w.-]+): +[\"']?([^\s\"']{6,})[\"']?\r?(?:\n|\Z)").finditer(
                text, *block.span(1)
            ):
                name, content = entry.groups()
                if not is_reference(content):
                    public = pattern(r"(?i)(?:id|user|name|host|crt|cert|pub)$").search(name)
                    sure = (
                        not public
                        and not is_harmless(content)
                        and (decoded_text(content) or is_sure(content))
                    )
                    stops = Stops.OUTSIDE_SAMPLES if sure else Stops.NOWHERE
                    yield SecretMatch("value of a Kubernetes Secret", stops, *entry.span(2))
