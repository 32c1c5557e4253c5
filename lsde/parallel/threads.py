"""Control of the BLAS threads that numpy and scipy each keep."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  (loads scipy's BLAS, so that the controller finds it)
from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_holders = 0
_limit: Any = None


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def available_threads() -> int:
    """As many as BLAS may use, so ``OMP_NUM_THREADS`` and threadpoolctl govern lsde too."""
    return min((library.num_threads for library in _blas().lib_controllers), default=1)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS at one thread. The limit is global, so the last holder to leave lifts it."""
    global _holders, _limit
    with _lock:
        if _holders == 0:
            _limit = _blas().limit(limits=1)
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if _holders == 0:
                _limit.restore_original_limits()
