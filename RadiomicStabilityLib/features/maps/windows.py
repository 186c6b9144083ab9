"""Computes the statistics that formulas read, for a batch of windows of one image."""

import math
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from RadiomicStabilityLib.errors import InputError
from RadiomicStabilityLib.features.discretization import MAX_LEVELS
from RadiomicStabilityLib.features.engine.bin_edges import Edges, compute_bin_edges
from RadiomicStabilityLib.features.engine.kernels.common import Array
from RadiomicStabilityLib.features.engine.layout import RoiLayout
from RadiomicStabilityLib.features.engine.neighborhood import build_neighborhood
from RadiomicStabilityLib.features.families.sums import STATISTICS_TYPES, GlcmStatistics, Histograms
from RadiomicStabilityLib.features.maps import kernels, sliding_glcm
from RadiomicStabilityLib.features.maps.inputs import MapInput
from RadiomicStabilityLib.utils.simd import LANES

Rows = NDArray[np.float64]  # [window, matrix, field]; the first field is NaN for an empty matrix

MAX_WINDOW_PAIRS = 2_000_000
_MAX_BATCH_WINDOWS = 512  # Their rows fit in the processor's cache.
_MAX_BATCH_ELEMENTS = 2_000_000


class _Levels(NamedTuple):
    """The gray levels of the padded image, flattened; 0 for an excluded voxel."""

    values: NDArray[np.uint16]
    edges: Edges


class WindowBatch(NamedTuple):
    """Consecutive windows, with x running fastest."""

    centers: Array
    """Indices into the flattened, padded image."""
    indices: Array
    """The same for each [window, voxel]."""
    levels: Array
    histograms: Array


