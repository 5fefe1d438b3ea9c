"""A clock for `Budget` that moves only when it is told to, or slept on."""

import threading

from githarness.llm.budget import Clock


class ManualClock(Clock):
    def __init__(self):
        self.time = 0.0
        self.sleeps = []
        self._reads = threading.Semaphore(0)
        super().__init__()

    def monotonic(self):
        self._reads.release()
        return self.time

    def sleep(self, seconds, interrupt=None):
        self.sleeps.append(seconds)
        self.time += seconds

    def wait_until_read(self, times):
        """Wait until another thread has looked at the clock so many more times."""
        self._reads = reads = threading.Semaphore(0)
        for _ in range(times):
            assert reads.acquire(timeout=20)
