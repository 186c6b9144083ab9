"""SIMD operations on 16 double-precision values, which a kernel can hold in registers.

`+`, `-`, `*` and `/` take two such vectors, or a vector and a number. Their rounding is the same on
every processor.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types

from RadiomicStabilityLib.utils.jit import int64, jit_helper
from RadiomicStabilityLib.utils.simd import define_intrinsic, intrinsic

FloatLanes = Any

FLOAT_LANES = 16
_VECTOR = ir.VectorType(ir.DoubleType(), FLOAT_LANES)
_INDICES = ir.VectorType(ir.IntType(32), FLOAT_LANES)
_ZEROS = ir.Constant(_VECTOR, None)


class _FloatLanesType(types.Type):
    pass


@extending.register_model(_FloatLanesType)
class _FloatLanesModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, lanes_type: Any) -> None:
        super().__init__(manager, lanes_type, _VECTOR)


_lanes = _FloatLanesType("FloatLanes")


def _build_broadcast(builder: Any, value: Any) -> Any:
    zeros = ir.Constant(ir.VectorType(value.type, FLOAT_LANES), None)
    first = builder.insert_element(zeros, value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, zeros, ir.Constant(_INDICES, None))


def _define_operator(instruction: str, *functions: Any) -> None:
    def infer_type(a: Any, b: Any) -> Any:
        return _lanes if _lanes in (a, b) else None

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        operands = (
            value
            if value_type == _lanes
            else _build_broadcast(builder, context.cast(builder, value, value_type, types.float64))
            for value, value_type in zip(arguments, signature.args, strict=True)
        )
        return getattr(builder, instruction)(*operands)

    for function in functions:
        extending.type_callable(function)(lambda _: infer_type)
        for operand_types in (_lanes, _lanes), (_lanes, types.Number), (types.Number, _lanes):
            extending.lower_builtin(function, *operand_types)(emit)


_define_operator("fadd", operator.add, operator.iadd)
_define_operator("fsub", operator.sub)
_define_operator("fmul", operator.mul)
_define_operator("fdiv", operator.truediv)


def _locate_vector(context: Any, builder: Any, array_type: Any, arguments: Any) -> tuple[Any, Any]:
    """Return the pointer to, and the type of, the vector at an array and a start index."""
    array, start = arguments[:2]
    vector_type = ir.VectorType(context.get_value_type(array_type.dtype), FLOAT_LANES)
    first = builder.gep(context.make_array(array_type)(context, builder, array).data, [start])
    return builder.bitcast(first, vector_type.as_pointer()), vector_type


@jit_helper
def allocate_lanes(vector_count: int, dtype: Any) -> np.ndarray:
    """Return uninitialized memory for vectors of FLOAT_LANES, aligned to a cache line."""
    array = np.empty((vector_count + 1) * FLOAT_LANES, dtype)
    first = (-int64(array.ctypes.data) & 63) // array.itemsize
    return array[first : first + vector_count * FLOAT_LANES]


@intrinsic
def load_floats(_: Any, array: Any, start: Any) -> Any:
    """array[start : start + FLOAT_LANES], of a contiguous uint16, int32 or float array."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        pointer, vector_type = _locate_vector(context, builder, array, arguments)
        values = builder.load(pointer, align=2, typ=vector_type)
        if isinstance(array.dtype, types.Float):
            return builder.fpext(values, _VECTOR)
        return builder.sitofp(builder.zext(values, _INDICES), _VECTOR)

    return _lanes(array, types.int64), emit


@intrinsic
def store_floats(_: Any, array: Any, start: Any, values: Any) -> Any:
    """array[start : start + FLOAT_LANES] = values"""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        pointer, vector_type = _locate_vector(context, builder, array, arguments)
        convert = builder.fptosi if array.dtype == types.int32 else builder.fptrunc
        builder.store(convert(arguments[2], vector_type), pointer, align=4)
        return context.get_dummy_value()

    return types.none(array, types.int64, _lanes), emit


@intrinsic
def add_lanes(_: Any, target: Any, target_start: Any, source: Any, source_start: Any) -> Any:
    """Add FLOAT_LANES elements of `source` to those of `target`, which has the same dtype."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        pointer, vector_type = _locate_vector(context, builder, target, arguments)
        source_pointer = _locate_vector(context, builder, source, arguments[2:])[0]
        vectors = (builder.load(at, align=4, typ=vector_type) for at in (pointer, source_pointer))
        add = builder.add if target.dtype == types.int32 else builder.fadd
        builder.store(add(*vectors), pointer, align=4)
        return context.get_dummy_value()

    return types.none(target, types.int64, source, types.int64), emit


@intrinsic
def broadcast_float(_: Any, value: Any) -> Any:
    """Return a vector with `value` in every lane."""
    return define_intrinsic(_lanes(types.float64), _build_broadcast)


@intrinsic
def get_lane(_: Any, values: Any, lane: Any) -> Any:
    """values[lane]"""
    return define_intrinsic(types.float64(_lanes, types.int64), ir.IRBuilder.extract_element)


@intrinsic
def replace_lane(_: Any, values: Any, lane: Any, value: Any) -> Any:
    """Return `values` with `value` in `lane`."""

    def build(builder: Any, values: Any, lane: Any, value: Any) -> Any:
        return builder.insert_element(values, value, lane)

    return define_intrinsic(_lanes(_lanes, types.int64, types.float64), build)


@intrinsic
def compute_maximum(_: Any, a: Any, b: Any) -> Any:
    """max(a, b)"""

    def build(builder: Any, a: Any, b: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", a, b), a, b)

    return define_intrinsic(_lanes(_lanes, _lanes), build)


@intrinsic
def select_if_less(_: Any, a: Any, b: Any, values: Any, other_values: Any) -> Any:
    """Return `values` in the lanes where a < b, else `other_values`."""

    def build(builder: Any, a: Any, b: Any, values: Any, other_values: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", a, b), values, other_values)

    return define_intrinsic(_lanes(_lanes, _lanes, _lanes, _lanes), build)


@intrinsic
def sum_lanes(_: Any, values: Any) -> Any:
    """Return the sum of the lanes, added pairwise."""

    def build(builder: Any, values: Any) -> Any:
        while half := values.type.count // 2:
            mask_type = ir.VectorType(ir.IntType(32), half)
            masks = (mask_type(list(range(first, first + half))) for first in (0, half))
            values = builder.fadd(*(builder.shuffle_vector(values, values, mask) for mask in masks))
        return builder.extract_element(values, ir.IntType(32)(0))

    return define_intrinsic(types.float64(_lanes), build)


@intrinsic
def find_nonzero_lanes(_: Any, values: Any) -> Any:
    """Return an integer whose bit k is set if lane k is not 0."""

    def build(builder: Any, values: Any) -> Any:
        flags = builder.fcmp_unordered("!=", values, _ZEROS)
        return builder.zext(builder.bitcast(flags, ir.IntType(FLOAT_LANES)), ir.IntType(64))

    return define_intrinsic(types.int64(_lanes), build)


@intrinsic
def sum_products(_: Any, weights: Any, vectors: Any) -> Any:
    """Return the sum of weights[k] * vectors[k] over two tuples, fused where the processor can."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        total = None
        for index in range(len(weights)):
            weight, vector = (builder.extract_value(argument, index) for argument in arguments)
            product = builder.fmul(_build_broadcast(builder, weight), vector, flags=["contract"])
            total = product if total is None else builder.fadd(total, product, flags=["contract"])
        return total

    return _lanes(weights, vectors), emit
