"""The neighboring gray tone difference matrix."""

import numpy as np

from RadiomicStabilityLib.features.engine.kernels.common import Array, allocate_zeros
from RadiomicStabilityLib.features.engine.kernels.jit import int64, jit_helper, jit_kernel, uint64
from RadiomicStabilityLib.features.families.sums import NgtdmStatistics
from RadiomicStabilityLib.utils.float_simd import (
    FLOAT_LANES,
    broadcast_float,
    compute_maximum,
    load_floats,
    select_if_less,
    store_floats,
)
from RadiomicStabilityLib.utils.simd import (
    LANES,
    add,
    broadcast,
    compare_equal_bits,
    compare_nonzero,
    count_trailing_zeros,
    load,
    store,
)

# Consecutive voxels often have one level. Several accumulators avoid a store-to-load stall.
_ACCUMULATOR_COUNT = 4
# Irrational weights leave a rounding error where all neighbors have the voxel's level.
_ROUNDING_TOLERANCE = 1e-11


@jit_helper
def _group_offsets(weights: Array, capacity: int) -> tuple[Array, int]:
    """Return the starts and the count of the groups of up to `capacity` offsets of equal weight."""
    starts, group_count = allocate_zeros(len(weights) + 1, np.int64), int64(0)
    for k in range(1, len(weights) + 1):
        first = starts[group_count]
        if k == len(weights) or k - first == capacity or weights[k] != weights[first]:
            group_count += 1
            starts[group_count] = k
    return starts, group_count


@jit_helper
def _add_differences(
    levels: Array,
    blocks: Array,
    bits: Array,
    offsets: Array,
    weights: Array,
    differences: Array,
    isolated: Array,
) -> None:
    """Add up, per level, the partial sums of the differences and the count of isolated voxels.

    The voxels outside the ROI add to level 0, which is cheaper than skipping them.
    """
    # The levels of a group's neighbors are added up in 16 bits.
    group_starts, group_count = _group_offsets(weights, 0xFFFF // (2 * len(isolated)))
    sums, lane_differences = np.empty(2 * group_count * LANES, np.uint16), np.empty(FLOAT_LANES)
    zeros, tolerance = broadcast_float(0.0), broadcast_float(_ROUNDING_TOLERANCE)
    for block in range(len(blocks)):
        start, roi_bits = blocks[block], bits[block]
        isolated_bits = roi_bits
        for group in range(group_count):
            total = neighbors = broadcast(0)
            for k in range(group_starts[group], group_starts[group + 1]):
                offset = offsets[uint64(k)]
                forward, backward = load(levels, start + offset), load(levels, start - offset)
                total = add(total, add(forward, backward))
                neighbors = add(neighbors, add(compare_nonzero(forward), compare_nonzero(backward)))
            store(sums, 2 * group * LANES, total)
            store(sums, (2 * group + 1) * LANES, neighbors)
            isolated_bits &= compare_equal_bits(neighbors, broadcast(0))
        while isolated_bits:
            isolated[levels[uint64(start + count_trailing_zeros(isolated_bits))]] += 1
            isolated_bits &= isolated_bits - 1
        for first in range(0, LANES, FLOAT_LANES):
            if roi_bits >> first & (1 << FLOAT_LANES) - 1 == 0:
                continue
            level_sum = weight_sum = zeros
            for group in range(group_count):
                weight = weights[uint64(group_starts[group])]
                level_sum += weight * load_floats(sums, 2 * group * LANES + first)
                weight_sum += weight * load_floats(sums, (2 * group + 1) * LANES + first)
            signed = load_floats(levels, start + first) - level_sum / weight_sum
            difference = compute_maximum(signed, zeros - signed)
            # This also replaces the NaN of a voxel without neighbors.
            store_floats(
                lane_differences, 0, select_if_less(tolerance, difference, difference, zeros)
            )
            for lane in range(FLOAT_LANES):
                index = levels[uint64(start + first + lane)] * _ACCUMULATOR_COUNT
                differences[uint64(index + lane % _ACCUMULATOR_COUNT)] += lane_differences[lane]


@jit_helper
def _sum_level_pairs(
    gray_levels: Array, counts: Array, differences: Array, level_count: int
) -> tuple[float, float, float]:
    """Return the spread, complexity and strength sums over level pairs i < j, using counts."""
    # A total for each j, rather than one, lets the inner loop be vectorized.
    spreads, complexities = (
        allocate_zeros(level_count, np.float64),
        allocate_zeros(level_count, np.float64),
    )
    for i in range(level_count):
        gray_level, count, difference = gray_levels[i], counts[i], differences[i]
        for j in range(i):
            spreads[j] += abs(gray_level * count - gray_levels[j] * counts[j])
            both = count * difference + counts[j] * differences[j]
            complexities[j] += (gray_level - gray_levels[j]) * both / (count + counts[j])
    spread = complexity = center = scatter = strength = 0.0
    for j in range(level_count):
        spread += spreads[j]
        complexity += complexities[j]
        center += gray_levels[j]
    center /= level_count
    for j in range(level_count):
        scatter += (gray_levels[j] - center) * (gray_levels[j] - center)
    for j in range(level_count):
        strength += counts[j] * (
            scatter + level_count * (gray_levels[j] - center) * (gray_levels[j] - center)
        )
    return spread, complexity, strength


@jit_kernel
def fill_ngtdm_statistics(
    levels: Array,
    blocks: Array,
    bits: Array,
    offsets: Array,
    weights: Array,
    histogram: Array,
    keep_isolated: bool,
    rows: Array,
) -> None:
    """Fill a row of `NgtdmStatistics`. The neighbors lie at plus and minus each offset."""
    side = len(histogram) + 1
    partial_sums = allocate_zeros(side * _ACCUMULATOR_COUNT, np.float64)
    isolated = allocate_zeros(side, np.int64)
    _add_differences(levels, blocks, bits, offsets, weights, partial_sums, isolated)
    gray_levels, counts, differences = np.empty(side), np.empty(side), np.empty(side)
    level_count = int64(0)
    voxel_count = level_sum = summed = weighted = 0.0
    for level in range(1, side):
        count, difference = histogram[level - 1] - (0 if keep_isolated else isolated[level]), 0.0
        for accumulator in range(_ACCUMULATOR_COUNT):
            difference += partial_sums[level * _ACCUMULATOR_COUNT + accumulator]
        gray_levels[level_count], counts[level_count], differences[level_count] = (
            level,
            count,
            difference,
        )
        level_count += count > 0
        voxel_count, level_sum = voxel_count + count, level_sum + count * level
        summed, weighted = summed + difference, weighted + count * difference
    if level_count == 0:
        return
    variance = 0.0
    for k in range(level_count):
        deviation = gray_levels[k] - level_sum / voxel_count
        variance += counts[k] * deviation * deviation / voxel_count
    spread, complexity, strength = _sum_level_pairs(gray_levels, counts, differences, level_count)
    row = NgtdmStatistics(
        voxels=voxel_count,
        occupied=float(level_count),
        level_variance=variance,
        difference=summed,
        weighted_difference=weighted / voxel_count,
        pair_spread=2 * spread / voxel_count,
        pair_complexity=2 * complexity,
        pair_strength=2 * strength / voxel_count,
    )
    for field in range(len(row)):
        rows[0, field] = row[field]
