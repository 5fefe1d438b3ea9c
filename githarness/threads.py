"""Background work that never holds up the exit: a stalled request must not outlast Ctrl-C or a deadline."""

import signal
import sys
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from threading import Thread, Timer, current_thread, main_thread
from typing import TypeVar

T = TypeVar("T")

_M_ARENA_MAX = -8
_FINALIZER_SECONDS = 0.02


def in_background(job: Callable[[], T]) -> Future[T]:
    return run_parallel([job], 1)[0]


def run_parallel(jobs: Sequence[Callable[[], T]], workers: int) -> list[Future[T]]:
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


def repeat_dropped_interrupts() -> None:
    """Python drops a Ctrl-C that arrives in a finalizer, such as the one that removes a scratch folder."""

    def repeat(dropped: "sys.UnraisableHookArgs") -> None:
        if dropped.exc_type is not KeyboardInterrupt or current_thread() is not main_thread():
            sys.__unraisablehook__(dropped)
        elif sys.platform == "win32":
            Timer(_FINALIZER_SECONDS, signal.raise_signal, [signal.SIGINT]).start()
        else:
            Timer(_FINALIZER_SECONDS, signal.pthread_kill, [main_thread().ident, signal.SIGINT]).start()

    if sys.unraisablehook is sys.__unraisablehook__:
        sys.unraisablehook = repeat


def share_one_heap() -> None:
    """glibc reserves 64 MiB of addresses for each thread's heap, so a dozen idle threads would fill a 1 GiB cap."""
    if sys.platform == "linux":
        import resource

        if resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY:
            import ctypes

            if set_option := getattr(ctypes.CDLL(None), "mallopt", None):  # musl has neither it nor the habit
                set_option(_M_ARENA_MAX, 1)
