"""How the extractor's loops are compiled."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numba

# Without numba's runtime, nothing can be allocated, and views of arrays cost no reference counting.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}, "_nrt": False, "no_cfunc_wrapper": True}
_njit: Any = partial(numba.njit, **_OPTIONS)
_KERNELS: list[Any] = []


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls. It releases the GIL, and its code is kept on disk.

    Numba notices edits to the kernel's own file only, so a kernel calls nothing from another file.
    Kernels fill arrays that the caller gives them, which also keeps them quick to compile.
    """
    _KERNELS.append(_njit(function, cache=True, nogil=True))
    return _KERNELS[-1]


helper = partial(_njit, no_cpython_wrapper=True)
"""Compile a function that only kernels call."""

summing_helper = partial(helper, fastmath={"contract", "reassoc"})
"""The same, where sums may be taken in any order, so that they can be vectorised."""


def all_cached() -> bool:
    """Whether every kernel imported so far has compiled code on disk that is newer than its source."""
    python = f"py{sys.version_info.major}{sys.version_info.minor}"
    for compiled in _KERNELS:
        source = Path(compiled.py_func.__code__.co_filename)
        indexes = Path(compiled.stats.cache_path).glob(f"{source.stem}.{compiled.__name__}-*.{python}*.nbi")
        if not any(index.stat().st_mtime >= source.stat().st_mtime for index in indexes):
            return False
    return True
