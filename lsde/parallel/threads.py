"""Control of the BLAS threads that numpy and scipy each keep."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import scipy.linalg  # noqa: F401  (loads scipy's BLAS, so that the controller finds it)
from joblib import cpu_count
from threadpoolctl import ThreadpoolController


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@cache
def _lock(process: int) -> threading.Lock:
    """One for each process, as a forked child could inherit a lock that is held."""
    return threading.Lock()


def available_threads() -> int:
    """As many as BLAS may use, so ``OMP_NUM_THREADS`` and threadpoolctl govern lsde too."""
    # The most, because SCS brings a BLAS that is always serial. Apple's BLAS cannot be seen.
    return (
        max((library.num_threads for library in _blas().lib_controllers), default=0) or cpu_count()
    )


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS at one thread, from this thread.

    OpenBLAS's limit is global, so a thread that finds it in place leaves it alone: it would
    otherwise "restore" one thread for good. MKL's is per thread, so each sets its own.
    """
    limit = ExitStack()
    with _lock(os.getpid()):
        if available_threads() > 1:
            limit.enter_context(_blas().limit(limits=1))
    try:
        yield
    finally:
        with _lock(os.getpid()):
            limit.close()
