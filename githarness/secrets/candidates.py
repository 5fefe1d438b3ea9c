"""What every detector returns. All candidates are masked; `Stops` says which also stop a commit."""

from enum import Enum
from typing import NamedTuple

MASK = "[masked-secret]"


class Stops(Enum):
    ANYWHERE = "anywhere"
    OUTSIDE_SAMPLES = "outside tests, fixtures and examples"
    IN_CONFIGURATION = "outside samples and source code, where an unquoted value is an expression"
    NOWHERE = "nowhere"


class SecretMatch(NamedTuple):
    kind: str
    stops: Stops
    start: int
    end: int
    # A private key is masked piece by piece, so that its lines and their quotes survive.
    pieces: tuple[tuple[int, int], ...] = ()
