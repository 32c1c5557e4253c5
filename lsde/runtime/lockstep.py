"""A team of threads that run one compiled loop together, and wait for each other at barriers.

The barriers come far more often than Python could arrange. They are therefore made in compiled
code, by spinning on atomic counters that the members of the team share.
"""

import ctypes
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from time import perf_counter
from typing import Any

import numpy as np
from llvmlite import binding
from numba.core import types
from numba.extending import intrinsic

from lsde.runtime.arrays import Array
from lsde.runtime.compiler import step

# The bytes touched between barriers from which a team is tried. With less work than this, waiting
# at the barriers would cost more than the other threads gain.
_TEAM_ABOVE_BYTES = 3e5
# The first call at which the slower size of team is timed again, in case the machine's load has
# changed. It is then retried at every power of two, so the retries cost ever less.
_FIRST_RETRY = 8
# The times that a waiting member reads the counters before it starts to yield its processor.
# Spinning resumes soonest, but on a busy machine it holds up the member that is awaited.
_SPINS = 20_000

# The shared counters are an int64 array. Two of its entries are used, on separate cache lines.
_ARRIVALS = 0  # the position of the count of arrivals, by all members at all barriers so far
_CANCELLED = 16  # the position of the flag that releases every member from waiting
_COUNTERS_LENGTH = 32

if sys.platform == "win32":
    _system_yield = ctypes.windll.kernel32.SwitchToThread
else:
    _system_yield = ctypes.CDLL(None).sched_yield
binding.add_symbol("lsde_yield_processor", ctypes.cast(_system_yield, ctypes.c_void_p).value)
_yield_processor = types.ExternalFunction("lsde_yield_processor", types.int32())


class Lockstep(ThreadPoolExecutor):
    """A pool that runs a compiled function on all its threads or on one, whichever is faster.

    Members wait for each other by spinning, which is ruinous on a busy machine. The function's
    result must not depend on the size of the team, so this one choice may rest on timings.
    """

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self._calls = 0
        # The latest seconds for a unit of work, by size of team. Zero gets each size a first try.
        self._pace = {size: 0.0, 1: 0.0}
        # From Python 3.12 a pool can take a busy thread for idle and start too few, and the others
        # would wait for ever. So every thread is kept busy here until all have started.
        started = threading.Barrier(size)
        try:
            wait([self.submit(started.wait) for _ in range(size)])
        finally:
            started.abort()

    def run(self, work: float, kernel: Callable[..., None], *arguments: Any) -> None:
        """Call ``kernel(member, size, counters, *arguments)`` for each member of a team.

        ``member`` counts from 0 to ``size`` - 1, and ``counters`` is for ``wait_at_barrier``.
        ``work`` is about the number of bytes that the team touches between barriers.
        """
        self._calls += 1
        size = self._choose_size(work)
        counters = np.zeros(_COUNTERS_LENGTH, np.int64)
        running: list[Future[None]] = []
        start = perf_counter()
        try:
            for member in range(size):
                running.append(self.submit(kernel, member, size, counters, *arguments))
            for future in running:
                future.result()
        finally:
            counters[_CANCELLED] = 1  # after Ctrl-C, nobody may wait for a member that never came
            wait(running)
        self._pace[size] = (perf_counter() - start) / work

    def _choose_size(self, work: float) -> int:
        """Return the size of team that was last faster, or now and then the other one."""
        if work < _TEAM_ABOVE_BYTES:
            return 1
        fastest_first = sorted(self._pace, key=self._pace.__getitem__)
        is_power_of_two = self._calls.bit_count() == 1
        if self._calls >= _FIRST_RETRY and is_power_of_two:
            return fastest_first[-1]
        return fastest_first[0]


@intrinsic
def _atomic_read(_: Any, counters: Any, position: Any) -> Any:
    """Read a counter, so that what other members wrote before they changed it is visible."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        return builder.load_atomic(builder.gep(data, [arguments[1]]), "acquire", 8)

    return types.int64(counters, types.intp), generate


@intrinsic
def _count_arrival(_: Any, counters: Any) -> Any:
    """Add 1 to the count of arrivals, which is the first counter, and return its old value."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        return builder.atomic_rmw("add", data, context.get_constant(types.int64, 1), "acq_rel")

    return types.int64(counters), generate


@step
def wait_at_barrier(counters: Array, size: int) -> bool:
    """Wait until all ``size`` members reach this barrier. Return False if the run is cancelled."""
    barriers_passed = _count_arrival(counters) // size
    arrivals_needed = (barriers_passed + 1) * size
    spins = 0
    while _atomic_read(counters, _ARRIVALS) < arrivals_needed:
        if _atomic_read(counters, _CANCELLED):
            break
        spins += 1
        if spins > _SPINS:
            _yield_processor()
    return not _atomic_read(counters, _CANCELLED)
