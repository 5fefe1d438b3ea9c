"""The limits of one run: time, tokens and money. They hold however many calls run at once."""

import threading
import time
from concurrent.futures import Future, wait
from dataclasses import dataclass
from typing import TypeVar

from githarness.llm.errors import OutOfBudget, OutOfTime
from githarness.llm.prices import price
from githarness.llm.routing import Model
from githarness.report.model import Usage
from githarness.settings import Cost

T = TypeVar("T")

SMALLEST_REPLY = 256


def estimate_tokens(text: str) -> int:
    """Errs high: three ASCII characters to a token, and a token for each further byte of the rest."""
    extra_bytes = len(text.encode("utf-8", "replace")) - len(text)
    return (len(text) + 2) // 3 + extra_bytes


@dataclass(frozen=True)
class Tokens:
    input: int
    output: int
    cached: int = 0


@dataclass(frozen=True, eq=False)
class Reservation:
    model: Model
    input_tokens: int
    output_tokens: int
    usd: float


class Budget:
    def __init__(self, cost: Cost, seconds: float) -> None:
        self._limits = cost
        self._seconds = seconds
        self._end = time.monotonic() + seconds
        self._changed = threading.Condition()
        self._held: set[Reservation] = set()
        self._known_usd = 0.0
        self.usage = Usage()

    @property
    def seconds_left(self) -> float:
        return max(0.0, self._end - time.monotonic())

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

    def reserve(self, model: Model, input_tokens: int, output_tokens: int) -> Reservation:
        """Set aside a call's worst case. The last call that fits may be granted a shorter reply."""
        input_usd = price(model, input_tokens, 0) or 0.0
        usd_per_token = (price(model, input_tokens, 1) or 0.0) - input_usd
        with self._changed:
            while True:
                self.check_time()
                tokens = self._limits.per_task_tokens - self.usage.input_tokens - self.usage.output_tokens
                tokens -= input_tokens
                usd = self._limits.per_task_limit - self._known_usd - input_usd
                affordable = int(usd / usd_per_token) if usd_per_token else output_tokens
                granted = min(output_tokens, tokens, affordable)
                if granted < min(output_tokens, SMALLEST_REPLY):
                    raise self.spent(of_tokens=granted == tokens)
                tokens -= sum(held.input_tokens + held.output_tokens for held in self._held)
                usd -= sum(held.usd for held in self._held)
                fits_beside_others = granted <= tokens and (
                    not usd_per_token or granted * usd_per_token <= usd
                )
                if fits_beside_others or not self._held:
                    reservation = Reservation(
                        model, input_tokens, granted, input_usd + granted * usd_per_token
                    )
                    self._held.add(reservation)
                    return reservation
                self._changed.wait(min(self.seconds_left, 1))

    def settle(self, reservation: Reservation, used: Tokens | None) -> float | None:
        """Replace a reservation with what the call used (None: it was turned away), and return its cost."""
        usd = price(reservation.model, used.input, used.output, used.cached) if used else 0.0
        with self._changed:
            self._held.remove(reservation)
            if used:
                self._known_usd += usd or 0.0
                self.usage = Usage(
                    self.usage.calls + 1,
                    self.usage.input_tokens + used.input,
                    self.usage.output_tokens + used.output,
                    None if usd is None or self.usage.cost_usd is None else self._known_usd,
                )
            self._changed.notify_all()
        return usd

    def spent(self, *, of_tokens: bool) -> OutOfBudget:
        limit = (
            f"`cost.per_task_tokens` ({self._limits.per_task_tokens:,})"
            if of_tokens
            else f"`cost.per_task_limit` ({self._limits.per_task_limit:g} USD)"
        )
        return OutOfBudget(f"The next model call would exceed {limit}; raise it or review less at once.")
