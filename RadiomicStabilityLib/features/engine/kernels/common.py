"""Small routines that several kernels share.

Counts are int32, or float64 where directions were merged with weights. A kernel that takes
counts is compiled for both.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from RadiomicStabilityLib.features.engine.kernels.jit import jit_helper, jit_inline, uint64
from RadiomicStabilityLib.utils.float_simd import (
    FLOAT_LANES,
    FloatLanes,
    broadcast_float,
    compute_maximum,
    find_nonzero_lanes,
    get_lane,
    load_floats,
    replace_lane,
)
from RadiomicStabilityLib.utils.simd import count_trailing_zeros

Array = NDArray[Any]

_TABLE_SIZE = 4096
_X_LOG_X = np.array([x * math.log2(x or 1) for x in range(_TABLE_SIZE)])


@jit_helper
def x_log_x(count: float) -> float:
    """Return count * log2(count). An entropy is (x_log_x(total) - the sum of these) / total."""
    integer = int(count)
    if integer == count and integer < _TABLE_SIZE:
        return _X_LOG_X[uint64(integer)]
    return count * math.log2(count)


@jit_helper
def x_log_x_lanes(counts: FloatLanes) -> FloatLanes:
    """Return `x_log_x` of each lane."""
    results, lanes = counts, find_nonzero_lanes(counts)
    while lanes:
        lane = count_trailing_zeros(lanes)
        lanes &= lanes - 1
        results = replace_lane(results, lane, x_log_x(get_lane(counts, lane)))
    return results


@jit_inline
def load_x_log_x(counts: Array, start: int) -> FloatLanes:
    """Return `x_log_x` of FLOAT_LANES `counts`. Scalar loads are faster than a gather."""
    results, limit = load_floats(counts, start), broadcast_float(_TABLE_SIZE - 1)
    if counts.itemsize == 8 or find_nonzero_lanes(compute_maximum(results, limit) - limit):
        return x_log_x_lanes(results)
    for lane in range(FLOAT_LANES):
        results = replace_lane(results, lane, _X_LOG_X[uint64(counts[uint64(start + lane)])])
    return results


@jit_helper
def allocate_zeros(length: int, dtype: Any) -> Array:
    """Return np.zeros(length, dtype), which numba would take far longer to compile."""
    array = np.empty(length, dtype)
    for k in range(length):
        array[k] = 0
    return array


@jit_inline
def merge_sets(parents: Array, a: int, b: int) -> bool:
    """Union-find: merge the sets of `a` and `b`, and return whether they were disjoint.

    A parent's index never exceeds that of its child.
    """
    while parents[uint64(a)] != a:
        parents[uint64(a)] = parents[uint64(parents[uint64(a)])]
        a = parents[uint64(a)]
    while parents[uint64(b)] != b:
        parents[uint64(b)] = parents[uint64(parents[uint64(b)])]
        b = parents[uint64(b)]
    parents[uint64(max(a, b))] = min(a, b)
    return a != b
