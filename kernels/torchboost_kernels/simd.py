"""A small vector type for Numba, for the loops that LLVM does not vectorise by itself.

Everything is generic LLVM IR except `lookup`, `average` and `multiply_high`, which name x86 instructions where
there are any, since LLVM does not reliably find them.
Offsets count elements from the start of a contiguous array, and nothing is bounds-checked.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from .compiler import allocating

_I32 = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype = dtype
        self.lanes = lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


@allocating
def aligned(size: int, like: np.ndarray) -> np.ndarray:
    """Return zeros of the dtype of `like` that start on a cache line, so that no vector straddles two."""
    raw = np.zeros(size + 64, like.dtype)
    start = -np.int64(raw.ctypes.data) % 64 // raw.itemsize
    return raw[start : start + size]


def _address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any, vector: Vector) -> Any:
    element = builder.gep(context.make_array(array_type)(context, builder, array).data, [offset])
    return builder.bitcast(element, context.get_value_type(vector).as_pointer())


def _shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_I32, len(order))(order))


def _joined(builder: Any, first: Any, second: Any) -> Any:
    return _shuffle(builder, first, second, [*range(2 * first.type.count)])


def _splat(context: Any, builder: Any, value: Any, value_type: Any, vector: Vector) -> Any:
    if isinstance(value_type, Vector):
        return value
    scalar = context.cast(builder, value, value_type, vector.dtype)
    one = builder.insert_element(context.get_value_type(vector)(ir.Undefined), scalar, _I32(0))
    return _shuffle(builder, one, one, [0] * vector.lanes)


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = Vector(array.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        address = _address(context, builder, array, args[0], args[1], vector)
        return builder.load(address, align=1, typ=context.get_value_type(vector))

    return vector(array, types.intp, lanes), emit


@intrinsic
def item(_: Any, array: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]]))

    return array.dtype(array, types.intp), emit


@intrinsic
def word(_: Any, array: Any, offset: Any) -> Any:
    """Load eight bytes as an int64, with the first as its lowest."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        address = _address(context, builder, array, args[0], args[1], types.int64)
        return builder.load(address, align=1, typ=ir.IntType(64))

    return types.int64(array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, array, args[0], args[1], vector), align=1)

    return types.void(array, types.intp, vector), emit


@intrinsic
def load_row(_: Any, array: Any, row: Any, like: Any) -> Any:
    """Load one row of floats or signed integers, with as many lanes as `like`, and widen it to that type."""
    stored = Vector(array.dtype, like.lanes)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        offset = builder.mul(args[1], args[1].type(like.lanes))
        address = _address(context, builder, array, args[0], offset, stored)
        loaded = builder.load(address, align=1, typ=context.get_value_type(stored))
        return builder.sext(loaded, context.get_value_type(like))

    return like(array, types.intp, like), emit


@intrinsic
def add_to_row(_: Any, array: Any, row: Any, vector: Any) -> Any:
    """Add an integer vector to the array in place, at an offset that is counted in vectors."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        offset = builder.mul(args[1], args[1].type(vector.lanes))
        _add_at(builder, _address(context, builder, array, args[0], offset, vector), args[2])

    return types.void(array, types.intp, vector), emit


def _add_at(builder: Any, address: Any, vector: Any) -> None:
    builder.store(builder.add(builder.load(address, align=1, typ=vector.type), vector), address, align=1)


@intrinsic
def add_to(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Add an integer vector to the array in place."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        _add_at(builder, _address(context, builder, array, args[0], args[1], vector), args[2])

    return types.void(array, types.intp, vector), emit


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start to fetch a cache line. An offset past the end does no harm."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        address = builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]])
        address = builder.bitcast(address, cgutils.voidptr_t)
        signature = ir.FunctionType(ir.VoidType(), [address.type, _I32, _I32, _I32])
        builder.call(
            cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0"),
            [address, _I32(0), _I32(2), _I32(1)],
        )

    return types.void(array, types.intp), emit


@intrinsic(prefer_literal=True)
def splat(_: Any, value: Any, lanes: Any) -> Any:
    """Return a vector with `value` in every lane."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = Vector(types.unliteral(value), lanes.literal_value)
    return vector(value, lanes), lambda context, builder, _, args: _splat(
        context, builder, args[0], value, vector
    )


@intrinsic
def zeros_like(_: Any, items: Any) -> Any:
    """Return zeros with a lane for each of a tuple's items. A kernel is compiled for each length that it is given."""
    vector = Vector(items.dtype, items.count)
    return vector(items), lambda context, *_: context.get_value_type(vector)(None)


