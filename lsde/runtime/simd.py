"""Explicit SIMD vectors for compiled code, as LLVM vectorises loops over a few dozen columns badly.

A vector holds 64 bytes of its array's type on any processor, and each of its entries is a *lane*.
Vectors have +, -, * and /. Arrays must be contiguous, and are addressed by flat position. Bounds
are checked only under ``NUMBA_BOUNDSCHECK=1``.

Each public function is a numba intrinsic, which only compiled code can call, without the first
parameter. Its body runs at compile time on the *types* of the arguments, and returns the signature
with a function, ``generate``, that emits the LLVM instructions.
"""

import operator
from typing import Any

from llvmlite import ir
from numba.core import cgutils, codegen, config, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_VECTOR_BITS = 512
_ALIGNMENT = 4  # in bytes, all that a load or store assumes, so a vector may start at any entry
_FUSED = ("contract",)  # LLVM's flag that lets a product and a sum become one instruction

# The instruction sets that numba compiles for. A user may hold it to fewer than the processor has.
_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
# The number of sums that ``panel_products`` accumulates at once. All must stay in registers. With
# AVX-512 each takes one register, and without it two or four.
PANEL_SUMS = 12 if "+avx512f" in _FEATURES else 6


class Vector(types.Type):
    """The numba type of a vector of floats."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.lanes = _VECTOR_BITS // dtype.bitwidth
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    """The representation of a ``Vector`` as one of LLVM's own vectors."""

    def __init__(self, manager: Any, kind: Vector) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.lanes))


# Helpers that emit instructions


def _entry_pointer(
    context: Any, builder: Any, array_type: Any, array: Any, at: Any, count: int = 1
) -> Any:
    """Emit a pointer to the first of ``count`` entries, from the flat position ``at`` on."""
    fields = context.make_array(array_type)(context, builder, array)
    if context.enable_boundscheck:
        last = builder.add(at, at.type(count - 1))
        cgutils.do_boundscheck(context, builder, at, fields.nitems)
        cgutils.do_boundscheck(context, builder, last, fields.nitems)
    return builder.gep(fields.data, [at])


def _vector_pointer(context: Any, builder: Any, array_type: Any, array: Any, at: Any) -> Any:
    """Emit a pointer to the vector that starts at the flat position ``at``."""
    kind = Vector(array_type.dtype)
    pointer = _entry_pointer(context, builder, array_type, array, at, kind.lanes)
    return builder.bitcast(pointer, context.get_value_type(kind).as_pointer())


def _select_lanes(builder: Any, vector: Any, chosen: list[int]) -> Any:
    """Emit a vector that is made of the ``chosen`` lanes of another, which may repeat."""
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(chosen)), chosen)
    return builder.shuffle_vector(vector, vector, mask)


def _fill_lanes(context: Any, builder: Any, kind: Vector, value: Any) -> Any:
    """Emit a vector that has one scalar in every lane."""
    zeros = ir.Constant(context.get_value_type(kind), None)
    in_first_lane = builder.insert_element(zeros, value, ir.IntType(32)(0))
    return _select_lanes(builder, in_first_lane, [0] * kind.lanes)


def _mask_below(builder: Any, kind: Vector, vector: Any, limits: Any) -> Any:
    """Emit an integer with a bit for each lane, which is set if the lane is below its limit."""
    return builder.bitcast(builder.fcmp_ordered("<", vector, limits), ir.IntType(kind.lanes))


# Between arrays and vectors


@intrinsic
def lanes(_: Any, like: Any) -> Any:
    """Return how many of an array's entries a vector holds: 16 in single precision, 8 in double."""

    def generate(context: Any, *unused: Any) -> Any:
        return context.get_constant(types.intp, Vector(like.dtype).lanes)

    return types.intp(like), generate


@intrinsic
def load(_: Any, array: Any, at: Any) -> Any:
    """Return the vector of an array's entries from the flat position ``at`` on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = _vector_pointer(context, builder, signature.args[0], *arguments)
        return builder.load(pointer, align=_ALIGNMENT)

    return Vector(array.dtype)(array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, at: Any, vector: Any) -> Any:
    """Write a vector to an array's entries from the flat position ``at`` on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array, at, vector = arguments
        pointer = _vector_pointer(context, builder, signature.args[0], array, at)
        builder.store(vector, pointer, align=_ALIGNMENT)

    return types.void(array, types.intp, vector), generate


@intrinsic
def splat(_: Any, like: Any, value: Any) -> Any:
    """Return a vector with a scalar in every lane, in the precision of the array ``like``."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _fill_lanes(context, builder, signature.return_type, arguments[1])

    return Vector(like.dtype)(like, like.dtype), generate


@intrinsic
def broadcast(_: Any, array: Any, at: Any) -> Any:
    """Return a vector with an array's entry at the flat position ``at`` in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = builder.load(_entry_pointer(context, builder, signature.args[0], *arguments))
        return _fill_lanes(context, builder, signature.return_type, value)

    return Vector(array.dtype)(array, types.intp), generate


