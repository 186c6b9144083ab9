"""Applies the engine's kernels to many windows, each as an ROI of its own.

Windows come as levels[window, voxel], with 0 for an excluded voxel, and their `histograms`. Each
kernel fills rows[window, matrix, field] with the statistics that the formulas read.
"""

from typing import NamedTuple

import numpy as np

from RadiomicStabilityLib.features.engine.kernels.common import Array, allocate_zeros
from RadiomicStabilityLib.features.engine.kernels.firstorder import compute_intensity_statistics
from RadiomicStabilityLib.features.engine.kernels.gldm import count_dependences
from RadiomicStabilityLib.features.engine.kernels.glrlm import (
    count_runs,
    find_collinear_directions,
    merge_runs,
)
from RadiomicStabilityLib.features.engine.kernels.glszm import count_zones
from RadiomicStabilityLib.features.engine.kernels.jit import int64, jit_helper
from RadiomicStabilityLib.features.engine.kernels.ngtdm import fill_ngtdm_statistics
from RadiomicStabilityLib.features.engine.kernels.size_matrix import (
    fill_size_matrix_statistics,
    list_sizes,
)
from RadiomicStabilityLib.features.maps.jit import jit_window_kernel
from RadiomicStabilityLib.utils.simd import LANES


class WindowLayout(NamedTuple):
    """The `RoiLayout` of a window that has no excluded voxel."""

    size: int
    positions: Array
    blocks: Array
    block_indices: Array
    """Per voxel, the index of its block in `blocks`."""


@jit_helper
def _allocate_roi(layout: WindowLayout) -> tuple[Array, Array]:
    return allocate_zeros(layout.size, np.uint16), np.empty(len(layout.blocks), np.int64)


@jit_helper
def _load_window(levels: Array, layout: WindowLayout, padded_levels: Array, bits: Array) -> int:
    """Write one window's `levels` in the padded layout, and return its included voxel count."""
    for block in range(len(bits)):
        bits[block] = 0
    voxel_count = 0
    for voxel in range(len(levels)):
        position, is_included = layout.positions[voxel], int64(levels[voxel] != 0)
        padded_levels[position] = levels[voxel]
        bits[layout.block_indices[voxel]] |= is_included << (position & (LANES - 1))
        voxel_count += is_included
    return voxel_count


@jit_window_kernel
def fill_intensity_rows(
    sorted_values: Array, voxel_counts: Array, shift: float, voxel_volume: float, rows: Array
) -> None:
    """Fill `IntensityStatistics` from the first `voxel_counts` of each row of `sorted_values`."""
    for window in range(len(rows)):
        row = compute_intensity_statistics(
            sorted_values[window, : voxel_counts[window]], shift, voxel_volume, 0.0
        )
        for field in range(len(row)):
            rows[window, 0, field] = row[field]


@jit_window_kernel
def fill_glrlm_rows(
    levels: Array,
    histograms: Array,
    mask_arrays: Array,
    layout: WindowLayout,
    steps: Array,
    offsets: Array,
    weights: Array | None,
    rows: Array,
) -> None:
    """Fill one row per direction, or one for their sum with `weights`.

    As in pyradiomics, a direction is omitted if no line along it has two included voxels.
    """
    padded_levels, bits = _allocate_roi(layout)
    bin_count, extent = histograms.shape[1], mask_arrays.shape[3]
    is_direction_used = np.empty(len(steps), np.bool_)
    for window in range(len(levels)):
        _load_window(levels[window], layout, padded_levels, bits)
        find_collinear_directions(mask_arrays[window], steps, is_direction_used)
        table, sizes, starts = count_runs(
            padded_levels, layout.blocks, bits, histograms[window], offsets, extent
        )
        if weights is None:
            fill_size_matrix_statistics(table, sizes, starts, bin_count, rows[window])
            for k in range(len(steps)):
                if not is_direction_used[k]:
                    rows[window, k, 0] = np.nan
        else:
            used_weights = np.empty(len(steps))
            for k in range(len(steps)):
                used_weights[k] = weights[k] * is_direction_used[k]
            merged = merge_runs(table, starts, used_weights, bin_count)
            fill_size_matrix_statistics(*merged, bin_count, rows[window])


@jit_window_kernel
def fill_glszm_rows(
    levels: Array, layout: WindowLayout, offsets: Array, links: Array, bin_count: int, rows: Array
) -> None:
    """Fill the GLSZM's `SizeMatrixStatistics`. `offsets` and `links` are as for `count_zones`."""
    padded_levels, bits = _allocate_roi(layout)
    for window in range(len(levels)):
        voxel_count = _load_window(levels[window], layout, padded_levels, bits)
        table, sizes, starts = count_zones(
            padded_levels, layout.blocks, bits, voxel_count, offsets, links, bin_count
        )[:3]
        fill_size_matrix_statistics(table, sizes, starts, bin_count, rows[window])


@jit_window_kernel
def fill_gldm_rows(
    levels: Array,
    layout: WindowLayout,
    offsets: Array,
    alpha: int,
    bin_count: int,
    rows: Array,
) -> None:
    """Fill the GLDM's `SizeMatrixStatistics`."""
    padded_levels, bits = _allocate_roi(layout)
    dependences, starts = list_sizes(2 * len(offsets) + 1)
    for window in range(len(levels)):
        _load_window(levels[window], layout, padded_levels, bits)
        table = count_dependences(padded_levels, layout.blocks, bits, offsets, alpha, bin_count)
        fill_size_matrix_statistics(table, dependences, starts, bin_count, rows[window])


@jit_window_kernel
def fill_ngtdm_rows(
    levels: Array,
    histograms: Array,
    layout: WindowLayout,
    offsets: Array,
    weights: Array,
    keep_isolated: bool,
    rows: Array,
) -> None:
    """Fill `NgtdmStatistics`."""
    padded_levels, bits = _allocate_roi(layout)
    for window in range(len(levels)):
        _load_window(levels[window], layout, padded_levels, bits)
        fill_ngtdm_statistics(
            padded_levels,
            layout.blocks,
            bits,
            offsets,
            weights,
            histograms[window],
            keep_isolated,
            rows[window],
        )
