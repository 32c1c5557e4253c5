"""Where Dask tasks run: on the user's cluster or scheduler, or else on local threads.

``open_runner`` chooses between the two runners, ``Local`` and ``Cluster``. Each can ``send`` a
value to its tasks and ``compute`` them. Tasks that lsde returns for the user to compute get their
values by ``send_to_lazy_tasks``.

Dask is imported only when tasks are made. If the user has not imported it, there is no scheduler or
client to look for.
"""

import sys
import uuid
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from lsde.exceptions import collect_warnings, warn
from lsde.runtime.threads import serial_blas, usable_cores

# The most bytes of a pickled value that one task carries to a cluster. A Dask client warns of
# graphs that carry much more.
_PIECE_BYTES = 4_000_000

Callbacks: TypeAlias = Mapping[Any, Callable[[], None]]  # what to call when each task has finished

_in_a_task = ContextVar("in_a_task", default=False)


@dataclass(frozen=True)
class Local:
    """The runner for one machine: the user's Dask scheduler, or else a pool of threads."""

    scheduler: Callable[..., Any] | None
    threads: int  # ignored if the user has chosen a scheduler

    def send(self, value: Any, uses: int = 1) -> list[Any]:
        """Return a list of one delayed object, which any number of tasks can take as the value."""
        return [_as_delayed(value)]

    def compute(self, tasks: list[Any], callbacks: Callbacks) -> list[Any]:
        """Return the results of the tasks. ``callbacks`` may also name tasks that they rely on."""
        import dask.threaded

        callbacks_by_key = {task.key: callback for task, callback in callbacks.items()}

        def after_task(key: Any, *details: Any) -> None:
            if key in callbacks_by_key:
                callbacks_by_key[key]()

        # Dask's hooks are (start, start_state, pretask, posttask, finish).
        options: dict[str, Any] = {"callbacks": [(None, None, None, after_task, None)]}
        scheduler = self.scheduler
        threads = self.threads
        if scheduler:
            threads = dask.config.get("num_workers", 0) or usable_cores()
        # Dask would keep its own pool, and a forked child would inherit that without its threads.
        with ThreadPoolExecutor(threads) as pool, serial_blas():
            if scheduler in (None, dask.threaded.get):
                scheduler = dask.threaded.get
                options["pool"] = dask.config.get("pool", pool)
            return list(dask.compute(*tasks, scheduler=scheduler, chunksize=1, **options))


@dataclass(frozen=True)
class Cluster:
    """The runner for a ``distributed.Client``."""

    client: Any
    futures: list[Any] = field(default_factory=list)  # all that it has made, to be released

    def send(self, value: Any, uses: int = 1) -> list[Any]:
        """Return futures for one or more copies of a value that ``uses`` tasks will take.

        The value is built from small tasks that carry its bytes. Unlike scattered data, that needs
        no live worker, and is built again if a worker is lost. A large value with several uses gets
        a copy on each of as many workers, or all the work would stay beside one copy.
        """
        import cloudpickle

        content = cloudpickle.dumps(value)
        if len(content) <= _PIECE_BYTES:
            return [self._submit(_unpickle_parcel, content)]
        starts = range(0, len(content), _PIECE_BYTES)
        pieces = [self._submit(bytes, content[start : start + _PIECE_BYTES]) for start in starts]
        workers = list(self.client.nthreads())[:uses] if uses > 1 else []
        if not workers:
            return [self._submit(_unpickle_parcel, *pieces)]
        return [
            self._submit(_unpickle_parcel, *pieces, workers=[worker], allow_other_workers=True)
            for worker in workers
        ]

    def compute(self, tasks: list[Any], callbacks: Callbacks) -> list[Any]:
        """Return the results of the tasks. ``callbacks`` may also name tasks that they rely on."""
        import dask
        from distributed import as_completed

        # A future for a task that has a callback would keep its result in memory to the end. So an
        # empty task that depends on it signals that it has finished.
        signals = [dask.delayed(_discard)(task) for task in callbacks]
        futures = self.client.compute([*tasks, *signals])
        self.futures.extend(futures)
        callbacks_by_future = dict(zip(futures[len(tasks) :], callbacks.values()))
        results = {}
        for future in as_completed(futures, loop=self.client.loop):
            results[future] = future.result()  # one at a time, as each is copied on its way
            if future in callbacks_by_future:
                callbacks_by_future[future]()
        return [results[future] for future in futures[: len(tasks)]]

    def _submit(self, *arguments: Any, **options: Any) -> Any:
        future = self.client.submit(*arguments, pure=False, **options)
        self.futures.append(future)
        return future


