"""Values given to names such as `password`, `client_secret` or `apiKey`."""

import re
from collections.abc import Iterator
from functools import lru_cache

from githarness.secrets.values import (
    SecretMatch,
    Stops,
    is_everyday_word,
    is_random,
    is_reference,
    is_stand_in,
    is_strong_password,
)
from githarness.text import pattern

_PASSWORD, _SECRET, _DOUBTFUL = "password", "secret value", "possible secret"
_KEYWORDS = ("pass", "pwd", "secret", "token", "key", "auth", "cred")
# From a keyword to the value: the rest of the name, then an operator in one of many languages.
_OPERATOR = (
    r"(?P<rest>[\w-]{0,24}+)(?:"
    r"(?:\\?[\"'`]\]?|\])?[ \t]{0,40}+"  # the end of a quoted name
    r"(?:(?::[ \t]?[\w&'.\[\]| ?]{1,30}?| string|\[\d*\]) ?=(?!=)"  # a type
    r"|:=|=>|[?!=]?==?|:(?!:)-?)"
    r"(?:[ \t]{0,40}+(?:\(|[|>]-?)?\r?\n\d{0,9}+[ \t+-]{1,80}+"  # a wrapped line
    r"(?=[\"']|[\w+/-]{20,200}+=*\r?\n))?"
    r"|[\"'],(?= ?[\"'])|[\"'\])]{0,2} (?:or|\|\||\?\?)(?= [\"'])"  # an argument or a default
    r"|[\"'] value=|\r?\n[ \t\d+-]{1,80}+value:|(?P<tag>>)"  # XML and Kubernetes
    r"|(?P<call>\()(?=[\"'])"
    r"|(?P<space> )(?=[ \t]{0,40}+(?:[\"']|\S{0,40}?\d))"
    r")[ \t]{0,40}+"
)
_QUOTED = (
    r"(?:[bruf@]|br|rb)?(?:\"\"\"([^\"\n]++)\"\"\"|\"((?:[^\"\\\n]|\\.)*+)\"|'((?:[^'\\\n]|\\.)*+)'|`([^`\n]*+)`)"
    r"|\\\"([^\"\\\n]*+)\\\""
)
_QUALIFIER = (
    r"(?:_(?:\d+|v|base|value|str|string|b_64|hex|prod|production|live|staging|dev|old|new|default))*$"
)
_NOT_SECRET = r"_(?:public|pub|publishable|page|next|continuation|csrf|sync|hashed|encrypted)_|_site_key"
_NAMES = (
    (_PASSWORD, r"(?:password|passwd|pass_?phrase|_pass|_pwd)"),
    (_SECRET, r"(?:secret|token|credentials?|_creds|_auth|_authorization)"),
    (
        _SECRET,
        r"(?:api|access|secret|private|auth|app|client|master|signing|encryption|license|account|subscription"
        r"|service|admin|hmac|jwt|aes|session|webhook|deploy|consumer)_?key",
    ),
    (_DOUBTFUL, r"_key"),
)
_EXPRESSION = (
    r"[-!&*+@$~:(\[{]{0,3}[A-Za-z_]\w*+(?:(?:\??\.|->|::)[A-Za-z_]\w*+)*+"
    r"(?:[(\[{<](?:.*[(\[{<)\]}>,;:]|[\w.*]*|.*[\"'].*)|[)\]},;:]+|(?:\.|->|::)\w*)$"
    r"|[A-Za-z_]\w*(?:(?:\??\.|->|::)[A-Za-z_]\w*)+$|[(\[{<=]|[&*][A-Za-z_][\w.]*$"
)
_TYPE = (
    r"(?:u?int|float|[uif]|bytes|base|utf)\d+|boolean|number|integer|object|unknown|undefined"
    r"|inherit|disabled|enabled|(?:\w*_)?password\d"
)
_LONGEST_EXPRESSION = 80
_CLOSERS = ",)]}"
_QUERY_LEAD = ("?", "&", ";")  # before a name in a query or a connection string


