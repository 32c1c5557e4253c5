"""Where a graph of tasks runs: on the user's cluster or scheduler, or else on local threads."""

import sys
import uuid
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from lsde.exceptions import held_back, warn
from lsde.runtime.threads import serial_blas, usable_cores

_PIECE_BYTES = 4_000_000  # a client warns of graphs that carry much more
_in_a_task = ContextVar("in_a_task", default=False)
Watched = Mapping[Any, Callable[[], None]]  # what to call when each of these tasks has finished


@dataclass(frozen=True)
class _Parcel:
    """A value with its size, by which Dask decides what to move and spill. It would guess 56."""

    value: Any
    size: int

    def __sizeof__(self) -> int:
        return self.size


def opened(argument: Any) -> Any:
    return argument.value if isinstance(argument, _Parcel) else argument


def run_task(function: Callable[..., Any], *arguments: Any) -> Any:
    """Tasks are the unit of parallelism, so all that happens inside them is serial."""
    token = _in_a_task.set(True)
    try:
        with serial_blas():
            return function(*map(opened, arguments))
    finally:
        _in_a_task.reset(token)


@contextmanager
def warning_the_client() -> Iterator[None]:
    """Pass on lsde's warnings from a task that the user computes, which may be on a worker."""
    with held_back() as held:
        yield
    for topic, message, category in held:
        if _on_a_worker():
            sys.modules["distributed"].warn(message, category)
        else:
            warn(topic, message, category)


def _on_a_worker() -> bool:
    distributed = sys.modules.get("distributed")
    return distributed is not None and hasattr(distributed.worker.thread_state, "execution_state")


def in_a_task() -> bool:
    return _in_a_task.get()


def opaque(value: Any) -> Any:
    """Put a value in a graph once, without Dask looking inside it or hashing it."""
    import dask

    return dask.delayed(value, name=f"lsde-input-{uuid.uuid4().hex}", traverse=False)


def for_lazy_tasks(value: Any, size: int = 0) -> Any:
    """The same for a graph that the user computes. A large value goes ahead to the cluster.

    ``size`` is that of all the values, if this is one of several.
    """
    import cloudpickle

    client = _client_of(users_scheduler())
    if client is None or (size or len(cloudpickle.dumps(value))) <= _PIECE_BYTES:
        return opaque(value)
    return Cluster(client).send(value)[0]


def users_scheduler() -> Callable[..., Any] | None:
    """What Dask itself would use, if the user has configured a scheduler or has a client."""
    dask, distributed = sys.modules.get("dask"), sys.modules.get("distributed")
    if dask is None or (distributed is None and not dask.config.get("scheduler", None)):
        return None
    # A task that waits for others while it holds a worker's thread can deadlock the cluster.
    # ``worker_client`` gives that thread up first.
    if in_a_task() or (
        distributed is not None
        and _on_a_worker()
        and getattr(distributed.threadpoolexecutor.thread_state, "proceed", True)
    ):
        return None
    return dask.base.get_scheduler()


def _client_of(scheduler: Callable[..., Any] | None) -> Any:
    client = getattr(scheduler, "__self__", None)
    return client if hasattr(client, "gather") else None


@contextmanager
def scheduling(threads: int) -> Iterator["Local | Cluster"]:
    """However it ends, the cluster keeps nothing."""
    if (client := _client_of(scheduler := users_scheduler())) is None:
        yield Local(scheduler, threads)
        return
    cluster = Cluster(client)
    try:
        yield cluster
    finally:
        # A traceback would keep them alive. Cancelling one that others need can stop a scheduler.
        for future in cluster.futures:
            future.release()


@dataclass(frozen=True)
class Local:
    scheduler: Callable[..., Any] | None
    threads: int  # unless the user has chosen a scheduler

    def send(self, value: Any, uses: int = 1) -> list[Any]:
        return [opaque(value)]

    def compute(self, tasks: list[Any], watched: Watched) -> list[Any]:
        import dask.threaded

        def finished(key: Any, *details: Any) -> None:
            if key in calls:
                calls[key]()

        calls, scheduler = {task.key: call for task, call in watched.items()}, self.scheduler
        threads = (
            (dask.config.get("num_workers", 0) or usable_cores()) if scheduler else self.threads
        )
        options: dict[str, Any] = {"callbacks": [(None, None, None, finished, None)]}
        # Dask would keep its pool, and a forked child would inherit that without its threads.
        with ThreadPoolExecutor(threads) as pool, serial_blas():
            if scheduler in (None, dask.threaded.get):
                scheduler, options["pool"] = dask.threaded.get, dask.config.get("pool", pool)
            return list(dask.compute(*tasks, scheduler=scheduler, chunksize=1, **options))


@dataclass(frozen=True)
class Cluster:
    client: Any
    futures: list[Any] = field(default_factory=list)

    def send(self, value: Any, uses: int = 1) -> list[Any]:
        """Futures for a value, built from small tasks that carry its bytes.

        Unlike scattered data, that needs no live worker and is rebuilt if a worker is lost. A large
        value with many ``uses`` gets a copy on each worker, or all the work would stay beside one.
        """
        import cloudpickle

        content = cloudpickle.dumps(value)
        if len(content) <= _PIECE_BYTES:
            return [self._submit(_unpack, content)]
        cuts = range(0, len(content), _PIECE_BYTES)
        pieces = [self._submit(bytes, content[at : at + _PIECE_BYTES]) for at in cuts]
        workers = list(self.client.nthreads())[: uses * (uses > 1)]
        wishes = [{"workers": [worker], "allow_other_workers": True} for worker in workers]
        return [self._submit(_unpack, *pieces, **wish) for wish in wishes or [{}]]

    def _submit(self, *arguments: Any, **options: Any) -> Any:
        self.futures.append(future := self.client.submit(*arguments, pure=False, **options))
        return future

    def compute(self, tasks: list[Any], watched: Watched) -> list[Any]:
        import dask
        from distributed import as_completed

        # A future of a watched task itself would keep its result in memory to the end.
        signals = [dask.delayed(_nothing)(task) for task in watched]
        self.futures.extend(futures := self.client.compute([*tasks, *signals]))
        calls, results = dict(zip(futures[len(tasks) :], watched.values())), {}
        for future in as_completed(futures, loop=self.client.loop):
            results[future] = future.result()  # one at a time, as each is copied on its way
            if future in calls:
                calls[future]()
        return [results[future] for future in futures[: len(tasks)]]


def _nothing(_: Any) -> None:
    return None


def _unpack(*pieces: bytes) -> _Parcel:
    import cloudpickle

    return _Parcel(cloudpickle.loads(content := b"".join(pieces)), len(content))
