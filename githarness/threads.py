"""Background work that never holds up the exit: a stalled request must not outlast Ctrl-C or a deadline."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from threading import Thread
from typing import TypeVar

T = TypeVar("T")


def in_background(job: Callable[[], T]) -> Future[T]:
    return side_by_side([job], 1)[0]


def side_by_side(jobs: Sequence[Callable[[], T]], workers: int) -> list[Future[T]]:
    futures: list[Future[T]] = [Future() for _ in jobs]
    waiting = deque(zip(jobs, futures, strict=True))

    def work() -> None:
        with suppress(IndexError):
            while True:
                job, future = waiting.popleft()
                try:
                    future.set_result(job())
                except BaseException as error:  # noqa: BLE001 (raised again by Future.result)
                    future.set_exception(error)

    for _ in range(min(workers, len(jobs))):
        Thread(target=work, daemon=True).start()
    return futures
