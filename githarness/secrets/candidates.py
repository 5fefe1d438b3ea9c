"""What every detector returns. All candidates are masked; `Stops` says which also stop a commit."""

import re
from enum import Enum
from functools import cache
from typing import NamedTuple

MASK = "[masked-secret]"


class Stops(Enum):
    ANYWHERE = "anywhere"
    OUTSIDE_SAMPLES = "outside tests, fixtures and examples"
    IN_CONFIGURATION = "outside samples and source code, where an unquoted value is an expression"
    NOWHERE = "nowhere"


class Candidate(NamedTuple):
    kind: str
    stops: Stops
    start: int
    end: int
    # A private key is masked piece by piece, so that its lines and their quotes survive.
    pieces: tuple[tuple[int, int], ...] = ()


@cache
def pattern(source: str) -> re.Pattern[str]:
    """Compiled on first use: most runs need few of the patterns."""
    return re.compile(source, re.ASCII)
