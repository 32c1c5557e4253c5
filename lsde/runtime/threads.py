"""Control of the BLAS threads that numpy and scipy each keep."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path

import scipy.linalg  # noqa: F401  (loads scipy's BLAS, so that the controller finds it)
from joblib import cpu_count
from threadpoolctl import ThreadpoolController

_serial = ContextVar("serial", default=False)  # for a BLAS that threadpoolctl cannot see


@cache
def _blas() -> ThreadpoolController:
    """Without the one that SCS brings, which is always serial."""
    found = ThreadpoolController().select(user_api="blas")
    paths = [library.filepath for library in found.lib_controllers]
    return found.select(filepath=[p for p in paths if not Path(p).parent.match("*scs*")])


@cache
def usable_cores() -> int:
    """The machine's, or a container's share of them."""
    return cpu_count()


@cache
def _lock(process: int) -> threading.Lock:
    """One for each process, as a forked child could inherit a lock that is held."""
    return threading.Lock()


def _blas_threads() -> int:
    """0 if no BLAS can be seen, as Apple's cannot."""
    return max((library.num_threads for library in _blas().lib_controllers), default=0)


def available_threads() -> int:
    """As many as BLAS may use, so ``OMP_NUM_THREADS`` and threadpoolctl govern lsde too."""
    if _serial.get():
        return 1
    asked, cores = os.environ.get("OMP_NUM_THREADS", "").split(",")[0], usable_cores()
    threads = _blas_threads() or (asked.isdecimal() and int(asked)) or cores
    # OpenBLAS counts the machine's cores, whatever share of them a container may use.
    return min(threads, cores) if cores < (os.cpu_count() or 1) else threads


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS at one thread, from this thread.

    OpenBLAS's limit is global, so a thread that finds it in place leaves it alone: it would
    otherwise "restore" one thread for good. MKL's is per thread, so each sets its own.
    """
    limit = ExitStack()
    with _lock(os.getpid()):
        if _blas_threads() > 1:
            limit.enter_context(_blas().limit(limits=1))
    token = _serial.set(True)
    try:
        yield
    finally:
        _serial.reset(token)
        with _lock(os.getpid()):
            limit.close()
