"""The daily charts, as stacked bars."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from githarness.server.dashboard.stats import CostTotal, Group
from githarness.server.db.outcomes import OUTCOMES

COLOURS = 6
RUN_STATUSES = (*OUTCOMES, "running", "queued")


@dataclass(frozen=True)
class Series:
    name: str
    style: str
    values: Mapping[str, float]  # by date
    filters: Mapping[str, str] = field(default_factory=dict)  # those that list its rows


@dataclass(frozen=True)
class Chart:
    series: list[Series]
    is_money: bool = False
    unpriced: Mapping[str, int] = field(default_factory=dict)  # calls, by date

    @property
    def tallest(self) -> float:
        dates = {date for series in self.series for date in series.values}
        return max((sum(series.values.get(date, 0) for series in self.series) for date in dates), default=0)

    @property
    def top(self) -> float:
        """A round number, with a round half, that no bar passes."""
        tallest = max(self.tallest, 0.02 if self.is_money else 2)
        unit = 10.0 ** math.floor(math.log10(tallest))
        return next(step * unit for step in (1, 2, 4, 6, 8, 10) if step * unit >= tallest)


def run_chart(counts: Mapping[str, Mapping[str, int]]) -> Chart:
    shown = [name for name in RUN_STATUSES if name in counts]
    return Chart([Series(name.replace("-", " "), name, counts[name], {"status": name}) for name in shown])


def cost_chart(costs: Mapping[Group, Mapping[str, CostTotal]]) -> Chart:
    """Daily cost. The first `COLOURS` groups get a colour each, and the rest share one."""
    series = []
    unpriced: dict[str, int] = {}
    rest: dict[str, float] = {}
    for place, (group, days) in enumerate(costs.items()):
        values = {} if place < COLOURS else rest
        for date, cost in days.items():
            values[date] = values.get(date, 0) + cost.usd
            unpriced[date] = unpriced.get(date, 0) + cost.unpriced
        if values is not rest:
            series.append(Series(group.label, f"series-{place}", values, {group.filter: group.value}))
    return Chart([*series, Series("all others", "others", rest)] if rest else series, True, unpriced)
