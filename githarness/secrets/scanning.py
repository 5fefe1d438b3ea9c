"""Running every detector over a text."""

from functools import lru_cache

from githarness.secrets.assignments import assigned_values
from githarness.secrets.candidates import Candidate
from githarness.secrets.private_keys import private_keys
from githarness.secrets.protocols import protocol_credentials
from githarness.secrets.vendors import vendor_tokens


@lru_cache(maxsize=64)  # a file is checked, and then masked
def scan(text: str) -> tuple[Candidate, ...]:
    """Candidates may overlap. Those of the more exact detectors come first."""
    # Unlike str.lower, this keeps every offset.
    lowered = text.encode("ascii", "replace").lower().decode()
    return (
        *private_keys(text),
        *vendor_tokens(text),
        *protocol_credentials(text, lowered),
        *assigned_values(text, lowered),
    )
