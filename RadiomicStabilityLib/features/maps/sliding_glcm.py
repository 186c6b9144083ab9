"""Builds the GLCMs of consecutive windows, by updating each matrix as the window slides along x.

Each window and direction gets a list of its nonzero cells: list k is `keys` (i * side + j) and
`counts` from starts[k] to starts[k + 1].
"""

from typing import NamedTuple

import numpy as np

from RadiomicStabilityLib.features.engine.kernels.common import Array
from RadiomicStabilityLib.features.engine.kernels.glcm import fill_glcm_statistics
from RadiomicStabilityLib.features.engine.kernels.glcm_matrix import (
    Cells,
    create_merged_cells,
    index_cells,
    merge_pairs,
)
from RadiomicStabilityLib.features.engine.kernels.jit import int64, jit_helper, uint64
from RadiomicStabilityLib.features.maps.jit import jit_window_kernel
from RadiomicStabilityLib.utils.float_simd import FLOAT_LANES


class WindowPairs(NamedTuple):
    """The voxel pairs of a window, as indices into it, sorted by direction and then by x.

    Direction k has the pairs from starts[k] to starts[k + 1]. When the window slides by one voxel,
    the first face_counts[k] of them leave it, and the last face_counts[k] are new.
    """

    first_voxels: Array
    second_voxels: Array
    starts: Array
    face_counts: Array


def list_window_pairs(window_shape: tuple[int, ...], steps: Array) -> WindowPairs:
    """Return the pairs that are one of `steps` (z, y, x) apart in a window of `window_shape`."""
    voxel_indices = np.arange(np.prod(window_shape), dtype=np.uint32).reshape(window_shape)
    extents = np.maximum(np.subtract(window_shape, abs(steps)), 0)

    def list_voxels(corners: Array) -> Array:
        return np.concatenate(
            [
                voxel_indices[tuple(map(slice, corner, corner + extent))].T.ravel()
                for corner, extent in zip(corners, extents, strict=True)
            ]
        )

    return WindowPairs(
        first_voxels=list_voxels(np.maximum(-steps, 0)),
        second_voxels=list_voxels(np.maximum(steps, 0)),
        starts=np.array([0, *extents.prod(axis=1).cumsum()], np.int64),
        face_counts=extents[:, :2].prod(axis=1) * (extents[:, 2] > 0),
    )


@jit_helper
def _get_pair_levels(
    levels: Array, window: int, pairs: WindowPairs, pair: int, symmetric: bool
) -> tuple[int, int]:
    i = int64(levels[uint64(window), pairs.first_voxels[uint64(pair)]])
    j = int64(levels[uint64(window), pairs.second_voxels[uint64(pair)]])
    return (min(i, j), max(i, j)) if symmetric else (i, j)


@jit_window_kernel
def count_window_pairs(
    levels: Array,
    is_adjacent: Array,
    pairs: WindowPairs,
    symmetric: bool,
    side: int,
    table: Array,
    keys: Array,
    counts: Array,
    starts: Array,
) -> None:
    """Build the cell lists of levels[window, voxel], ordered by window and then by direction.

    is_adjacent[w] says that window w is window w - 1 moved by one voxel; is_adjacent[0] is False.
    `table` is zeroed on entry and on exit. Meanwhile, it holds 1 + the count of each listed cell.
    """
    direction_count, pair_count = len(pairs.face_counts), len(pairs.first_voxels)
    listed_keys = np.empty(2 * pair_count + 1, np.int32)
    for k in range(direction_count):
        first, stop, face_count = pairs.starts[k], pairs.starts[k + 1], pairs.face_counts[k]
        listed_count = 0
        for window in range(len(levels)):
            # An update visits two faces, so it is faster only if the window has more than that.
            is_update = is_adjacent[window] and 2 * face_count < stop - first
            if is_update:
                for pair in range(first, first + face_count):
                    i, j = _get_pair_levels(levels, window - 1, pairs, pair, symmetric)
                    table[uint64(i * side + j)] -= 1
            else:
                _reset_cells(listed_keys, listed_count, side, table)
                listed_count = 0
            for pair in range(stop - face_count if is_update else first, stop):
                i, j = _get_pair_levels(levels, window, pairs, pair, symmetric)
                entry = table[uint64(i * side + j)]
                table[uint64(i * side + j)] = entry + 1 + (entry == 0)
                listed_keys[uint64(listed_count)] = (i << 16) | j
                listed_count += entry == 0
            # Each list is first written where it would start if every pair had its own cell.
            list_start = write_index = window * (pair_count + direction_count) + first + k
            retained_count = 0
            for cell in range(listed_count):
                key = listed_keys[uint64(cell)]
                i, j = key >> 16, key & 0xFFFF
                count = table[uint64(i * side + j)] - 1
                table[uint64(i * side + j)] = count + (count != 0)
                listed_keys[uint64(retained_count)] = key
                retained_count += count != 0
                keys[uint64(write_index)], counts[uint64(write_index)] = i * side + j, count
                write_index += (count != 0) & (i != 0) & (j != 0)
            listed_count = retained_count
            starts[window * direction_count + k + 1] = write_index - list_start
        _reset_cells(listed_keys, listed_count, side, table)
    starts[0] = write_index = 0
    for window in range(len(levels)):
        for k in range(direction_count):
            list_start = window * (pair_count + direction_count) + pairs.starts[k] + k
            for cell in range(list_start, list_start + starts[window * direction_count + k + 1]):
                keys[uint64(write_index)] = keys[uint64(cell)]
                counts[uint64(write_index)] = counts[uint64(cell)]
                write_index += 1
            starts[window * direction_count + k + 1] = write_index


@jit_helper
def _reset_cells(listed_keys: Array, listed_count: int, side: int, table: Array) -> None:
    for cell in range(listed_count):
        key = listed_keys[uint64(cell)]
        table[uint64((key >> 16) * side + (key & 0xFFFF))] = 0


@jit_helper
def _gather_lanes(keys: Array, counts: Array, starts: Array, side: int) -> Cells:
    """Return the cell lists between `starts` as lanes. This overwrites their `keys`."""
    cells = index_cells(keys[starts[0] : starts[len(starts) - 1]], side, np.int32)
    for lane in range(len(starts) - 1):
        for index in range(starts[lane], starts[lane + 1]):
            cells.counts[uint64(keys[uint64(index)] * FLOAT_LANES + lane)] = counts[uint64(index)]
    return cells


@jit_window_kernel
def fill_glcm_rows(
    keys: Array,
    counts: Array,
    starts: Array,
    weights: Array | None,
    symmetric: bool,
    side: int,
    with_mcc: bool,
    rows: Array,
) -> None:
    """Fill a row per list of `count_window_pairs`, or one per window with `weights`."""
    direction_count = (len(starts) - 1) // len(rows)
    for window in range(len(rows)):
        merged = create_merged_cells()
        window_starts = starts[window * direction_count : (window + 1) * direction_count + 1]
        for first in range(0, direction_count, FLOAT_LANES):
            lane_starts = window_starts[first : first + FLOAT_LANES + 1]
            cells = _gather_lanes(keys, counts, lane_starts, side)
            if weights is None:
                fill_glcm_statistics(cells, symmetric, side - 1, with_mcc, rows[window][first:])
            else:
                merged = merge_pairs(merged, cells, weights[first:], side)
        if weights is not None:
            fill_glcm_statistics(merged, symmetric, side - 1, with_mcc, rows[window])
