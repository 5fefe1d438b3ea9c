"""Credentials with a known format: vendors' tokens, and those in URLs, headers and command lines."""

from collections.abc import Iterator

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

_ALNUM = "[A-Za-z0-9]"
_HEX = "[0-9a-f]"
_URL64 = r"[\w-]"
_BASE64 = "[A-Za-z0-9+/]"

# Kind, the literal the token starts with, the rest. The first row to claim a token names it.
# A repeat that something must follow is bounded, so that a failed match costs a constant.
_FORMATS = (
    ("AWS access key", "AKIA", "[A-Z0-9]{16}"),
    ("AWS access key", "ASIA", "[A-Z0-9]{16}"),
    ("AWS Bedrock key", "ABSK", _BASE64 + "{100,}=*"),
    ("GitHub token", "gh", f"[pousr]_{_ALNUM}{{36,}}"),
    ("GitHub token", "github_pat_", r"\w{50,}"),
    ("GitLab token", "gl", rf"(?:pat|dt|rt|ptt|cbt|oas|agent|soat)-{_URL64}{{20,}}(?:\.\w+)*"),
    ("Slack token", "xox", r"[abeprs]-\d[A-Za-z0-9-]{20,}"),
    ("Slack token", "xapp-", r"\d-[A-Za-z0-9-]{30,}"),
    ("Slack webhook", "hooks.slack.com/", r"(?:services|workflows|triggers)/[A-Z0-9/]{16,60}/\w{20,}"),
    ("Discord webhook", "discord", rf"(?:app)?\.com/api/webhooks/\d{{17,20}}/{_URL64}{{60,}}"),
    ("Stripe key", "sk_", f"(?:live|test)_{_ALNUM}{{20,}}"),
    ("Stripe key", "rk_", f"(?:live|test)_{_ALNUM}{{20,}}"),
    ("Stripe webhook secret", "whsec_", _BASE64 + "{32,}=*"),
    ("Anthropic API key", "sk-", f"ant-{_URL64}{{32,}}"),
    ("OpenRouter API key", "sk-", f"or-v1-{_HEX}{{48,}}"),
    ("DeepSeek API key", "sk-", _HEX + "{32}"),
    ("OpenAI API key", "sk-", f"(?:(?:proj|svcacct|admin|None)-{_URL64}{{32,}}|{_ALNUM}{{32,}})"),
    ("Groq API key", "gsk_", _ALNUM + "{48,}"),
    ("xAI API key", "xai-", _ALNUM + "{60,}"),
    ("Perplexity API key", "pplx-", _ALNUM + "{40,}"),
    ("Replicate token", "r8_", _ALNUM + "{37}"),
    ("Hugging Face token", "hf_", _ALNUM + "{34,}"),
    ("Google API key", "AIza", _URL64 + "{35}"),
    ("Google OAuth secret", "GOCSPX-", _URL64 + "{28}"),
    ("Google OAuth token", "ya29.", r"[\w.-]{40,}"),
    ("Azure storage key", "AccountKey=", f"(?P<value>{_BASE64}{{86}}==)"),
    ("Azure access key", "SharedAccessKey=", f"(?P<value>{_BASE64}{{43}}=)"),
    ("npm token", "npm_", _ALNUM + "{36}"),
    ("PyPI token", "pypi-", f"Ag{_URL64}{{50,}}"),
    ("RubyGems key", "rubygems_", _HEX + "{48}"),
    ("Docker Hub token", "dckr_", f"[po]at_{_URL64}{{27,}}"),
    ("SendGrid key", "SG.", rf"{_URL64}{{22}}\.{_URL64}{{43}}"),
    ("Twilio key", "SK", _HEX + "{32}"),
    ("Shopify token", "shp", f"(?:at|ca|pa|ss)_{_HEX}{{32}}"),
    ("Square token", "sq0", f"(?:atp|csp)-{_URL64}{{22,}}"),
    ("DigitalOcean token", "dop_v1_", _HEX + "{64}"),
    ("Databricks token", "dapi", _HEX + "{32}"),
    ("Vault token", "hvs.", _URL64 + "{24,}"),
    ("Grafana token", "glsa_", r"\w{41}"),
    ("Sentry token", "sntry", r"[su]_[\w+/=]{60,}"),
    ("Linear API key", "lin_api_", _ALNUM + "{40}"),
    ("Postman key", "PMAK-", f"{_HEX}{{24}}-{_HEX}{{34}}"),
    ("Atlassian token", "ATATT3", r"[\w=-]{100,}"),
    ("Supabase key", "sb_secret_", _URL64 + "{30,}"),
    ("age secret key", "AGE-SECRET-KEY-1", "[A-Z0-9]{58}"),
)
# Kind, a literal inside the token, the whole token.
_INFIXED = (
    ("Telegram bot token", ":AA", rf"(?<!\d)\d{{8,10}}:AA{_URL64}{{32,33}}(?!{_URL64})"),
    ("Azure client secret", "Q~", r"(?<![\w~.-])[\w~.-]{3}\dQ~[\w~.-]{31,34}(?![\w~.-])"),
)
_JWT = r"eyJ(?<![\w-]eyJ)[\w-]{10,}+\.eyJ[\w-]{4,}+\.[\w-]{16,}"
_JWT_SAMPLE_SUBJECT = ".eyJzdWIiOiIxMjM0NTY3ODkw"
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


