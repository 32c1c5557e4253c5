"""A pool of threads that split a loop among them."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any, TypeVar

A = TypeVar("A")
B = TypeVar("B")


class LoopThreads(ThreadPoolExecutor):
    """So many threads, counting the caller's, for loops that release the GIL.

    Each item's result must depend on that item alone, so that the number of threads cannot change
    a digit.
    """

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self._size = size

    def share(self, kernel: Callable[..., None], count: int, *arguments: Any) -> None:
        """Cut ``range(count)`` into a run for each thread, and wait until all are done.

        Each thread calls ``kernel(start, stop, *arguments)``. The caller's takes the first run.
        """
        threads = min(self._size, count)
        bounds = [thread * count // threads for thread in range(threads + 1)]
        own_run, *other_runs = pairwise(bounds)
        futures = [self.submit(kernel, *run, *arguments) for run in other_runs]
        kernel(*own_run, *arguments)
        for future in futures:
            future.result()

    def both(self, first: Callable[[], A], second: Callable[[], B]) -> tuple[A, B]:
        """Return the results of two functions, which run at once if there is a second thread."""
        if self._size == 1:
            return first(), second()
        future = self.submit(second)
        return first(), future.result()
