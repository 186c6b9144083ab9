"""Builds the gray level size zone matrix (GLSZM). A zone is connected voxels of one level.

Each voxel takes the label of an earlier neighbor of its level, or a new one. Labels that meet are
then joined by union-find.
"""

import numpy as np

from RadiomicStabilityLib.features.engine.kernels.common import Array, allocate_zeros, merge_sets
from RadiomicStabilityLib.features.engine.kernels.jit import int64, jit_helper, jit_kernel, uint64
from RadiomicStabilityLib.utils.simd import (
    LANES,
    add,
    broadcast,
    count_trailing_zeros,
    load,
    select_if_equal,
    store,
)


@jit_kernel
def count_zones(
    levels: Array,
    blocks: Array,
    bits: Array,
    voxel_count: int,
    offsets: Array,
    links: Array,
    bin_count: int,
) -> tuple[Array, ...]:
    """Return the table, sizes and starts (see `size_matrix`) of the zone matrix, then the zones.

    The zones are a label per position, and the union-find parent and gray level of each label.

    With bit k of m set where the voxel offsets[k] back has the same level, links[m] keeps the bits
    of those that need not touch one another. `offsets` ends with a 0, which means none.
    """
    direction_count = len(offsets) - 1
    labels, matches = np.empty(len(levels), np.uint32), np.empty(LANES, np.uint16)
    zone_sizes, zone_levels = (
        allocate_zeros(voxel_count + 1, np.uint32),
        np.empty(voxel_count + 1, np.uint16),
    )
    pending_merges = np.empty(voxel_count + 1, np.int64)
    label_count = merge_count = 0
    for block in range(len(blocks)):
        start = blocks[block]
        centers, match_bits = load(levels, start), broadcast(0)
        for k in range(direction_count):
            match_bits = add(
                match_bits,
                select_if_equal(centers, load(levels, start - offsets[k]), broadcast(1 << k)),
            )
        store(matches, 0, match_bits)
        roi_bits = bits[block]
        while roi_bits:
            lane = count_trailing_zeros(roi_bits)
            roi_bits &= roi_bits - 1
            position, linked = start + lane, int64(links[matches[uint64(lane)]])
            labels[uint64(position)], zone_levels[uint64(label_count)] = (
                label_count,
                levels[uint64(position)],
            )
            label = labels[
                uint64(
                    position - offsets[uint64(count_trailing_zeros(linked | 1 << direction_count))]
                )
            ]
            labels[uint64(position)] = label
            zone_sizes[label] += 1
            label_count += linked == 0
            others = linked & (linked - 1)
            pending_merges[uint64(merge_count)] = position << 16 | others
            merge_count += others != 0
    parents = np.empty(label_count, np.int64)
    for label in range(label_count):
        parents[label] = label
    for merge_index in range(merge_count):
        position, others = pending_merges[merge_index] >> 16, pending_merges[merge_index] & 0xFFFF
        while others:
            other = position - offsets[uint64(count_trailing_zeros(others))]
            others &= others - 1
            merge_sets(parents, int64(labels[uint64(position)]), int64(labels[uint64(other)]))
    table, sizes, starts = _build_zone_table(parents, zone_sizes, zone_levels, bin_count + 1)
    return table, sizes, starts, labels, parents, zone_levels


@jit_helper
def _build_zone_table(
    parents: Array, zone_sizes: Array, zone_levels: Array, side: int
) -> tuple[Array, Array, Array]:
    """Build a table with one row per occurring size, since one zone can span most of the ROI."""
    largest = 0
    for label in range(len(parents) - 1, -1, -1):
        size = zone_sizes[uint64(label)]
        zone_sizes[uint64(label)] = 0
        zone_sizes[uint64(parents[uint64(label)])] += size
        largest = max(largest, int64(size))
    row_by_size = allocate_zeros(largest + 1, np.uint16)
    for label in range(len(parents)):
        row_by_size[zone_sizes[label]] = 1
    # Row 0 takes the labels that were joined to others, and is left out of the matrix.
    sizes, starts = np.empty(min(len(parents), largest) + 1, np.int64), np.empty(2, np.int64)
    row_by_size[0] = sizes[0] = 0
    row_count = 1
    for size in range(1, largest + 1):
        if row_by_size[uint64(size)]:
            row_by_size[uint64(size)], sizes[uint64(row_count)] = row_count, size
            row_count += 1
    table = allocate_zeros(row_count * side, np.int64)
    for label in range(len(parents)):
        table[uint64(row_by_size[zone_sizes[label]] * side + zone_levels[label])] += 1
    starts[0], starts[1] = 1, row_count
    return table, sizes, starts
