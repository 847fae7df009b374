"""How the loops of the extractor and the search are compiled."""

import copy
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numba
from numba.core.caching import FunctionCache

from anatsim import parallel
from anatsim.progress import silent

# Without numba's runtime, nothing can be allocated, and views of arrays cost no reference counting.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}, "_nrt": False, "no_cfunc_wrapper": True}
_njit: Any = partial(numba.njit, **_OPTIONS)
_thread = threading.local()


class _NotCompiled(Exception):
    """A kernel is not on disk, and this thread was only to load it."""


class _QuickCache(FunctionCache):
    """Loads code without first setting up numba's compiler and runtime: a fifth of a second that no kernel needs."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        context = copy.copy(target_context)
        context.refresh = lambda: None
        loaded = super().load_overload(sig, context)
        if loaded is None and getattr(_thread, "only_loads", False):
            raise _NotCompiled
        return loaded


@contextmanager
def warming_up(first: Callable[[], None], *later: Callable[[], None]) -> Iterator[None]:
    """While the block runs, load the kernels that `first` calls.

    If they have never been compiled, another process compiles them and those of `later`, since numba compiles only
    one function at a time in a process. It is only a head start: whatever fails is compiled when it is needed.
    """

    def warm_up() -> None:
        _thread.only_loads = True
        try:
            first()
        except _NotCompiled:
            list(parallel.run_tasks(parallel.processes(1), [first, *later], lambda work: work, "", silent))

    with parallel.thread_pool(1) as meanwhile:
        meanwhile.submit(warm_up)
        yield


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls. It releases the GIL, and its code is kept on disk.

    Numba notices edits to the kernel's own file only: after editing a helper in another, touch the kernel's file too.
    Kernels fill arrays that the caller gives them, which also keeps them quick to compile.
    """
    compiled = _njit(function, cache=True, nogil=True)
    compiled._cache = _QuickCache(function)
    return compiled


helper = partial(_njit, no_cpython_wrapper=True)
"""Compile a function that only kernels call."""

inlined_helper = partial(helper, forceinline=True)
"""The same, for one that a vectorised loop calls."""

summing_helper = partial(helper, fastmath={"contract", "reassoc"})
"""The same, where sums may be taken in any order, so that they can be vectorised."""
