"""Settings for a process that is wholly ours. A library may not impose them on its caller."""

import ctypes
import gc
import sys

_MALLOC_OPTIONS = [
    (-8, 1),  # M_ARENA_MAX: the heaps that threads get for themselves are too small to keep anything
    (-3, 32 << 20),  # M_MMAP_THRESHOLD: the most that an older glibc accepts
    (-3, 96 << 20),
    (-1, 512 << 20),  # M_TRIM_THRESHOLD
]


def tune_process() -> None:
    """Search for garbage less often, and keep freed memory."""
    gc.set_threshold(50_000)  # else all that is imported is searched, again and again
    # glibc then keeps a head's arrays for the next one. Fresh pages from the system take a fifth longer.
    for number, value in _MALLOC_OPTIONS:
        _call_glibc("mallopt", number, value)


def release_memory() -> None:
    """Give the kept memory back to the system, as a process should that may now wait long for its next command."""
    _call_glibc("malloc_trim", ctypes.c_size_t(0))


def _call_glibc(name: str, *arguments: object) -> None:
    if sys.platform == "linux" and (function := getattr(ctypes.CDLL(None), name, None)):
        function(*arguments)