def vendor_tokens(text: str) -> Iterator[SecretMatch]:
    # Every token is a long unbroken run, and most source files hold few of those.
    runs = " ".join(run for run in text.split() if len(run) >= 20)
    for kind, prefix, rest in _FORMATS:
        if prefix not in runs:
            continue
        for match in pattern(f"{prefix.replace('.', '[.]')}(?:{rest})(?!{_ALNUM})").finditer(text):
            if _starts_a_word(text, match.start()):
                start, end = match.span(match.lastgroup or 0)
                yield SecretMatch(
                    kind,
                    _stops(text[start:end], text[match.start() + len(prefix) : end]),
                    start,
                    end,
                )
    for kind, infix, whole in _INFIXED:
        if infix in runs:
            for match in pattern(whole).finditer(text):
                yield SecretMatch(kind, _stops(match[0], match[0]), *match.span())
    if "eyJ" in runs:
        for match in pattern(_JWT).finditer(text):
            sample = _JWT_SAMPLE_SUBJECT in match[0] or not is_random(match[0].rpartition(".")[2])
            yield SecretMatch(
                "JSON web token", Stops.NOWHERE if sample else Stops.OUTSIDE_SAMPLES, *match.span()
            )


def _starts_a_word(text: str, start: int) -> bool:
    """Also true after an escape, such as a string's \\n, a URL's %3D or a terminal code."""
    before = text[max(0, start - 8) : start]
    return not pattern(_ALNUM).match(before[-1:]) or bool(
        pattern(r"(?:\\[nrt]|%[0-9A-F]{2}|\[[\d;?]*[A-Za-z])\Z").search(before)
    )


def _stops(token: str, body: str) -> Stops:
    # Short tokens can be pronounceable by chance, so only plain lower-case words are let through.
    wordy = not is_random(body) and bool(pattern(r"[a-z]{3}[-_][a-z]{3,12}[-_][a-z]{3}").search(body))
    return Stops.NOWHERE if wordy or is_stand_in(token) else Stops.ANYWHERE


def protocol_credentials(text: str, lowered: str) -> Iterator[SecretMatch]:
    if "://" in text and "@" in text:
        yield from _in_urls(text)
    for literal, source in _HEADERS:
        for start, end in _spans(lowered, literal, source):
            value = text[start:end]
            if is_random(value, 12) or (is_random(value, 8) and value.endswith("=")):
                sure = len(value) >= 20 and not is_stand_in(value) and not value.startswith("eyJ")
                in_header = literal == "bearer " or "auth" in lowered[max(0, start - 60) : start]
                yield SecretMatch("authorization header", _protocol_stops(sure and in_header), start, end)
    for literal, source in _COMMANDS:
        for start, end in _spans(lowered, literal, source):
            value = text[start:end]
            if not is_reference(value) and not pattern(r"[A-Za-z][a-z_.,-]*|[A-Z_]+").fullmatch(value):
                yield SecretMatch("password in a command", _protocol_stops(_is_sure(value)), start, end)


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
        yield SecretMatch("password in a URL", _protocol_stops(sure), *match.span(group))


def _is_sure(value: str) -> bool:
    return (is_random(value, 14) or is_strong_password(value)) and not is_stand_in(value)


def _protocol_stops(sure: bool) -> Stops:
    return Stops.OUTSIDE_SAMPLES if sure else Stops.NOWHERE
