"""Credentials in URLs, authorization headers and command lines."""

from collections.abc import Iterator

from githarness.secrets.candidates import SecretMatch, Stops
from githarness.secrets.values import (
    is_everyday_word,
    is_random,
    is_reference,
    is_stand_in,
    is_strong_password,
)
from githarness.text import pattern

_URL = r"://(?:[^\s:/@\"'`]{0,200}+:(?P<password>[^\s/\"'`]{1,300})|(?P<token>[\w-]{20,300}+))@(?P<host>[\w.${\[-]+)"
_LOCAL_HOST = r"localhost|127\.|0\.0\.0\.0|(?:.*\.)?example\.\w+$|.*\.(?:test|invalid|example)$"
_HEADERS = (
    ("bearer ", r"bearer +([\w.~+/-]{8,}+=*)"),
    ("basic ", r"basic +([a-z0-9+/]{8,}+=*)"),
    (
        "authorization",
        r"authorization[\"'\]]{0,2} ?[:=,] ?[\"']?(?:token|bot|api-?key|key) +([\w.~+/-]{8,}+=*)",
    ),
)
_COMMANDS = (
    ("curl ", r" (?:-u|--user) [\"']?[\w.@-]{1,80}:([^\s\"'`]{4,})"),
    ("mysql", r"mysql\w{0,8} [^\n]{0,120}? -p[\"']?([^\s\"'`]{4,})"),
    ("--", r"--(?:password|token|api-key|client-secret) [\"']?([^\s\"'`-][^\s\"'`]{5,})"),
    ("identified by", r"identified by '([^\s']{4,})'"),
    ("password '", r" password '([^\s']{4,})'"),
)


def protocol_credentials(text: str, lowered: str) -> Iterator[SecretMatch]:
    if "://" in text and "@" in text:
        yield from _in_urls(text)
    for literal, source in _HEADERS:
        for start, end in _spans(lowered, literal, source):
            value = text[start:end]
            if is_random(value, 12) or (is_random(value, 8) and value.endswith("=")):
                sure = len(value) >= 20 and not is_stand_in(value) and not value.startswith("eyJ")
                in_header = literal == "bearer " or "auth" in lowered[max(0, start - 60) : start]
                yield SecretMatch("authorization header", _stops(sure and in_header), start, end)
    for literal, source in _COMMANDS:
        for start, end in _spans(lowered, literal, source):
            value = text[start:end]
            if not is_reference(value) and not pattern(r"[A-Za-z][a-z_.,-]*|[A-Z_]+").fullmatch(value):
                yield SecretMatch("password in a command", _stops(_is_sure(value)), start, end)


def _spans(lowered: str, literal: str, source: str) -> list[tuple[int, int]]:
    return [match.span(1) for match in pattern(source).finditer(lowered)] if literal in lowered else []


def _in_urls(text: str) -> Iterator[SecretMatch]:
    for match in pattern(_URL).finditer(text):
        group = "password" if match["password"] else "token"
        value = match[group]
        if is_reference(value) or is_everyday_word(value) or (group == "token" and not is_random(value)):
            continue
        # A user name alone may be public, as in a Sentry address.
        sure = group == "password" and _is_sure(value) and not pattern(_LOCAL_HOST).match(match["host"][:255])
        yield SecretMatch("password in a URL", _stops(sure), *match.span(group))


def _is_sure(value: str) -> bool:
    return (is_random(value, 14) or is_strong_password(value)) and not is_stand_in(value)


def _stops(sure: bool) -> Stops:
    return Stops.OUTSIDE_SAMPLES if sure else Stops.NOWHERE
