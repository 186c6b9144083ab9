"""SIMD operations on 64 consecutive 16-bit values.

They are LLVM vector instructions, which compile to whatever SIMD the processor has. numba's own
vectorizer neither keeps such sums in registers nor turns comparisons into bit masks.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types

# Callers leave out an intrinsic's first parameter, numba's typing context.
intrinsic: Any = extending.intrinsic

LANES = 64
_VECTOR = ir.VectorType(ir.IntType(16), LANES)
_ZEROS = ir.Constant(_VECTOR, None)


class _LanesType(types.Type):
    pass


@extending.register_model(_LanesType)
class _LanesModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, lanes_type: Any) -> None:
        super().__init__(manager, lanes_type, _VECTOR)


_lanes = _LanesType("Lanes")
_array = types.uint16[::1]


def define_intrinsic(signature: Any, build: Callable[..., Any]) -> Any:
    """Return an intrinsic's signature and code generator, given `build(builder, *arguments)`."""
    return signature, lambda context, builder, _, arguments: build(builder, *arguments)


def _get_vector_pointer(context: Any, builder: Any, array: Any, start: Any) -> Any:
    first = builder.gep(context.make_array(_array)(context, builder, array).data, [start])
    return builder.bitcast(first, _VECTOR.as_pointer())


@intrinsic
def load(_: Any, array: Any, start: Any) -> Any:
    """array[start : start + LANES]"""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.load(_get_vector_pointer(context, builder, *arguments), align=2, typ=_VECTOR)

    return _lanes(_array, types.int64), emit


@intrinsic
def store(_: Any, array: Any, start: Any, values: Any) -> Any:
    """array[start : start + LANES] = values"""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _get_vector_pointer(context, builder, *arguments[:2]), align=2)
        return context.get_dummy_value()

    return types.none(_array, types.int64, _lanes), emit


@intrinsic
def store_indices(_: Any, array: Any, start: Any, rows: Any, row_length: Any, columns: Any) -> Any:
    """array[start : start + LANES] = rows * row_length + columns, in 32 bits."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wide_type = ir.VectorType(ir.IntType(32), LANES)
        rows, row_length, columns = (builder.zext(part, wide_type) for part in arguments[2:])
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        pointer = builder.bitcast(builder.gep(data, [arguments[1]]), wide_type.as_pointer())
        builder.store(builder.add(builder.mul(rows, row_length), columns), pointer, align=4)
        return context.get_dummy_value()

    return types.none(types.uint32[::1], types.int64, _lanes, _lanes, _lanes), emit


@intrinsic
def broadcast(_: Any, value: Any) -> Any:
    """Return a vector with `value` in every lane."""

    def build(builder: Any, value: Any) -> Any:
        first = builder.insert_element(_ZEROS, value, ir.IntType(32)(0))
        shuffle_mask = ir.Constant(ir.VectorType(ir.IntType(32), LANES), None)
        return builder.shuffle_vector(first, _ZEROS, shuffle_mask)

    return define_intrinsic(_lanes(types.uint16), build)


@intrinsic
def add(_: Any, a: Any, b: Any) -> Any:
    """a + b"""
    return define_intrinsic(_lanes(_lanes, _lanes), lambda builder, a, b: builder.add(a, b))


@intrinsic
def multiply(_: Any, a: Any, b: Any) -> Any:
    """a * b"""
    return define_intrinsic(_lanes(_lanes, _lanes), lambda builder, a, b: builder.mul(a, b))


@intrinsic
def sort_pair(_: Any, a: Any, b: Any) -> Any:
    """min(a, b), max(a, b)"""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        a, b = arguments
        is_greater = builder.icmp_unsigned(">", a, b)
        pair = builder.select(is_greater, b, a), builder.select(is_greater, a, b)
        return context.make_tuple(builder, signature.return_type, pair)

    return types.UniTuple(_lanes, 2)(_lanes, _lanes), emit


@intrinsic
def compare_within(_: Any, a: Any, b: Any, tolerance: Any) -> Any:
    """Return 1 in the lanes where b is not 0 and |a - b| <= tolerance, else 0."""

    def build(builder: Any, a: Any, b: Any, tolerance: Any) -> Any:
        shifted = builder.sub(builder.add(a, tolerance), b)
        close = builder.icmp_unsigned("<=", shifted, builder.add(tolerance, tolerance))
        return builder.zext(builder.and_(close, builder.icmp_unsigned("!=", b, _ZEROS)), _VECTOR)

    return define_intrinsic(_lanes(_lanes, _lanes, _lanes), build)


@intrinsic
def compare_equal_bits(_: Any, a: Any, b: Any) -> Any:
    """Return an integer whose bit k is set if lane k of `a` and `b` is equal."""

    def build(builder: Any, a: Any, b: Any) -> Any:
        return builder.bitcast(builder.icmp_unsigned("==", a, b), ir.IntType(LANES))

    return define_intrinsic(types.int64(_lanes, _lanes), build)


@intrinsic
def select_if_equal(_: Any, a: Any, b: Any, values: Any) -> Any:
    """Return `values` in the lanes where `a` equals `b`, else 0."""

    def build(builder: Any, a: Any, b: Any, values: Any) -> Any:
        return builder.select(builder.icmp_unsigned("==", a, b), values, _ZEROS)

    return define_intrinsic(_lanes(_lanes, _lanes, _lanes), build)


@intrinsic
def compare_nonzero(_: Any, a: Any) -> Any:
    """Return 1 in the lanes where `a` is not 0, else 0."""

    def build(builder: Any, a: Any) -> Any:
        return builder.zext(builder.icmp_unsigned("!=", a, _ZEROS), _VECTOR)

    return define_intrinsic(_lanes(_lanes), build)


@intrinsic
def count_trailing_zeros(_: Any, bits: Any) -> Any:
    """Return the index of the lowest set bit, or LANES if there is none."""
    return define_intrinsic(
        types.int64(types.int64), lambda builder, bits: builder.cttz(bits, ir.IntType(1)(0))
    )


@intrinsic
def count_set_bits(_: Any, bits: Any) -> Any:
    """Return the number of set bits."""
    return define_intrinsic(types.int64(types.int64), lambda builder, bits: builder.ctpop(bits))
