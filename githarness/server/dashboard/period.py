"""The stretch of UTC days that a page covers."""

from calendar import monthrange
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta

from githarness.server.db.schema import now

_MOST_DAYS = 366


@dataclass(frozen=True)
class Period:
    name: str  # as an address gives it
    label: str
    first: date
    days: int

    @classmethod
    def parse(cls, name: str) -> "Period":
        """Read a number of days up to today, a month (`2030-01`) or a day. Raise `ValueError` for the rest."""
        if name.isdecimal() and 1 <= (days := int(name)) <= _MOST_DAYS:
            label = "Today" if days == 1 else f"Last {days} days"
            return cls(str(days), label, now().date() - timedelta(days - 1), days)
        is_month = name.count("-") == 1
        first = datetime.strptime(name, "%Y-%m" if is_month else "%Y-%m-%d").date()
        if not 2000 <= first.year < 3000:
            raise ValueError(name)
        if is_month:
            return cls(f"{first:%Y-%m}", f"{first:%B %Y}", first, monthrange(first.year, first.month)[1])
        return cls(str(first), str(first), first, 1)

    @classmethod
    def month(cls, months_ago: int = 0) -> "Period":
        year, month = divmod(now().year * 12 + now().month - 1 - months_ago, 12)
        return cls.parse(f"{year}-{month + 1}")

    @property
    def start(self) -> datetime:
        return datetime.combine(self.first, time())

    @property
    def end(self) -> datetime:
        return self.start + timedelta(self.days)

    @property
    def dates(self) -> list[str]:
        return [str(self.first + timedelta(offset)) for offset in range(self.days)]

    def choices(self) -> list["Period"]:
        """The usual periods, and this one."""
        usual = [*map(Period.parse, ("1", "7", "30", "90", "365")), *map(Period.month, range(12))]
        return usual if self in usual else [self, *usual]
