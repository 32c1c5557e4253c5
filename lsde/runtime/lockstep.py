"""Threads that run one compiled loop in step, meeting far more often than Python could arrange."""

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

_TOGETHER_ABOVE = 3e5  # bytes touched between meetings
_SPINS = 20_000  # before giving the processor to another thread
_ARRIVED, _CANCELLED = 0, 16  # places in the shared counters, on separate cache lines

if sys.platform == "win32":
    _give_way = ctypes.windll.kernel32.SwitchToThread
else:
    _give_way = ctypes.CDLL(None).sched_yield
binding.add_symbol("lsde_give_way", ctypes.cast(_give_way, ctypes.c_void_p).value)
give_way = types.ExternalFunction("lsde_give_way", types.int32())


class Lockstep(ThreadPoolExecutor):
    """Runs a kernel on all its threads or on one, whichever has been faster.

    Members wait for each other by spinning, which is ruinous on a busy machine. The kernel's result
    must not depend on the size of the team, so this is the one choice that may rest on timings.
    """

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self._size, self._calls = size, 0
        self._pace = {size: 0.0, 1: 0.0}  # the latest seconds for a unit of work
        # From Python 3.12 a pool can take a busy thread for idle and start too few, and the others
        # would wait for ever. None is idle until all have started.
        started = threading.Barrier(size)
        try:
            wait([self.submit(started.wait) for _ in range(size)])
        finally:
            started.abort()

    def run(self, work: float, kernel: Callable[..., None], *arguments: Any) -> None:
        """Call ``kernel(member, size, counters, *arguments)`` for each member."""
        self._calls += 1
        faster, *slower = sorted(self._pace, key=self._pace.__getitem__)
        retry = self._calls >= 8 and self._calls.bit_count() == 1  # ever more rarely
        size = 1 if work < _TOGETHER_ABOVE else slower[0] if slower and retry else faster
        counters, members, start = np.zeros(32, np.int64), list[Future[None]](), perf_counter()
        try:
            members.extend(self.submit(kernel, m, size, counters, *arguments) for m in range(size))
            for member in members:
                member.result()
        finally:
            counters[_CANCELLED] = 1  # after Ctrl-C, nobody may wait for a member that never came
            wait(members)
        self._pace[size] = (perf_counter() - start) / work


@intrinsic
def _read(_: Any, counters: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        return builder.load_atomic(builder.gep(data, [arguments[1]]), "acquire", 8)

    return types.int64(counters, types.intp), generate


@intrinsic
def _arrive(_: Any, counters: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        return builder.atomic_rmw("add", data, context.get_constant(types.int64, 1), "acq_rel")

    return types.int64(counters), generate


@step
def meet(counters: Array, size: int) -> bool:
    """Wait until the whole team is here. False if the work was cancelled."""
    everyone, spins = (_arrive(counters) // size + 1) * size, 0
    while _read(counters, _ARRIVED) < everyone and not _read(counters, _CANCELLED):
        spins += 1
        if spins > _SPINS:
            give_way()
    return not _read(counters, _CANCELLED)
