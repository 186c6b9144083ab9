"""Builds gray level run length matrices (GLRLMs)."""

import numpy as np

from RadiomicStabilityLib.features.engine.kernels.common import Array, allocate_zeros
from RadiomicStabilityLib.features.engine.kernels.jit import (
    int64,
    jit_helper,
    jit_inline,
    jit_kernel,
    uint64,
)
from RadiomicStabilityLib.features.engine.kernels.size_matrix import list_sizes
from RadiomicStabilityLib.utils.simd import (
    LANES,
    add,
    broadcast,
    compare_equal_bits,
    count_trailing_zeros,
    load,
    select_if_equal,
    store,
)


@jit_inline
def _append_zero_rows(runs: Array, first: int, row_count: int, last_row: int, side: int) -> int:
    """Zero the rows from `row_count` to `last_row` of runs[first:], and return the new count."""
    for cell in range(row_count * side, (last_row + 1) * side):
        runs[uint64(first + cell)] = 0
    return last_row + 1


@jit_helper
def _count_row_runs(levels: Array, blocks: Array, bits: Array, side: int, runs: Array) -> int:
    """Count the runs along offset 1 in runs[length - 1, level], and return the row count."""
    row_count, first_position = int64(1), -1
    for block in range(len(blocks)):
        start = blocks[block]
        centers = load(levels, start)
        # These are alternately the first and the last voxel of a run of length 2 or more.
        boundaries = bits[block] & (
            compare_equal_bits(centers, load(levels, start - 1))
            ^ compare_equal_bits(centers, load(levels, start + 1))
        )
        while boundaries:
            position = start + count_trailing_zeros(boundaries)
            boundaries &= boundaries - 1
            if first_position < 0:
                first_position = position
                continue
            row, first_position = position - first_position, -1
            if row >= row_count:
                row_count = _append_zero_rows(runs, int64(0), row_count, row, side)
            runs[uint64(row * side + levels[uint64(position)])] += 1
    return row_count


@jit_helper
def _count_strided_runs(
    levels: Array,
    blocks: Array,
    bits: Array,
    offsets: Array,
    side: int,
    runs: Array,
    row_counts: Array,
) -> None:
    """Count the runs along the offsets above 1 in runs[offset index, length - 1, level].

    All offsets are handled in one pass, so that `levels` is read from memory once. Each has a ring
    buffer with the number of voxels before each voxel in its run. The ring's first block is
    repeated after its end, so that no load wraps around.
    """
    ring_size, matrix_size = LANES, len(runs) // len(offsets)
    for k in range(len(offsets)):
        while ring_size < offsets[k] + 2 * LANES:
            ring_size *= 2
    rings = np.empty(len(offsets) * (ring_size + LANES), np.uint16)
    end_bits, ring_mask = np.empty(len(offsets), np.int64), ring_size - 1
    ones_vector = broadcast(1)
    for block in range(len(blocks)):
        start, roi_bits = blocks[block], bits[block]
        centers = load(levels, start)
        for k in range(len(offsets)):
            offset, ring = offsets[uint64(k)], k * (ring_size + LANES)
            if offset == 1:
                end_bits[uint64(k)] = 0
                continue
            previous_levels = load(levels, start - offset)
            active_bits = roi_bits & compare_equal_bits(centers, previous_levels)
            end_bits[uint64(k)] = active_bits & ~compare_equal_bits(
                centers, load(levels, start + offset)
            )
            if offset >= LANES:
                increment = add(load(rings, ring + (start - offset & ring_mask)), ones_vector)
                predecessors = select_if_equal(centers, previous_levels, increment)
            else:
                # Step back to the previous blocks, whose counts are already known. A run is
                # unbroken in the lanes where `predecessors` equals `steps`.
                distance, steps = offset, ones_vector
                predecessors = select_if_equal(centers, previous_levels, ones_vector)
                while distance < LANES and active_bits:
                    distance += offset
                    previous_levels, increment = load(levels, start - distance), ones_vector
                    if distance >= LANES:
                        known_counts = load(rings, ring + (start - distance & ring_mask))
                        increment = add(known_counts, ones_vector)
                    increment = select_if_equal(centers, previous_levels, increment)
                    predecessors = add(
                        predecessors, select_if_equal(predecessors, steps, increment)
                    )
                    steps = add(steps, ones_vector)
                    active_bits &= compare_equal_bits(centers, previous_levels)
            store(rings, ring + (start & ring_mask), predecessors)
            if start & ring_mask == 0:
                store(rings, ring + ring_size, predecessors)
        for k in range(len(offsets)):
            ends, first = end_bits[uint64(k)], k * matrix_size
            ring_start, row_count = (
                k * (ring_size + LANES) + (start & ring_mask),
                row_counts[uint64(k)],
            )
            while ends:
                lane = count_trailing_zeros(ends)
                ends &= ends - 1
                row = int64(rings[uint64(ring_start + lane)])
                if row >= row_count:
                    row_count = _append_zero_rows(runs, first, row_count, row, side)
                    row_counts[uint64(k)] = row_count
                runs[uint64(first + row * side + levels[uint64(start + lane)])] += 1


