"""A symmetric recursive filter of order 4 along an axis, for the Laplacian of Gaussian."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from RadiomicStabilityLib.features.engine.kernels.common import Array
from RadiomicStabilityLib.features.engine.kernels.jit import int64, jit_helper, jit_kernel, uint64
from RadiomicStabilityLib.utils.float_simd import (
    FLOAT_LANES,
    allocate_lanes,
    load_floats,
    store_floats,
    sum_products,
)
from RadiomicStabilityLib.utils.simd import intrinsic

_INT32 = ir.IntType(32)
_HALF = FLOAT_LANES // 2
_PREFETCH_DISTANCE = 2 * FLOAT_LANES  # The processor does not predict so many strided streams.


@jit_kernel
def filter_recursively(values: Array, coefficients: Array, start: int, output: Array) -> None:
    """Set output[a, i, b] to the filtered values[a, start + i, b], with edge padding.

    The rows of `coefficients` are the weights of the causal filter's inputs at lags 0 to 3, of the
    anticausal filter's at lags 1 to 4, and of either's own outputs at lags 1 to 4.
    """
    outer_count, size, inner_count = values.shape
    length, line_count = output.shape[1], outer_count * inner_count
    flat_values, flat_output = values.reshape(-1), output.reshape(-1)
    # Each lane filters one line. If too few lines remain, some are filtered twice.
    causal = allocate_lanes(size, np.float64)
    if inner_count >= FLOAT_LANES:
        for outer in range(outer_count):
            for block_start in range(0, inner_count, FLOAT_LANES):
                inner = min(block_start, inner_count - FLOAT_LANES)
                _filter_lines(
                    flat_values,
                    outer * size * inner_count + inner,
                    flat_output,
                    outer * length * inner_count + inner,
                    (inner_count, size, start, start + length),
                    coefficients,
                    causal,
                )
        return
    lines = np.empty(size * FLOAT_LANES, values.dtype)
    filtered = np.empty(length * FLOAT_LANES, output.dtype)
    # Literal arguments would compile each helper once more.
    zero, layout = int64(0), (int64(FLOAT_LANES), size, start, start + length)
    for block_start in range(0, line_count, FLOAT_LANES):
        first_line = max(min(block_start, line_count - FLOAT_LANES), 0)
        _copy_lines(flat_values, lines, first_line, line_count, inner_count, np.bool_(True))
        _filter_lines(lines, zero, filtered, zero, layout, coefficients, causal)
        _copy_lines(flat_output, filtered, first_line, line_count, inner_count, np.bool_(False))


@jit_helper
def _copy_lines(
    array: Array, lines: Array, first_line: int, line_count: int, stride: int, is_read: bool
) -> None:
    """Copy lines of `array` to the interleaved `lines` if `is_read`, and else back from them."""
    size = len(lines) // FLOAT_LANES
    if stride == 1 and min(size, line_count) >= FLOAT_LANES:
        for block_start in range(0, size, FLOAT_LANES):
            index = min(block_start, size - FLOAT_LANES)
            array_start, lines_start = first_line * size + index, index * FLOAT_LANES
            if is_read:
                _transpose_block(array, array_start, size, lines, lines_start, FLOAT_LANES)
            else:
                _transpose_block(lines, lines_start, FLOAT_LANES, array, array_start, size)
        return
    for lane in range(FLOAT_LANES):
        outer, inner = divmod(min(first_line + lane, line_count - 1), stride)
        for index in range(size):
            array_index = uint64((outer * size + index) * stride + inner)
            if is_read:
                lines[uint64(index * FLOAT_LANES + lane)] = array[array_index]
            else:
                array[array_index] = lines[uint64(index * FLOAT_LANES + lane)]


@jit_helper
def _filter_lines(
    source: Array,
    source_start: int,
    target: Array,
    target_start: int,
    layout: tuple[int, int, int, int],
    coefficients: Array,
    causal: Array,
) -> None:
    """Filter FLOAT_LANES adjacent lines of `source`, and write a range of them to `target`.

    `layout` is the stride of both arrays, the size of a line, and the range's start and stop.
    """
    stride, size, start, stop = layout
    n0, n1, n2, n3 = coefficients[0, 0], coefficients[0, 1], coefficients[0, 2], coefficients[0, 3]
    m1, m2, m3, m4 = coefficients[1, 0], coefficients[1, 1], coefficients[1, 2], coefficients[1, 3]
    d1, d2, d3, d4 = coefficients[2, 0], coefficients[2, 1], coefficients[2, 2], coefficients[2, 3]
    feedback_gain = 1 / (1 - d1 - d2 - d3 - d4)
    # Before the first position, the filter is in the steady state of a constant input.
    x1 = x2 = x3 = load_floats(source, source_start)
    y1 = y2 = y3 = y4 = sum_products(((n0 + n1 + n2 + n3) * feedback_gain,), (x1,))
    for index in range(stop):
        x0 = load_floats(source, source_start + index * stride)
        y0 = sum_products((n0, n1, n2, n3, d4, d3, d2, d1), (x0, x1, x2, x3, y4, y3, y2, y1))
        store_floats(causal, index * FLOAT_LANES, y0)
        x1, x2, x3, y1, y2, y3, y4 = x0, x1, x2, y0, y1, y2, y3
    x1 = x2 = x3 = x4 = load_floats(source, source_start + (size - 1) * stride)
    y1 = y2 = y3 = y4 = sum_products(((m1 + m2 + m3 + m4) * feedback_gain,), (x1,))
    for index in range(size - 1, start - 1, -1):
        y0 = sum_products((m1, m2, m3, m4, d4, d3, d2, d1), (x1, x2, x3, x4, y4, y3, y2, y1))
        if index < stop:
            offset = target_start + (index - start) * stride
            store_floats(target, offset, load_floats(causal, index * FLOAT_LANES) + y0)
            _prefetch(target, offset + _PREFETCH_DISTANCE)
        offset = source_start + index * stride
        _prefetch(source, offset + _PREFETCH_DISTANCE)
        x1, x2, x3, x4, y1, y2, y3, y4 = load_floats(source, offset), x1, x2, x3, y0, y1, y2, y3


@jit_kernel
def add_scaled(values: Array, factor: float, total: Array) -> None:
    """Add `factor * values` to `total` in double precision. Both are one-dimensional."""
    for index in range(len(total)):
        total[index] += factor * values[index]


@intrinsic
def _prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start loading array[index] into the cache. `index` may be out of bounds."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        pointer = builder.bitcast(builder.gep(data, [arguments[1]]), ir.IntType(8).as_pointer())
        signature = ir.FunctionType(ir.VoidType(), [pointer.type, _INT32, _INT32, _INT32])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer.type], signature)
        builder.call(function, [pointer, _INT32(0), _INT32(3), _INT32(1)])  # Read, keep, data.
        return context.get_dummy_value()

    return types.none(array, types.int64), emit


@intrinsic
def _transpose_block(
    _: Any,
    source: Any,
    source_start: Any,
    source_stride: Any,
    target: Any,
    target_start: Any,
    target_stride: Any,
) -> Any:
    """Transpose FLOAT_LANES rows of as many elements, between flat arrays of one dtype."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        vector_type = ir.VectorType(context.get_value_type(source.dtype), FLOAT_LANES)

        def list_row_pointers(array_type: Any, array: Any, start: Any, stride: Any) -> list[Any]:
            data = context.make_array(array_type)(context, builder, array).data
            offsets = (builder.mul(stride, stride.type(row)) for row in range(FLOAT_LANES))
            pointers = (builder.gep(data, [builder.add(start, offset)]) for offset in offsets)
            return [builder.bitcast(pointer, vector_type.as_pointer()) for pointer in pointers]

        rows = [
            builder.load(pointer, align=4, typ=vector_type)
            for pointer in list_row_pointers(source, *arguments[:3])
        ]
        # Interleaving the two halves of the rows log2(FLOAT_LANES) times transposes them.
        masks = [
            ir.VectorType(_INT32, FLOAT_LANES)(
                [first + lane // 2 + lane % 2 * FLOAT_LANES for lane in range(FLOAT_LANES)]
            )
            for first in (0, _HALF)
        ]
        for _ in range(_HALF.bit_length()):
            rows = [
                builder.shuffle_vector(rows[row], rows[row + _HALF], mask)
                for row in range(_HALF)
                for mask in masks
            ]
        for row, pointer in zip(rows, list_row_pointers(target, *arguments[3:]), strict=True):
            builder.store(row, pointer, align=4)
        return context.get_dummy_value()

    index = types.int64
    return types.none(source, index, index, target, index, index), emit
