"""Builds the gray level dependence matrix (GLDM)."""

import numpy as np

from RadiomicStabilityLib.features.engine.kernels.common import Array, allocate_zeros
from RadiomicStabilityLib.features.engine.kernels.jit import jit_kernel, uint64
from RadiomicStabilityLib.utils.simd import (
    LANES,
    add,
    broadcast,
    compare_within,
    count_trailing_zeros,
    load,
    select_if_equal,
    store,
)


@jit_kernel
def count_dependences(
    levels: Array, blocks: Array, bits: Array, offsets: Array, alpha: int, bin_count: int
) -> Array:
    """Return a table (see `size_matrix`) whose row n counts voxels with n neighbors
    within `alpha`.
    """
    side = bin_count + 1
    table, neighbors = (
        allocate_zeros((2 * len(offsets) + 1) * side, np.int64),
        np.empty(LANES, np.uint16),
    )
    tolerance, ones = broadcast(alpha), broadcast(1)
    for block in range(len(blocks)):
        start = blocks[block]
        centers, dependence = load(levels, start), broadcast(0)
        for k in range(len(offsets)):
            forward, backward = load(levels, start + offsets[k]), load(levels, start - offsets[k])
            if alpha:
                both = add(
                    compare_within(centers, forward, tolerance),
                    compare_within(centers, backward, tolerance),
                )
            else:
                both = add(
                    select_if_equal(centers, forward, ones),
                    select_if_equal(centers, backward, ones),
                )
            dependence = add(dependence, both)
        store(neighbors, 0, dependence)
        roi_bits = bits[block]
        while roi_bits:
            lane = count_trailing_zeros(roi_bits)
            roi_bits &= roi_bits - 1
            table[uint64(neighbors[uint64(lane)] * side + levels[uint64(start + lane)])] += 1
    return table