def assigned_values(text: str, lowered: str) -> Iterator[SecretMatch]:
    for keyword in _KEYWORDS:
        if keyword not in lowered:
            continue
        search = pattern(keyword + _OPERATOR).search
        position = 0
        while match := search(lowered, position):
            position = match.end()
            backwards = text[max(0, match.start() - 48) : match.start()][::-1]
            start = match.start() - len(backwards) + len(pattern(r"\A[\w-]*").sub("", backwards))
            name = text[start : match.end("rest")]
            kind = _kind_of(name)
            if not kind or name == "masked-secret":
                continue
            lead = text[max(0, start - 24) : start]
            if lead.endswith(('?"', '? "', "? '")):  # a branch of a conditional
                continue
            quoted = pattern(_QUOTED).match(text, position)
            if quoted:
                span = quoted.span(quoted.lastindex or 0)
                stops = _judge_quoted(kind, text[span[0] : span[1]], match)
            else:
                span = _unquoted_span(text, position, lead, match)
                stops = _judge_unquoted(kind, name, lead, text, span, match)
                # A short expression may hold another name, as in process.env.TOKEN || "…".
                if stops or span[1] - span[0] > _LONGEST_EXPRESSION:
                    position = span[1]
                span = span[0], span[0] + len(text[span[0] : span[1]].rstrip(_CLOSERS))
            if stops and _is_aws_secret(name, text[span[0] : span[1]]):
                yield SecretMatch("AWS secret key", Stops.ANYWHERE, *span)
            elif stops:
                yield SecretMatch(kind, stops, *span)


