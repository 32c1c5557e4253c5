"""Map, reduce and regroup over many items, as Dask tasks if that can gain anything."""

import uuid
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass, replace
from functools import reduce
from itertools import cycle
from operator import itemgetter
from typing import Any

from joblib.parallel import get_active_backend

from lsde.exceptions import Notices, collect_warnings, warn
from lsde.runtime.progress import progress
from lsde.runtime.schedulers import (
    Local,
    Runner,
    configured_scheduler,
    in_a_task,
    open_runner,
    run_task,
    unwrap_sent,
)
from lsde.runtime.threads import available_threads, serial_blas, usable_cores

Function = Callable[..., Any]
Merge = Callable[[Any, Any], Any]
Outcome = tuple[Any, Notices]  # a task's result, and the warnings that it gave

# The results that one task of a reduction merges. More make fewer tasks, and hold more results on
# one worker at a time.
_FAN_IN = 8


@dataclass(frozen=True)
class Workers:
    """The means of running a stage's work in parallel, as ``n_jobs`` and ``verbose`` ask.

    A Dask client or scheduler that the user has set up is used whatever ``n_jobs`` is. Wherever the
    work runs, BLAS is serial inside it, and lsde's warnings reach the caller.
    """

    n_jobs: int | None = None
    verbose: bool = False

    @property
    def threads(self) -> int:
        """The number of local threads, which is 1 inside a task.

        ``n_jobs`` is read as joblib reads it, less the rule that a daemon process gets only one.
        """
        if in_a_task():
            return 1
        n_jobs = self._requested_jobs() or 1
        return n_jobs if n_jobs > 0 else max(1, usable_cores() + 1 + n_jobs)

    def on_all_cores(self) -> "Workers":
        """Return workers that take as many threads as BLAS may use, unless ``n_jobs`` is set."""
        return replace(self, n_jobs=self._requested_jobs() or available_threads())

    def map(self, function: Function, shared: Any, items: Sequence[Any], label: str) -> list[Any]:
        """Return ``function(shared, item)`` for each item, in order.

        An item may be a Dask delayed object, or a pair that begins with one, and the function then
        gets its value. ``label`` names the progress bar.
        """
        return self._run(function, None, shared, items, label)

    def reduce(
        self, function: Function, merge: Merge, shared: Any, items: Sequence[Any], label: str
    ) -> Any:
        """Compute ``function(shared, item)`` for each item, and merge the results into one.

        ``merge`` combines two results, and must be associative. It runs where the results are, so
        that only one comes back. The other arguments are as for ``map``.
        """
        return self._run(function, merge, shared, items, label)[0]

    def compute(self, collection: Any) -> Any:
        """Compute a Dask collection. Its own ``compute`` can hang in a forked child."""
        with open_runner(self.threads) as runner:
            return runner.compute([collection], {})[0]

    def regroup(
        self,
        split: tuple[Function, Any, str],
        items: Sequence[Any],
        join: tuple[Function, Any, str],
        count: int,
    ) -> list[Any]:
        """Split each item into pieces, shuffle those into ``count`` groups, and join each group.

        ``split`` and ``join`` are each ``(function, shared, label)``, as for ``map``. The first
        function turns an item into ``{group: piece}``. The second gets the list of one group's
        pieces, in any order. Its results are returned, in the order of the groups.
        """
        import dask

        split_function, split_shared, split_label = split
        join_function, join_shared, join_label = join
        with open_runner(self.threads) as runner:
            splits = _make_tasks(runner, split_function, split_shared, items)
            pieces = [dask.delayed(itemgetter(0))(task) for task in splits]
            split_warnings = [dask.delayed(_without_result)(task) for task in splits]
            with _shuffle(runner, pieces, count) as groups:
                joins = _make_tasks(runner, join_function, join_shared, groups)
                stages = {split_label: splits, join_label: joins}
                results = self._compute_tasks(runner, [*split_warnings, *joins], stages)
                return results[len(split_warnings) :]

    def _requested_jobs(self) -> int | None:
        """Return ``n_jobs``, or else that of an enclosing ``joblib.parallel_config``, if any."""
        return self.n_jobs or get_active_backend()[1]

    def _run(
        self, function: Function, merge: Merge | None, shared: Any, items: Sequence[Any], label: str
    ) -> list[Any]:
        """Return a result for each item, or with ``merge``, a list of the one merged result."""
        if self._needs_dask(items):
            with open_runner(self.threads) as runner:
                tasks = _make_tasks(runner, function, shared, items)
                wanted = tasks if merge is None else [_merge_in_tree(merge, tasks)]
                return self._compute_tasks(runner, wanted, {label: tasks})
        results = []
        with progress(label, len(items), self.verbose) as advance, serial_blas():
            for item in items:
                results.append(function(shared, item))
                if merge is not None and len(results) == 2:
                    results = [merge(*results)]
                advance()
        return results

    def _needs_dask(self, items: Sequence[Any]) -> bool:
        """Return whether any item is lazy, or there are several and somewhere to spread them."""
        if any(map(_is_lazy, items)):
            return True
        return len(items) > 1 and (configured_scheduler() is not None or self.threads > 1)

    def _compute_tasks(
        self, runner: Runner, wanted: list[Any], stages: dict[str, list[Any]]
    ) -> list[Any]:
        """Return the results of the ``wanted`` tasks, and give their warnings here, once each.

        ``stages`` maps the label of each progress bar to the tasks that advance it.
        """
        with ExitStack() as bars:
            callbacks: dict[Any, Callable[[], None]] = {}
            if self.verbose:
                for label, tasks in stages.items():
                    advance = bars.enter_context(progress(label, len(tasks), verbose=True))
                    callbacks |= dict.fromkeys(tasks, advance)
            outcomes = runner.compute(wanted, callbacks)
        distinct_warnings = dict.fromkeys(warning for _, held in outcomes for warning in held)
        for warning in distinct_warnings:
            warn(*warning)
        return [result for result, _ in outcomes]


