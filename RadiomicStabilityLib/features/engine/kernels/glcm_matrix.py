"""Builds the GLCMs of up to FLOAT_LANES directions together, with one direction in each lane.

Most cells occur in several directions, so one vector operation per cell replaces many scalar ones.
The cells are always in row-major order. Matrices pooled from finer bins therefore equal those
counted from the voxels, and later sums have the same rounding. `side` exceeds every level.
"""

from typing import NamedTuple

import numpy as np

from RadiomicStabilityLib.features.engine.kernels.common import Array, allocate_zeros
from RadiomicStabilityLib.features.engine.kernels.jit import int64, jit_helper, jit_kernel, uint64
from RadiomicStabilityLib.utils.float_simd import (
    FLOAT_LANES,
    add_lanes,
    allocate_lanes,
    broadcast_float,
    find_nonzero_lanes,
    load_floats,
    store_floats,
    sum_lanes,
)
from RadiomicStabilityLib.utils.simd import (
    LANES,
    broadcast,
    count_set_bits,
    count_trailing_zeros,
    load,
    multiply,
    sort_pair,
    store_indices,
)

_MAX_TABLE_SIDE = 1025  # A full table of this side takes 67 MB.
_MAX_CACHED_TABLE_SIDE = 160
_DEFAULT_OFFSET_COUNT = 13


class Cells(NamedTuple):
    """The cells that are nonzero in any lane. A symmetric matrix has only those with i <= j."""

    rows: Array
    columns: Array
    counts: Array
    """FLOAT_LANES per cell."""


@jit_helper
def _count_bits_below(word: int, bit: int) -> int:
    return count_set_bits(word & ((1 << bit) - 1))


@jit_helper
def index_cells(keys: Array, side: int, dtype: type) -> Cells:
    """Return zeroed cells for the distinct `keys`, i * side + j. Replace each key by its cell."""
    bitmap = allocate_zeros((side * side >> 6) + 1, np.int64)
    for index in range(len(keys)):
        bitmap[uint64(keys[index] >> 6)] |= 1 << int64(keys[index] & 63)
    first_cells, cell_count = np.empty(len(bitmap), np.int64), 0
    for word in range(len(bitmap)):
        first_cells[word] = cell_count
        cell_count += count_set_bits(bitmap[word])
    rows, columns = np.empty(cell_count, np.uint32), np.empty(cell_count, np.uint32)
    counts, cell, row = allocate_lanes(cell_count, dtype), 0, 0
    for word in range(len(bitmap)):
        bits = bitmap[word]
        while bits:
            key = word << 6 | count_trailing_zeros(bits)
            bits &= bits - 1
            while key >= (row + 1) * side:
                row += 1
            rows[uint64(cell)], columns[uint64(cell)] = row, key - row * side
            store_floats(counts, cell * FLOAT_LANES, broadcast_float(0.0))
            cell += 1
    for index in range(len(keys)):
        word, bit = uint64(keys[index] >> 6), int64(keys[index] & 63)
        keys[index] = first_cells[word] + _count_bits_below(bitmap[word], bit)
    return Cells(rows, columns, counts)


@jit_helper
def _count_in_table(
    levels: Array, blocks: Array, bits: Array, offsets: Array, symmetric: bool, side: int
) -> Cells:
    """Count in a full table, then move its nonzero cells to its start.

    Consecutive voxels often increment one cell. Alternating between offsets hides that latency.
    Pairs with the outside fall in row or column 0.
    """
    table = allocate_lanes(side * side, np.int32)
    # Counting in one triangle is slower, until the other one no longer fits in the cache.
    is_triangular = symmetric and side > _MAX_CACHED_TABLE_SIDE
    for i in range(side):
        for j in range(i if is_triangular else 0, side):
            store_floats(table, (i * side + j) * FLOAT_LANES, broadcast_float(0.0))
    indices, row_length = np.empty(len(offsets) * LANES, np.uint32), broadcast(side * FLOAT_LANES)
    cell_length = broadcast(FLOAT_LANES)
    for block in range(len(blocks)):
        start, roi_bits = blocks[block], bits[block]
        centers = load(levels, start)
        for k in range(len(offsets)):
            neighbors = load(levels, start + offsets[k])
            if is_triangular:
                low, high = sort_pair(centers, neighbors)
                store_indices(indices, k * LANES, low, row_length, multiply(high, cell_length))
            else:
                neighbors = multiply(neighbors, cell_length)
                store_indices(indices, k * LANES, centers, row_length, neighbors)
        while roi_bits:
            lane = count_trailing_zeros(roi_bits)
            roi_bits &= roi_bits - 1
            if len(offsets) == _DEFAULT_OFFSET_COUNT:  # A constant count is unrolled in full.
                for k in range(_DEFAULT_OFFSET_COUNT):
                    table[uint64(indices[uint64(k * LANES + lane)] + k)] += 1
            else:
                for k in range(len(offsets)):
                    table[uint64(indices[uint64(k * LANES + lane)] + k)] += 1
    rows, columns, cell = np.empty(side * side, np.uint32), np.empty(side * side, np.uint32), 0
    for i in range(1, side):
        for j in range(i if symmetric else 1, side):
            counts = load_floats(table, (i * side + j) * FLOAT_LANES)
            if symmetric and j > i and not is_triangular:
                counts += load_floats(table, (j * side + i) * FLOAT_LANES)
            rows[uint64(cell)], columns[uint64(cell)] = i, j
            store_floats(table, cell * FLOAT_LANES, counts)
            cell += find_nonzero_lanes(counts) != 0
    return Cells(rows[:cell], columns[:cell], table[: cell * FLOAT_LANES])


