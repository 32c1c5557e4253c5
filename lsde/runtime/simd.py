"""Explicit vectors for compiled code. LLVM does not vectorise loops over a few dozen columns well.

A vector holds 64 bytes of its array's type, on any processor, and has +, -, * and /.
"""

import operator
from typing import Any

from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_FLAGS = ("contract",)
# The sums that ``panel_products`` holds in registers. Without AVX-512 each takes two or four.
TOGETHER = 12 if binding.get_host_cpu_features().get("avx512f") else 6


class Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype, self.lanes = dtype, 512 // dtype.bitwidth
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.lanes))


def _entry(context: Any, builder: Any, signature: Any, arguments: Any, count: int) -> Any:
    """The address of ``count`` entries. ``NUMBA_BOUNDSCHECK=1`` checks that they exist."""
    array, at = context.make_array(signature.args[0])(context, builder, arguments[0]), arguments[1]
    for end in (at, builder.add(at, at.type(count - 1))) if context.enable_boundscheck else ():
        cgutils.do_boundscheck(context, builder, end, array.nitems)
    return builder.gep(array.data, [at])


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind = Vector(signature.args[0].dtype)
    entry = _entry(context, builder, signature, arguments, kind.lanes)
    return builder.bitcast(entry, context.get_value_type(kind).as_pointer())


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(order)), order)
    return builder.shuffle_vector(vector, vector, mask)


def _repeat(context: Any, builder: Any, signature: Any, value: Any) -> Any:
    empty = ir.Constant(context.get_value_type(signature.return_type), None)
    first = builder.insert_element(empty, value, ir.IntType(32)(0))
    return _shuffle(builder, first, [0] * signature.return_type.lanes)


@intrinsic
def lanes(_: Any, like: Any) -> Any:
    """How many entries of this array a vector holds: 16 in single precision, 8 in double."""

    def generate(context: Any, *call: Any) -> Any:
        return context.get_constant(types.intp, Vector(like.dtype).lanes)

    return types.intp(like), generate


@intrinsic
def load(_: Any, array: Any, at: Any) -> Any:
    """The entries of a contiguous array from this flat position on."""

    def generate(context: Any, builder: Any, *call: Any) -> Any:
        return builder.load(_address(context, builder, *call), align=4)

    return Vector(array.dtype)(array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, at: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=4)

    return types.void(array, types.intp, vector), generate


@intrinsic
def splat(_: Any, like: Any, value: Any) -> Any:
    """A vector of the same type as the array ``like``, with this value in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _repeat(context, builder, signature, arguments[1])

    return Vector(like.dtype)(like, like.dtype), generate


@intrinsic
def spread(_: Any, array: Any, at: Any) -> Any:
    """The entry at this flat position, in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = builder.load(_entry(context, builder, signature, arguments, 1))
        return _repeat(context, builder, signature, value)

    return Vector(array.dtype)(array, types.intp), generate


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes, always in the same order."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value, width = arguments[0], vector.lanes
        while (width := width // 2) > 0:
            halves = (_shuffle(builder, value, [*range(at, at + width)]) for at in (0, width))
            value = builder.fadd(*halves)
        return builder.extract_element(value, ir.IntType(32)(0))

    return vector.dtype(vector), generate


@intrinsic
def gathered(_: Any, table: Any, rows: Any, at: Any, width: Any, column: Any) -> Any:
    """One column of a table of this width, in the ``rows`` listed from position ``at`` on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (at, width, column), vector = (
            arguments[2:],
            ir.Constant(context.get_value_type(signature.return_type), None),
        )
        listing = types.void(signature.args[1])
        for lane in range(signature.return_type.lanes):
            place = arguments[1], builder.add(at, at.type(lane))
            row = builder.zext(builder.load(_entry(context, builder, listing, place, 1)), at.type)
            place = arguments[0], builder.add(builder.mul(row, width), column)
            value = builder.load(_entry(context, builder, signature, place, 1))
            vector = builder.insert_element(vector, value, ir.IntType(32)(lane))
        return vector

    return Vector(table.dtype)(table, rows, types.intp, types.intp, types.intp), generate


@intrinsic
def lanes_below(_: Any, vector: Any, limits: Any) -> Any:
    """A bit for each lane, the first lowest."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        mask = builder.bitcast(builder.fcmp_ordered("<", *arguments), ir.IntType(vector.lanes))
        return builder.zext(mask, ir.IntType(64))

    return types.int64(vector, limits), generate


@intrinsic
def panel_products(_: Any, panel: Any, weights: Any, limits: Any, sums: Any) -> Any:
    """Multiply a few rows of ``weights`` into a ``panel``, whose rows are vectors.

    ``weights`` has a column for each of ``TOGETHER`` sums, which are written to ``sums``. Returns a
    bit for each sum that has a lane below its entry of ``limits``.
    """
    kind = Vector(panel.dtype)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        arrays = [
            context.make_array(t)(context, builder, a) for t, a in zip(signature.args, arguments)
        ]
        vector, index = context.get_value_type(kind), context.get_value_type(types.intp)
        vectors, results = (builder.bitcast(arrays[i].data, vector.as_pointer()) for i in (0, 3))

        def repeated(array: Any, at: Any) -> Any:
            return _repeat(context, builder, kind(), builder.load(builder.gep(array.data, [at])))

        totals = [cgutils.alloca_once(builder, vector) for _ in range(TOGETHER)]
        for total in totals:
            builder.store(ir.Constant(vector, None), total)
        with cgutils.for_range(builder, builder.extract_value(arrays[0].shape, 0)) as loop:
            values = builder.load(builder.gep(vectors, [loop.index]), align=4)
            first = builder.mul(loop.index, index(TOGETHER))
            for slot, total in enumerate(totals):
                weight = repeated(arrays[1], builder.add(first, index(slot)))
                product = builder.fmul(values, weight, flags=_FLAGS)
                builder.store(builder.fadd(builder.load(total), product, flags=_FLAGS), total)
        bits = ir.IntType(64)(0)
        for slot, total in enumerate(map(builder.load, totals)):
            builder.store(total, builder.gep(results, [index(slot)]), align=4)
            below = builder.fcmp_ordered("<", total, repeated(arrays[2], index(slot)))
            mask = builder.bitcast(below, ir.IntType(kind.lanes))
            bit = builder.zext(builder.icmp_unsigned("!=", mask, mask.type(0)), bits.type)
            bits = builder.or_(bits, builder.shl(bit, bits.type(slot)))
        return bits

    return types.int64(panel, weights, limits, sums), generate


@intrinsic
def prefetch(_: Any, array: Any, at: Any) -> Any:
    """Ask for the cache line of this flat position, which need not exist."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for_reading, into_all_levels, as_data = map(cgutils.int32_t, (0, 3, 1))
        builder.call(function, [address, for_reading, into_all_levels, as_data])

    return types.void(array, types.intp), generate


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(1))

    return types.int64(types.int64), generate


@intrinsic
def root(_: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind, name = arguments[0].type, f"llvm.sqrt.v{vector.lanes}f{vector.dtype.bitwidth}"
        sqrt = cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind]), name)
        return builder.call(sqrt, arguments)

    return vector(vector), generate


def _define(symbol: Any, instruction: str) -> None:
    """Give vectors an operator. An ``overload`` would compile a function for each use."""

    @type_callable(symbol)
    def result_type(_: Any) -> Any:
        return lambda left, right: left if isinstance(left, Vector) and left == right else None

    @lower_builtin(symbol, Vector, Vector)
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments, flags=_FLAGS)


for _name, _instruction in ("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv"):
    _define(getattr(operator, _name), _instruction)