@jit_kernel
def count_runs(
    levels: Array, blocks: Array, bits: Array, counts: Array, offsets: Array, extent: int
) -> tuple[Array, Array, Array]:
    """Return the table, sizes and starts (see `size_matrix`) of one matrix per offset.

    No run exceeds `extent`. Only runs of length 2 or more are visited; the rest of the histogram
    `counts` are runs of length 1.
    """
    side = len(counts) + 1
    # The rows of `runs` are zeroed on first use, since most runs are far shorter than `extent`.
    runs = np.empty(len(offsets) * extent * side, np.int32)
    row_counts, starts = np.empty(len(offsets), np.int64), np.empty(len(offsets) + 1, np.int64)
    for k in range(len(offsets)):
        row_counts[k] = 1
        if offsets[k] == 1:
            row_counts[k] = _count_row_runs(levels, blocks, bits, side, runs[k * extent * side :])
    _count_strided_runs(levels, blocks, bits, offsets, side, runs, row_counts)
    starts[0] = 0
    for k in range(len(offsets)):
        starts[k + 1] = starts[k] + row_counts[k]
    table, sizes = np.empty(starts[-1] * side, np.int64), np.empty(starts[-1], np.int64)
    for k in range(len(offsets)):
        first = starts[k] * side
        table[first], sizes[starts[k]] = 0, 1
        for level in range(len(counts)):
            table[uint64(first + level + 1)] = counts[level]
        for row in range(1, row_counts[k]):
            sizes[starts[k] + row] = row + 1
            for level in range(side):
                run_count = runs[uint64((k * extent + row) * side + level)]
                table[uint64(first + row * side + level)] = run_count
                table[uint64(first + level)] -= run_count * (row + 1)
    return table, sizes, starts


@jit_helper
def merge_runs(
    table: Array, starts: Array, weights: Array, bin_count: int
) -> tuple[Array, Array, Array]:
    """Return the weighted sum of the matrices from `count_runs`, in the same form."""
    side, longest = bin_count + 1, int64(0)
    for k in range(len(weights)):
        longest = max(longest, starts[k + 1] - starts[k])
    merged = allocate_zeros(longest * side, np.float64)
    for k in range(len(weights)):
        for cell in range((starts[k + 1] - starts[k]) * side):
            merged[cell] += weights[k] * table[uint64(starts[k] * side + cell)]
    sizes, merged_starts = list_sizes(longest)
    return merged, sizes, merged_starts


@jit_kernel
def find_collinear_directions(mask_array: Array, steps: Array, results: Array) -> None:
    """Set results[k] to whether any line along steps[k] (z, y, x) has two voxels of the ROI."""
    depth, height, width = mask_array.shape
    pending_count = 0
    for k in range(len(steps)):
        results[k] = False
        pending_count += (
            (steps[k, 0] < depth) & (abs(steps[k, 1]) < height) & (abs(steps[k, 2]) < width)
        )
    for z0 in range(depth):
        for y0 in range(height):
            for x0 in range(width):
                if not mask_array[z0, y0, x0]:
                    continue
                for k in range(len(steps)):
                    dz, dy, dx = steps[k, 0], steps[k, 1], steps[k, 2]
                    z, y, x = z0 + dz, y0 + dy, x0 + dx
                    while not results[k] and z < depth and 0 <= y < height and 0 <= x < width:
                        results[k] = mask_array[z, y, x]
                        pending_count -= results[k]
                        z, y, x = z + dz, y + dy, x + dx
                if pending_count == 0:
                    return
