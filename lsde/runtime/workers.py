"""Run a function over many items, as Dask tasks if that can gain anything."""

import tempfile
import uuid
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import reduce
from itertools import cycle
from typing import Any

from joblib.parallel import get_active_backend

from lsde.runtime.progress import progress
from lsde.runtime.schedulers import (
    Cluster,
    Local,
    in_a_task,
    opened,
    run_task,
    scheduling,
    users_scheduler,
)
from lsde.runtime.threads import available_threads, serial_blas, usable_cores

Function = Callable[..., Any]
Merge = Callable[[Any, Any], Any]


@dataclass(frozen=True)
class Workers:
    n_jobs: int | None = None
    verbose: bool = False

    @property
    def threads(self) -> int:
        """As joblib reads ``n_jobs``, less its rule that a daemon process gets only one."""
        n_jobs = 1 if in_a_task() else self.n_jobs or get_active_backend()[1] or 1
        return n_jobs if n_jobs > 0 else max(1, usable_cores() + 1 + n_jobs)

    def on_all_cores(self) -> "Workers":
        """Unless ``n_jobs`` is set, as many threads as the solve and the layout take."""
        return replace(self, n_jobs=self.n_jobs or get_active_backend()[1] or available_threads())

    def map(self, function: Function, shared: Any, items: Sequence[Any], label: str) -> list[Any]:
        """``function(shared, item)`` for each item, in order.

        An item may be a Dask delayed object, or a pair that begins with one.
        """
        return self._run(function, None, shared, items, label)

    def reduce(
        self, function: Function, merge: Merge, shared: Any, items: Sequence[Any], label: str
    ) -> Any:
        """The same results merged two at a time, where they are, so that only one comes back."""
        return self._run(function, merge, shared, items, label)[0]

    def compute(self, collection: Any) -> Any:
        """Compute a Dask collection. Its own ``compute`` can hang in a forked child."""
        with scheduling(self.threads) as on:
            return on.compute([collection], {})[0]

    def regroup(
        self,
        split: tuple[Function, Any, str],
        items: Sequence[Any],
        join: tuple[Function, Any, str],
        count: int,
    ) -> list[Any]:
        """Split each item into ``{group: piece}``, and join the pieces of each of so many groups.

        Each of the two steps is a function, what it shares, and a label.
        """
        from lsde.runtime.shuffle import regrouped

        with tempfile.TemporaryDirectory(prefix="lsde-") as folder, scheduling(self.threads) as on:
            splits = _tasks(on, *split[:2], items)
            joins = _tasks(on, *join[:2], regrouped(splits, count, on.shuffle_method, folder))
            return self._computed(on, joins, {split[2]: splits, join[2]: joins})

    def _run(
        self, function: Function, merge: Merge | None, shared: Any, items: Sequence[Any], label: str
    ) -> list[Any]:
        lazy = any(map(_is_lazy, items))
        if lazy or (len(items) > 1 and (users_scheduler() is not None or self.threads > 1)):
            with scheduling(self.threads) as on:
                tasks = _tasks(on, function, shared, items)
                wanted = tasks if merge is None else [_merged(merge, tasks)]
                return self._computed(on, wanted, {label: tasks})
        results = []
        with progress(label, len(items), self.verbose) as advance, serial_blas():
            for item in items:
                results.append(function(shared, item))
                if merge is not None and len(results) == 2:
                    results = [merge(*results)]
                advance()
        return results

    def _computed(
        self, on: Local | Cluster, wanted: list[Any], stages: dict[str, list[Any]]
    ) -> list[Any]:
        with ExitStack() as bars:
            watched: dict[Any, Callable[[], None]] = {}
            for label, tasks in stages.items() if self.verbose else ():
                advance = bars.enter_context(progress(label, len(tasks), True))
                watched |= dict.fromkeys(tasks, advance)
            return on.compute(wanted, watched)


def _is_lazy(item: Any) -> bool:
    return hasattr(item[0] if type(item) is tuple else item, "__dask_graph__")


def _tasks(on: Local | Cluster, function: Function, shared: Any, items: Sequence[Any]) -> list[Any]:
    import dask

    def sent(item: Any) -> Any:
        if not _is_lazy(item):
            return on.send(item)[0]
        return dask.delayed(_pair)(item[0], *on.send(item[1])) if type(item) is tuple else item

    name = f"lsde_{function.__name__.lstrip('_')}-{uuid.uuid4().hex}"
    return [
        dask.delayed(run_task)(function, copy, sent(item), dask_key_name=(name, number))
        for number, (item, copy) in enumerate(zip(items, cycle(on.send(shared, len(items)))))
    ]


def _pair(block: Any, detail: Any) -> tuple[Any, Any]:
    return block, opened(detail)


def _merged(merge: Merge, tasks: list[Any]) -> Any:
    import dask

    while len(tasks) > 1:
        tasks = [dask.delayed(reduce)(merge, tasks[at : at + 8]) for at in range(0, len(tasks), 8)]
    return tasks[0]