@intrinsic
def gather_column(_: Any, table: Any, rows: Any, at: Any, width: Any, column: Any) -> Any:
    """Return the vector whose lane i is ``table[rows[at + i], column]``.

    ``width`` is the table's number of columns.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        table_type, rows_type = signature.args[:2]
        table, rows, at, width, column = arguments
        vector = ir.Constant(context.get_value_type(signature.return_type), None)
        for lane in range(signature.return_type.lanes):
            in_rows = builder.add(at, at.type(lane))
            row = builder.load(_entry_pointer(context, builder, rows_type, rows, in_rows))
            in_table = builder.add(builder.mul(builder.zext(row, at.type), width), column)
            value = builder.load(_entry_pointer(context, builder, table_type, table, in_table))
            vector = builder.insert_element(vector, value, ir.IntType(32)(lane))
        return vector

    return Vector(table.dtype)(table, rows, types.intp, types.intp, types.intp), generate


@intrinsic
def prefetch(_: Any, array: Any, at: Any) -> Any:
    """Ask the processor to fetch the cache line of a flat position, which may be out of bounds."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        prototype = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, prototype, "llvm.prefetch.p0")
        for_reading = cgutils.int32_t(0)
        into_all_levels = cgutils.int32_t(3)
        as_data = cgutils.int32_t(1)
        builder.call(function, [address, for_reading, into_all_levels, as_data])

    return types.void(array, types.intp), generate


# Arithmetic


def _define_operator(symbol: Any, instruction: str) -> None:
    """Make a Python operator on two vectors of one type emit an LLVM instruction.

    numba's ``overload`` would compile a function for each use.
    """

    @type_callable(symbol)
    def result_type(_: Any) -> Any:
        return lambda left, right: left if isinstance(left, Vector) and left == right else None

    @lower_builtin(symbol, Vector, Vector)
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments, flags=_FUSED)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


@intrinsic
def vector_sqrt(_: Any, vector: Any) -> Any:
    """Return the square root of each lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        llvm_type = arguments[0].type
        prototype = ir.FunctionType(llvm_type, [llvm_type])
        name = f"llvm.sqrt.v{vector.lanes}f{vector.dtype.bitwidth}"
        function = cgutils.get_or_insert_function(builder.module, prototype, name)
        return builder.call(function, arguments)

    return vector(vector), generate


@intrinsic
def sum_lanes(_: Any, vector: Any) -> Any:
    """Return the sum of the lanes, which are always added in the same order."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        partial_sums = arguments[0]
        half = vector.lanes // 2
        while half > 0:
            lower = _select_lanes(builder, partial_sums, list(range(half)))
            upper = _select_lanes(builder, partial_sums, list(range(half, 2 * half)))
            partial_sums = builder.fadd(lower, upper)
            half //= 2
        return builder.extract_element(partial_sums, ir.IntType(32)(0))

    return vector.dtype(vector), generate


@intrinsic
def lanes_below(_: Any, vector: Any, limits: Any) -> Any:
    """Return an integer whose bit i is set if lane i of ``vector`` is below that of ``limits``."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.zext(_mask_below(builder, vector, *arguments), ir.IntType(64))

    return types.int64(vector, limits), generate


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """Return the position of the lowest set bit of an integer, which must not be zero."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        zero_is_undefined = ir.IntType(1)(1)
        return builder.cttz(arguments[0], zero_is_undefined)

    return types.int64(types.int64), generate


@intrinsic
def panel_products(_: Any, panel: Any, weights: Any, limits: Any, sums: Any) -> Any:
    """Write ``weights.T @ panel`` to ``sums``, and compare each row of that with a limit.

    This is the inner kernel of a matrix product. ``panel`` is (depth, lanes), ``weights`` is
    (depth, ``PANEL_SUMS``) and ``sums`` is (``PANEL_SUMS``, lanes). Returns an integer whose bit i
    is set if any lane of ``sums[i]`` is below ``limits[i]``. Bounds are never checked.
    """
    kind = Vector(panel.dtype)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        panel, weights, limits, sums = (
            context.make_array(array_type)(context, builder, array)
            for array_type, array in zip(signature.args, arguments)
        )
        vector_type = context.get_value_type(kind)
        index = context.get_value_type(types.intp)
        panel_rows = builder.bitcast(panel.data, vector_type.as_pointer())
        sum_rows = builder.bitcast(sums.data, vector_type.as_pointer())

        def in_every_lane(array: Any, at: Any) -> Any:
            return _fill_lanes(context, builder, kind, builder.load(builder.gep(array.data, [at])))

        accumulators = [cgutils.alloca_once(builder, vector_type) for _ in range(PANEL_SUMS)]
        for accumulator in accumulators:
            builder.store(ir.Constant(vector_type, None), accumulator)

        depth = builder.extract_value(panel.shape, 0)
        with cgutils.for_range(builder, depth) as loop:
            values = builder.load(builder.gep(panel_rows, [loop.index]), align=_ALIGNMENT)
            first_weight = builder.mul(loop.index, index(PANEL_SUMS))
            for slot, accumulator in enumerate(accumulators):
                weight = in_every_lane(weights, builder.add(first_weight, index(slot)))
                product = builder.fmul(values, weight, flags=_FUSED)
                updated = builder.fadd(builder.load(accumulator), product, flags=_FUSED)
                builder.store(updated, accumulator)

        bits = ir.IntType(64)(0)
        for slot, accumulator in enumerate(accumulators):
            result = builder.load(accumulator)
            builder.store(result, builder.gep(sum_rows, [index(slot)]), align=_ALIGNMENT)
            mask = _mask_below(builder, kind, result, in_every_lane(limits, index(slot)))
            any_below = builder.zext(builder.icmp_unsigned("!=", mask, mask.type(0)), bits.type)
            bits = builder.or_(bits, builder.shl(any_below, bits.type(slot)))
        return bits

    return types.int64(panel, weights, limits, sums), generate
