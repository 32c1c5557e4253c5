"""What the compiled passes need from numba: a caching decorator, and BLAS by name."""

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

# The passes never allocate, and leaving out reference counts shortens compilation.
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract", "reassoc"}, "_nrt": False}

_INNER = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}

LOWER, PLAIN, TRANSPOSED = map(ord, "LNT")


_BLAS = scipy.show_config("dicts")["Build Dependencies"]["blas"]
_INTEGER = types.int64 if _BLAS.get("cython blas ilp64") else types.int32


@contextmanager
def _jit_enabled() -> Iterator[None]:
    """The passes have no meaning as plain Python, so ``NUMBA_DISABLE_JIT`` is not for them."""
    with global_compiler_lock:
        disabled, numba.config.DISABLE_JIT = numba.config.DISABLE_JIT, False
        try:
            yield
        finally:
            numba.config.DISABLE_JIT = disabled


@_jit_enabled()
def compiled(function: Callable[..., Any]) -> Any:
    """Compile a pass that Python calls, cached on disk where a folder is writable."""
    dispatcher = numba.njit(nogil=True, no_cfunc_wrapper=True, **_OPTIONS)(function)
    dispatcher.compile = _jit_enabled()(dispatcher.compile)
    keep_on_disk(dispatcher, _INTEGER.bitwidth)
    return dispatcher


@_jit_enabled()
def step(function: Callable[..., Any]) -> Any:
    """Compile a step that only passes call."""
    return numba.njit(**_INNER, **_OPTIONS)(function)


@_jit_enabled()
def inlined(function: Callable[..., Any]) -> Any:
    """A step that is copied into each caller, so that constant arguments shape its loops."""
    return numba.njit(forceinline=True, **_INNER, **_OPTIONS)(function)


def _routine(name: str) -> Any:
    """A routine of BLAS that takes arrays, integers and floats.

    Linking by name keeps callers cacheable. The symbol must be registered in every process.
    """
    symbol = f"lsde_{name}"
    binding.add_symbol(symbol, get_cython_function_address("scipy.linalg.cython_blas", name))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointers = []
        for kind, value in zip(signature.args[0], cgutils.unpack_tuple(builder, arguments[0])):
            if isinstance(kind, types.Array):
                pointers.append(context.make_array(kind)(context, builder, value).data)
            else:
                target = types.float64 if isinstance(kind, types.Float) else _INTEGER
                scalar = context.cast(builder, value, kind, target)
                pointers.append(cgutils.alloca_once_value(builder, scalar))
        prototype = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(pointers))
        function = cgutils.get_or_insert_function(builder.module, prototype, symbol)
        builder.call(function, [builder.bitcast(p, cgutils.voidptr_t) for p in pointers])

    def declare(typing_context: Any, *arguments: Any) -> Any:
        return types.void(types.StarArgTuple.from_types(arguments)), generate

    return intrinsic(declare)


gemm, syrk = _routine("dgemm"), _routine("dsyrk")
