"""Running every detector over a text."""

from collections.abc import Iterator

from githarness.secrets.assignments import assigned_values
from githarness.secrets.candidates import Candidate
from githarness.secrets.private_keys import private_keys
from githarness.secrets.protocols import protocol_credentials
from githarness.secrets.vendors import vendor_tokens


def scan(text: str) -> Iterator[Candidate]:
    """Candidates may overlap. Those of the more exact detectors come first."""
    # Unlike str.lower, this keeps every offset.
    lowered = text.encode("ascii", "replace").lower().decode()
    yield from private_keys(text)
    yield from vendor_tokens(text)
    yield from protocol_credentials(text, lowered)
    yield from assigned_values(text, lowered)
