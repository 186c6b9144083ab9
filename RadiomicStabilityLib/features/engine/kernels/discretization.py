"""Discretization of intensities into gray levels."""

import numpy as np

from RadiomicStabilityLib.features.engine.kernels.common import Array, allocate_zeros
from RadiomicStabilityLib.features.engine.kernels.jit import (
    int64,
    jit_helper,
    jit_inline,
    jit_kernel,
    uint64,
)

_MAX_LLOYD_ITERATIONS = 10_000
_CELLS_PER_BIN = 16
# The limits within which one binning with the edges of all others is faster than each on its own.
_MIN_REFINED_BINNINGS = 3
_MAX_REFINED_SIDE = 257


@jit_inline
def _count_below(sorted_values: Array, origin: float, edge: float, guess: int) -> int:
    """Count the values less than `edge` above `origin`, by exponential search from `guess`."""
    stop, step = guess, 1
    while stop > 0 and sorted_values[uint64(stop - 1)] - origin >= edge:
        stop, step = max(stop - step, 0), 2 * step
    step = 1
    while (
        stop + step <= len(sorted_values) and sorted_values[uint64(stop + step - 1)] - origin < edge
    ):
        stop, step = stop + step, 2 * step
    while step > 1:
        step >>= 1
        probe = min(stop + step, len(sorted_values))
        stop += (probe - stop) * (sorted_values[uint64(probe - 1)] - origin < edge)
    return stop


@jit_kernel
def count_bins(sorted_values: Array, edges: Array, starts: Array, counts: Array) -> None:
    """Write the histograms of `sorted_values` to `counts`, as laid out in `RoiHistograms`."""
    for k in range(len(starts) - 1):
        first = int64(0)  # A plain 0 would compile `_count_below` a second time, for that literal.
        for index in range(starts[k], starts[k + 1] - 2):
            stop = _count_below(sorted_values, 0.0, edges[index + 1], first)
            counts[index], first = stop - first, stop
        counts[starts[k + 1] - 2] = len(sorted_values) - first


@jit_kernel
def fill_lloyd_edges(sorted_values: Array, edges: Array) -> None:
    """Write the inner Lloyd-Max edges to `edges`.

    Sums are relative to the minimum, for accuracy.
    """
    voxel_count, bin_count, low = len(sorted_values), len(edges) + 1, sorted_values[0]
    cumulative_sums, centers, cuts = (
        np.empty(voxel_count + 1),
        np.empty(bin_count),
        np.empty(bin_count + 1, np.int64),
    )
    cumulative_sums[0] = total = 0.0
    for k in range(voxel_count):
        total += sorted_values[k] - low
        cumulative_sums[k + 1] = total
    cuts[0] = 0
    for k in range(bin_count):
        centers[k], cuts[k + 1] = (k + 0.5) * (sorted_values[-1] - low) / bin_count, voxel_count
    for _ in range(_MAX_LLOYD_ITERATIONS):
        has_changed = False
        for k in range(bin_count - 1):
            edge = (centers[k] + centers[k + 1]) / 2
            cut = _count_below(sorted_values, low, edge, cuts[k + 1])
            has_changed |= cut != cuts[k + 1]
            edges[k], cuts[k + 1] = edge + low, cut
        if not has_changed:
            return
        for k in range(bin_count):
            if cuts[k + 1] > cuts[k]:
                centers[k] = (cumulative_sums[cuts[k + 1]] - cumulative_sums[cuts[k]]) / (
                    cuts[k + 1] - cuts[k]
                )


