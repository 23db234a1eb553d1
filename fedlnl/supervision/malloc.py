"""Tuning glibc's allocator in our own processes."""

import ctypes
import platform
from functools import cache

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


@cache
def keep_freed_memory() -> None:
    """By default glibc hands a step's activations back to the system, and the next step faults every page in again.

    This changes the whole process, so it is for our own processes and never for a caller's.
    """
    _tune_malloc({_M_MMAP_THRESHOLD: 2**25, _M_TRIM_THRESHOLD: 2**30})  # the first can go no higher


def share_one_heap() -> None:
    """For the server, where the 5 MiB pieces of large messages would otherwise pile up in the heap of each thread."""
    _tune_malloc({_M_ARENA_MAX: 1, _M_MMAP_THRESHOLD: 2**23, _M_TRIM_THRESHOLD: 2**26})


def _tune_malloc(options: dict[int, int]) -> None:
    if platform.libc_ver()[0] == "glibc":
        for option, value in options.items():
            ctypes.CDLL(None).mallopt(option, value)