@lru_cache(maxsize=1024)
def _kind_of(name: str) -> str | None:
    words = "_" + "_".join(pattern(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+").findall(name)).lower()
    words = pattern(_QUALIFIER).sub("", words)
    kind = next((kind for kind, ending in _NAMES if pattern(ending + "$").search(words)), None)
    if kind and pattern(_NOT_SECRET).search(words):
        return _DOUBTFUL
    # A constant such as MAILGUN_KEY is a credential far more often than a variable called key.
    return _SECRET if kind == _DOUBTFUL and name.isupper() and name != "KEY" else kind


def _is_aws_secret(name: str, value: str) -> bool:
    named = pattern(r"(?i)aws.?secret|secret.?access.?key").search(name)
    return bool(named and pattern("[A-Za-z0-9+/]{40}").fullmatch(value)) and not is_stand_in(value)


def _unquoted_span(text: str, start: int, lead: str, operator: re.Match[str]) -> tuple[int, int]:
    if operator["tag"]:
        source = r"[^\s<]*"
    elif lead.endswith(_QUERY_LEAD):
        source = r"[^\s\"'`&;\\<)]*"
    elif lead.endswith("${"):
        source = r"[^\s}]*"
    else:
        source = r"(?:[^\s\"'`\\;]|;(?![\s\"']|\Z|[A-Za-z ]{1,30}=))*+"
    match = pattern(source).match(text, start)
    return match.span() if match else (start, start)


def _judge_quoted(kind: str, value: str, operator: re.Match[str]) -> Stops | None:
    if len(value) < 4 or is_reference(value) or is_everyday_word(value):
        return None
    if " " in value:
        return Stops.NOWHERE if kind == _PASSWORD and _is_passphrase(value, operator[0]) else None
    # In f("password", "x") and `password "x"` the second string is often just another name.
    loose = bool(operator["space"]) or operator[0].rstrip().endswith(",")
    if _is_generated(kind, value):
        return _stops(kind, value, Stops.OUTSIDE_SAMPLES)
    if kind == _DOUBTFUL or operator["call"] or _is_location(value):
        return None
    if pattern(r"[A-Za-z_.:/-]+").fullmatch(value):
        label = pattern(r"(?i)pass|pwd|secret|token|key|auth|cred|^[_.:/-]|[_.:/-]$").search(value)
        return Stops.NOWHERE if kind == _PASSWORD and not label and not loose else None
    if not pattern(r"[A-Za-z0-9]{3}").search(value) or pattern(r"^[,)+.]|\\[wdsn]").search(value):
        return None
    coined = len(value) >= 6 and pattern(r"\d|[A-Za-z][!@#$%^&*]+[A-Za-z]").search(value)
    return Stops.NOWHERE if kind == _PASSWORD or coined else None


def _is_passphrase(value: str, operator: str) -> bool:
    """As opposed to a label or a message about a password."""
    if pattern(r"(?i)passw|^[\s,)+]|[\s:.]$").search(value):
        return False
    plain = "phrase" in operator or ("=" in operator and value.islower())
    return plain or is_strong_password(value.replace(" ", ""))


def _judge_unquoted(
    kind: str, name: str, lead: str, text: str, span: tuple[int, int], operator: re.Match[str]
) -> Stops | None:
    value = text[span[0] : span[1]]
    if len(value) < 5 or is_reference(value) or is_everyday_word(value):
        return None
    if operator["call"]:
        return None
    if operator["space"] and not (lead.endswith(("ENV ", "define ")) or name == "password"):
        return None
    variable = name.isupper() and operator[0].endswith("=") and " " not in operator[0]
    in_query = lead.endswith(_QUERY_LEAD) and operator[0].endswith("=")
    if not variable and pattern(r"^!\d|,[\w$]{1,40}:").search(value):  # minified code
        return None
    if (
        pattern(r"[A-Za-z_]\w{0,24}(?:\.[A-Za-z_]\w{0,30})+").fullmatch(value.rstrip(_CLOSERS))
        and not variable
    ):
        return None
    if pattern(_EXPRESSION).match(value[:300]) and not _is_generated(_SECRET, value.rstrip(_CLOSERS)):
        return Stops.IN_CONFIGURATION if variable and is_strong_password(value) else None
    if _is_generated(kind, value.rstrip(_CLOSERS)):
        return _stops(kind, value, Stops.OUTSIDE_SAMPLES if variable or in_query else Stops.IN_CONFIGURATION)
    if kind == _DOUBTFUL or _is_location(value) or (pattern(_TYPE).fullmatch(value) and not variable):
        return None
    ends_line = pattern(r"[ \t]{0,80}(?:[\r\n#\\]|</|\Z)").match(text, span[1])
    if not (variable or ends_line or in_query or lead.endswith("${")):
        return None
    if pattern(r"[A-Za-z_.,/-]+").fullmatch(value):
        # Without a digit or a symbol, only the syntax tells a password from a variable or a type.
        in_yaml = operator[0].rstrip().endswith(":") and pattern(r"[a-z-]{6,}").fullmatch(value)
        own_line = pattern(r"(?:\A|\n)[\d\s+-]*\Z| {8}\Z").search(lead)
        plain = ((variable or in_query) and not value.isupper()) or (in_yaml and own_line)
        return Stops.NOWHERE if kind == _PASSWORD and plain and "pass" not in value.lower() else None
    if kind == _PASSWORD:
        return Stops.NOWHERE if pattern(r"[A-Za-z0-9]{3}").search(value) else None
    numbered = len(value) >= 8 and pattern(r"\d.*\d").search(value[:80])
    return Stops.NOWHERE if variable or numbered else None


def _is_generated(kind: str, value: str) -> bool:
    if _is_location(value):
        return False
    if kind != _DOUBTFUL and is_strong_password(value) and not pattern(r"\\[wdsx]|\[\w-\w").search(value):
        return True
    if pattern(r"[\w+/=.~:|-]+").fullmatch(value):
        return is_random(value, 20 if kind == _DOUBTFUL else 16)
    return kind != _DOUBTFUL and value.isascii() and is_random(value, 32)


def _is_location(value: str) -> bool:
    return bool(pattern(r"\w{1,12}://|[.~]{1,2}/|(?:/[a-z_.-]+){2}|[\w/.-]+\.[a-z]{2,4}$").match(value[:300]))


def _stops(kind: str, value: str, where: Stops) -> Stops:
    # JSON web tokens have a detector of their own; pk_ keys and 0x addresses are public.
    public = pattern(r"eyJ[\w-]+\.|pk[_.]|phc_|0x[0-9a-fA-F]{40}$").match(value)
    unmixed = not pattern(r"\d").search(value) and (value.islower() or value.isupper() or len(value) < 24)
    doubtful = kind == _DOUBTFUL or public or unmixed or not pattern("[A-Za-z]").search(value)
    return Stops.NOWHERE if doubtful or is_stand_in(value) else where
