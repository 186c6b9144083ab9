"""Computes the rows of statistics that a mask's features are calculated from."""

import math
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from RadiomicStabilityLib.errors import InputError
from RadiomicStabilityLib.features.engine import shape, spatial
from RadiomicStabilityLib.features.engine.bin_edges import compute_bin_edges
from RadiomicStabilityLib.features.engine.gray_levels import RoiHistograms, discretize_roi
from RadiomicStabilityLib.features.engine.ivh import compute_ivh_statistics
from RadiomicStabilityLib.features.engine.kernels.firstorder import compute_intensity_statistics
from RadiomicStabilityLib.features.engine.layout import RoiLayout, get_layout
from RadiomicStabilityLib.features.engine.local_intensity import compute_local_statistics
from RadiomicStabilityLib.features.engine.neighborhood import build_neighborhood
from RadiomicStabilityLib.features.engine.shape import compute_hull_statistics
from RadiomicStabilityLib.features.engine.solids import SOLIDS
from RadiomicStabilityLib.features.engine.texture import (
    MATRICES,
    TextureContext,
    compute_edge_distances,
)
from RadiomicStabilityLib.features.families.sums import ShapeStatistics
from RadiomicStabilityLib.features.options import Binning
from RadiomicStabilityLib.features.step_settings import EngineOptions
from RadiomicStabilityLib.imaging.grid import to_index_tuple
from RadiomicStabilityLib.imaging.volume import Mask, Volume

MaskArray = NDArray[np.bool_]
Distances = NDArray[np.int32]
# For each basis, float64[binning, row, field], with one binning if it needs none. Features are
# averaged over the rows: directions and slices. "histogram" has `RoiHistograms.pairs` instead.
RoiStatistics = dict[str, Any]


