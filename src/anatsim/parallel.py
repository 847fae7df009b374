"""Running many independent tasks: in threads, in processes that may crash or hang, or on a Dask cluster.

Slicer's own process can import this file, as the packages that it lacks are imported where they are used.
"""

import ctypes
import math
import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

from anatsim.errors import InputError
from anatsim.options import option
from anatsim.progress import Progress
from anatsim.tuning import tune_process

T = TypeVar("T")
R = TypeVar("R")

MEMORY_SHARE = 0.7
"""Of the memory that is free at the start, the share that running tasks may claim together."""

PATIENCE_SECONDS = 900.0
"""Processes that finish no task for this long are taken to hang."""

_TICK_SECONDS = 0.2
_WORKER_ENV = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",  # macOS's Accelerate, which threadpoolctl cannot limit
    "LOKY_MAX_MEMORY_LEAK_SIZE": "4e9",  # else a worker that has held a large scan is restarted, with a warning
}
_idle: ContextVar[dict[int, Any] | None] = ContextVar("idle executors, by their numbers of workers", default=None)


class Hung(BrokenExecutor):
    """A task's process did not answer in time, and was killed."""


@dataclass(frozen=True)
class Pool:
    """Where tasks run. `start` opens an executor, and gives it with the number of tasks to hand it at once."""

    start: Callable[[], AbstractContextManager[tuple[Executor, int]]]
    memory: float = math.inf
    patience: float = math.inf


def cores() -> int:
    """The cores that this process may use. The environment variable LOKY_MAX_CPU_COUNT lowers it."""
    import loky

    try:
        return loky.cpu_count()
    except ValueError:
        raise InputError("The environment variable LOKY_MAX_CPU_COUNT must be a whole number, or not set.") from None


@contextmanager
def thread_pool(count: int | None = None) -> Iterator[Executor]:
    """`count` threads, by default one for each core. On leaving, tasks that have not started are dropped."""
    executor = ThreadPoolExecutor(count or cores())
    try:
        yield executor
    finally:
        executor.shutdown(cancel_futures=True)


@contextmanager
def libraries_on_one_thread() -> Iterator[None]:
    """Keep BLAS, OpenMP and, if it is loaded, SimpleITK from starting threads of their own.

    They would compete with ours, and split sums in ways that make results depend on the machine.
    """
    from threadpoolctl import threadpool_limits

    itk = sys.modules["SimpleITK"].ProcessObject if "SimpleITK" in sys.modules else None
    before = itk.GetGlobalDefaultNumberOfThreads() if itk else None
    try:
        if itk:
            itk.SetGlobalDefaultNumberOfThreads(1)
        with threadpool_limits(1):
            yield
    finally:
        if itk:
            itk.SetGlobalDefaultNumberOfThreads(before)


def map_threads(
    function: Callable[[T], R], items: Sequence[T], stage: str, progress: Progress, threads: int | None = None
) -> list[R]:
    """The results of `function`, in order. `progress` is called on this thread; a cancel lets only running calls end.

    Examples
    --------
    >>> from anatsim.progress import silent
    >>> map_threads(abs, [-1, 2, -3], "Measuring", silent)
    [1, 2, 3]
    """
    progress(stage, 0, len(items))
    results: list[R] = []
    with libraries_on_one_thread(), thread_pool(threads) as executor:
        for future in [executor.submit(function, item) for item in items]:
            while not wait([future], _TICK_SECONDS).done:
                progress(stage, len(results), len(items))
            results.append(future.result())
            progress(stage, len(results), len(items))
    return results


def threads() -> Pool:
    """For tasks that release the GIL and cannot crash."""

    @contextmanager
    def start() -> Iterator[tuple[Executor, int]]:
        with libraries_on_one_thread(), thread_pool() as executor:
            yield executor, 2 * cores()

    return Pool(start, _free_memory())


def processes(tasks: int, patience: float = PATIENCE_SECONDS) -> Pool:
    """For tasks that hold the GIL, or that run third-party decoders, which a damaged file can crash or hang."""
    import loky

    workers = max(1, min(cores(), tasks))

    @contextmanager
    def start() -> Iterator[tuple[Executor, int]]:
        idle = _idle.get()
        executor = idle.pop(workers, None) if idle else None
        executor = executor or loky.ProcessPoolExecutor(
            workers, initializer=_set_up, initargs=(os.getpid(),), env=_WORKER_ENV
        )
        try:
            yield executor, 2 * workers
            if idle is not None and workers not in idle:
                idle[workers], executor = executor, None
        finally:
            if executor:
                executor.shutdown(kill_workers=True)

    return Pool(start, _free_memory(), patience)


