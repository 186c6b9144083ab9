"""Builds an ROI's texture matrices under all its binnings, and reduces them to statistics.

A call from Python costs as much as a matrix of a small ROI, so each family needs only one. It
returns float64[binning, matrix, field], with NaN for an empty matrix. `levels`, `counts`, `starts`
and `level_maps` are those of a `DiscretizedRoi`; `positions`, `blocks` and `bits` are its layout's.
"""

import numpy as np

from RadiomicStabilityLib.features.engine.kernels.common import Array
from RadiomicStabilityLib.features.engine.kernels.glcm import fill_glcm_statistics
from RadiomicStabilityLib.features.engine.kernels.glcm_matrix import (
    count_pairs,
    create_merged_cells,
    merge_pairs,
    pool_pairs,
)
from RadiomicStabilityLib.features.engine.kernels.gldm import count_dependences
from RadiomicStabilityLib.features.engine.kernels.gldzm import count_distance_zones
from RadiomicStabilityLib.features.engine.kernels.glrlm import count_runs, merge_runs
from RadiomicStabilityLib.features.engine.kernels.glszm import count_zones
from RadiomicStabilityLib.features.engine.kernels.jit import jit_helper, jit_kernel
from RadiomicStabilityLib.features.engine.kernels.ngtdm import fill_ngtdm_statistics
from RadiomicStabilityLib.features.engine.kernels.size_matrix import (
    fill_size_matrix_statistics,
    list_sizes,
)
from RadiomicStabilityLib.features.families.sums import (
    GlcmStatistics,
    NgtdmStatistics,
    SizeMatrixStatistics,
)
from RadiomicStabilityLib.utils.float_simd import FLOAT_LANES

_GLCM_FIELD_COUNT = len(GlcmStatistics._fields)
_NGTDM_FIELD_COUNT = len(NgtdmStatistics._fields)
_SIZE_FIELD_COUNT = len(SizeMatrixStatistics._fields)


@jit_helper
def _fill_with_nan(rows: Array) -> Array:
    for binning in range(rows.shape[0]):
        for matrix in range(rows.shape[1]):
            for field in range(rows.shape[2]):
                rows[binning, matrix, field] = np.nan
    return rows


@jit_kernel
def compute_glcm_rows(
    levels: Array,
    starts: Array,
    level_maps: Array,
    refined_levels: Array,
    refined_maps: Array,
    positions: Array,
    blocks: Array,
    bits: Array,
    offsets: Array,
    weights: Array | None,
    symmetric: bool,
    with_mcc: bool,
) -> Array:
    """Return `GlcmStatistics` per offset, or of their sum with `weights`.

    If one vector holds all offsets, a binning pools the matrices of the previous one if it only
    merges its bins, or else those of the ROI's `refinement`, if it has one.
    """
    matrix_count = len(offsets) if weights is None else 1
    rows = _fill_with_nan(np.empty((len(levels), matrix_count, _GLCM_FIELD_COUNT)))
    can_pool = len(offsets) <= FLOAT_LANES
    if is_refined := can_pool and len(refined_maps) > 0:
        side = refined_maps.shape[1]
        refined = count_pairs(refined_levels, positions, blocks, bits, offsets, symmetric, side)
    for k in range(len(levels)):
        side, merged = starts[k + 1] - starts[k], create_merged_cells()
        for first in range(0, len(offsets), FLOAT_LANES):
            is_nested = can_pool and k > 0 and level_maps[starts[k - 1]] != 0
            if is_refined and not is_nested:
                cells = pool_pairs(refined, refined_maps[k], side)
            elif not is_nested:
                group = offsets[first : first + FLOAT_LANES]
                cells = count_pairs(levels[k], positions, blocks, bits, group, symmetric, side)
            else:
                cells = pool_pairs(cells, level_maps[starts[k - 1] : starts[k]], side)
            if weights is None:
                fill_glcm_statistics(cells, symmetric, side - 1, with_mcc, rows[k][first:])
            else:
                merged = merge_pairs(merged, cells, weights[first:], side)
        if weights is not None:
            fill_glcm_statistics(merged, symmetric, side - 1, with_mcc, rows[k])
    return rows