class RoiStatisticsCalculator:
    """Computes the statistics of `bases`, and no others, for any mask of one image."""

    def __init__(
        self,
        image: Volume,
        binnings: Sequence[Binning],
        options: EngineOptions,
        bases: Collection[str],
        with_mcc: bool,
    ) -> None:
        self.image, self.binnings, self.options, self.bases = image, binnings, options, bases
        self.matrices = [basis for basis in bases if basis in MATRICES]
        self.solids = [basis for basis in bases if basis in SOLIDS]
        # Slices are stacked along the first axis of everything but 3D shape.
        self.axes = (options.slice_axis, *(axis for axis in range(3) if axis != options.slice_axis))
        self.spacing = tuple(float(image.grid.spacing[axis]) for axis in self.axes)
        self.texture_axes = (0, 1, 2) if options.space == "3d" else self.axes
        spacing = tuple(image.grid.spacing[axis] for axis in self.texture_axes)
        self.context = TextureContext(options, build_neighborhood(options, spacing), with_mcc)

    def split_mask(self, mask: Mask) -> list[Mask]:
        """Return the submasks whose features are averaged to give those of `mask`."""
        if not mask.count:
            raise InputError("The mask is empty, so there is nothing to measure.")
        if self.options.space != "slices_separate":
            return [mask]
        axis, parts = self.options.slice_axis, []
        for index in range(mask.voxels.shape[axis]):
            start = to_index_tuple(mask.start + index * (np.arange(3) == axis))
            parts.append(Mask.from_array(mask.voxels.take([index], axis), mask.grid, start))
        return [part for part in parts if part.count]

    def compute_statistics(
        self, mask: Mask, morphological_mask: Mask | None = None
    ) -> RoiStatistics:
        """Return the statistics of `mask`, which resegmentation left of `morphological_mask`."""
        morphological_mask = morphological_mask or mask
        statistics: RoiStatistics = {}
        if "shape" in self.bases:
            statistics["shape"] = np.array([[self._get_mesh(mask).statistics]])
        for basis in self.solids:
            mesh = self._get_mesh(mask)
            row = mesh.statistics.volume, mesh.statistics.area, *SOLIDS[basis](mesh)
            statistics[basis] = np.array([[row]])
        if "shape2D" in self.bases:
            statistics["shape2D"] = self._compute_slice_shapes(mask.voxels.transpose(self.axes))[
                None
            ]
        if "hull" in self.bases:
            statistics["hull"] = np.array([[compute_hull_statistics(mask.voxels)]])
        if "mass" in self.bases:
            volume = self._get_mesh(morphological_mask).statistics.volume
            statistics["mass"] = np.array(
                [[spatial.compute_mass_statistics(self.image, mask, morphological_mask, volume)]]
            )
        if "autocorrelation" in self.bases:
            statistics["autocorrelation"] = np.array(
                [[spatial.compute_autocorrelation_statistics(self.image, mask)]]
            )
        if "peak" in self.bases:
            statistics["peak"] = np.array([[spatial.compute_peak_statistics(self.image, mask)]])
        if len(statistics) == len(self.bases):
            return statistics
        voxels = self.image.get_array(mask.box).transpose(self.texture_axes)
        distances = None
        if "gldzm" in self.bases:
            distances = self._compute_edge_distances(mask, morphological_mask)
        return statistics | self._compute_intensity_statistics(mask, voxels, distances)

    def _get_mesh(self, mask: Mask) -> shape.Mesh:
        return shape.get_mesh(mask, self.image.grid.spacing, self.options.convention == "ibsi")

    def _compute_edge_distances(self, mask: Mask, morphological_mask: Mask) -> Distances:
        """Return the distances to the edge of `morphological_mask`, over the box of `mask`."""
        slices = mask.box.get_slices(morphological_mask.box)
        z_slice, *plane_slices = (slices[axis] for axis in self.texture_axes)
        mask_array = morphological_mask.voxels.transpose(self.texture_axes)
        if self.options.space == "3d":
            return compute_edge_distances(mask_array, in_plane=False)[slices]
        return compute_edge_distances(mask_array[z_slice], in_plane=True)[:, *plane_slices]

    def _compute_slice_shapes(self, mask_array: MaskArray) -> NDArray[np.float64]:
        if len(mask_array) > 1 and self.options.space != "slices_averaged":
            return np.full((1, len(ShapeStatistics._fields)), np.nan)
        return np.array(
            [
                shape.compute_shape_2d_statistics(mask_array[z_slice], self.spacing)
                for z_slice in _find_nonempty_slices(mask_array)
            ]
        )

    def _compute_intensity_statistics(
        self, mask: Mask, voxels: NDArray[Any], distances: Distances | None
    ) -> RoiStatistics:
        mask_array, layout = mask.voxels.transpose(self.texture_axes), None
        if self.matrices and self.options.space != "slices_averaged":
            layout = get_layout(mask, self.texture_axes, self.context.neighborhood)
        values = layout.get_values(voxels) if layout else voxels[mask_array]
        sorted_values = _sort_intensities(values)
        sorted_float64 = sorted_values.astype(np.float64, copy=False)
        statistics: RoiStatistics = {}
        if "intensities" in self.bases:
            row = compute_intensity_statistics(
                sorted_float64,
                float(self.options.voxel_array_shift),
                float(self.image.grid.voxel_volume),
                3.0 if self.options.convention == "ibsi" else 0.0,
            )
            statistics["intensities"] = row[None, None]
        if "local" in self.bases:
            statistics["local"] = np.array(
                [[compute_local_statistics(mask_array, voxels, sorted_float64, self.options)]]
            )
        if "ivh" in self.bases:
            statistics["ivh"] = np.array(
                [[compute_ivh_statistics(sorted_float64, self.options.ivh, self.options.ivh_range)]]
            )
        if not (self.matrices or "histogram" in self.bases or "levels" in self.bases):
            return statistics
        edges = [
            compute_bin_edges(sorted_values, binning, self.options.convention)
            for binning in self.binnings
        ]
        histograms = RoiHistograms(sorted_float64, edges)
        statistics["histogram"] = histograms.pairs
        if "levels" in self.bases:
            statistics["levels"] = np.array(
                [[_compute_level_statistics(counts)] for counts, _ in histograms.pairs]
            )
        if not self.matrices:
            return statistics
        if layout:
            return statistics | self._compute_texture_statistics(
                layout, values, histograms, distances
            )
        parts = []
        for z_slice in _find_nonempty_slices(mask_array):
            layout = RoiLayout(mask_array[z_slice], self.context.neighborhood)
            values = layout.get_values(voxels[z_slice]).astype(np.float64)
            histograms = RoiHistograms(np.sort(values), edges)
            slice_distances = None if distances is None else distances[z_slice]
            parts.append(
                self._compute_texture_statistics(layout, values, histograms, slice_distances)
            )
        return statistics | {
            basis: np.hstack([part[basis] for part in parts]) for basis in parts[0]
        }

    def _compute_texture_statistics(
        self,
        layout: RoiLayout,
        values: NDArray[Any],
        histograms: RoiHistograms,
        distances: Distances | None,
    ) -> RoiStatistics:
        edge_distances = None if distances is None else layout.get_values(distances)
        chunks = [
            [MATRICES[basis](self.context, roi) for basis in self.matrices]
            for roi in discretize_roi(layout, values, histograms, edge_distances)
        ]
        all_rows = chunks[0]
        if len(chunks) > 1:
            all_rows = [np.concatenate(parts) for parts in zip(*chunks, strict=True)]
        if len(histograms.indices) > 1:
            all_rows = [rows.take(histograms.indices, 0) for rows in all_rows]
        return dict(zip(self.matrices, all_rows, strict=True))


def _compute_level_statistics(counts: NDArray[np.int64]) -> NDArray[np.float64]:
    """Return the `IntensityStatistics` of the gray levels, with excess kurtosis."""
    sorted_levels = np.arange(1.0, len(counts) + 1).repeat(counts)
    return compute_intensity_statistics(sorted_levels, 0.0, 1.0, 3.0)


def _sort_intensities(values: NDArray[Any]) -> NDArray[Any]:
    """Sort as float32 if the image is, since pyradiomics' bin edges then are; else as float64."""
    is_short_integer = values.dtype.kind in "iub" and values.itemsize <= 2
    # Sorting 32-bit numbers is the fastest on every processor.
    float_type = np.float32 if values.dtype == np.float32 else np.float64
    sorted_values = values.astype(np.int32 if is_short_integer else float_type)
    sorted_values.sort()
    if not (math.isfinite(sorted_values[0]) and math.isfinite(sorted_values[-1])):
        raise InputError("The mask covers intensities that are NaN or infinite. Leave those out.")
    return sorted_values.astype(float_type, copy=False)


def _find_nonempty_slices(mask_array: MaskArray) -> Iterator[slice]:
    return (slice(z, z + 1) for z in np.flatnonzero(mask_array.any(axis=(1, 2))))
