"""What the compiled passes need from numba: a caching decorator, and BLAS and LAPACK by name."""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.extending import get_cython_function_address, intrinsic

# The passes never allocate, and leaving out reference counts shortens compilation.
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract", "reassoc"}, "_nrt": False}

LOWER, RIGHT, PLAIN, TRANSPOSED = map(ord, "LRNT")


def compiled(function: Callable[..., Any]) -> Any:
    """Compile a pass that Python calls, cached on disk where a folder is writable."""
    options = {"nogil": True, "no_cfunc_wrapper": True, **_OPTIONS}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:
        return numba.njit(**options)(function)


def step(function: Callable[..., Any]) -> Any:
    """Compile a step that only passes call."""
    return numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(function)


def _routine(library: str, name: str) -> Any:
    """A Fortran routine that takes arrays, integers and floats, and returns LAPACK's ``info``.

    Linking by name keeps callers cacheable. The symbol must be registered in every process.
    """
    symbol = f"lsde_{name}"
    binding.add_symbol(symbol, get_cython_function_address(f"scipy.linalg.cython_{library}", name))
    int32 = ir.IntType(32)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointers = []
        for kind, value in zip(signature.args[0], cgutils.unpack_tuple(builder, arguments[0])):
            if isinstance(kind, types.Array):
                pointers.append(context.make_array(kind)(context, builder, value).data)
            else:
                target = types.float64 if isinstance(kind, types.Float) else types.int32
                scalar = context.cast(builder, value, kind, target)
                pointers.append(cgutils.alloca_once_value(builder, scalar))
        info = cgutils.alloca_once_value(builder, int32(0))
        pointers += [info] * (library == "lapack")
        prototype = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(pointers))
        function = cgutils.get_or_insert_function(builder.module, prototype, symbol)
        builder.call(function, [builder.bitcast(p, cgutils.voidptr_t) for p in pointers])
        return builder.load(info)

    def declare(typing_context: Any, *arguments: Any) -> Any:
        return types.int32(types.StarArgTuple.from_types(arguments)), generate

    return intrinsic(declare)


gemm, syrk, trsm = (_routine("blas", name) for name in ("dgemm", "dsyrk", "dtrsm"))
potrf = _routine("lapack", "dpotrf")