@contextmanager
def keeping_processes() -> Iterator[None]:
    """Within the block, `processes` that ended their tasks well stay for the next, with the memory that they hold."""
    idle: dict[int, Any] = {}
    before = _idle.set(idle)
    try:
        yield
    finally:
        _idle.reset(before)
        for executor in idle.values():
            executor.shutdown(kill_workers=True)


def cluster(address: str) -> Pool:
    """An existing Dask cluster, whose workers have anatsim installed and see the sources at the same paths."""

    @contextmanager
    def start() -> Iterator[tuple[Executor, int]]:
        try:
            import dask
            from distributed import Client
        except ImportError as error:
            raise InputError(f"{option('scheduler')} needs Dask. Install it with: pip install distributed") from error
        try:
            client = Client(address, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"{address}: no Dask scheduler answers there ({error}). Check the address.") from error
        # A task carries its data, so that any worker can run it again, and none needs to see the library.
        with client, dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
            yield client.get_executor(pure=False), 2 * max(2, sum(client.nthreads().values()))

    return Pool(start)


def run_tasks(
    pool: Pool,
    items: Sequence[T],
    task: Callable[[T], Callable[[], Any]],
    stage: str,
    progress: Progress,
    size: Callable[[T], float] = lambda item: 0,
) -> Iterator[tuple[T, "Future[Any]"]]:
    """Run ``task(item)()`` for each item, and yield the item with its finished future, in any order.

    `task` is called here, just before the work is handed out. Tasks run together only while their `size`s, in
    bytes, fit the pool's memory. When a process dies or hangs, the tasks in flight are run again one by one, so
    that only the guilty one ends in BrokenExecutor, or in its subclass `Hung`.
    """
    waiting: deque[T] = deque(items)
    suspects: deque[T] = deque()
    done = 0
    while waiting or suspects:
        alone = bool(suspects)
        with closing(_until_broken(pool, suspects or waiting, task, size, alone)) as steps:
            for finished in steps:
                for item, future in finished:
                    error = future.exception()
                    guilty = alone or (isinstance(error, Hung) and len(finished) == 1)
                    if isinstance(error, BrokenExecutor) and not guilty:
                        suspects.append(item)
                    else:
                        done += 1
                        yield item, future
                progress(stage, done, len(items))


def _until_broken(
    pool: Pool, queue: deque[T], task: Callable[[T], Callable[[], Any]], size: Callable[[T], float], alone: bool
) -> Generator[list[tuple[T, "Future[Any]"]], None, None]:
    """Work through `queue` with one executor, yielding the list of newly finished tasks several times a second."""
    # Leaving by an exception tells the pool that its executor is of no further use.
    with suppress(BrokenExecutor), pool.start() as (executor, width):
        running: dict[Future[Any], T] = {}
        broken = False
        stalled = 0.0  # counted in ticks, as a clock would also count the time that a laptop sleeps
        while running or (queue and not broken):
            while queue and not broken and len(running) < (1 if alone else width):
                if running and sum(map(size, [*running.values(), queue[0]])) > pool.memory:
                    break
                try:
                    work = task(queue[0])
                    with _deaf_to_interrupts():
                        running[executor.submit(work)] = queue[0]
                    queue.popleft()
                except BrokenExecutor:
                    broken = True
            finished = wait(running, _TICK_SECONDS, FIRST_COMPLETED).done
            stalled = 0 if finished else stalled + _TICK_SECONDS
            if stalled > pool.patience:
                hung: Future[Any] = Future()
                hung.set_exception(Hung(f"no answer in {pool.patience:g} seconds"))
                yield [(item, hung) for item in running.values()]
                raise Hung
            yield [(running.pop(future), future) for future in finished]
        if broken:
            raise BrokenExecutor


def _free_memory() -> float:
    import psutil

    return MEMORY_SHARE * psutil.virtual_memory().available


@contextmanager
def _deaf_to_interrupts() -> Iterator[None]:
    """Hold back Ctrl-C. A process started meanwhile never hears it, so it prints no traceback while it starts up."""
    if sys.platform == "win32":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _set_up(parent: int) -> None:
    """The first thing that a worker process does. Its parent answers Ctrl-C for it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    tune_process()
    if sys.platform == "win32":
        ctypes.windll.kernel32.SetErrorMode(0x8003)  # a crash ends the process, and opens no dialog that waits
    threading.Thread(target=_die_with, args=[parent], daemon=True).start()


def _die_with(parent: int) -> None:
    """End this worker when its parent is gone: a killed parent cannot say so itself.

    The parent stays a zombie for as long as its caller waits for the pipes, which this worker holds too.
    """
    import psutil

    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(parent)
        while process.is_running() and (psutil.WINDOWS or process.status() != psutil.STATUS_ZOMBIE):
            time.sleep(_TICK_SECONDS)
    os._exit(1)
