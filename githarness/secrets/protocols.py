"""Credentials that a protocol or a program gives a place to: in URLs, headers and command lines."""

from collections.abc import Iterator

from githarness.secrets.values import (
    SecretMatch,
    Stops,
    is_everyday_word,
    is_phrase,
    is_random,
    is_real_password,
    is_reference,
    is_sure,
)
from githarness.text import pattern

_URL = r"://(?:[^\s:/\"'`]{0,200}+:(?P<password>[^\s/\"'`]{1,300})|(?P<token>[\w-]{20,300}+))@(?P<host>[\w.${\[-]+)"
_LOCAL_HOST = r"localhost|127\.|0\.0\.0\.0|(?:.*\.)?example\.\w+$|.*\.(?:test|invalid|example)$"
_HEADER_VALUE = r" +([\w.~+/|:-]{8,}+=*)"
_HEADERS = (
    "bearer" + _HEADER_VALUE,
    "basic" + _HEADER_VALUE,
    r"authorization[\"'\]]{0,2} ?[:=, ] ?[\"']?(?!bearer|basic)[a-z-]{3,12}" + _HEADER_VALUE,
)
_WORD = r"[\"']?((?<=')[^\s']{4,200}|(?<=\")[^\s\"]{4,200}|[^\s\"'`-][^\s\"'`]{3,200})"
# An option that takes a password, and the programs for which it does.
_OPTIONS = (
    (
        r"p ?",
        r"sshpass|\blogin\b|mongo|sqlcmd|\bbcp\b|\bosql|7z|zip|ipmitool|influx"
        r"|cqlsh|mosquitto|keychain|psexec|security import",
    ),
    (r"p", r"mysql|mariadb"),
    (r"a ", r"redis-cli|valkey-cli"),
    (r"k ", r"nuget push|choco push|openssl (?:enc|aes)"),
    (r"pw ", r"plink|pscp|putty"),
    (r"t ", r"codecov"),
    (r"w ", r"\bldap[a-z]+"),
    (r"(?:u|-user|-auth|a)[ =]?[\"']?[\w.@\\-]{0,80}[:%,]", r"curl|http|smbclient|wget|lftp"),
)
# A word that the text must hold, and the statement.
_STATEMENTS = (
    ("identified ", r"identified (?:with \w+ )?by (?=[\"']|\S{1,200};)" + _WORD),
    ("password '", r"password '([^\s']{4,})'"),
    ("@tcp(", r":([^\s:\"'`]{4,200})@tcp\("),
    ("oracle:", r"oracle:\w+:\w+/([^\s\"'`]{4,200})@"),
    ("sqlplus", r"sqlplus (?:-\w+ )*\w+/([^\s`]{4,200})@"),
    ("htpasswd -", r"htpasswd -\w*b\w* (?:\S+ ){1,2}" + _WORD + r"[\"']?(?:\s|\Z)"),
    ("net use", r"net use(?:r \S+|[^\n]{0,200}/user:\S+) " + _WORD),
    ("rabbitmqctl", r"rabbitmqctl (?:add_user|change_password) \S+ " + _WORD),
    ("echo ", r"echo (?:-n )?[\"']?(?:\w+:)?([^\s\"'`]{4,200})[\"']? ?\|[^\n]{0,120}(?:passw|sudo -s|login)"),
    ("&sig=", r"&sig=([\w%+/=]{32,200})"),
    ("curl", r" (?:-u|--user) [\"']?([\w+/=-]{20,200}):[\"']?\s"),
    ("signtool", r"signtool[^\n]{0,200} /p " + _WORD),
    ("wpa_passphrase ", r"wpa_passphrase (?:\"[^\"\n]*\"|\S+) " + _WORD),
    ("snyk auth ", r"snyk auth " + _WORD),
    ("vault login ", r"vault login (?!\w+=)" + _WORD),
    ("sonar.login", r"sonar\.login ?= ?" + _WORD),
    ("gh secret set ", r"gh secret set [^\n]{0,120}(?:-b|--body) " + _WORD),
    ("set password", r"set password for \S+ = (?:password\()?'([^\s']{4,200})'"),
    ("password 0 ", r"password 0 " + _WORD),
    ("enable secret ", r"enable secret (?:0 )?" + _WORD),
    ("community ", r"(?:snmp-server |\br[ow])community " + _WORD),
    ("stats auth ", r"stats auth [\w.-]+:" + _WORD),
    ("insecure-password ", r"insecure-password " + _WORD),
    ("cifs", r"cifs\s[^\n]{0,200}\bpass(?:word)?=([^\s,]{4,200})"),
    ("]:", r"\]:(?:25|465|587) +[\w.@-]+:(\S{4,200})"),
    ("btoa(", r"btoa\([\"'][\w.@-]+:([^\s\"']{4,200})"),
    ("userpwd", r"userpwd(?:,| =>) [\"'][\w.@-]+:([^\s\"']{4,200})"),
    ("basic_auth ", r"basic_auth [\"'][\w.@-]+[\"'], (?=[\"'])" + _WORD),
    (".equals(", r"\"([^\s\"]{4,200})\"\.equals\([\w.]{0,40}(?:password|pwd|secret|apikey)"),
    (".tochararray", r"\.(?:load|init|getkey)\([^\n]{1,80}, \"([^\s\"]{4,200})\"\.tochararray"),
    ("passw", r"passw[^\s,()]{0,30}[\"']\)\)?\.(?:send_?keys|type|fill)\((?=[\"'])" + _WORD),
    (".fill(", r"\.fill\([^\s,]{0,40}passw[^\s,]{0,30}, (?=[\"'])" + _WORD),
    ("twilio", r"\bac[0-9a-f]{32}(?::|[\"'],\s*[\"'])([0-9a-f]{32})\b"),
    ("openweathermap", r"appid=([0-9a-f]{32})\b"),
    ("azurewebsites.net/api", r"[?&]code=([\w%+/=-]{40,200})"),
    ("0x", r"(?:accounts[\"']?: ?\[|wallet\(|from_key\(|keytoaccount\()\s*[\"'](0x[0-9a-f]{64})[\"']"),
    (":5432:", r":5432:[\w*-]+:[\w*-]+:(\S{4,200})"),
)