@jit_helper
def _search_levels(values: Array, edges: Array, positions: Array, levels: Array) -> None:
    """Write each value's level at its position."""
    bin_count = len(edges) - 1
    bounds = np.empty(bin_count + 1)
    for k in range(bin_count):
        bounds[k] = edges[k]
    bounds[0], bounds[bin_count] = -np.inf, np.inf
    # A lookup table over equal cells gives a first guess, which seldom needs a binary search.
    cell_count = bin_count * min(1 + len(values) // (_CELLS_PER_BIN * bin_count), _CELLS_PER_BIN)
    origin, span = edges[0], edges[bin_count] - edges[0]
    scale = cell_count / span if span > 1e-300 else 0.0
    guesses, guess = np.empty(cell_count, np.uint16), 0
    for cell in range(cell_count):
        while (
            guess < bin_count - 1
            and bounds[uint64(guess + 1)] <= origin + (cell + 0.5) * span / cell_count
        ):
            guess += 1
        guesses[cell] = guess
    for k in range(len(values)):
        value = values[k]
        bin_index = int64(
            guesses[uint64(min(max((value - origin) * scale, 0.0), cell_count - 1.0))]
        )
        if not bounds[uint64(bin_index)] <= value < bounds[uint64(bin_index + 1)]:
            bin_index, width = 0, bin_count
            while width > 1:
                half = width >> 1
                bin_index += half * (bounds[uint64(bin_index + half)] <= value)
                width -= half
        levels[positions[k]] = bin_index + 1


@jit_helper
def _find_coarsening(fine: Array, coarse: Array, level_map: Array) -> bool:
    """Return whether no coarse edge splits a fine bin. If so, `level_map` maps fine to coarse."""
    level = level_map[1] = 1
    for k in range(1, len(fine) - 1):
        while level < len(coarse) - 1 and coarse[level] == fine[k]:
            level += 1
        level_map[k + 1] = level
    return level == len(coarse) - 1


@jit_helper
def _merge_edges(edges: Array, starts: Array, side: int) -> tuple[Array, Array]:
    """Return the union of all binnings' edges, and each binning's level for each of its levels."""
    binning_count = len(starts) - 1
    merged_edges, level_maps = np.empty(side), np.empty((binning_count, side), np.int64)
    merged_edges[0], edge, level = edges[starts[0]], -np.inf, 0
    while edge < np.inf:
        level, next_edge = level + 1, np.inf
        for k in range(binning_count):
            index = starts[k] + (level_maps[k, level - 1] if level > 1 else 1)
            while index < starts[k + 1] - 1 and edges[index] <= edge:
                index += 1
            if index < starts[k + 1] - 1:
                next_edge = min(next_edge, edges[index])
            level_maps[k, level] = index - starts[k]
        merged_edges[level] = edge = next_edge
    merged_edges[level] = max(merged_edges[level - 1], edges[starts[1] - 1])
    return merged_edges[: level + 1], level_maps


@jit_helper
def _map_levels(fine: Array, level_map: Array, positions: Array, coarse: Array) -> None:
    for voxel in range(len(positions)):
        coarse[positions[voxel]] = level_map[fine[positions[voxel]]]


@jit_kernel
def assign_levels(
    values: Array, edges: Array, starts: Array, positions: Array, levels: Array, level_maps: Array
) -> tuple[Array, Array]:
    """Fill the `levels` and `level_maps` of a `DiscretizedRoi`, and return its `refinement`."""
    search_count, side = 1, starts[1] - starts[0]
    for k in range(1, len(levels)):
        level_map = level_maps[starts[k - 1] : starts[k]]
        level_map[0] = _find_coarsening(
            edges[starts[k - 1] : starts[k]], edges[starts[k] : starts[k + 1]], level_map
        )
        if not level_map[0]:
            search_count, side = search_count + 1, side + starts[k + 1] - starts[k] - 2
    is_refined = (
        search_count >= _MIN_REFINED_BINNINGS
        and side <= _MAX_REFINED_SIDE
        and side * side <= 4 * len(values)
    )
    refined_levels = allocate_zeros(levels.shape[1] * is_refined, np.uint16)
    refined_maps = np.empty((0, 0), np.int64)
    if is_refined:
        refined_edges, refined_maps = _merge_edges(edges, starts, side)
        _search_levels(values, refined_edges, positions, refined_levels)
    for k in range(len(levels)):
        if is_refined:
            _map_levels(refined_levels, refined_maps[k], positions, levels[k])
        elif k and level_maps[starts[k - 1]]:
            _map_levels(levels[k - 1], level_maps[starts[k - 1] : starts[k]], positions, levels[k])
        else:
            _search_levels(values, edges[starts[k] : starts[k + 1]], positions, levels[k])
    return refined_levels, refined_maps