def _lanewise(on_integers: str, on_floats: str = "") -> Callable[..., Any]:
    """Make an operation between a vector and a vector or scalar, from the names of LLVM's instructions."""

    def operation(_: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
            instruction = getattr(builder, on_floats if isinstance(left.dtype, types.Float) else on_integers)
            return instruction(args[0], _splat(context, builder, args[1], right, left))

        return left(left, right), emit

    return intrinsic(operation)


add = _lanewise("add", "fadd")
subtract = _lanewise("sub", "fsub")
multiply = _lanewise("mul", "fmul")
divide = _lanewise("sdiv", "fdiv")
bit_and = _lanewise("and_")
bit_or = _lanewise("or_")
bit_xor = _lanewise("xor")
shift_left = _lanewise("shl")
shift_right = _lanewise("lshr")


def _lanewise_choice(comparison: str) -> Callable[..., Any]:
    """Make an operation that keeps the winner of `comparison` in each lane of signed integers."""

    def operation(_: Any, left: Any, right: Any) -> Any:
        return left(left, right), lambda _, builder, __, args: builder.select(
            builder.icmp_signed(comparison, *args), *args
        )

    return intrinsic(operation)


minimum = _lanewise_choice("<")
maximum = _lanewise_choice(">")


@intrinsic
def choose_less(_: Any, left: Any, right: Any, yes: Any, no: Any) -> Any:
    """Return `yes if left < right else no` in each float lane. All but `left` may be scalars."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        a, b, c, d = (_splat(context, builder, *pair, left) for pair in zip(args, signature.args))
        return builder.select(builder.fcmp_ordered("<", a, b), c, d)

    return left(left, right, yes, no), emit


@intrinsic
def count_below(_: Any, vector: Any, value: Any) -> Any:
    """Return how many float lanes are less than `value`."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        below = builder.fcmp_ordered("<", args[0], _splat(context, builder, args[1], value, vector))
        bits = builder.bitcast(below, ir.IntType(vector.lanes))
        return builder.ctpop(builder.zext(bits, ir.IntType(64)))

    return types.int64(vector, value), emit


def _reduction(combine: Callable[[Any, Any, Any], Any]) -> Callable[..., Any]:
    """Make an operation that folds a vector of floats in halves, by `combine(builder, low, high)`."""

    def operation(_: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
            value = args[0]
            half = vector.lanes // 2
            while half:
                low = _shuffle(builder, value, value, list(range(half)))
                high = _shuffle(builder, value, value, list(range(half, 2 * half)))
                value = combine(builder, low, high)
                half //= 2
            return builder.extract_element(value, _I32(0))

        return vector.dtype(vector), emit

    return intrinsic(operation)


total = _reduction(lambda builder, a, b: builder.fadd(a, b))
least = _reduction(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
greatest = _reduction(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


@intrinsic
def convert(_: Any, vector: Any, dtype: Any) -> Any:
    """Widen or truncate each integer lane."""
    result = Vector(dtype.dtype, vector.lanes)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        widen = builder.sext if vector.dtype.signed else builder.zext
        change = builder.trunc if result.dtype.bitwidth < vector.dtype.bitwidth else widen
        return change(args[0], context.get_value_type(result))

    return result(vector, dtype), emit


@intrinsic
def to_floats(_: Any, vector: Any) -> Any:
    """Convert int32 lanes to float32."""
    result = Vector(types.float32, vector.lanes)
    return result(vector), lambda context, builder, _, args: builder.sitofp(
        args[0], context.get_value_type(result)
    )


@intrinsic
def to_integers(_: Any, vector: Any) -> Any:
    """Convert float lanes to int32, rounding towards zero."""
    result = Vector(types.int32, vector.lanes)
    return result(vector), lambda context, builder, _, args: builder.fptosi(
        args[0], context.get_value_type(result)
    )


@intrinsic
def join(_: Any, first: Any, second: Any) -> Any:
    """Concatenate two vectors of one type."""
    result = Vector(first.dtype, 2 * first.lanes)
    return result(first, second), lambda context, builder, _, args: _joined(builder, *args)


@intrinsic
def reinterpret(_: Any, vector: Any, dtype: Any) -> Any:
    """Return the same bits as lanes of another width."""
    result = Vector(dtype.dtype, vector.lanes * vector.dtype.bitwidth // dtype.dtype.bitwidth)
    return result(vector, dtype), lambda context, builder, _, args: builder.bitcast(
        args[0], context.get_value_type(result)
    )


@intrinsic
def interleave(_: Any, even: Any, odd: Any) -> Any:
    order = [lane // 2 + lane % 2 * even.lanes for lane in range(2 * even.lanes)]
    return Vector(even.dtype, 2 * even.lanes)(even, odd), lambda context, builder, _, args: _shuffle(
        builder, args[0], args[1], order
    )


@intrinsic
def transpose_into(_: Any, target: Any, at: Any, step: Any, source: Any, offset: Any, stride: Any) -> Any:
    """Write the transpose of an 8 x 8 block of `source`, whose rows are `stride` apart, as rows `step` apart."""
    loaded = Vector(source.dtype, 8)
    stored = Vector(target.dtype, 8)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        starts = [builder.add(args[4], builder.mul(args[5], args[5].type(row))) for row in range(8)]
        rows = [
            builder.load(
                _address(context, builder, source, args[3], start, loaded),
                align=1,
                typ=context.get_value_type(loaded),
            )
            for start in starts
        ]
        for span, order in (
            (1, [0, 8, 2, 10, 4, 12, 6, 14]),
            (2, [0, 1, 8, 9, 4, 5, 12, 13]),
            (4, [0, 1, 2, 3, 8, 9, 10, 11]),
        ):
            rows = [
                _shuffle(
                    builder, rows[row & ~span], rows[row | span], [lane + (row & span) for lane in order]
                )
                for row in range(8)
            ]
        for row, vector in enumerate(rows):
            start = builder.add(args[1], builder.mul(args[2], args[2].type(row)))
            address = _address(context, builder, target, args[0], start, stored)
            builder.store(builder.sext(vector, context.get_value_type(stored)), address, align=1)

    return types.void(target, types.intp, types.intp, source, types.intp, types.intp), emit


@intrinsic
def transpose_bytes(_: Any, target: Any, at: Any, source: Any, offset: Any) -> Any:
    """Transpose 16 rows of 32 bytes as two squares of 16 x 16, side by side."""
    row = Vector(types.uint8, 32)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        def address(array_type: Any, array: Any, start: Any, number: int) -> Any:
            return _address(
                context, builder, array_type, array, builder.add(start, start.type(32 * number)), row
            )

        rows = [
            builder.load(address(source, args[2], args[3], number), align=1, typ=context.get_value_type(row))
            for number in range(16)
        ]
        lower = [lane // 16 * 16 + lane % 16 // 2 + lane % 2 * 32 for lane in range(32)]
        upper = [lane + 8 for lane in lower]
        for _round in range(4):  # each turns the eight bits of (row, column) by one place
            rows = [
                _shuffle(builder, rows[i], rows[i + 8], half) for i in range(8) for half in (lower, upper)
            ]
        for number, vector in enumerate(rows):
            builder.store(vector, address(target, args[0], args[1], number), align=1)

    return types.void(target, types.intp, source, types.intp), emit


def _register_bytes(context: Any, vector: Vector) -> int:
    """Return the register size to use: 64 with AVX-512 and a vector that long, 32 with AVX2, or 16."""
    features = context.codegen().magic_tuple()[2].split(",")
    if "+avx512bw" in features and vector.lanes * vector.dtype.bitwidth >= 512:
        return 64
    return 32 if "+avx2" in features else 16


def _by_register(
    context: Any, builder: Any, vector: Vector, operands: Any, x86: str, portable: Callable[..., Any]
) -> Any:
    """Apply the instruction `x86`, or else `portable`, to two vectors of 32 bytes or more, a register at a time."""
    size = _register_bytes(context, vector)
    lanes = 8 * size // vector.dtype.bitwidth
    parts = []
    for start in range(0, vector.lanes, lanes):
        left, right = (_shuffle(builder, whole, whole, [*range(start, start + lanes)]) for whole in operands)
        if size == 16:
            parts.append(portable(builder, left, right))
            continue
        name = f"llvm.x86.avx512.{x86}.512" if size == 64 else f"llvm.x86.avx2.{x86}"
        signature = ir.FunctionType(left.type, [left.type, left.type])
        parts.append(
            builder.call(cgutils.get_or_insert_function(builder.module, signature, name), [left, right])
        )
    while len(parts) > 1:
        parts = [_joined(builder, *pair) for pair in zip(parts[::2], parts[1::2])]
    return parts[0]


@intrinsic
def lookup(_: Any, table: Any, nibbles: Any) -> Any:
    """Return `table[nibbles]` for a table of 16 bytes, and 32, 64 or 128 byte indices below 16."""

    def portable(builder: Any, entries: Any, indices: Any) -> Any:
        found = entries.type(ir.Undefined)
        for lane in range(16):  # LLVM matches this pattern to a 16-byte shuffle where one exists
            index = builder.extract_element(indices, _I32(lane))
            found = builder.insert_element(found, builder.extract_element(entries, index), _I32(lane))
        return found

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        repeated = _shuffle(builder, args[0], args[0], [*range(16)] * (nibbles.lanes // 16))
        return _by_register(context, builder, nibbles, (repeated, args[1]), "pshuf.b", portable)

    return nibbles(table, nibbles), emit


@intrinsic
def average(_: Any, left: Any, right: Any) -> Any:
    """Return the means of uint8 lanes, rounded up."""

    def portable(builder: Any, first: Any, second: Any) -> Any:
        half_difference = builder.lshr(builder.xor(first, second), first.type([1] * 16))
        return builder.sub(builder.or_(first, second), half_difference)

    return left(left, right), lambda context, builder, _, args: _by_register(
        context, builder, left, args, "pavg.b", portable
    )


@intrinsic
def multiply_high(_: Any, left: Any, right: Any) -> Any:
    """Return the upper halves of the products of uint16 lanes."""

    def portable(builder: Any, first: Any, second: Any) -> Any:
        wide = ir.VectorType(_I32, 8)
        product = builder.mul(builder.zext(first, wide), builder.zext(second, wide))
        return builder.trunc(builder.lshr(product, wide([16] * 8)), first.type)

    return left(left, right), lambda context, builder, _, args: _by_register(
        context, builder, left, args, "pmulhu.w", portable
    )
