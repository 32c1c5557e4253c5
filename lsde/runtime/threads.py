"""How many threads lsde may use, and control of the BLAS threads that numpy and scipy each keep."""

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

# Whether ``serial_blas`` is in force. A BLAS that threadpoolctl cannot see does not show that.
_is_serial = ContextVar("serial", default=False)


@cache
def usable_cores() -> int:
    """Return the number of the machine's cores, or a container's share of them."""
    return cpu_count()


def available_threads() -> int:
    """Return how many threads lsde may use here.

    They are as many as BLAS may use, so ``OMP_NUM_THREADS`` and threadpoolctl govern lsde too.
    """
    if _is_serial.get():
        return 1
    cores = usable_cores()
    threads = _blas_threads() or _threads_in_environment() or cores
    # OpenBLAS counts the machine's cores, whatever share of them a container may use.
    has_only_a_share = cores < (os.cpu_count() or 1)
    return min(threads, cores) if has_only_a_share else threads


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS at one thread. Several threads may do so at once.

    OpenBLAS's limit is global, so a thread that finds it in place leaves it alone: it would
    otherwise "restore" one thread for good. MKL's is per thread, so each sets its own.
    """
    limit = ExitStack()
    with _limit_lock(os.getpid()):
        if _blas_threads() > 1:
            limit.enter_context(_blas().limit(limits=1))
    token = _is_serial.set(True)
    try:
        yield
    finally:
        _is_serial.reset(token)
        with _limit_lock(os.getpid()):
            limit.close()


@cache
def _blas() -> ThreadpoolController:
    """Return a controller of the loaded BLAS libraries, less SCS's own, which is always serial."""
    found = ThreadpoolController().select(user_api="blas")
    paths = [library.filepath for library in found.lib_controllers]
    return found.select(filepath=[path for path in paths if not Path(path).parent.match("*scs*")])


def _blas_threads() -> int:
    """Return the most threads that any BLAS may use, or 0 if none can be seen, like Apple's."""
    return max((library.num_threads for library in _blas().lib_controllers), default=0)


def _threads_in_environment() -> int:
    """Return the number of threads that ``OMP_NUM_THREADS`` asks for, or 0 if it names none."""
    outermost = os.environ.get("OMP_NUM_THREADS", "").split(",")[0]
    return int(outermost) if outermost.isdecimal() else 0


@cache
def _limit_lock(process_id: int) -> threading.Lock:
    """Return the lock on changes to BLAS's limit.

    Each process makes its own, as a forked child could inherit a lock that is held.
    """
    return threading.Lock()