@jit_kernel
def compute_glrlm_rows(
    levels: Array,
    counts: Array,
    starts: Array,
    blocks: Array,
    bits: Array,
    offsets: Array,
    weights: Array | None,
    extent: int,
) -> Array:
    """Return the GLRLM's `SizeMatrixStatistics` per offset, or of their sum with `weights`."""
    matrix_count = max(len(offsets), 1) if weights is None else 1
    rows = _fill_with_nan(np.empty((len(levels), matrix_count, _SIZE_FIELD_COUNT)))
    for k in range(len(levels) if len(offsets) else 0):
        histogram = counts[starts[k] : starts[k + 1] - 1]
        matrices = count_runs(levels[k], blocks, bits, histogram, offsets, extent)
        if weights is None:
            fill_size_matrix_statistics(*matrices, len(histogram), rows[k])
        else:
            merged = merge_runs(matrices[0], matrices[2], weights, len(histogram))
            fill_size_matrix_statistics(*merged, len(histogram), rows[k])
    return rows


@jit_kernel
def compute_zone_rows(
    levels: Array,
    starts: Array,
    positions: Array,
    blocks: Array,
    bits: Array,
    offsets: Array,
    links: Array,
    edge_distances: Array | None,
) -> Array:
    """Return the `SizeMatrixStatistics` of the GLSZM, then with `edge_distances` of the GLDZM."""
    matrix_count = 1 if edge_distances is None else 2
    rows = _fill_with_nan(np.empty((len(levels), matrix_count, _SIZE_FIELD_COUNT)))
    for k in range(len(levels)):
        bin_count = starts[k + 1] - starts[k] - 1
        table, sizes, row_starts, labels, parents, zone_levels = count_zones(
            levels[k], blocks, bits, len(positions), offsets, links, bin_count
        )
        fill_size_matrix_statistics(table, sizes, row_starts, bin_count, rows[k])
        if edge_distances is not None:
            table, row_count = count_distance_zones(
                labels, parents, zone_levels, positions, edge_distances, bin_count
            )
            sizes, row_starts = list_sizes(row_count)
            fill_size_matrix_statistics(table, sizes, row_starts, bin_count, rows[k][1:])
    return rows


@jit_kernel
def compute_gldm_rows(
    levels: Array, starts: Array, blocks: Array, bits: Array, offsets: Array, alpha: int
) -> Array:
    """Return the GLDM's `SizeMatrixStatistics`. A voxel's dependence includes the voxel itself."""
    rows = _fill_with_nan(np.empty((len(levels), 1, _SIZE_FIELD_COUNT)))
    dependences, row_starts = list_sizes(2 * len(offsets) + 1)
    for k in range(len(levels)):
        bin_count = starts[k + 1] - starts[k] - 1
        table = count_dependences(levels[k], blocks, bits, offsets, alpha, bin_count)
        fill_size_matrix_statistics(table, dependences, row_starts, bin_count, rows[k])
    return rows


@jit_kernel
def compute_ngtdm_rows(
    levels: Array,
    counts: Array,
    starts: Array,
    blocks: Array,
    bits: Array,
    offsets: Array,
    weights: Array,
    keep_isolated: bool,
) -> Array:
    """Return `NgtdmStatistics`."""
    rows = _fill_with_nan(np.empty((len(levels), 1, _NGTDM_FIELD_COUNT)))
    for k in range(len(levels)):
        histogram = counts[starts[k] : starts[k + 1] - 1]
        fill_ngtdm_statistics(
            levels[k], blocks, bits, offsets, weights, histogram, keep_isolated, rows[k]
        )
    return rows
