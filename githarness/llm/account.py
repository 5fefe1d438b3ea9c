"""A run's tokens and money. The limits hold however many calls, and runs, are under way."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from githarness.llm.errors import OutOfBudget
from githarness.llm.ledger import Ledger, LedgerError, Totals
from githarness.llm.prices import price
from githarness.llm.routing import Model
from githarness.report.model import Usage
from githarness.report.wording import money
from githarness.settings import CostSettings

log = logging.getLogger(__name__)

_SETTLING_SECONDS = 10  # a hold outlasts the deadline, at which its call is abandoned and billed


@dataclass(frozen=True, eq=False)
class Reservation:
    model: Model
    input_tokens: int
    output_tokens: int
    usd: float
    hold: int | None  # in the ledger


class Account:
    def __init__(self, limits: CostSettings, ledger: Ledger) -> None:
        self._limits = limits
        self._ledger = ledger
        self._lock = threading.Lock()
        self._held: set[Reservation] = set()
        self._spent = Totals()
        self._ledger_problem: str | None = None
        self.usage = Usage()

    @property
    def alert(self) -> str | None:
        spent, budget = self._spent.month, self._limits.monthly_budget
        if self._ledger_problem:
            return f"Spending was not fully recorded or held to the monthly budget. {self._ledger_problem}"
        if self.usage.cost_usd != 0 and self._limits.alerts_at(spent):
            return (
                f"{money(spent)} of this month's {money(budget)} is spent; `githarness cost` shows on what."
            )
        return None

    def reserve(
        self, model: Model, input_tokens: int, most: int, least: int, seconds: float
    ) -> Reservation | None:
        """Set aside the longest reply that can be paid for. None: other calls must settle first."""
        limits, input_price = self._limits, price(model, input_tokens, 0)
        input_usd = input_price or 0.0
        usd_per_token = (price(model, input_tokens, 1) or 0.0) - input_usd
        with self._lock:
            if input_price != 0 and not self._ledger_problem:
                with self._surviving_the_ledger():
                    self._spent = self._ledger.spent()
            tokens = (
                limits.per_task_tokens - self.usage.input_tokens - self.usage.output_tokens - input_tokens
            )
            task_usd = limits.per_task_limit - self._spent.run - input_usd
            month_usd = limits.monthly_budget - self._spent.month - input_usd
            usd_left = min(task_usd, month_usd)
            granted = min(most, tokens, int(usd_left / usd_per_token) if usd_per_token else most)
            if input_price is None and month_usd <= 0:  # an unknown price is not a price of 0
                raise self._month_spent()
            if granted < least:
                if granted == tokens:
                    raise _task_spent(f"`cost.per_task_tokens` ({limits.per_task_tokens:,})")
                if month_usd < task_usd:
                    raise self._month_spent()
                raise _task_spent(f"`cost.per_task_limit` ({limits.per_task_limit:g} USD)")
            tokens -= sum(held.input_tokens + held.output_tokens for held in self._held)
            usd_left -= sum(held.usd for held in self._held)
            if self._held and (granted > tokens or (usd_per_token and granted * usd_per_token > usd_left)):
                return None
            usd, hold = input_usd + granted * usd_per_token, None
            if usd_per_token and not self._ledger_problem:
                with self._surviving_the_ledger():
                    ceilings = Totals(limits.monthly_budget, limits.per_task_limit)
                    if not (hold := self._ledger.hold(usd, ceilings, seconds + _SETTLING_SECONDS)):
                        return None
            reservation = Reservation(model, input_tokens, granted, usd, hold)
            self._held.add(reservation)
            return reservation

    def settle(self, reservation: Reservation, stage: str, used: Usage) -> None:
        with self._lock:
            self._held.remove(reservation)
            self.usage += used
            self._spent = Totals(*(usd + (used.cost_usd or 0.0) for usd in self._spent))
            if not self._ledger_problem:
                with self._surviving_the_ledger():
                    self._spent = self._ledger.settle(reservation.hold, stage, reservation.model.label, used)

    @contextmanager
    def _surviving_the_ledger(self) -> Iterator[None]:
        """Without it the run goes on, under the limits as far as it knows them."""
        try:
            yield
        except LedgerError as problem:
            log.debug("%s", problem)
            self._ledger_problem = str(problem)

    def _month_spent(self) -> OutOfBudget:
        return OutOfBudget(
            f"The next model call would exceed `cost.monthly_budget` ({self._limits.monthly_budget:g} USD, with "
            f"{money(self._spent.month)} spent); raise it in your own settings or with "
            "GITHARNESS_COST_MONTHLY_BUDGET, or use a local model."
        )


def _task_spent(limit: str) -> OutOfBudget:
    return OutOfBudget(
        f"The next model call would exceed {limit}; raise it in your own settings or do less at once."
    )