def protocol_credentials(text: str, lowered: str) -> Iterator[SecretMatch]:
    if "@" in text:
        yield from _in_urls(text)
    for source in _HEADERS:
        for header in pattern(source).finditer(lowered):
            value = text[header.start(1) : header.end(1)]
            if is_random(value, 12) or (is_random(value, 8) and value.endswith("=")):
                in_header = (
                    source[:5] != "basic" or "auth" in lowered[max(0, header.start() - 60) : header.start()]
                )
                sure = in_header and len(value) >= 20 and is_sure(value) and not value.startswith("eyJ")
                yield SecretMatch("authorization header", _stops(sure), *header.span(1))
    for start, end in _in_commands(lowered):
        value = text[start:end]
        plain = pattern(r"[A-Za-z][a-z_.,-]*|[A-Z_]+|[\d:.]+|[$/].*").fullmatch(value)
        if not is_reference(value) and (not plain or is_real_password(value) or is_phrase(value)):
            yield SecretMatch(
                "password or key in a command or call", _stops(is_real_password(value)), start, end
            )


def _in_commands(lowered: str) -> Iterator[tuple[int, int]]:
    for dash in pattern(r"-(?<= -)(?=[pawukt]|-user|-auth)").finditer(lowered):
        command = (
            lowered[max(0, dash.start() - 300) : dash.start()]
            .replace("\r", "")
            .replace("\\\n", " ")
            .rpartition("\n")[2]
        )
        for option, programs in _OPTIONS:
            if (found := pattern(option + _WORD).match(lowered, dash.end())) and pattern(programs).search(
                command
            ):
                yield found.span(1)
    for word, source in _STATEMENTS:
        if word in lowered:
            yield from (found.span(1) for found in pattern(source).finditer(lowered))


def _in_urls(text: str) -> Iterator[SecretMatch]:
    for match in pattern(_URL).finditer(text):
        group = "password" if match["password"] else "token"
        value = match[group]
        if is_reference(value) or is_everyday_word(value) or (group == "token" and not is_random(value)):
            continue
        # A user name alone may be public, as in a Sentry address.
        sure = (
            (group == "password" or match["host"] == "github.com")
            and is_real_password(value)
            and not pattern(_LOCAL_HOST).match(match["host"][:255])
        )
        yield SecretMatch("password in a URL", _stops(sure), *match.span(group))


def _stops(sure: bool) -> Stops:
    return Stops.OUTSIDE_SAMPLES if sure else Stops.NOWHERE
