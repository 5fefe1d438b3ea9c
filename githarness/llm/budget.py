"""The limits of one run: time, tokens and money."""

import os
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager, contextmanager
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar

from githarness.llm.errors import OutOfTime
from githarness.llm.prices import price
from githarness.llm.routing import Model
from githarness.report.model import Usage
from githarness.settings import CostSettings

if TYPE_CHECKING:
    from githarness.llm.account import Reservation

T = TypeVar("T")

SMALLEST_REPLY = 256
_POLL_SECONDS = 0.05


def estimate_tokens(text: str) -> int:
    """Errs high: three ASCII characters to a token, and a token for each further byte of the rest."""
    extra_bytes = len(text.encode("utf-8", "replace")) - len(text)
    return (len(text) + 2) // 3 + extra_bytes


@dataclass(frozen=True)
class Tokens:
    input: int
    output: int
    cached: int = 0


class _Clock:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._pauses = 0
        self._banked = 0.0
        self._since = time.monotonic()

    def now(self) -> float:
        with self._lock:
            return self._banked + (0 if self._pauses else time.monotonic() - self._since)

    @contextmanager
    def paused(self) -> Iterator[None]:
        with self._lock:
            self._banked += 0 if self._pauses else time.monotonic() - self._since
            self._pauses += 1
        try:
            yield
        finally:
            with self._lock:
                self._pauses -= 1
                self._since = time.monotonic()


class Budget:
    def __init__(
        self, cost: CostSettings, seconds: float, *, run_id: str = "", repository: Path | None = None
    ) -> None:
        """Budgets with the same `run_id` share `cost.per_task_limit`, in whichever process."""
        from githarness.llm.account import Account  # a review that asks no model does without SQLite
        from githarness.llm.ledger import Ledger

        self._account = Account(cost, Ledger(run_id or os.urandom(6).hex(), repository))
        self._clock = _Clock()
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
        return max(0.0, self._end - self._clock.now())

    def within(self, seconds: float) -> Self:
        """A view that shares tokens, money and usage, and ends after `seconds` at the latest."""
        view = copy(self)
        if seconds < self.seconds_left:
            view._seconds, view._end = seconds, self._clock.now() + seconds
        return view

    def paused(self) -> AbstractContextManager[None]:
        """Stop the clock, of every view too, while a person is being asked."""
        return self._clock.paused()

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

    def reserve(self, model: Model, input_tokens: int, output_tokens: int) -> "Reservation":
        """Set aside a call's worst case. The last call that fits may be granted a shorter reply."""
        least = min(output_tokens, SMALLEST_REPLY)
        while True:
            self.check_time()
            if held := self._account.reserve(model, input_tokens, output_tokens, least, self.seconds_left):
                return held
            time.sleep(min(self.seconds_left, _POLL_SECONDS))  # another process cannot wake this one

    def settle(self, reservation: "Reservation", used: Tokens | None, stage: str) -> float | None:
        """Replace a reservation with what the call used (None: it was turned away), and return its cost."""
        usage = Usage()
        if used:
            usd = price(reservation.model, used.input, used.output, used.cached)
            usage = Usage(1, used.input, used.output, usd)
        self._account.settle(reservation, stage, usage)
        return usage.cost_usd
