"""Run independent tasks through Dask: on the active client, or else on local threads."""

import pickle
import sys
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from joblib import effective_n_jobs

from lsde.parallel.progress import progress
from lsde.parallel.threads import serial_blas

_SCATTER_ABOVE = 4e6  # bytes; a client warns of graphs that carry much more


def is_dask_array(X: Any) -> bool:
    module = sys.modules.get("dask.array")
    return module is not None and isinstance(X, module.Array)


def active_client() -> Any:
    """The default ``distributed.Client``, unless this is already one of its tasks."""
    module = sys.modules.get("distributed")
    if module is None or hasattr(module.worker.thread_state, "execution_state"):
        return None
    try:
        return module.default_client()
    except ValueError:
        return None


def opaque(value: Any) -> Any:
    """Put a value in a graph once, without Dask looking inside it or hashing it."""
    import dask

    return dask.delayed(value, name=f"lsde-input-{uuid.uuid4().hex}", traverse=False)


def run_task(function: Callable[..., Any], *arguments: Any) -> Any:
    """Tasks are the unit of parallelism, so BLAS stays serial inside them."""
    with serial_blas():
        return function(*arguments)


@dataclass(frozen=True)
class Workers:
    n_jobs: int | None = None
    verbose: bool = False

    def map(
        self, function: Callable[..., Any], shared: Any, items: Sequence[Any], label: str
    ) -> list[Any]:
        """``function(shared, item)`` for each item, in order. Items may be Dask delayed objects."""
        client, threads = active_client(), effective_n_jobs(self.n_jobs)
        lazy = any(hasattr(item, "__dask_graph__") for item in items)
        with progress(label, len(items), self.verbose) as advance:
            if lazy or (len(items) > 1 and (client is not None or threads > 1)):
                if client is None:
                    return _on_threads(_tasks(function, shared, items, lazy), threads, advance)
                return _on_cluster(client, function, shared, items, lazy, advance)
            results = []
            for item in items:
                results.append(run_task(function, shared, item))
                advance()
            return results


def _tasks(
    function: Callable[..., Any], shared: Any, items: Sequence[Any], lazy: bool
) -> list[Any]:
    import dask

    shared, name = opaque(shared), f"lsde_{function.__name__.lstrip('_')}-{uuid.uuid4().hex}"
    return [
        dask.delayed(run_task)(
            function, shared, item if lazy else opaque(item), dask_key_name=(name, number)
        )
        for number, item in enumerate(items)
    ]


def _on_threads(tasks: list[Any], threads: int, advance: Callable[[], None]) -> list[Any]:
    import dask

    keys = {task.key for task in tasks}

    def finished(key: Any, *details: Any) -> None:
        if key in keys:
            advance()

    callbacks = [(None, None, None, finished, None)]
    with serial_blas():  # threadpoolctl may ignore a limit that a task's own thread asks for
        results = dask.compute(
            *tasks, scheduler="threads", num_workers=threads, callbacks=callbacks
        )
    return list(results)


def _on_cluster(
    client: Any,
    function: Callable[..., Any],
    shared: Any,
    items: Sequence[Any],
    lazy: bool,
    advance: Callable[[], None],
) -> list[Any]:
    """Submit in waves, so that no graph carries much data."""
    from distributed import as_completed

    size = len(pickle.dumps(shared))
    if size > _SCATTER_ABOVE:
        # Every worker gets a copy, so losing one loses nothing.
        [shared] = client.scatter([shared], broadcast=True, hash=False)
    wave = len(items) if lazy else max(1, int(_SCATTER_ABOVE / len(pickle.dumps(items[0]))))
    tasks, futures = _tasks(function, shared, items, lazy), []
    try:
        for start in range(0, len(tasks), wave):
            futures += client.compute(tasks[start : start + wave])
        for future in as_completed(futures):
            if future.status == "error":
                future.result()
            advance()
        return client.gather(futures)
    finally:
        client.cancel(futures)
