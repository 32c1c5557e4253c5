"""The decorators that compile lsde's loops with numba, and the BLAS routines that those may call.

A *pass* is a compiled function that Python calls. A *step* is one that only compiled code calls.
A pass releases the GIL. Neither can allocate, so the caller supplies every array that they write.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numba
import scipy
from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import get_cython_function_address, intrinsic

from lsde.runtime.compile_cache import keep_on_disk

_OPTIONS = {
    "error_model": "numpy",  # a division by zero gives inf or NaN, and does not raise
    "fastmath": {"contract", "reassoc"},  # allow fused multiply-adds and reordered sums
    "_nrt": False,  # no allocation and so no reference counts, which shortens compilation
}
# A step needs no entry point for Python or C.
_NO_WRAPPERS = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}

# The character arguments of BLAS routines: which triangle to use, and whether to transpose.
LOWER = ord("L")
PLAIN = ord("N")
TRANSPOSED = ord("T")

_BLAS_BUILD = scipy.show_config("dicts")["Build Dependencies"]["blas"]
_BLAS_INTEGER = types.int64 if _BLAS_BUILD.get("cython blas ilp64") else types.int32


@contextmanager
def _jit_enabled() -> Iterator[None]:
    """Override ``NUMBA_DISABLE_JIT``, as the passes cannot run as plain Python."""
    with global_compiler_lock:
        was_disabled = numba.config.DISABLE_JIT
        numba.config.DISABLE_JIT = False
        try:
            yield
        finally:
            numba.config.DISABLE_JIT = was_disabled


@_jit_enabled()
def compiled(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, and cache it on disk if a folder is writable."""
    dispatcher = numba.njit(nogil=True, no_cfunc_wrapper=True, **_OPTIONS)(function)
    dispatcher.compile = _jit_enabled()(dispatcher.compile)
    keep_on_disk(dispatcher, _BLAS_INTEGER.bitwidth)
    return dispatcher


@_jit_enabled()
def step(function: Callable[..., Any]) -> Any:
    """Compile a function that only compiled code calls."""
    return numba.njit(**_NO_WRAPPERS, **_OPTIONS)(function)


@_jit_enabled()
def inlined(function: Callable[..., Any]) -> Any:
    """Compile a step that is copied into each caller, where constant arguments shape its loops."""
    return numba.njit(forceinline=True, **_NO_WRAPPERS, **_OPTIONS)(function)


def _blas_routine(name: str) -> Any:
    """Wrap a double-precision routine of scipy's BLAS, so that compiled code can call it.

    The wrapper takes the arguments of the Fortran routine, as arrays, integers and floats. It links
    to the routine by name, since an address would keep its callers from being cached. So the symbol
    must be registered in every process, which importing this module does.
    """
    symbol = f"lsde_{name}"
    binding.add_symbol(symbol, get_cython_function_address("scipy.linalg.cython_blas", name))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        values = cgutils.unpack_tuple(builder, arguments[0])
        pointers = [
            _by_reference(context, builder, kind, value)
            for kind, value in zip(signature.args[0], values)
        ]
        prototype = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(pointers))
        function = cgutils.get_or_insert_function(builder.module, prototype, symbol)
        builder.call(function, [builder.bitcast(p, cgutils.voidptr_t) for p in pointers])

    def declare(typing_context: Any, *arguments: Any) -> Any:
        return types.void(types.StarArgTuple.from_types(arguments)), generate

    return intrinsic(declare)


def _by_reference(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    """Emit a pointer to an argument of BLAS, which takes even its scalars by reference."""
    if isinstance(kind, types.Array):
        return context.make_array(kind)(context, builder, value).data
    target = types.float64 if isinstance(kind, types.Float) else _BLAS_INTEGER
    return cgutils.alloca_once_value(builder, context.cast(builder, value, kind, target))


gemm = _blas_routine("dgemm")  # the general matrix product
syrk = _blas_routine("dsyrk")  # the symmetric rank-k update
