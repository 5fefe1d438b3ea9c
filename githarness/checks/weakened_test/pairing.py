"""Which test, or which claim, became which."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Mapping
from itertools import islice
from typing import Generic, TypeVar

from githarness.checks.weakened_test.outline import Outline, Unit
from githarness.checks.weakened_test.tokens import terms, text_of

Item = TypeVar("Item")

_MAX_CANDIDATES = 60  # so that common terms do not make the search quadratic
_SAME_TEST = 0.6


class Pairing(Generic[Item]):
    """Each step pairs some of what earlier steps left over."""

    def __init__(self, old: Iterable[Item], new: Iterable[Item]) -> None:
        self.old, self.new = list(old), list(new)
        self.pairs: list[tuple[Item, Item]] = []

    def by_key(self, key: Callable[[Item], Hashable]) -> None:
        if not self.old:
            return
        waiting: dict[Hashable, deque[int]] = defaultdict(deque)
        for index, item in enumerate(self.new):
            waiting[key(item)].append(index)
        self._take(
            {at: queue.popleft() for at, item in enumerate(self.old) if (queue := waiting.get(key(item)))}
        )

    def by_likeness(self, terms_of: Callable[[Item], frozenset[str]], least: float) -> None:
        if not self.old:
            return
        new_terms = [terms_of(item) for item in self.new]
        holders = defaultdict(list)
        for index, each in enumerate(new_terms):
            for term in each:
                holders[term].append(index)
        scored = []
        for at, item in enumerate(self.old):
            own = terms_of(item)
            rarest_first = sorted(own, key=lambda term: (len(holders[term]), term))
            candidates = (index for term in rarest_first for index in holders[term])
            for index in set(islice(candidates, _MAX_CANDIDATES)):
                scored.append((-len(own & new_terms[index]) / len(own | new_terms[index]), at, index))
        chosen: dict[int, int] = {}
        taken = set()
        for score, at, index in sorted(scored):
            if -score >= least and at not in chosen and index not in taken:
                chosen[at] = index
                taken.add(index)
        self._take(chosen)

    def _take(self, chosen: dict[int, int]) -> None:
        taken = set(chosen.values())
        self.pairs += [(self.old[at], self.new[index]) for at, index in sorted(chosen.items())]
        self.old = [item for at, item in enumerate(self.old) if at not in chosen]
        self.new = [item for index, item in enumerate(self.new) if index not in taken]


def pair_units(old: list[Unit], new: list[Unit], renamed: Mapping[Outline, str]) -> Pairing[Unit]:
    def path(unit: Unit) -> str:
        return renamed.get(unit.file, unit.file.version.path)

    pairing = Pairing(*([unit for unit in side if unit.kind != "suite"] for side in (old, new)))
    pairing.by_key(lambda unit: (path(unit), unit.full_name, unit.content))
    pairing.by_key(lambda unit: (unit.name, text_of(unit.body)))
    pairing.by_key(lambda unit: (path(unit), unit.full_name, unit.kind == "data"))
    pairing.by_key(lambda unit: unit.source.of(unit.body) if unit.kind != "data" and unit.body else unit)
    pairing.by_key(lambda unit: (unit.name, unit.kind))
    pairing.by_likeness(
        lambda unit: terms(unit.source.of(unit.body) if unit.kind == "test" else ()), _SAME_TEST
    )
    return pairing
