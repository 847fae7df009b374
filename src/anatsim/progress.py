"""The one callback through which long functions report progress and are cancelled."""

from collections.abc import Callable, Collection, Generator, Iterator
from typing import Any, TypeAlias, TypeVar

T = TypeVar("T")

Progress = Callable[[str, int, int], None]
"""Called with (stage, steps done, steps in all; 0 if unknown). It cancels by raising `anatsim.Cancelled`."""

Gradual: TypeAlias = Generator[tuple[int, int], None, T]
"""Work on Slicer's main thread, which yields (steps done, steps in all) wherever the window may be served."""


def complete(steps: Generator[Any, Any, T]) -> T:
    """The result of a generator, without pauses."""
    try:
        while True:
            next(steps)
    except StopIteration as end:
        return end.value


def silent(stage: str, done: int, total: int) -> None:
    """The default callback: show nothing, never cancel."""


def track(items: Collection[T], stage: str, progress: Progress) -> Iterator[T]:
    """Iterate over `items`, reporting each as one step."""
    for done, item in enumerate(items):
        progress(stage, done, len(items))
        yield item
    progress(stage, len(items), len(items))
