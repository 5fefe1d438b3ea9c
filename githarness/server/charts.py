"""The numbers behind a chart of stacked daily bars."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from githarness.server.figures import Cost

COLOURS = 6
RUN_STATUSES = ("SUCCEEDED", "FAILED", "BLOCKED", "CANCELED", "RUNNING", "QUEUED")


@dataclass(frozen=True)
class Series:
    name: str | None
    style: str
    values: Mapping[str, float]  # by date


@dataclass(frozen=True)
class Chart:
    dates: list[str]
    series: list[Series]
    is_money: bool = False
    unpriced: Mapping[str, int] = field(default_factory=dict)  # calls, by date

    @property
    def tallest(self) -> float:
        return max(sum(each.values.get(date, 0) for each in self.series) for date in self.dates)

    @property
    def top(self) -> float:
        """A round number, with a round half, that no bar passes."""
        tallest = max(self.tallest, 0.02 if self.is_money else 2)
        unit = 10.0 ** math.floor(math.log10(tallest))
        return next(step * unit for step in (1, 2, 4, 6, 8, 10) if step * unit >= tallest)


def run_chart(dates: list[str], counts: Mapping[str, Mapping[str, int]]) -> Chart:
    return Chart(dates, [Series(each.lower(), each, counts[each]) for each in RUN_STATUSES if each in counts])


def cost_chart(dates: list[str], costs: Mapping[str | None, Mapping[str, Cost]]) -> Chart:
    """The first few get a colour each, and the rest share one."""
    series, unpriced = [], dict.fromkeys(dates, 0)
    rest: dict[str, float] = {}
    for place, (name, days) in enumerate(costs.items()):
        values = {} if place < COLOURS else rest
        for date, cost in days.items():
            values[date] = values.get(date, 0) + cost.usd
            unpriced[date] = unpriced.get(date, 0) + cost.unpriced
        if values is not rest:
            series.append(Series(name, f"series-{place}", values))
    return Chart(dates, [*series, Series("all others", "others", rest)] if rest else series, True, unpriced)
