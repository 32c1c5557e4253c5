"""Let threads share an estimator: those that change it take turns, and the others read a snapshot.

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

# By the id of the estimator. A lock lives only while some thread holds it or waits for it.
_locks: WeakValueDictionary[int, Any] = WeakValueDictionary()
_table_lock = Lock()


def _drop_locks() -> None:
    """A forked child has the parent's locks, but not the threads that would release them."""
    global _locks, _table_lock
    _locks, _table_lock = WeakValueDictionary(), Lock()


if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(after_in_child=_drop_locks)


@contextmanager
def turn(estimator: object) -> Iterator[None]:
    """Wait until no other thread is changing this estimator. A thread may nest its turns."""
    with _table_lock:
        lock = _locks.setdefault(id(estimator), RLock())
    with lock:
        yield


def snapshot(estimator: T) -> T:
    """Return an estimator with the same attributes, which later changes do not reach."""
    twin = object.__new__(type(estimator))
    vars(twin).update(vars(estimator).copy())
    return twin


@contextmanager
def draft_of(estimator: T) -> Iterator[T]:
    """Take a turn and yield a snapshot to change. On success it becomes the estimator in one step.

    So a reader, or a process that is forked meanwhile, never sees half a change.
    """
    with turn(estimator):
        draft = snapshot(estimator)
        yield draft
        estimator.__dict__ = vars(draft)


def reads_snapshots(*methods: str) -> Callable[[type[T]], type[T]]:
    """Make a class's public properties, and these methods, work on one snapshot throughout."""

    def decorate(kind: type[T]) -> type[T]:
        for name in dir(kind):
            member = getattr(kind, name, None)
            if name in methods:
                setattr(kind, name, _on_a_snapshot(member))
            elif isinstance(member, property) and not name.startswith("_"):
                setattr(kind, name, property(_on_a_snapshot(member.fget)))
        return kind

    return decorate


def _on_a_snapshot(function: Any) -> Callable[..., Any]:
    @wraps(function)
    def reader(self: Any, *arguments: Any, **keywords: Any) -> Any:
        return function(snapshot(self), *arguments, **keywords)

    return reader
