"""What the compiled passes need from numba: a caching decorator, and BLAS by name."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import scipy
from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import get_cython_function_address, intrinsic

# The passes never allocate, and leaving out reference counts shortens compilation.
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract", "reassoc"}, "_nrt": False}

LOWER, PLAIN = map(ord, "LN")


_BLAS = scipy.show_config("dicts")["Build Dependencies"]["blas"]
_INTEGER = types.int64 if _BLAS.get("cython blas ilp64") else types.int32
_SHARED_FILES = "compiler.py", "simd.py", "parallel/team.py"  # whose code ends up inside passes


class _Cache(FunctionCache):
    """numba's own watches only the function's file, and fails for good on a damaged entry."""

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return super()._index_key(signature, codegen), _shared_digest(), _INTEGER.bitwidth

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # pickle fails in many ways; compile again
            self.flush()
            return None


@cache
def _shared_digest() -> str:
    sources = (Path(__file__).parent.joinpath(name).read_bytes() for name in _SHARED_FILES)
    return hashlib.sha256(b"".join(sources)).hexdigest()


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
    with suppress(RuntimeError):
        dispatcher._cache = _Cache(function)
    return dispatcher


@_jit_enabled()
def step(function: Callable[..., Any]) -> Any:
    """Compile a step that only passes call."""
    return numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(function)


@_jit_enabled()
def inlined(function: Callable[..., Any]) -> Any:
    """A step that is copied into each caller, so that constant arguments shape its loops."""
    return numba.njit(inline="always", **_OPTIONS)(function)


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


syrk = _routine("dsyrk")