@jit_helper
def _count_from_keys(
    levels: Array, positions: Array, offsets: Array, symmetric: bool, side: int
) -> Cells:
    keys, key_count = np.empty(len(offsets) * len(positions), np.uint32), 0
    starts = allocate_zeros(len(offsets) + 1, np.int64)
    for k in range(len(offsets)):
        offset = offsets[k]
        for voxel in range(len(positions)):
            position = positions[voxel]
            i, j = int64(levels[position]), int64(levels[uint64(position + offset)])
            keys[uint64(key_count)] = min(i, j) * side + max(i, j) if symmetric else i * side + j
            key_count += j != 0
        starts[k + 1] = key_count
    cells = index_cells(keys[:key_count], side, np.int32)
    counts = cells.counts
    for k in range(len(offsets)):
        for index in range(starts[k], starts[k + 1]):
            counts[uint64(keys[uint64(index)] * FLOAT_LANES + k)] += 1
    return cells


@jit_kernel
def count_pairs(
    levels: Array,
    positions: Array,
    blocks: Array,
    bits: Array,
    offsets: Array,
    symmetric: bool,
    side: int,
) -> Cells:
    """Return the matrices of up to FLOAT_LANES `offsets`."""
    if side <= _MAX_TABLE_SIDE and 2 * side * side < len(offsets) * len(positions):
        return _count_in_table(levels, blocks, bits, offsets, symmetric, side)
    return _count_from_keys(levels, positions, offsets, symmetric, side)


@jit_kernel
def pool_pairs(cells: Cells, level_map: Array, side: int) -> Cells:
    """Return the matrices of a binning that maps level i to level_map[i]."""
    rows, columns, counts = cells
    keys = np.empty(len(rows), np.uint32)
    for cell in range(len(rows)):
        keys[cell] = level_map[rows[cell]] * side + level_map[columns[cell]]
    pooled = index_cells(keys, side, np.int32)
    for cell in range(len(rows)):
        add_lanes(pooled.counts, keys[cell] * FLOAT_LANES, counts, cell * FLOAT_LANES)
    return pooled


@jit_helper
def create_merged_cells() -> Cells:
    """Return the empty matrix that `merge_pairs` starts from."""
    return Cells(np.empty(0, np.uint32), np.empty(0, np.uint32), np.empty(0))


@jit_helper
def merge_pairs(merged: Cells, cells: Cells, weights: Array, side: int) -> Cells:
    """Return the matrix in lane 0 of `merged` plus those of `cells` times their `weights`."""
    padded_weights = allocate_zeros(FLOAT_LANES, np.float64)
    for lane in range(min(len(weights), FLOAT_LANES)):
        padded_weights[lane] = weights[lane]
    capacity, key_count = len(merged.rows) + len(cells.rows), len(merged.rows)
    keys, amounts = np.empty(capacity, np.uint32), np.empty(capacity)
    for cell in range(key_count):
        keys[cell] = merged.rows[cell] * side + merged.columns[cell]
        amounts[cell] = merged.counts[cell * FLOAT_LANES]
    for cell in range(len(cells.rows)):
        counts = load_floats(cells.counts, cell * FLOAT_LANES)
        amount = sum_lanes(counts * load_floats(padded_weights, 0))
        keys[uint64(key_count)] = cells.rows[cell] * side + cells.columns[cell]
        amounts[uint64(key_count)] = amount
        key_count += amount > 0
    result = index_cells(keys[:key_count], side, np.float64)
    for index in range(key_count):
        result.counts[uint64(keys[index] * FLOAT_LANES)] += amounts[index]
    return result
