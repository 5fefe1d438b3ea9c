"""Working under `ulimit -v`."""

import sys

_M_ARENA_MAX = -8


def share_one_heap() -> None:
    """glibc reserves 64 MiB of addresses for each thread's heap, so a dozen idle threads would fill a 1 GiB cap."""
    if sys.platform == "linux":
        import resource

        if resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY:
            import ctypes

            if set_option := getattr(ctypes.CDLL(None), "mallopt", None):  # musl has neither it nor the habit
                set_option(_M_ARENA_MAX, 1)
