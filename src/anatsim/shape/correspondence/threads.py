"""Running one step for every subject in threads."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import TypeVar

import SimpleITK as sitk

from anatsim.progress import Progress

T = TypeVar("T")
R = TypeVar("R")


def run_each(step: Callable[[T], R], items: Sequence[T], threads: int, stage: str, progress: Progress) -> list[R]:
    """The results of `step`, in order. `progress` is called on this thread; a cancel lets only running steps end."""
    progress(stage, 0, len(items))
    pool = ThreadPoolExecutor(threads)
    try:
        futures = [pool.submit(step, item) for item in items]
        for done, future in enumerate(futures):
            while not wait([future], timeout=0.5).done:
                progress(stage, done, len(items))
            future.result()
            progress(stage, done + 1, len(items))
        return [future.result() for future in futures]
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def libraries_on_one_thread() -> Iterator[None]:
    """Keep SimpleITK and BLAS from splitting sums among threads, which would make results depend on the machine."""
    from threadpoolctl import threadpool_limits  # Slicer does not bundle it

    before = sitk.ProcessObject.GetGlobalDefaultNumberOfThreads()
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    try:
        with threadpool_limits(1):
            yield
    finally:
        sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(before)