def _is_lazy(item: Any) -> bool:
    """Return whether an item is a Dask object, or a pair that begins with one."""
    return hasattr(item[0] if type(item) is tuple else item, "__dask_graph__")


def _make_tasks(runner: Runner, function: Function, shared: Any, items: Sequence[Any]) -> list[Any]:
    """Return a task for each item, whose value is the ``Outcome`` of ``function(shared, item)``."""
    import dask

    name = f"lsde_{function.__name__.lstrip('_')}-{uuid.uuid4().hex}"
    shared_copies = cycle(runner.send(shared, len(items)))
    return [
        dask.delayed(_run_for_outcome)(
            function, shared_copy, _send_item(runner, item), dask_key_name=(name, number)
        )
        for number, (item, shared_copy) in enumerate(zip(items, shared_copies))
    ]


def _send_item(runner: Runner, item: Any) -> Any:
    """Return a Dask object that stands for an item. Whatever is not lazy in it is sent."""
    import dask

    if not _is_lazy(item):
        return runner.send(item)[0]
    if type(item) is tuple:
        return dask.delayed(_rebuild_pair)(item[0], runner.send(item[1])[0])
    return item


def _rebuild_pair(computed: Any, sent: Any) -> tuple[Any, Any]:
    return computed, unwrap_sent(sent)


def _run_for_outcome(function: Function, *arguments: Any) -> Outcome:
    """Run a task, and return its warnings with its result. They would stay on the worker."""
    with collect_warnings() as held:
        return run_task(function, *arguments), held


def _without_result(outcome: Outcome) -> Outcome:
    return None, outcome[1]


def _merge_in_tree(merge: Merge, tasks: list[Any]) -> Any:
    """Return one task that merges the outcomes of all of these, a few at a time and in order."""
    import dask

    while len(tasks) > 1:
        groups = [tasks[start : start + _FAN_IN] for start in range(0, len(tasks), _FAN_IN)]
        tasks = [dask.delayed(_merge_outcomes)(merge, group) for group in groups]
    return tasks[0]


def _merge_outcomes(merge: Merge, outcomes: list[Outcome]) -> Outcome:
    """Merge the results of several tasks, and concatenate their warnings."""
    results, warnings = zip(*outcomes)
    return reduce(merge, results), [warning for held in warnings for warning in held]


def _shuffle(runner: Runner, splits: list[Any], count: int) -> AbstractContextManager[list[Any]]:
    """Return a context that gives each group's delayed pieces, by the shuffle for this runner."""
    from lsde.runtime.shuffle import between_workers, through_files

    if isinstance(runner, Local):
        return through_files(splits, count)
    return nullcontext(between_workers(splits, count))