Runner: TypeAlias = Local | Cluster


@contextmanager
def open_runner(threads: int) -> Iterator[Runner]:
    """Yield a runner for the user's client or scheduler, or else for so many local threads.

    However the context ends, a cluster keeps nothing that the runner gave it.
    """
    scheduler = configured_scheduler()
    client = _client_of(scheduler)
    if client is None:
        yield Local(scheduler, threads)
        return
    cluster = Cluster(client)
    try:
        yield cluster
    finally:
        # A traceback would keep the futures alive. They are released and not cancelled, since
        # cancelling one that others need can stop a scheduler.
        for future in cluster.futures:
            future.release()


def configured_scheduler() -> Callable[..., Any] | None:
    """Return the ``get`` function that Dask would use, if the user has a scheduler or a client.

    The result is None inside a task, since a task that waits for others while it holds a worker's
    thread can deadlock the cluster.
    """
    dask = sys.modules.get("dask")
    if dask is None:
        return None
    may_have_client = sys.modules.get("distributed") is not None
    if not may_have_client and not dask.config.get("scheduler", None):
        return None
    if in_a_task() or _holds_a_worker_thread():
        return None
    return dask.base.get_scheduler()


def _client_of(scheduler: Callable[..., Any] | None) -> Any:
    """Return the ``distributed.Client`` whose ``get`` method this is, or else None."""
    client = getattr(scheduler, "__self__", None)
    return client if hasattr(client, "gather") else None


def _on_a_worker() -> bool:
    """Return whether this thread is running a task of a cluster, be it lsde's or the user's."""
    distributed = sys.modules.get("distributed")
    return distributed is not None and hasattr(distributed.worker.thread_state, "execution_state")


def _holds_a_worker_thread() -> bool:
    """Return whether this thread is in a worker's pool. ``worker_client`` takes it out of that."""
    if not _on_a_worker():
        return False
    return getattr(sys.modules["distributed"].threadpoolexecutor.thread_state, "proceed", True)


# Inside a task


def run_task(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function as the body of a task, unwrapping any arguments that were sent to a cluster.

    Tasks are the unit of parallelism, so all that happens inside one is serial.
    """
    token = _in_a_task.set(True)
    try:
        with serial_blas():
            return function(*map(unwrap_sent, arguments))
    finally:
        _in_a_task.reset(token)


def in_a_task() -> bool:
    """Return whether the caller is inside ``run_task``."""
    return _in_a_task.get()


@contextmanager
def forward_warnings() -> Iterator[None]:
    """Pass on lsde's warnings from a task that the user computes, which may be on a worker."""
    with collect_warnings() as held:
        yield
    for topic, message, category in held:
        if _on_a_worker():
            sys.modules["distributed"].warn(message, category)
        else:
            warn(topic, message, category)


def _discard(_: Any) -> None:
    return None


# Values on their way to tasks


def send_to_lazy_tasks(value: Any, size: int = 0) -> Any:
    """Return a Dask object that stands for a value in a graph that the user will compute.

    If there is a cluster, a large value is sent to it now. Tasks must pass what they receive
    through ``unwrap_sent``. If the value is one of several, ``size`` gives the bytes of them all.
    """
    import cloudpickle

    client = _client_of(configured_scheduler())
    if client is None:
        return _as_delayed(value)
    size = size or len(cloudpickle.dumps(value))
    if size <= _PIECE_BYTES:
        return _as_delayed(value)
    return Cluster(client).send(value)[0]


def _as_delayed(value: Any) -> Any:
    """Put a value in a graph once, without Dask looking inside it or hashing it."""
    import dask

    return dask.delayed(value, name=f"lsde-input-{uuid.uuid4().hex}", traverse=False)


@dataclass(frozen=True)
class _Parcel:
    """A value on a cluster, with its size in bytes.

    Dask decides by sizes what to move and to spill, and would count only the outermost object.
    """

    value: Any
    size: int

    def __sizeof__(self) -> int:
        return self.size


def _unpickle_parcel(*pieces: bytes) -> _Parcel:
    """Rebuild a value from the consecutive pieces of its pickle."""
    import cloudpickle

    content = b"".join(pieces)
    return _Parcel(cloudpickle.loads(content), len(content))


def unwrap_sent(argument: Any) -> Any:
    """Return the value of a task's argument, which is wrapped if it was sent to a cluster."""
    return argument.value if isinstance(argument, _Parcel) else argument
