"""Run independent tasks through Dask: on the user's scheduler, or else on local threads."""

import sys
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import reduce
from itertools import cycle
from typing import Any

from joblib.parallel import get_active_backend

from lsde.runtime.progress import progress
from lsde.runtime.threads import available_threads, serial_blas, usable_cores

_PIECE_BYTES = 4_000_000  # a client warns of graphs that carry much more

Merge = Callable[[Any, Any], Any]


def opaque(value: Any) -> Any:
    """Put a value in a graph once, without Dask looking inside it or hashing it."""
    import dask

    return dask.delayed(value, name=f"lsde-input-{uuid.uuid4().hex}", traverse=False)


def run_task(function: Callable[..., Any], *arguments: Any) -> Any:
    """Tasks are the unit of parallelism, so BLAS stays serial inside them."""
    with serial_blas():
        return function(*arguments)


def _users_scheduler() -> Callable[..., Any] | None:
    """What Dask itself would use, if the user has configured a scheduler or has a client."""
    dask, distributed = sys.modules.get("dask"), sys.modules.get("distributed")
    if dask is None or (distributed is None and not dask.config.get("scheduler", None)):
        return None
    # A task that waits for others while it holds a worker's thread can deadlock the cluster.
    # ``worker_client`` gives that thread up first.
    if (
        distributed is not None
        and hasattr(distributed.worker.thread_state, "execution_state")
        and getattr(distributed.threadpoolexecutor.thread_state, "proceed", True)
    ):
        return None
    return dask.base.get_scheduler()


@dataclass(frozen=True)
class Workers:
    n_jobs: int | None = None
    verbose: bool = False

    @property
    def threads(self) -> int:
        """As joblib reads ``n_jobs``, less its rule that a daemon process gets only one."""
        n_jobs = self.n_jobs or get_active_backend()[1] or 1
        return n_jobs if n_jobs > 0 else max(1, usable_cores() + 1 + n_jobs)

    def on_all_cores(self) -> "Workers":
        """Unless ``n_jobs`` is set, as many threads as the solve and the layout take."""
        return replace(self, n_jobs=self.n_jobs or get_active_backend()[1] or available_threads())

    def map(
        self, function: Callable[..., Any], shared: Any, items: Sequence[Any], label: str
    ) -> list[Any]:
        """``function(shared, item)`` for each item, in order. Items may be Dask delayed objects."""
        return self._run(function, None, shared, items, label)

    def reduce(
        self,
        function: Callable[..., Any],
        merge: Merge,
        shared: Any,
        items: Sequence[Any],
        label: str,
    ) -> Any:
        """The same results merged two at a time, where they are, so that only one comes back."""
        return self._run(function, merge, shared, items, label)[0]

    def _run(
        self,
        function: Callable[..., Any],
        merge: Merge | None,
        shared: Any,
        items: Sequence[Any],
        label: str,
    ) -> list[Any]:
        scheduler, threads = _users_scheduler(), self.threads
        lazy = any(hasattr(item, "__dask_graph__") for item in items)
        if lazy or (len(items) > 1 and (scheduler is not None or threads > 1)):
            client: Any = getattr(scheduler, "__self__", None)
            if hasattr(client, "gather"):
                copies = _send(client, shared, list(client.nthreads())[: len(items)])
                sent = items if lazy else [_send(client, item, [])[0] for item in items]
            else:
                copies, sent = [opaque(shared)], items if lazy else [*map(opaque, items)]
            tasks = _tasks(function, copies, sent)
            wanted = tasks if merge is None else [_merged(merge, tasks)]
            if hasattr(client, "gather"):
                with progress(label, len(wanted), self.verbose) as advance:
                    return _on_cluster(client, wanted, advance)
            with progress(label, len(tasks), self.verbose) as advance:
                return _locally(wanted, {task.key for task in tasks}, scheduler, threads, advance)
        results = []
        with progress(label, len(items), self.verbose) as advance, serial_blas():
            for item in items:
                results.append(function(shared, item))
                if merge is not None and len(results) == 2:
                    results = [merge(*results)]
                advance()
        return results


def _tasks(function: Callable[..., Any], copies: list[Any], items: Sequence[Any]) -> list[Any]:
    import dask

    name = f"lsde_{function.__name__.lstrip('_')}-{uuid.uuid4().hex}"
    return [
        dask.delayed(run_task)(function, shared, item, dask_key_name=(name, number))
        for number, (item, shared) in enumerate(zip(items, cycle(copies)))
    ]


def _merged(merge: Merge, tasks: list[Any]) -> Any:
    import dask

    while len(tasks) > 1:
        tasks = [dask.delayed(reduce)(merge, tasks[at : at + 8]) for at in range(0, len(tasks), 8)]
    return tasks[0]


def _locally(
    tasks: list[Any],
    keys: set[Any],
    scheduler: Callable[..., Any] | None,
    threads: int,
    advance: Callable[[], None],
) -> list[Any]:
    import dask.threaded

    def finished(key: Any, *details: Any) -> None:
        if key in keys:
            advance()

    # Dask would keep its pool, and a forked child would inherit that without its threads.
    with ThreadPoolExecutor(threads) as pool, serial_blas():
        options: dict[str, Any] = {
            "callbacks": [(None, None, None, finished, None)],
            "chunksize": 1,
        }
        if scheduler in (None, dask.threaded.get):
            scheduler, options["pool"] = dask.threaded.get, pool
        return list(dask.compute(*tasks, scheduler=scheduler, **options))


def _on_cluster(client: Any, tasks: list[Any], advance: Callable[[], None]) -> list[Any]:
    from distributed import as_completed

    futures = client.compute(tasks)
    try:
        for future in as_completed(futures, loop=client.loop):
            if future.status == "error":
                future.result()
            advance()
        return client.gather(futures)
    finally:
        client.cancel(futures)


def _send(client: Any, value: Any, workers: list[str]) -> list[Any]:
    """Futures for a value, built from small tasks that carry its bytes.

    Unlike scattered data, that needs no live worker and is rebuilt if a worker is lost. A large
    value gets a copy on each of these ``workers``, or all the work would stay beside one.
    """
    import cloudpickle

    content = cloudpickle.dumps(value)
    pieces = [content[at : at + _PIECE_BYTES] for at in range(0, len(content), _PIECE_BYTES)]
    if len(pieces) == 1:
        return [client.submit(_unpack, content, pure=False)]
    pieces = [client.submit(bytes, piece, pure=False) for piece in pieces]
    wishes = [{"workers": [worker], "allow_other_workers": True} for worker in workers] or [{}]
    return [client.submit(_unpack, *pieces, pure=False, **wish) for wish in wishes]


def _unpack(*pieces: bytes) -> Any:
    import cloudpickle

    return cloudpickle.loads(b"".join(pieces))
