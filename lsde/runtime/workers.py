"""Run a function over many items, as Dask tasks if that can gain anything."""

import uuid
from collections.abc import Callable, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, replace
from functools import reduce
from itertools import cycle
from operator import itemgetter
from typing import Any

from joblib.parallel import get_active_backend

from lsde.exceptions import Held, held_back, warn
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
Outcome = tuple[Any, Held]  # of a task: its result, and the warnings that it gave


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
        import dask

        from lsde.runtime.shuffle import between_workers, through_files

        with scheduling(self.threads) as on:
            splits = _tasks(on, *split[:2], items)
            pieces = [dask.delayed(itemgetter(0))(task) for task in splits]
            warned = [dask.delayed(_without_result)(task) for task in splits]
            with (
                through_files(pieces, count)
                if isinstance(on, Local)
                else nullcontext(between_workers(pieces, count))
            ) as groups:
                joins = _tasks(on, *join[:2], groups)
                stages = {split[2]: splits, join[2]: joins}
                return self._computed(on, [*warned, *joins], stages)[len(warned) :]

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
        """Return the results of the ``wanted`` tasks, and give their warnings here, once each."""
        with ExitStack() as bars:
            watched: dict[Any, Callable[[], None]] = {}
            for label, tasks in stages.items() if self.verbose else ():
                advance = bars.enter_context(progress(label, len(tasks), True))
                watched |= dict.fromkeys(tasks, advance)
            outcomes = on.compute(wanted, watched)
        for warning in dict.fromkeys(warning for _, held in outcomes for warning in held):
            warn(*warning)
        return [result for result, _ in outcomes]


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
        dask.delayed(_outcome)(function, copy, sent(item), dask_key_name=(name, number))
        for number, (item, copy) in enumerate(zip(items, cycle(on.send(shared, len(items)))))
    ]


def _outcome(function: Function, *arguments: Any) -> Outcome:
    """Run a task, and keep its warnings for the caller. They would stay on the worker."""
    with held_back() as held:
        return run_task(function, *arguments), held


def _without_result(outcome: Outcome) -> Outcome:
    return None, outcome[1]


def _merged_outcome(merge: Merge, outcomes: list[Outcome]) -> Outcome:
    results, warnings = zip(*outcomes)
    return reduce(merge, results), [warning for held in warnings for warning in held]


def _pair(block: Any, detail: Any) -> tuple[Any, Any]:
    return block, opened(detail)


def _merged(merge: Merge, tasks: list[Any]) -> Any:
    import dask

    while len(tasks) > 1:
        groups = [tasks[at : at + 8] for at in range(0, len(tasks), 8)]
        tasks = [dask.delayed(_merged_outcome)(merge, group) for group in groups]
    return tasks[0]
