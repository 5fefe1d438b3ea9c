"""Running every detector over a text."""

from functools import lru_cache

from githarness.secrets.assignments import assigned_values
from githarness.secrets.candidates import SecretMatch
from githarness.secrets.private_keys import private_keys
from githarness.secrets.protocols import protocol_credentials
from githarness.secrets.vendors import vendor_tokens

_LARGE_TEXT = 500_000


def scan(text: str) -> tuple[SecretMatch, ...]:
    """Candidates may overlap. Those of the more exact detectors come first."""
    return (_scan_large if len(text) > _LARGE_TEXT else _scan_small)(text)


def _scan(text: str) -> tuple[SecretMatch, ...]:
    # Unlike str.lower, this keeps every offset.
    lowered = text.encode("ascii", "replace").lower().decode()
    return (
        *private_keys(text),
        *vendor_tokens(text),
        *protocol_credentials(text, lowered),
        *assigned_values(text, lowered),
    )


# A file is checked, and then masked. The cache holds the text too.
_scan_small, _scan_large = lru_cache(maxsize=64)(_scan), lru_cache(maxsize=3)(_scan)