class WindowStatisticsCalculator:
    """Computes the statistics of `bases`. No batch modifies it, so threads can share it."""

    def __init__(self, map_input: MapInput, bases: Collection[str], with_mcc: bool) -> None:
        self.options = options = map_input.options
        self.with_mcc, self.voxel_volume = with_mcc, float(map_input.image.grid.voxel_volume)
        # As in the engine, slices are stacked along the first axis.
        first_axis = 0 if options.space == "3d" else options.slice_axis
        axes = (first_axis, *(axis for axis in range(3) if axis != first_axis))
        self.window_shape = tuple(2 * map_input.radii[axis] + 1 for axis in axes)
        self.neighborhood = build_neighborhood(
            options, tuple(map_input.image.grid.spacing[axis] for axis in axes)
        )
        self._load_image(map_input, axes, bases)
        self.padded_window = roi = RoiLayout(np.ones(self.window_shape, bool), self.neighborhood)
        block_indices = roi.blocks.searchsorted(roi.positions // LANES * LANES)
        self.layout = kernels.WindowLayout(
            roi.size, roi.positions, roi.blocks, block_indices.astype(np.uint32)
        )
        element_count = len(self.offsets) + len(self.levels.edges)
        if "glcm" in bases:
            element_count += self._list_pairs()
        self.batch_size = max(1, min(_MAX_BATCH_WINDOWS, _MAX_BATCH_ELEMENTS // element_count))

    def _load_image(
        self, map_input: MapInput, axes: tuple[int, ...], bases: Collection[str]
    ) -> None:
        support_mask, roi_mask = map_input.support_mask, map_input.roi_mask
        box = support_mask.box | roi_mask.box.pad_by(map_input.radii)
        index_array = np.arange(math.prod(box.shape)).reshape([box.shape[axis] for axis in axes])
        corner = index_array[tuple(map(slice, self.window_shape))].ravel()
        self.offsets = corner - corner[len(corner) // 2]
        index_array = index_array.transpose(np.argsort(axes))
        centers = index_array[roi_mask.get_array(box)]
        self.roi_indices = centers.argsort()
        """Per window, the index of its center among the ROI's voxels in array order."""
        self.centers = centers[self.roi_indices]
        positions = index_array[support_mask.get_array(box)]
        values = map_input.image.get_array(support_mask.box)[support_mask.voxels]
        self.intensities = np.full(index_array.size, np.inf)  # Excluded voxels are sorted last.
        self.intensities[positions] = values

        def discretize(dtype: Any) -> _Levels:
            levels, edges = np.zeros(index_array.size, np.uint16), np.array([0.0, 1.0])
            if any(basis != "intensities" for basis in bases):
                edges = compute_bin_edges(
                    np.sort(values.astype(dtype)), map_input.binning, self.options.convention
                )
            levels[positions] = edges[1:-1].searchsorted(values, "right") + 1
            return _Levels(levels, edges)

        # pyradiomics bins a float32 image in float32 for texture, but not for first-order maps.
        self.levels = self.first_order_levels = discretize(np.float64)
        if values.dtype == np.float32:
            self.levels = discretize(np.float32)
        self.bin_count = len(self.levels.edges) - 1

    def _list_pairs(self) -> int:
        steps = self.neighborhood.steps
        pair_count = np.maximum(np.subtract(self.window_shape, abs(steps)), 0).prod(axis=1).sum()
        if pair_count > MAX_WINDOW_PAIRS:
            raise InputError(
                f"kernel_radius and distances give {pair_count:,} voxel pairs per window, and the "
                f"limit is {MAX_WINDOW_PAIRS:,}; reduce one of them"
            )
        self.pairs = sliding_glcm.list_window_pairs(self.window_shape, steps)
        return int(pair_count) + len(steps) * len(GlcmStatistics._fields)

    def load_batch(self, windows: slice) -> WindowBatch:
        """Return the `windows` of `self.centers`."""
        centers = self.centers[windows]
        indices = centers[:, None] + self.offsets
        levels = self.levels.values.take(indices)
        return WindowBatch(centers, indices, levels, _count_levels(levels, self.bin_count))

    def compute_histograms(self, batch: WindowBatch) -> Histograms:
        """Return the histogram of each window, over the bins of the full image."""
        counts, edges = batch.histograms, self.first_order_levels.edges
        if self.first_order_levels is not self.levels:
            levels = self.first_order_levels.values.take(batch.indices)
            counts = _count_levels(levels, len(edges) - 1)
        return Histograms(
            counts=list(counts),
            edges=[edges] * len(counts),
            probabilities=(counts / counts.sum(axis=1, keepdims=True)).ravel(),
            starts=np.arange(len(counts)) * counts.shape[1],
        )

    def compute_rows(self, basis: str, batch: WindowBatch) -> Rows:
        """Return the statistics of each window for any `basis` but "histogram"."""
        neighborhood = self.neighborhood
        matrix_count = 1
        if basis == "glcm" and neighborhood.glcm_weights is None:
            matrix_count = len(neighborhood.steps)
        elif basis == "glrlm" and neighborhood.glrlm_weights is None:
            matrix_count = len(neighborhood.adjacent)
        field_count = len(STATISTICS_TYPES[basis]._fields)
        rows = np.full((len(batch.centers), matrix_count, field_count), np.nan)
        fill_functions: dict[str, Callable[[WindowBatch, Rows], None]] = {
            "intensities": self._fill_intensities,
            "glcm": self._fill_glcm,
            "gldm": self._fill_gldm,
            "glrlm": self._fill_glrlm,
            "glszm": self._fill_glszm,
            "ngtdm": self._fill_ngtdm,
        }
        fill_functions[basis](batch, rows)
        return rows

    def _fill_intensities(self, batch: WindowBatch, rows: Rows) -> None:
        kernels.fill_intensity_rows(
            np.sort(self.intensities.take(batch.indices), axis=1),
            batch.histograms.sum(axis=1),
            float(self.options.voxel_array_shift),
            self.voxel_volume,
            rows,
        )

    def _fill_glcm(self, batch: WindowBatch, rows: Rows) -> None:
        window_count, direction_count = len(batch.centers), len(self.neighborhood.steps)
        symmetric, side = self.options.symmetrical_glcm, self.bin_count + 1
        table = np.zeros(side * side, np.int32)
        capacity = window_count * (len(self.pairs.first_voxels) + direction_count)
        cells: tuple[Array, Array, Array] = (
            np.empty(capacity, np.uint32),
            np.empty(capacity, np.int32),
            np.empty(window_count * direction_count + 1, np.int64),
        )
        is_adjacent = np.diff(batch.centers, prepend=batch.centers[0]) == 1
        sliding_glcm.count_window_pairs(
            batch.levels, is_adjacent, self.pairs, symmetric, side, table, *cells
        )
        weights = self.neighborhood.glcm_weights
        sliding_glcm.fill_glcm_rows(*cells, weights, symmetric, side, self.with_mcc, rows)

    def _fill_gldm(self, batch: WindowBatch, rows: Rows) -> None:
        offsets, alpha = self.padded_window.steps, min(self.options.gldm_alpha, MAX_LEVELS)
        kernels.fill_gldm_rows(batch.levels, self.layout, offsets, alpha, self.bin_count, rows)

    def _fill_glrlm(self, batch: WindowBatch, rows: Rows) -> None:
        kernels.fill_glrlm_rows(
            batch.levels,
            batch.histograms,
            (batch.levels != 0).reshape(-1, *self.window_shape),
            self.layout,
            self.neighborhood.adjacent,
            self.padded_window.adjacent,
            self.neighborhood.glrlm_weights,
            rows,
        )

    def _fill_glszm(self, batch: WindowBatch, rows: Rows) -> None:
        offsets, links = self.padded_window.zone_offsets, self.neighborhood.zone_links
        kernels.fill_glszm_rows(batch.levels, self.layout, offsets, links, self.bin_count, rows)

    def _fill_ngtdm(self, batch: WindowBatch, rows: Rows) -> None:
        kernels.fill_ngtdm_rows(
            batch.levels,
            batch.histograms,
            self.layout,
            self.padded_window.steps,
            self.neighborhood.ngtdm_weights,
            not self.options.weighted_ngtdm,
            rows,
        )


def _count_levels(levels: Array, bin_count: int) -> Array:
    """Return the histogram of each row of `levels`, without level 0."""
    side = bin_count + 1
    cells = levels + side * np.arange(len(levels))[:, None]
    counts = np.bincount(cells.ravel(), minlength=side * len(levels))
    return counts.reshape(-1, side)[:, 1:].copy()
