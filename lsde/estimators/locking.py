"""Let threads share an estimator, by copy on write.

A thread that changes an estimator holds its write lock. Readers take no lock: they work on a
*snapshot*, which is a shallow copy. That is safe because a fitted state is immutable, and is only
ever replaced whole.

The locks are kept here and not on the estimators, so pickles, clones and copies carry none.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from threading import Lock, RLock
from typing import Any, TypeVar
from weakref import WeakValueDictionary

T = TypeVar("T")

# The write locks, by the id of the estimator. Each lives only while a thread holds or awaits it.
_locks: WeakValueDictionary[int, Any] = WeakValueDictionary()
_table_lock = Lock()


def _reset_locks() -> None:
    """Drop every lock. A forked child inherits them, but not the threads that release them."""
    global _locks, _table_lock
    _locks = WeakValueDictionary()
    _table_lock = Lock()


if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(after_in_child=_reset_locks)


@contextmanager
def write_lock(estimator: object) -> Iterator[None]:
    """Hold the estimator's lock, once no other thread is changing it. The lock is re-entrant."""
    with _table_lock:
        lock = _locks.setdefault(id(estimator), RLock())
    with lock:
        yield


def snapshot(estimator: T) -> T:
    """Return a shallow copy of an estimator, which later changes to it do not reach."""
    copy = object.__new__(type(estimator))
    vars(copy).update(vars(estimator).copy())
    return copy


@contextmanager
def draft_of(estimator: T) -> Iterator[T]:
    """Lock an estimator and yield a snapshot to change, which replaces it if nothing is raised.

    All the attributes are replaced in one step. So a reader, or a process that is forked meanwhile,
    never sees half a change.
    """
    with write_lock(estimator):
        draft = snapshot(estimator)
        yield draft
        estimator.__dict__ = vars(draft)


def reads_snapshots(*methods: str) -> Callable[[type[T]], type[T]]:
    """Return a class decorator that runs these methods, and all public properties, on a snapshot.

    Each call then sees one state throughout, even if another thread changes the estimator.
    """

    def decorate(estimator_class: type[T]) -> type[T]:
        for name in dir(estimator_class):
            member = getattr(estimator_class, name, None)
            if name in methods:
                setattr(estimator_class, name, _on_a_snapshot(member))
            elif isinstance(member, property) and not name.startswith("_"):
                setattr(estimator_class, name, property(_on_a_snapshot(member.fget)))
        return estimator_class

    return decorate


def _on_a_snapshot(method: Any) -> Callable[..., Any]:
    """Wrap a method so that it gets a snapshot as ``self``."""

    @wraps(method)
    def reader(self: Any, *arguments: Any, **keywords: Any) -> Any:
        return method(snapshot(self), *arguments, **keywords)

    return reader
