"""How the extractor's loops are compiled."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}, "_nrt": False, "no_cfunc_wrapper": True}
_KERNELS: list[Any] = []


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls. It releases the GIL, and its code is kept on disk.

    Numba notices edits to the kernel's own file only, so a kernel calls nothing from another file.
    Kernels fill arrays that the caller gives them: allocating inside one multiplies the time to compile it.
    """
    _KERNELS.append(numba.njit(cache=True, nogil=True, **_OPTIONS)(function))
    return _KERNELS[-1]


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call."""
    return numba.njit(**_OPTIONS | {"no_cpython_wrapper": True})(function)


def summing_helper(function: Callable[..., Any]) -> Any:
    """Compile a helper whose sums may be taken in any order, so that they can be vectorised."""
    return numba.njit(**_OPTIONS | {"no_cpython_wrapper": True, "fastmath": {"contract", "reassoc"}})(function)


def all_cached() -> bool:
    """Whether every kernel imported so far has compiled code on disk that is newer than its source."""
    python = f"py{sys.version_info.major}{sys.version_info.minor}"
    for compiled in _KERNELS:
        source = Path(compiled.py_func.__code__.co_filename)
        indexes = Path(compiled.stats.cache_path).glob(f"{source.stem}.{compiled.__name__}-*.{python}*.nbi")
        if not any(index.stat().st_mtime >= source.stat().st_mtime for index in indexes):
            return False
    return True
