"""The limits of one run: time, tokens and money. They hold however many calls and runs are under way."""

import logging
import os
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager, contextmanager
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeVar

from githarness.llm.errors import OutOfBudget, OutOfTime
from githarness.llm.ledger import Ledger, LedgerError, Totals
from githarness.llm.prices import highest_price, price
from githarness.llm.routing import Model
from githarness.report.model import Usage
from githarness.report.wording import money
from githarness.settings import CostSettings

log = logging.getLogger(__name__)

T = TypeVar("T")

SMALLEST_REPLY = 256
_POLL_SECONDS = 0.05
_SETTLING_SECONDS = 10  # a hold must outlast the deadline, when its call is abandoned and billed


def estimate_tokens(text: str) -> int:
    """Errs high: three ASCII characters to a token, and a token for each further byte of the rest."""
    extra_bytes = len(text.encode("utf-8", "replace")) - len(text)
    return (len(text) + 2) // 3 + extra_bytes


@dataclass(frozen=True)
class Tokens:
    input: int
    output: int
    cached: int = 0  # of the input, read from the provider's cache
    written: int = 0  # of the input, written to that cache


@dataclass(frozen=True, eq=False)
class Reservation:
    model: Model
    input_tokens: int
    output_tokens: int
    usd: float
    hold: int | None  # in the ledger


class Clock:
    """A run's time. `now` counts from the start and leaves out pauses."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._pauses = 0
        self._banked = 0.0
        self._since = self.monotonic()

    def monotonic(self) -> float:
        return time.monotonic()

    def sleep(self, seconds: float, interrupt: threading.Event | None = None) -> None:
        (interrupt or threading.Event()).wait(min(seconds, threading.TIMEOUT_MAX))

    def now(self) -> float:
        with self._lock:
            return self._banked + (0 if self._pauses else self.monotonic() - self._since)

    @contextmanager
    def paused(self) -> Iterator[None]:
        with self._lock:
            self._banked += 0 if self._pauses else self.monotonic() - self._since
            self._pauses += 1
        try:
            yield
        finally:
            with self._lock:
                self._pauses -= 1
                self._since = self.monotonic()


class Budget:
    def __init__(
        self,
        cost: CostSettings,
        seconds: float,
        *,
        run_id: str = "",
        repository: Path | None = None,
        clock: Clock | None = None,
    ) -> None:
        """Budgets with the same `run_id` share `cost.per_task_limit`, in whichever process."""
        self._account = _Account(cost, Ledger(run_id or os.urandom(6).hex(), repository))
        self.clock = clock or Clock()
        self._seconds = self._end = seconds

    @property
    def usage(self) -> Usage:
        return self._account.usage

    @property
    def alert(self) -> str | None:
        """A note for the report: the month has passed its alert threshold, or the ledger cannot be used."""
        return self._account.alert

    @property
    def seconds_left(self) -> float:
        return max(0.0, self._end - self.clock.now())

    def within(self, seconds: float) -> Self:
        """A view that shares tokens, money and usage, and ends after `seconds` at the latest."""
        view = copy(self)
        if seconds < self.seconds_left:
            view._seconds, view._end = seconds, self.clock.now() + seconds
        return view

    def paused(self) -> AbstractContextManager[None]:
        """Stop the clock, of every view too, while the user is being asked."""
        return self.clock.paused()

    def check_time(self) -> None:
        if not self.seconds_left:
            raise OutOfTime(
                f"The model did not finish within the deadline of {self._seconds:.3g} s; "
                "raise `review.deadline` or review less at once."
            )

    def wait_for(self, job: Future[T]) -> T:
        while not wait([job], min(self.seconds_left, 0.1)).done:
            self.check_time()
        return job.result()

    def covers(self, model: Model, input_tokens: int, output_tokens: int) -> bool:
        return self._account.covers(
            input_tokens + output_tokens, price(model, input_tokens, output_tokens) or 0.0
        )

    def reserve(self, model: Model, input_tokens: int, output_tokens: int) -> Reservation:
        """Set aside a call's worst case. The last call that fits may be granted a shorter reply."""
        least = min(output_tokens, SMALLEST_REPLY)
        while True:
            self.check_time()
            if held := self._account.reserve(model, input_tokens, output_tokens, least, self.seconds_left):
                return held
            self.clock.sleep(min(self.seconds_left, _POLL_SECONDS))  # other processes cannot signal

    def settle(self, reservation: Reservation, used: Tokens | None, stage: str) -> float | None:
        """Replace a reservation with what the call used (None: it was turned away), and return its cost."""
        usage = Usage()
        if used:
            usd = price(reservation.model, used.input, used.output, used.cached, used.written)
            usage = Usage(1, used.input, used.output, usd)
        self._account.settle(reservation, stage, usage)
        return usage.cost_usd


class _Account:
    """The tokens and money of a budget, shared by all its views."""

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

    def covers(self, tokens: int, usd: float) -> bool:
        limits, spent = self._limits, self._spent
        usd_left = min(limits.per_task_limit - spent.run, limits.monthly_budget - spent.month)
        tokens_left = limits.per_task_tokens - self.usage.input_tokens - self.usage.output_tokens
        return tokens <= tokens_left and (not usd or usd <= usd_left)

    def reserve(
        self, model: Model, input_tokens: int, most: int, least: int, seconds: float
    ) -> Reservation | None:
        """Reserve the longest reply that can be paid for, or return None if other calls must settle first."""
        limits, input_price = self._limits, highest_price(model, input_tokens, 0)
        input_usd = input_price or 0.0
        usd_per_token = (highest_price(model, input_tokens, 1) or 0.0) - input_usd
        with self._lock:
            if input_price != 0 and not self._ledger_problem:
                with self._noting_ledger_errors():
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
                with self._noting_ledger_errors():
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
                with self._noting_ledger_errors():
                    self._spent = self._ledger.settle(reservation.hold, stage, reservation.model.label, used)

    @contextmanager
    def _noting_ledger_errors(self) -> Iterator[None]:
        """If the ledger fails, the run goes on and checks its limits against the last known totals."""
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
