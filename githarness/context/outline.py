"""What a file defines and imports. An outline holds names and line numbers, never values."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

# An expression as the names along it: `a.b().c` is ("a", "b", CALL, "c"). Empty when it is anything else.
Chain = tuple[str, ...]
CALL = "()"

Kind = Literal["function", "class", "interface", "value"]


class Parameter(NamedTuple):
    name: str
    required: bool = True
    passed: Literal["position", "either", "keyword", "rest", "keywords"] = "position"


class Definition(NamedTuple):
    name: str
    kind: Kind
    owner: str  # the class, receiver or inline module; empty at the top of a file
    first: int  # with its decorators
    line: int  # of its name
    signature_end: int
    last: int
    parameters: tuple[Parameter, ...] | None = None  # None when they cannot be told
    takes_self: bool = False  # not among the parameters
    type: Chain = ()  # of a value, or of what a function returns
    bases: tuple[Chain, ...] = ()  # an empty chain stands for members that come from somewhere unseen

    @property
    def lines(self) -> range:
        return range(self.first, self.last + 1)

    @property
    def signature(self) -> range:
        return range(self.first, self.signature_end + 1)

    @property
    def is_type(self) -> bool:
        return self.kind in ("class", "interface")

    @property
    def title(self) -> str:
        return f"{self.owner}.{self.name}" if self.owner else self.name


class Import(NamedTuple):
    alias: str  # the name it binds; `*` for everything
    module: str
    name: str  # empty for the module itself
    first: int  # the lines on which it holds; 0 for the whole file
    last: int


@dataclass(frozen=True)
class Outline:
    definitions: tuple[Definition, ...] = ()
    imports: tuple[Import, ...] = ()

    def named(self, name: str, owner: str | None = None) -> list[Definition]:
        return [each for each in self._by_name.get(name, ()) if owner in (None, each.owner)]

    def around(self, line: int) -> list[Definition]:
        """Outermost first."""
        return self._by_line.get(line, [])

    @cached_property
    def _by_name(self) -> dict[str, list[Definition]]:
        index: dict[str, list[Definition]] = {}
        for each in self.definitions:
            index.setdefault(each.name, []).append(each)
        return index

    @cached_property
    def _by_line(self) -> dict[int, list[Definition]]:
        index: dict[int, list[Definition]] = {}
        for each in self.definitions:
            for line in each.lines:
                index.setdefault(line, []).append(each)
        return index

    @classmethod
    def from_json(cls, data: Any) -> "Outline":
        definitions = (
            each._replace(
                parameters=None if each.parameters is None else tuple(map(Parameter._make, each.parameters)),
                type=tuple(each.type),
                bases=tuple(map(tuple, each.bases)),
            )
            for each in map(Definition._make, data[0])
        )
        return cls(tuple(definitions), tuple(map(Import._make, data[1])))
