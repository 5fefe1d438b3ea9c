"""What a name says about the value that it is given."""

from enum import StrEnum
from functools import lru_cache

from githarness.text import pattern

# One of these is in every name that `kind_of` knows.
KEYWORDS = (
    *("pass", "pw", "secret", "token", "key", "auth", "cred", "salt", "securestring", "psk", "mnemonic"),
    *("senha", "contrasena", "clave", "seed_phrase", "seedphrase", "pepper", "bearer", "_pat", "api_hash"),
)


class Kind(StrEnum):
    PASSWORD = "password"
    SECRET = "secret value"
    DOUBTFUL = "possible secret"  # masked if it is random, but it stops nothing


_QUALIFIERS = (
    r"(?:_(?:\d+|v|base|value|str|(?<!secure_)string|b_64|hex|bytes|plain|text|prod|production|live|staging|dev|old|new"
    r"|default|primary|secondary|(?<=key_)data))*$"
)
_PASSWORD = (
    r"(?:password|passwd|pass_?phrase|(?:_|store|key|require|db|ssh)pass|pwd|_(?:db|root|bind)?pw"
    r"|_masterauth|_psk|_mnemonic|_seed_phrase|_secure_string|_senha|_contrasena|_clave|_passwort|_mot_de_passe)s?"
)
_SECRET = (
    r"(?:secret|token|credential|_cred|auth|_authorization|_secret_id|_pepper|_bearer|[a-z]_pat|_api_hash"
    r"|(?:api|access|secret|private|auth|app|client|master|signing|encryption|license|account|subscription|service|admin|hmac"
    r"|jwt|aes|session|webhook|deploy|consumer|shared)_?key)s?"
)
_NOT_SECRET = (
    r"_(?:public|pub|publishable|anon|page|next|continuation|csrf|xsrf|sync|hashed|encrypted|sealed|cancel"
    r"|verification|example|sample|dummy|fake|mock|test|mixpanel|docsearch)_|_(?:site|search(?:_only)?(?:_api)?)_?key"
    r"|^_(?:get|find|load|read|fetch|delete|remove|revoke|has|is|check|validate|verify|parse|decode|existing)_"
    r"|_(?:forgot|show|hide|enter|invalid|wrong)_|_client_token$|^_tokens$"
)
# Keys that are not credentials.
_OTHER_KEY = (
    r"(?:^|cache|primary|foreign|partition|sort|row|object|s_3|file|idempotency|vapid|application_server|"
    r"write|pusher|signature|redis|product|_m|dedup\w*|unique|gpg|pgp"
    r"|apt|repo|host|storage|lock|map|index|item|message|translation|project|instrumentation|socket|kms|captcha|verify|\d)_keys?$"
)
# A name that ends so tells something about a credential, and does not hold it.
_ABOUT = (
    r"_(?:ids?|sid|name|ur[il]|path|file|dir|type|hash|digest|sha|md|checksum|fingerprint|address|addr|arn|ref"
    r"|version|prefix|suffix|header|field|label|hint|regexp?|re|pattern|format|chars|charset|alphabet|salt|iv"
    r"|nonce|contract|mint|program|uuid|guid|endpoint|enc|encrypted|cipher|ciphertext|example|placeholder)$"
)


@lru_cache(maxsize=4096)
def kind_of(name: str) -> Kind | None:
    words = "_" + "_".join(pattern(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+").findall(name)).lower()
    words = pattern(_QUALIFIERS).sub("", words) or words
    kind = _kind_by_ending(words)
    if not kind and not pattern(_ABOUT).search(words):
        # As in API_KEY_WEATHER.
        head = words.rpartition("_")[0]
        kind = (
            Kind.SECRET
            if name.isupper() and pattern("(?:password|secret|token|api_key)$").search(head)
            else None
        )
    return Kind.DOUBTFUL if kind and pattern(_NOT_SECRET).search(words) else kind


def _kind_by_ending(words: str) -> Kind | None:
    if pattern(_PASSWORD + "$").search(words):
        return Kind.PASSWORD
    if pattern(_SECRET + "$").search(words):
        return Kind.SECRET
    if words.endswith("_key") and not pattern(_OTHER_KEY).search(words):
        return Kind.SECRET
    return Kind.DOUBTFUL if words.endswith("_salt") else None
