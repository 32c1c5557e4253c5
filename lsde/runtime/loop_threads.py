"""Threads that share out the items of a compiled loop."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any, TypeVar

A = TypeVar("A")
B = TypeVar("B")


class LoopThreads(ThreadPoolExecutor):
    """Each item's result must depend on that item alone, so that threads cannot change a digit."""

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self._size = size

    def share(self, kernel: Callable[..., None], count: int, *arguments: Any) -> None:
        """Call ``kernel(first, last, *arguments)`` over ``count`` items, in this thread too."""
        size = min(self._size, count)
        bounds = [member * count // size for member in range(size + 1)]
        others = [self.submit(kernel, *b, *arguments) for b in pairwise(bounds[1:])]
        kernel(*bounds[:2], *arguments)
        for other in others:
            other.result()

    def both(self, first: Callable[[], A], second: Callable[[], B]) -> tuple[A, B]:
        """Call two functions, the second in another thread if there is one."""
        if self._size == 1:
            return first(), second()
        other = self.submit(second)
        return first(), other.result()
