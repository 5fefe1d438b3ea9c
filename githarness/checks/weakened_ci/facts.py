"""What one version of a configuration file says about checking. Two of these are compared."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

# "several" runs checks of any kind, like `tox`. "unknown" may do so, like `./ci.sh`.
Kind = Literal["test", "lint", "type", "security", "githarness", "several", "unknown"]


@dataclass(frozen=True)
class Check:
    kind: Kind
    tool: str
    line: int
    targets: tuple[str, ...] = ()
    filters: frozenset[str] = frozenset()  # options that leave tests out
    muted: str | None = None  # why it cannot fail
    muted_at: int | None = None

    @property
    def identity(self) -> tuple[str, ...]:
        return (self.tool, *self.targets)


class Switch(NamedTuple):
    """A setting that weakens checking by being there."""

    title: str
    value: str
    line: int


class Floor(NamedTuple):
    """The least coverage that passes."""

    name: str
    value: float
    line: int


@dataclass
class Facts:
    checks: list[Check] = field(default_factory=list)
    switches: list[Switch] = field(default_factory=list)
    floors: list[Floor] = field(default_factory=list)
    test_paths: dict[str, int] = field(default_factory=dict)  # each with its line
    triggers: set[str] = field(default_factory=set)
    triggers_line: int = 1
    readable: bool = True

    @property
    def live(self) -> list[Check]:
        return [check for check in self.checks if not check.muted]
