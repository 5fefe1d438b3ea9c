"""The reasons that a team gave for dismissing findings. Reflection is shown those that bear on a new one."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Precedent:
    """A dismissed finding. Its texts are masked. The policy records no path or title."""

    id: str
    path: str
    title: str
    reason: str
